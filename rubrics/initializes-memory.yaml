format: 1
check: no-findings
description: Kernels read only what has been written
with: { rules: [uninitialized-read] }
