format: 1
name: transpose
files: [transpose.cu]
build:
  harness: [harness/main.cu]
# The arguments are the rows and the columns.
cases:
  - { name: square, args: ["128", "128"] }
  - { name: rectangular, args: ["64", "160"] }
  - { name: odd-sizes, args: ["75", "130"], hidden: true }
  - { name: large, args: ["1024", "1024"], timed: true }
rubrics:
  - { uses: compiles, points: 5 }
  - { uses: output, points: 30, with: { select: '^Checksum: ', equals: { from: solution } } }
  - { uses: computes-on-gpu, points: 5 }
  - { uses: kernels-are-safe, points: 15 }
  - { uses: coalesces, points: 15 }
  - uses: work
    id: spreads-over-banks
    description: Shared memory is used with few bank conflicts
    points: 10
    with: { counter: shared_passes, full_at: 2.5, zero_at: 8 }
  - { uses: modelled-speed, points: 20, with: { full_at: 1.2, zero_at: 2 } }
