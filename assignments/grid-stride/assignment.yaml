format: 1
name: grid-stride
files: [grid_stride.cu]
cases:
  - { name: add }
rubrics:
  - { uses: compiles, points: 10 }
  - { uses: output, points: 20, with: { contains: "Max error: 0.000000" } }
  - { uses: computes-on-gpu, points: 10 }
  - { uses: grid-stride, points: 20 }
  - { uses: uses-managed-memory, points: 5 }
  - { uses: prefetches, points: 10 }
  - { uses: synchronizes, points: 10 }
  - { uses: kernels-are-safe, points: 10 }
  - { uses: frees-memory, points: 5 }
