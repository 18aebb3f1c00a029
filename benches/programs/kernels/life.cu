// The game of life on n x n bytes, whose edges wrap around.
#include "portable.h"

#if HAS_KERNELS
KERNEL void evolve(GLOBAL const unsigned char *from, GLOBAL unsigned char *to, int n) {
    int x = INDEX(x), y = INDEX(y);
    if (x >= n || y >= n) return;
    int neighbours = 0;
    for (int dy = -1; dy <= 1; dy++) {
        for (int dx = -1; dx <= 1; dx++) {
            if (dx != 0 || dy != 0) neighbours += from[(y + dy + n) % n * n + (x + dx + n) % n];
        }
    }
    to[y * n + x] = neighbours == 3 || (neighbours == 2 && from[y * n + x]);
}
#endif

#if HAS_HOST
int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 1003), repeats = argument(argc, argv, 2, 75);
    unsigned char *cells = on_host<unsigned char>(n * n);
    unsigned seed = 1;
    for (int i = 0; i < n * n; i++) cells[i] = (seed = seed * 1664525 + 1013904223) >> 29 < 3;
    Device<unsigned char> from = on_device(n * n, cells), to = on_device<unsigned char>(n * n);
    dim3 grid(blocks_for(n, 16), blocks_for(n, 16)), block(16, 16);
    for (int r = 0; r < repeats; r++) {
        LAUNCH(evolve, grid, block, from, to, n);
        std::swap(from, to);
    }
    copy_back(cells, from, n * n);
    release(from, to);
    report(cells, n * n);
}
#endif
