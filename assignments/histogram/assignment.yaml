format: 1
name: histogram
files: [histogram.cu]
build:
  harness: [harness/main.cu]
# The argument is the number of bytes.
cases:
  - { name: small, args: ["4096"] }
  - { name: one-byte, args: ["1"], hidden: true }
  - { name: odd-size, args: ["100003"], hidden: true }
  - { name: large, args: ["4000000"], timed: true }
rubrics:
  - { uses: compiles, points: 5 }
  - { uses: output, points: 35, with: { select: '^Bin ', equals: { from: solution } } }
  - { uses: computes-on-gpu, points: 5 }
  - { uses: kernels-are-safe, points: 20 }
  - uses: work
    id: few-global-atomics
    description: Most counting is done in shared memory
    points: 15
    with: { counter: global_atomics, full_at: 8, zero_at: 50 }
  - { uses: modelled-speed, points: 20, with: { full_at: 2, zero_at: 6 } }
