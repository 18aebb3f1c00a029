// Calls the submission's launch_matmul, and prints a checksum of the product.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "matmul.cu"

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

// Whole numbers from 1 to `largest`, the same on every machine.
static std::vector<float> make_values(size_t count, unsigned seed, unsigned largest) {
    std::vector<float> values(count);
    for (float &value : values) {
        seed = seed * 1664525u + 1013904223u;
        value = (seed >> 16) % largest + 1;
    }
    return values;
}

// Depends on every value and on its position.
static unsigned long long checksum(const std::vector<float> &values) {
    unsigned long long sum = 0;
    for (float value : values) {
        unsigned bits;
        memcpy(&bits, &value, sizeof bits);
        sum = (sum * 1000003 + bits) % 999999999989ull;
    }
    return sum;
}

static float *copy_to_gpu(const std::vector<float> &values) {
    size_t bytes = values.size() * sizeof(float);
    float *copy = nullptr;
    CHECK(cudaMalloc(&copy, bytes));
    CHECK(cudaMemcpy(copy, values.data(), bytes, cudaMemcpyHostToDevice));
    return copy;
}

int main(int argc, char **argv) {
    int m = argc == 4 ? atoi(argv[1]) : 0;
    int k = argc == 4 ? atoi(argv[2]) : 0;
    int n = argc == 4 ? atoi(argv[3]) : 0;
    if (m < 1 || k < 1 || n < 1) {
        fprintf(stderr, "usage: %s M K N\n", argv[0]);
        return 1;
    }

    // Every sum stays a whole number below 2^24, so it is exact in any order.
    float *d_a = copy_to_gpu(make_values((size_t)m * k, 1, 9));
    float *d_b = copy_to_gpu(make_values((size_t)k * n, 2, 9));
    // No product is negative, so an element that is never stored changes the checksum.
    std::vector<float> c((size_t)m * n, -1.0f);
    float *d_c = copy_to_gpu(c);

    launch_matmul(m, k, n, d_a, d_b, d_c);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());

    CHECK(cudaMemcpy(c.data(), d_c, c.size() * sizeof(float), cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_a));
    CHECK(cudaFree(d_b));
    CHECK(cudaFree(d_c));
    printf("Checksum: %llu\n", checksum(c));
    return 0;
}
