format: 1
check: coalesces
description: Global memory accesses are coalesced
with: { min_efficiency: 0.75 }
