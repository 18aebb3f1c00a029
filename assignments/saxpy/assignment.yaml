format: 1
name: saxpy
files: [saxpy.cu]
cases:
  - { name: factor-2, args: ["2.0"] }
  - { name: negative-factor, args: ["-0.75"] }
rubrics:
  - { uses: compiles, points: 10 }
  - { uses: output, points: 40, with: { contains: "Execution finished (error=0.000000)." } }
  - { uses: computes-on-gpu, points: 10 }
  - { uses: kernels-are-safe, points: 10 }
  - { uses: synchronizes, points: 10 }
  - { uses: frees-memory, points: 10 }
  - { uses: resources, points: 10, with: { max_registers: 32, max_spill_bytes: 0 } }
