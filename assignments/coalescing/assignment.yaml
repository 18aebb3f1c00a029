format: 1
name: coalescing
files: [copy.cu]
build:
  harness: [harness/main.cu]
cases:
  - { name: square, args: ["256", "256"] }
  - { name: wide, args: ["100", "1000"] }
  - { name: odd-sizes, args: ["301", "203"], hidden: true }
rubrics:
  - { uses: compiles, points: 10 }
  - { uses: output, points: 25, with: { select: '^Checksum: ', equals: { from: solution } } }
  - { uses: computes-on-gpu, points: 10 }
  - { uses: coalesces, points: 40, with: { min_efficiency: 0.75 } }
  - { uses: kernels-are-safe, points: 15 }
