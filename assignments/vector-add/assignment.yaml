format: 1
name: vector-add
files: [vector_add.cu]
cases:
  - { name: one-element, args: ["1"] }
  - { name: many-elements, args: ["50001"] }
  - { name: first-allocation-fails, args: ["1000"], fail: { call: allocation, nth: 1 } }
  - { name: third-allocation-fails, args: ["1000"], fail: { call: allocation, nth: 3 } }
  - { name: copy-fails, args: ["1000"], fail: { call: copy, nth: 1 } }
  - { name: launch-fails, args: ["1000"], fail: { call: launch, nth: 1 } }
rubrics:
  - { uses: compiles, points: 10 }
  - { uses: output, points: 25, with: { regex: '^Wrong elements: 0 of [1-9][0-9]*$' } }
  - { uses: computes-on-gpu, points: 10 }
  - { uses: kernels-are-safe, points: 10 }
  - { uses: checks-errors, points: 15 }
  - { uses: handles-errors, points: 25 }
  - { uses: frees-memory, points: 5 }
