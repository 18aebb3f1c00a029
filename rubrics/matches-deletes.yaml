format: 1
check: no-findings
description: Host memory is released as it was allocated
with: { rules: [mismatched-delete] }
