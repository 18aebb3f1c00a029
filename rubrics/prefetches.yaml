format: 1
check: uses
description: Managed memory is prefetched before the kernel
with: { technique: prefetching }
hint: "Call `cudaMemPrefetchAsync` on each array before the launch."
