format: 1
check: uses
description: A kernel uses shared memory
with: { technique: shared-memory }
hint: "Declare an array `__shared__`, fill it, and compute from it."
