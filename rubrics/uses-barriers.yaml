format: 1
check: uses
description: A kernel uses a barrier
with: { technique: barriers }
hint: "Call `__syncthreads();` between writing shared memory and reading it."
