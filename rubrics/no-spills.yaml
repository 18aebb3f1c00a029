format: 1
check: no-findings
description: No kernel spills registers
with: { rules: [register-spill] }
