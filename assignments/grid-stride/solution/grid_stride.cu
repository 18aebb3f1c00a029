#include <cmath>
#include <cstdio>
#include <cstdlib>

// CUDA reports a failure only through the return value, so wrap every call in this.
#define CHECK(call)                                                                         \
    do {                                                                                    \
        cudaError_t status = (call);                                                        \
        if (status != cudaSuccess) {                                                        \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(status)); \
            exit(1);                                                                        \
        }                                                                                   \
    } while (0)

#define N (1 << 20)
// Far fewer threads than elements.
#define BLOCKS 128
#define THREADS_PER_BLOCK 256

__global__ void add(int n, const float *x, float *y) {
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    int stride = gridDim.x * blockDim.x;
    for (int i = first; i < n; i += stride) y[i] = x[i] + y[i];
}

// Starts moving managed memory to the GPU, on systems that can.
void prefetch_to_gpu(const void *memory, size_t bytes) {
    int device = 0, supported = 0;
    CHECK(cudaGetDevice(&device));
    CHECK(cudaDeviceGetAttribute(&supported, cudaDevAttrConcurrentManagedAccess, device));
    if (!supported) return;
#if CUDART_VERSION >= 13000
    cudaMemLocation location = {cudaMemLocationTypeDevice, device};
    CHECK(cudaMemPrefetchAsync(memory, bytes, location, 0));
#else
    CHECK(cudaMemPrefetchAsync(memory, bytes, device));
#endif
}

// Small whole numbers, so every sum is exact.
static float initial_x(int i) { return i % 29 + 1; }
static float initial_y(int i) { return i % 17; }

static float largest_error(const float *y) {
    float largest = 0.0f;
    for (int i = 0; i < N; i++) {
        float error = std::fabs(y[i] - (initial_x(i) + initial_y(i)));
        // Every comparison with NaN is false, so a plain maximum would hide it.
        if (std::isnan(error)) return error;
        if (error > largest) largest = error;
    }
    return largest;
}

int main() {
    size_t bytes = N * sizeof(float);
    float *x = nullptr, *y = nullptr;
    CHECK(cudaMallocManaged(&x, bytes));
    CHECK(cudaMallocManaged(&y, bytes));
    for (int i = 0; i < N; i++) {
        x[i] = initial_x(i);
        y[i] = initial_y(i);
    }

    prefetch_to_gpu(x, bytes);
    prefetch_to_gpu(y, bytes);

    add<<<BLOCKS, THREADS_PER_BLOCK>>>(N, x, y);
    CHECK(cudaGetLastError());
    // There is no copy back to do the waiting.
    CHECK(cudaDeviceSynchronize());

    printf("Max error: %f\n", largest_error(y));

    CHECK(cudaFree(x));
    CHECK(cudaFree(y));
    return 0;
}
