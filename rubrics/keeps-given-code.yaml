format: 1
check: no-findings
description: The protected parts of the starter are unchanged
with: { rules: [protected-edit] }
