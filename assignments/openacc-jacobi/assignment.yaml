format: 1
name: openacc-jacobi
files: [jacobi.c]
build:
  command: "if command -v nvc++ >/dev/null; then nvc++ -O2 -acc=host jacobi.c -o jacobi; else gcc -O2 -g -fopenacc -foffload=disable jacobi.c -o jacobi -lm; fi"
  program: jacobi
  tools: [nvc++]
# The arguments are the plate's width and the number of steps.
cases:
  - { name: tiny, args: ["4", "2"] }
  - { name: medium, args: ["64", "100"] }
  - { name: odd-sizes, args: ["21", "175"], hidden: true }
rubrics:
  - { uses: compiles, points: 20 }
  - uses: output
    id: total-heat
    points: 50
    description: The total heat is right
    with: { select: '^Total heat: ', numbers: { from: solution }, tolerance: 0.0001 }
  - uses: output
    id: largest-change
    points: 30
    description: The last step's largest change is right
    with: { select: '^Largest change: ', numbers: { from: solution }, tolerance: 0.0001 }
