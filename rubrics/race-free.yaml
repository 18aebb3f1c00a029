format: 1
check: no-findings
description: Threads do not race
with: { rules: [data-race] }
