#include <cmath>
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

// Not a multiple of the block size, so the last block has threads to spare.
#define N 1000003
#define THREADS_PER_BLOCK 256

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

// Computes result = a * x + y on the GPU.
static void saxpy_on_gpu(int n, float a, const float *x, const float *y, float *result) {
    size_t bytes = n * sizeof(float);
    float *d_x = nullptr, *d_y = nullptr;
    CHECK(cudaMalloc(&d_x, bytes));
    CHECK(cudaMalloc(&d_y, bytes));

    CHECK(cudaMemcpy(d_x, x, bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(d_y, y, bytes, cudaMemcpyHostToDevice));

    // Round up, or the last few elements get no thread.
    int blocks = (n + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK;
    saxpy<<<blocks, THREADS_PER_BLOCK>>>(n, a, d_x, d_y);
    CHECK(cudaGetLastError());

    // This copy waits for the kernel, so no separate synchronisation is needed.
    CHECK(cudaMemcpy(result, d_y, bytes, cudaMemcpyDeviceToHost));

    CHECK(cudaFree(d_x));
    CHECK(cudaFree(d_y));
}

static float largest_difference(int n, const float *expected, const float *actual) {
    float largest = 0.0f;
    for (int i = 0; i < n; i++) {
        float difference = std::fabs(expected[i] - actual[i]);
        // Every comparison with NaN is false, so a plain maximum would hide it.
        if (std::isnan(difference)) return difference;
        if (difference > largest) largest = difference;
    }
    return largest;
}

static bool parse_factor(const char *text, float *factor) {
    char *end;
    *factor = strtof(text, &end);
    return end != text && *end == '\0' && std::isfinite(*factor);
}

int main(int argc, char **argv) {
    float a;
    if (argc != 2 || !parse_factor(argv[1], &a)) {
        fprintf(stderr, "usage: %s FACTOR\n", argv[0]);
        return 1;
    }

    // The reference has an array of its own, so it cannot be mistaken for the GPU's result.
    std::vector<float> x(N), y(N), expected(N), result(N);
    for (int i = 0; i < N; i++) {
        // Small multiples of 1/8 need no rounding with factors such as 2.0 and -0.75,
        // so the GPU's fused multiply-add agrees exactly with the CPU's two steps.
        x[i] = (i % 29 + 1) / 8.0f;
        y[i] = (i % 17 - 8) / 8.0f;
        expected[i] = a * x[i] + y[i];
    }

    saxpy_on_gpu(N, a, x.data(), y.data(), result.data());

    float error = largest_difference(N, expected.data(), result.data());
    printf("Execution finished (error=%f).\n", error);
    return 0;
}
