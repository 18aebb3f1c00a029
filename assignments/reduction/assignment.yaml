format: 1
name: reduction
files: [reduction.cu]
cases:
  - { name: three-numbers, stdin: "5\n-2\n9\n" }
  - name: one-block
    stdin: { random: { seed: 1, count: 256, min: -9, max: 99, decimals: 0 } }
  - name: many-blocks
    stdin: { random: { seed: 2, count: 10000, min: -9, max: 99, decimals: 0 } }
  - name: one-left-over
    hidden: true
    stdin: { random: { seed: 3, count: 65537, min: -99, max: 9, decimals: 0 } }
rubrics:
  - { uses: compiles, points: 5 }
  - { uses: output, points: 25, with: { select: '^Sum: ', equals: { from: solution } } }
  - { uses: computes-on-gpu, points: 10 }
  - { uses: kernels-are-safe, points: 20 }
  - { uses: uses-shared-memory, points: 10 }
  - { uses: uses-barriers, points: 10 }
  - { uses: uses-atomics, points: 10 }
  - { uses: forbids, points: 5, with: { names: [thrust, cub] } }
  - { uses: frees-memory, points: 5 }
