format: 1
name: block-size
files: [block_size.cu]
cases:
  - name: block
    args: ["{block}"]
    sweep: { block: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512] }
rubrics:
  - { uses: compiles, points: 10 }
  - { uses: output, points: 30, with: { contains: "Wrong elements: 0 of 20011" } }
  - { uses: block-size, points: 25, with: { threads: "{block}" } }
  - { uses: computes-on-gpu, points: 10 }
  - { uses: kernels-are-safe, points: 15 }
  - { uses: frees-memory, points: 10 }
