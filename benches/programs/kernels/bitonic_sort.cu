// Sorts n keys with one launch for each step of a bitonic network. Each repeat has other keys.
#include "portable.h"

#if HAS_KERNELS
KERNEL void exchange(GLOBAL unsigned *keys, int n, int mask) {
    int i = INDEX(x), partner = i ^ mask;
    if (partner > i && partner < n && keys[i] > keys[partner]) {
        unsigned larger = keys[i];
        keys[i] = keys[partner];
        keys[partner] = larger;
    }
}
#endif

#if HAS_HOST
int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 1000003), repeats = argument(argc, argv, 2, 9);
    unsigned *keys = on_host<unsigned>(n), seed = 1;
    double *gaps = on_host<double>(n);
    for (int r = 0; r < repeats; r++) {
        for (int i = 0; i < n; i++) keys[i] = seed = seed * 1664525 + 1013904223;
        Device<unsigned> d_keys = on_device(n, keys);
        // The first step of a merge mirrors its run, so n need not be a power of two.
        for (int run = 2; run < 2 * n; run *= 2) {
            LAUNCH(exchange, blocks_for(n, 256), 256, d_keys, n, run - 1);
            for (int stride = run / 4; stride > 0; stride /= 2) {
                LAUNCH(exchange, blocks_for(n, 256), 256, d_keys, n, stride);
            }
        }
        copy_back(keys, d_keys, n);
        release(d_keys);
        // The next repeat takes this array's place, so it counts only once.
        if (r + 1 < repeats) allocated_bytes -= n * sizeof(unsigned);
        // One pair out of order makes a gap wrap around, which the checksum shows.
        for (int i = 1; i < n; i++) gaps[i] += keys[i] - keys[i - 1];
    }
    report(gaps, n);
}
#endif
