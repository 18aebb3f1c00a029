format: 1
name: hello
files: [hello.cu]
rubrics:
  - { uses: compiles, points: 10 }
  - uses: output
    points: 40
    with:
      select: "^Hello from"
      lines: { file: expected.txt }
      regex: '\AHello from the CPU!$'
  - { uses: computes-on-gpu, points: 10 }
  - { uses: kernels-are-safe, points: 10 }
  - { uses: synchronizes, points: 30 }
