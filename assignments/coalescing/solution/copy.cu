#define THREADS_PER_BLOCK 256

// Both matrices are stored row by row.
__global__ void copy_matrix(int rows, int columns, const float *in, float *out) {
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= rows * columns) return;

    // Neighbouring threads take neighbouring columns, which are neighbours in memory.
    int row = thread / columns;
    int column = thread % columns;
    out[row * columns + column] = in[row * columns + column];
}

// Called by the grader. `in` and `out` are already on the GPU.
void launch_copy(int rows, int columns, const float *in, float *out) {
    int blocks = (rows * columns + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK;
    copy_matrix<<<blocks, THREADS_PER_BLOCK>>>(rows, columns, in, out);
}
