// Calls the submission's launch_histogram, and prints the bins.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "histogram.cu"

// The submission may have a macro of the same name.
#undef CHECK
// CUDA reports a failure only through the return value, so wrap every call in this.
#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

int main(int argc, char **argv) {
    int n = argc == 2 ? atoi(argv[1]) : 0;
    if (n < 1) {
        fprintf(stderr, "usage: %s BYTES\n", argv[0]);
        return 1;
    }

    // The average of two random bytes is most often near the middle, like a photograph's pixels.
    std::vector<unsigned char> bytes(n);
    unsigned seed = 1;
    for (unsigned char &byte : bytes) {
        seed = seed * 1664525u + 1013904223u;
        byte = ((seed >> 24) + (seed >> 16 & 255)) / 2;
    }
    unsigned counts[256];
    unsigned char *d_bytes = nullptr;
    unsigned *d_counts = nullptr;
    CHECK(cudaMalloc(&d_bytes, n));
    CHECK(cudaMalloc(&d_counts, sizeof counts));
    CHECK(cudaMemcpy(d_bytes, bytes.data(), n, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(d_counts, 0, sizeof counts));

    launch_histogram(n, d_bytes, d_counts);
    CHECK(cudaGetLastError());

    CHECK(cudaMemcpy(counts, d_counts, sizeof counts, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_bytes));
    CHECK(cudaFree(d_counts));
    for (int bin = 0; bin < 256; bin++) printf("Bin %d: %u\n", bin, counts[bin]);
    return 0;
}
