format: 1
check: computes-on-gpu
description: The answer comes from the GPU
