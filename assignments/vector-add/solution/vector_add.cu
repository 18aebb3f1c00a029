#include <cstdio>
#include <cstdlib>
#include <vector>

// CUDA reports a failure only through the return value, so wrap every call in this.
#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

#define THREADS_PER_BLOCK 256

__global__ void add(int n, const float *a, const float *b, float *c) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

// Computes result = a + b on the GPU.
static void add_on_gpu(int n, const float *a, const float *b, float *result) {
    size_t bytes = n * sizeof(float);
    float *d_a = nullptr, *d_b = nullptr, *d_c = nullptr;
    CHECK(cudaMalloc(&d_a, bytes));
    CHECK(cudaMalloc(&d_b, bytes));
    CHECK(cudaMalloc(&d_c, bytes));
    CHECK(cudaMemcpy(d_a, a, bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(d_b, b, bytes, cudaMemcpyHostToDevice));

    int blocks = (n + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK;
    add<<<blocks, THREADS_PER_BLOCK>>>(n, d_a, d_b, d_c);
    // A launch returns no status, so ask for it.
    CHECK(cudaGetLastError());

    CHECK(cudaMemcpy(result, d_c, bytes, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_a));
    CHECK(cudaFree(d_b));
    CHECK(cudaFree(d_c));
}

int main(int argc, char **argv) {
    int n = argc == 2 ? atoi(argv[1]) : 0;
    if (n < 1) {
        fprintf(stderr, "usage: %s ELEMENTS\n", argv[0]);
        return 1;
    }

    // Small whole numbers, so every sum is exact.
    std::vector<float> a(n), b(n), expected(n), result(n);
    for (int i = 0; i < n; i++) {
        a[i] = i % 101 + 1;
        b[i] = i % 37 + 2;
        expected[i] = a[i] + b[i];
    }

    add_on_gpu(n, a.data(), b.data(), result.data());

    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += result[i] != expected[i];
    printf("Wrong elements: %d of %d\n", wrong, n);
    return 0;
}
