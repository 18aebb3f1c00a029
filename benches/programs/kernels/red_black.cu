// Gauss-Seidel on an n x n plate, in place. Each repeat updates the squares of one colour.
#include "portable.h"

#if HAS_KERNELS
KERNEL void relax(GLOBAL float *heat, int n, int colour) {
    int x = INDEX(x), y = INDEX(y);
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1 && (x + y) % 2 == colour) {
        int i = y * n + x;
        heat[i] = 0.25f * (heat[i - 1] + heat[i + 1] + heat[i - n] + heat[i + n]);
    }
}
#endif

#if HAS_HOST
int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 1301), repeats = argument(argc, argv, 2, 1200);
    float *heat = on_host<float>(n * n);
    for (int i = 0; i < n * n; i++) heat[i] = i < n ? 100 : 1 + i % 3;
    Device<float> d_heat = on_device(n * n, heat);
    dim3 grid(blocks_for(n, 32), blocks_for(n, 8)), block(32, 8);
    for (int r = 0; r < repeats; r++) LAUNCH(relax, grid, block, d_heat, n, r % 2);
    copy_back(heat, d_heat, n * n);
    release(d_heat);
    report(heat, n * n);
}
#endif
