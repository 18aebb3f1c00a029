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

__global__ void triple_plus_one(int n, const int *in, int *out) {
    // TODO 1: find this thread's index i and, if it is in range, set out[i].
}

static void compute_on_gpu(int n, int block_size, const int *in, int *result) {
    size_t bytes = n * sizeof(int);
    int *d_in = nullptr, *d_out = nullptr;
    CHECK(cudaMalloc(&d_in, bytes));
    CHECK(cudaMalloc(&d_out, bytes));
    CHECK(cudaMemcpy(d_in, in, bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(d_out, 0, bytes));

    // TODO 2: launch the kernel with enough blocks of block_size threads to cover n.
    CHECK(cudaGetLastError());

    CHECK(cudaMemcpy(result, d_out, bytes, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_in));
    CHECK(cudaFree(d_out));
}

int main(int argc, char **argv) {
    int block_size = argc == 2 ? atoi(argv[1]) : 0;
    if (block_size < 1 || block_size > 1024) {
        fprintf(stderr, "usage: %s BLOCK_SIZE (1 to 1024)\n", argv[0]);
        return 1;
    }

    const int n = 20011;
    std::vector<int> in(n), expected(n), result(n);
    for (int i = 0; i < n; i++) {
        in[i] = i;
        expected[i] = 3 * i + 1;
    }

    compute_on_gpu(n, block_size, in.data(), result.data());

    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += result[i] != expected[i];
    printf("Wrong elements: %d of %d\n", wrong, n);
    return 0;
}
