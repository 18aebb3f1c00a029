format: 1
name: saxpy-timing
files: [saxpy_timing.cu]
cases:
  - { name: small, args: ["1000"] }
  - { name: large, args: ["1000003"] }
rubrics:
  - { uses: compiles, points: 10 }
  - uses: output
    points: 30
    with:
      varying: ' ms$'
      regex:
        - '^Wrong elements: 0 of [1-9][0-9]*$'
        - '^CPU: [0-9.]*[1-9][0-9.]* ms$'
        - '^Copy in: [0-9.]*[1-9][0-9.]* ms$'
        - '^Kernel: [0-9.]*[1-9][0-9.]* ms$'
        - '^Copy back: [0-9.]*[1-9][0-9.]* ms$'
  - { uses: computes-on-gpu, points: 10 }
  - { uses: times-correctly, points: 25 }
  - { uses: kernels-are-safe, points: 10 }
  - { uses: checks-errors, points: 5 }
  - { uses: frees-memory, points: 10 }
