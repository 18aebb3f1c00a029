format: 1
check: resources
description: Kernels stay within their resource limits
hint: Keep fewer values alive at once, and avoid arrays inside a kernel. `nvcc --resource-usage` shows the figures.
