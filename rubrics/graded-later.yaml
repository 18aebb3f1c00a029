format: 1
check: deferred
description: Judged by the course staff
