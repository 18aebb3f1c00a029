format: 1
check: handles-errors
description: A failed call stops the program with a message
