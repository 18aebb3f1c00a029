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

#define TILES 1000
#define TILE_SIZE 128
#define THREADS_PER_BLOCK 256

// Thread t copies tile t. Element k of that tile is at k * tiles + t, so that neighbouring
// threads touch neighbouring addresses.
__global__ void copy_tiles(int tiles, const int *in, int *out) {
    int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= tiles) return;

    // TODO: this holds the whole tile at once. Copy it with only a few registers.
    int tile[TILE_SIZE];
#pragma unroll
    for (int k = 0; k < TILE_SIZE; k++) tile[k] = in[k * tiles + t];
#pragma unroll
    for (int k = 0; k < TILE_SIZE; k++) out[k * tiles + t] = tile[k];
}

int main() {
    const int n = TILES * TILE_SIZE;
    std::vector<int> expected(n), result(n);
    for (int i = 0; i < n; i++) expected[i] = i + 1;

    size_t bytes = n * sizeof(int);
    int *d_in = nullptr, *d_out = nullptr;
    CHECK(cudaMalloc(&d_in, bytes));
    CHECK(cudaMalloc(&d_out, bytes));
    CHECK(cudaMemcpy(d_in, expected.data(), bytes, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(d_out, 0, bytes));

    int blocks = (TILES + THREADS_PER_BLOCK - 1) / THREADS_PER_BLOCK;
    copy_tiles<<<blocks, THREADS_PER_BLOCK>>>(TILES, d_in, d_out);
    CHECK(cudaGetLastError());

    CHECK(cudaMemcpy(result.data(), d_out, bytes, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(d_in));
    CHECK(cudaFree(d_out));

    int wrong = 0;
    for (int i = 0; i < n; i++) wrong += result[i] != expected[i];
    printf("Wrong elements: %d of %d\n", wrong, n);
    return 0;
}
