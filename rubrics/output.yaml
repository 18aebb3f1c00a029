format: 1
check: output
description: The output is right
