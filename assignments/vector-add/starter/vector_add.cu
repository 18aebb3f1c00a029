#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call) check((call), __FILE__, __LINE__)

static void check(cudaError_t status, const char *file, int line) {
    // TODO 1: if status is not cudaSuccess, print where and why to stderr, then exit(1).
}

#define THREADS_PER_BLOCK 256

__global__ void add(int n, const float *a, const float *b, float *c) {
    // TODO 2: find this thread's index i and, if it is in range, set c[i].
}

// Computes result = a + b on the GPU.
static void add_on_gpu(int n, const float *a, const float *b, float *result) {
    // TODO 3: allocate three device arrays, and copy a and b in. CHECK every call.

    // TODO 4: launch add, and find out whether the launch failed.

    // TODO 5: copy the sum into result, and free the device arrays.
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
