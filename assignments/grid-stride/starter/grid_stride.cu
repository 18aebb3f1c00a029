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
    // TODO 1: add x to y in a grid-stride loop.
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
    // TODO 2: the GPU cannot count on reaching this memory. Use managed memory.
    float *x = (float *)malloc(bytes);
    float *y = (float *)malloc(bytes);
    for (int i = 0; i < N; i++) {
        x[i] = initial_x(i);
        y[i] = initial_y(i);
    }

    // TODO 3: prefetch x and y.

    // TODO 4: launch add with BLOCKS blocks of THREADS_PER_BLOCK threads, and wait for it.

    printf("Max error: %f\n", largest_error(y));

    // TODO 5: managed memory is released with cudaFree.
    free(x);
    free(y);
    return 0;
}
