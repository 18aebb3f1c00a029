format: 1
check: synchronizes
description: The host waits for each kernel
