// Gaussian elimination of an n x n matrix, in place. Each repeat clears one more column.
#include "portable.h"

#if HAS_KERNELS
KERNEL void eliminate(GLOBAL float *matrix, int n, int pivot) {
    int column = pivot + 1 + INDEX(x), row = pivot + 1 + INDEX(y);
    if (row < n && column < n) {
        float factor = matrix[row * n + pivot] / matrix[pivot * n + pivot];
        matrix[row * n + column] -= factor * matrix[pivot * n + column];
    }
}
#endif

#if HAS_HOST
int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 2203), repeats = argument(argc, argv, 2, n);
    float *matrix = on_host<float>(n * n);
    for (int i = 0; i < n * n; i++) matrix[i] = i / n == i % n ? 4 * n : 1 + i % 7;
    Device<float> d_matrix = on_device(n * n, matrix);
    for (int pivot = 0; pivot < repeats && pivot < n - 1; pivot++) {
        dim3 grid(blocks_for(n - pivot - 1, 16), blocks_for(n - pivot - 1, 16)), block(16, 16);
        LAUNCH(eliminate, grid, block, d_matrix, n, pivot);
    }
    copy_back(matrix, d_matrix, n * n);
    release(d_matrix);
    report(matrix, n * n);
}
#endif
