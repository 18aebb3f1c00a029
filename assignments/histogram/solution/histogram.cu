#define BINS 256

// Adds to bins[value] the number of bytes that have that value. The bins start at zero.
__global__ void histogram(int n, const unsigned char *bytes, unsigned *bins) {
    __shared__ unsigned own_bins[BINS];
    own_bins[threadIdx.x] = 0;
    __syncthreads();

    for (int i = blockIdx.x * BINS + threadIdx.x; i < n; i += gridDim.x * BINS) {
        atomicAdd(&own_bins[bytes[i]], 1);
    }
    __syncthreads();

    atomicAdd(&bins[threadIdx.x], own_bins[threadIdx.x]);
}

// Called by the grader. `bytes` and `bins` are already on the GPU.
void launch_histogram(int n, const unsigned char *bytes, unsigned *bins) {
    // Each block has one thread for each bin.
    histogram<<<160, BINS>>>(n, bytes, bins);
}
