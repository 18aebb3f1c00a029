format: 1
check: checker
description: The result is right
