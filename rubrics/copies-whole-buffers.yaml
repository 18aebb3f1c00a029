format: 1
check: no-findings
description: Copies are sized in bytes
with: { rules: [partial-copy] }
