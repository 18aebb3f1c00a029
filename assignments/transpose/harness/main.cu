// Calls the submission's launch_transpose, and prints a checksum of the result.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "transpose.cu"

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
    int rows = argc == 3 ? atoi(argv[1]) : 0;
    int columns = argc == 3 ? atoi(argv[2]) : 0;
    if (rows < 1 || columns < 1) {
        fprintf(stderr, "usage: %s ROWS COLUMNS\n", argv[0]);
        return 1;
    }

    std::vector<float> values((size_t)rows * columns);
    for (size_t i = 0; i < values.size(); i++) values[i] = i % 1000003 + 1;
    size_t bytes = values.size() * sizeof(float);
    float *d_in = nullptr, *d_out = nullptr;
    CHECK(cudaMalloc(&d_in, bytes));
    CHECK(cudaMalloc(&d_out, bytes));
    CHECK(cudaMemcpy(d_in, values.data(), bytes, cudaMemcpyHostToDevice));
    // No value is 0, so an element that is never stored changes the checksum.
    CHECK(cudaMemset(d_out, 0, bytes));

    launch_transpose(rows, columns, d_in, d_out);
    CHECK(cudaGetLastError());

    CHECK(cudaMemcpy(values.data(), d_out, bytes, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_in));
    CHECK(cudaFree(d_out));
    unsigned long long checksum = 0;
    for (float value : values) checksum = (checksum * 1000033 + (unsigned)value) % 999999999989ull;
    printf("Checksum: %llu\n", checksum);
    return 0;
}
