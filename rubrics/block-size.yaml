format: 1
check: block-size
description: Blocks have the required size
