#define TILE 16

// c (m by n) = a (m by k) * b (k by n). All three are stored row by row.
__global__ void matmul(int m, int k, int n, const float *a, const float *b, float *c) {
    // TODO 1: declare a TILE by TILE shared array for a, and one for b.

    // TODO 2: for each tile along k: load, wait, multiply and add, wait.

    // TODO 3: store this thread's element of c, if it has one.
}

// Called by the grader. `a`, `b` and `c` are already on the GPU.
void launch_matmul(int m, int k, int n, const float *a, const float *b, float *c) {
    // TODO 4: launch matmul with enough blocks of TILE by TILE threads to cover c.
}
