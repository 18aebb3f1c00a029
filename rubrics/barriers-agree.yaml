format: 1
check: no-findings
description: Every thread reaches each barrier
with: { rules: [barrier-divergence] }
