#define BINS 256

// Adds to bins[value] the number of bytes that have that value. The bins start at zero.
__global__ void histogram(int n, const unsigned char *bytes, unsigned *bins) {
    // TODO 1: declare this block's own bins in shared memory, and set them to zero.

    // TODO 2: count this thread's bytes in them, with a grid-stride loop.

    // TODO 3: add the block's bins to the global ones.
}

// Called by the grader. `bytes` and `bins` are already on the GPU.
void launch_histogram(int n, const unsigned char *bytes, unsigned *bins) {
    // TODO 4: launch histogram with a few hundred blocks.
}
