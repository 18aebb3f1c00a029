// Multiplies a vector again and again by an n x n matrix of doubles, with one thread for each row.
#include "portable.h"

#if HAS_KERNELS
KERNEL void multiply(GLOBAL const double *matrix, GLOBAL const double *from, GLOBAL double *to,
                     int n) {
    int row = INDEX(x);
    if (row >= n) return;
    double sum = 0;
    for (int column = 0; column < n; column++) sum += matrix[row * n + column] * from[column];
    to[row] = sum;
}
#endif

#if HAS_HOST
int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 1511), repeats = argument(argc, argv, 2, 900);
    double *matrix = on_host<double>(n * n), *vector = on_host<double>(n);
    unsigned seed = 1;
    // Each row adds up to a little over 1, so the vector grows steadily and never settles.
    for (int row = 0; row < n; row++) {
        double total = 0, *entries = matrix + row * n;
        for (int column = 0; column < n; column++) {
            seed = seed * 1664525 + 1013904223;
            total += entries[column] = 1 + (seed >> 24);
        }
        for (int column = 0; column < n; column++) entries[column] *= (1 + row % 7 * 0.002) / total;
        vector[row] = 1 + row % 101;
    }
    Device<double> d_matrix = on_device(n * n, matrix);
    Device<double> from = on_device(n, vector), to = on_device<double>(n);
    for (int r = 0; r < repeats; r++) {
        LAUNCH(multiply, blocks_for(n, 128), 128, d_matrix, from, to, n);
        std::swap(from, to);
    }
    copy_back(vector, from, n);
    release(d_matrix, from, to);
    report(vector, n);
}
#endif
