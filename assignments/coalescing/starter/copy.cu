#define THREADS_PER_BLOCK 256

// Both matrices are stored row by row.
__global__ void copy_matrix(int rows, int columns, const float *in, float *out) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= rows * columns) return;

    // TODO: neighbouring threads are a whole row apart in memory. Make them adjacent.
    int row = thread % rows;
    int column = thread / rows;
    out[row * columns + column] = in[row * columns + column];
}

// Called by the grader. `in` and `out` are already on the GPU.
void launch_copy(int rows, int columns, const float *in, float *out) {
    int blocks = (rows * columns + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK;
    copy_matrix<<<blocks, THREADS_PER_BLOCK>>>(rows, columns, in, out);
}
