format: 1
check: no-findings
description: Timers wait for the kernel
with: { rules: [timing-without-sync] }
