format: 1
name: scan
files: [src/scan.cu]
protected: [scan_on_gpu]
build: { harness: [starter], command: make, program: scan }
cases:
  - { name: five-numbers, stdin: "3 1 4 1 5\n" }
  - name: power-of-two
    stdin: { random: { seed: 1, count: 1024, min: -9, max: 99 } }
  - name: needs-padding
    hidden: true
    stdin: { random: { seed: 2, count: 5000, min: -9, max: 99 } }
  - { name: large, args: ["2097152"], timed: true }
rubrics:
  - { uses: compiles, points: 5 }
  - { uses: output, points: 35, with: { equals: { from: solution } } }
  - { uses: computes-on-gpu, points: 10 }
  - { uses: kernels-are-safe, points: 15 }
  - { uses: keeps-given-code, points: 10 }
  - { uses: forbids, points: 5, with: { names: [thrust, cub] } }
  - { uses: frees-memory, points: 5 }
  - { uses: modelled-speed, points: 15, with: { full_at: 1.25, zero_at: 2.5 } }
