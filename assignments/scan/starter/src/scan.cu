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

// d_values is on the device, and its length is a power of two.
static void exclusive_scan(int length, int *d_values) {
    // TODO 1: sweep up, with one launch of a kernel of yours for each step.

    // TODO 2: set the last element to 0.

    // TODO 3: sweep down.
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
