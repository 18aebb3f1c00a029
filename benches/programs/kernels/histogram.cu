// Counts bytes in shared memory, and adds each block's counts to the total.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 20000003, REPEATS = 50, BINS = 256 };

__global__ void count(const unsigned char *text, unsigned *bins, int n) {
    __shared__ unsigned own[BINS];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&own[text[i]], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

int main() {
    size_t bytes = N;
    unsigned char *text = (unsigned char *)malloc(bytes);
    unsigned bins[BINS] = {0};
    for (unsigned i = 0; i < N; i++) text[i] = i * i * 2654435761u >> 24;
    unsigned char *d_text;
    cudaMalloc(&d_text, bytes);
    cudaMemcpy(d_text, text, bytes, cudaMemcpyHostToDevice);
    unsigned *d_bins;
    cudaMalloc(&d_bins, sizeof bins);
    cudaMemcpy(d_bins, bins, sizeof bins, cudaMemcpyHostToDevice);
    for (int r = 0; r < REPEATS; r++) count<<<1024, BINS>>>(d_text, d_bins, N);
    cudaMemcpy(bins, d_bins, sizeof bins, cudaMemcpyDeviceToHost);
    cudaFree(d_text);
    cudaFree(d_bins);
    printf("%u %u %u\n", bins[0], bins[77], bins[255]);
}
