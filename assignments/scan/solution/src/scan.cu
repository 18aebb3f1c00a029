#include <cstdio>
#include <cstdlib>

#include "scan.h"

// CUDA reports a failure only through the return value, so wrap every call in this.
#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

const int THREADS_PER_BLOCK = 256;

static int blocks_for(int threads) { return (threads + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK; }

__global__ void sweep_up(int pieces, int step, int *values) {
    int piece = blockIdx.x * blockDim.x + threadIdx.x;
    if (piece >= pieces) return;
    int last = (piece + 1) * 2 * step - 1;
    values[last] += values[last - step];
}

__global__ void sweep_down(int pieces, int step, int *values) {
    int piece = blockIdx.x * blockDim.x + threadIdx.x;
    if (piece >= pieces) return;
    int last = (piece + 1) * 2 * step - 1;
    int left = values[last - step];
    values[last - step] = values[last];
    values[last] += left;
}

// d_values is on the device, and its length is a power of two.
static void exclusive_scan(int length, int *d_values) {
    for (int step = 1; step < length; step *= 2) {
        int pieces = length / (2 * step);
        sweep_up<<<blocks_for(pieces), THREADS_PER_BLOCK>>>(pieces, step, d_values);
    }
    CHECK(cudaMemset(d_values + length - 1, 0, sizeof(int)));
    for (int step = length / 2; step >= 1; step /= 2) {
        int pieces = length / (2 * step);
        sweep_down<<<blocks_for(pieces), THREADS_PER_BLOCK>>>(pieces, step, d_values);
    }
}

// Given: do not change this function.
void scan_on_gpu(int n, int *values) {
    int padded = 1;
    while (padded < n) padded *= 2;

    int *d_values = nullptr;
    CHECK(cudaMalloc(&d_values, padded * sizeof(int)));
    CHECK(cudaMemcpy(d_values, values, n * sizeof(int), cudaMemcpyHostToDevice));
    exclusive_scan(padded, d_values);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(values, d_values, n * sizeof(int), cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_values));
}
