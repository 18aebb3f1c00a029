format: 1
check: uses
description: The program uses managed memory
with: { technique: managed-memory }
hint: "Allocate with `cudaMallocManaged`."
