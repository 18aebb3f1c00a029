format: 1
name: shared-multiply
files: [shared_multiply.cu]
cases:
  - name: size
    args: ["{size}"]
    sweep: { size: [1000, 4096, 32768, 262144] }
rubrics:
  - { uses: compiles, points: 10 }
  - uses: output
    points: 25
    with:
      varying: ' ms$'
      regex:
        - '^Wrong elements: 0 of [1-9][0-9]*$'
        - '^CPU: [0-9.]*[1-9][0-9.]* ms$'
        - '^GPU: [0-9.]*[1-9][0-9.]* ms$'
  - { uses: computes-on-gpu, points: 10 }
  - { uses: uses-shared-memory, points: 25, with: { dynamic: true } }
  - { uses: kernels-are-safe, points: 15 }
  - { uses: times-correctly, points: 10 }
  - { uses: frees-memory, points: 5 }
