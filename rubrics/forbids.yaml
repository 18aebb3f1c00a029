format: 1
check: forbids
description: Nothing forbidden is used
