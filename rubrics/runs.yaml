format: 1
check: no-findings
description: The program runs to its end, within the limits
with:
  rules: [crash, timeout, output-limit, memory-limit]
