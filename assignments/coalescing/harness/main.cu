// Calls the submission's launch_copy, and prints a checksum of the copy.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "copy.cu"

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

int main(int argc, char **argv) {
    int rows = argc == 3 ? atoi(argv[1]) : 0;
    int columns = argc == 3 ? atoi(argv[2]) : 0;
    if (rows < 1 || columns < 1) {
        fprintf(stderr, "usage: %s ROWS COLUMNS\n", argv[0]);
        return 1;
    }

    std::vector<float> in = make_values((size_t)rows * columns, 1, 10000), out(in.size());
    size_t bytes = in.size() * sizeof(float);
    float *d_in = nullptr, *d_out = nullptr;
    CHECK(cudaMalloc(&d_in, bytes));
    CHECK(cudaMalloc(&d_out, bytes));
    CHECK(cudaMemcpy(d_in, in.data(), bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(d_out, 0, bytes));

    launch_copy(rows, columns, d_in, d_out);
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());

    CHECK(cudaMemcpy(out.data(), d_out, bytes, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_in));
    CHECK(cudaFree(d_out));
    printf("Checksum: %llu\n", checksum(out));
    return 0;
}
