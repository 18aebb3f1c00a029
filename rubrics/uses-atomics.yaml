format: 1
check: uses
description: A kernel uses atomics
with: { technique: atomics }
hint: "Combine results with `atomicAdd` or one of its relatives."
