format: 1
check: occupancy
description: Launches can fill the GPU
with: { min: 0.5 }
