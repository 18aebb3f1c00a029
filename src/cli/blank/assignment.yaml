format: 1
name: example
files: [main.cu]
cases:
  - { name: small, args: ["5"] }
  - { name: large, args: ["1000"], hidden: true }
rubrics:
  - { uses: compiles, points: 10 }
  - { uses: output, points: 40, with: { numbers: { from: solution } } }
  - { uses: computes-on-gpu, points: 20 }
  - { uses: kernels-are-safe, points: 10 }
  - { uses: synchronizes, points: 10 }
  - { uses: frees-memory, points: 10 }
