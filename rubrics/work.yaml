format: 1
check: work
description: It does about as little work as the solution
with: { full_at: 2 }
