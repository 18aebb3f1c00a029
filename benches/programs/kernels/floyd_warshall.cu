// The shortest paths between all of n towns. Each repeat allows paths through one more town.
#include "portable.h"

enum { NO_ROAD = 100000 };

#if HAS_KERNELS
KERNEL void shorten(GLOBAL int *distances, int n, int via) {
    int to = INDEX(x), from = INDEX(y);
    if (from < n && to < n) {
        int detour = distances[from * n + via] + distances[via * n + to];
        if (detour < distances[from * n + to]) distances[from * n + to] = detour;
    }
}
#endif

#if HAS_HOST
int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 1803), repeats = argument(argc, argv, 2, n);
    int *distances = on_host<int>(n * n);
    unsigned seed = 1;
    for (int i = 0; i < n * n; i++) {
        seed = seed * 1664525 + 1013904223;
        distances[i] = i / n == i % n ? 0 : seed >> 28 == 0 ? 1 + (seed >> 8) % 1000 : NO_ROAD;
    }
    Device<int> d_distances = on_device(n * n, distances);
    dim3 grid(blocks_for(n, 32), blocks_for(n, 8)), block(32, 8);
    for (int via = 0; via < repeats && via < n; via++) {
        LAUNCH(shorten, grid, block, d_distances, n, via);
    }
    copy_back(distances, d_distances, n * n);
    release(d_distances);
    report(distances, n * n);
}
#endif
