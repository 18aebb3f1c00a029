format: 1
check: deferred
description: Marked by a person
