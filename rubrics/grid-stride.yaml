format: 1
check: grid-stride
description: The kernel works with any number of blocks
hint: "Loop with `for (int i = first; i < n; i += gridDim.x * blockDim.x)`."
