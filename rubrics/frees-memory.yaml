format: 1
check: frees-memory
description: Every allocation is freed, once
