format: 1
check: no-findings
description: Allocations, copies and launches are checked
with: { rules: [unchecked-error] }
