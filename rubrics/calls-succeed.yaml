format: 1
check: no-findings
description: No CUDA call or launch fails
with:
  rules: [cuda-error]
