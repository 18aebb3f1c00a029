// An inclusive scan in levels, repeated on its own result.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 4000037, REPEATS = 350, BLOCK = 256 };

__global__ void scan_blocks(unsigned *values, unsigned *totals, int n) {
    __shared__ unsigned own[BLOCK];
    int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
    own[t] = i < n ? values[i] : 0;
    for (int stride = 1; stride < BLOCK; stride *= 2) {
        __syncthreads();
        unsigned before = t >= stride ? own[t - stride] : 0;
        __syncthreads();
        own[t] += before;
    }
    if (i < n) values[i] = own[t];
    if (t == BLOCK - 1) totals[blockIdx.x] = own[t];
}

__global__ void add_totals(unsigned *values, const unsigned *totals, int n) {
    int i = (blockIdx.x + 1) * BLOCK + threadIdx.x;
    if (i < n) values[i] += totals[blockIdx.x];
}

void scan(unsigned *values, unsigned *room, int n) {
    int blocks = (n + BLOCK - 1) / BLOCK;
    scan_blocks<<<blocks, BLOCK>>>(values, room, n);
    if (blocks == 1) return;
    scan(room, room + blocks, blocks);
    add_totals<<<blocks - 1, BLOCK>>>(values, room, n);
}

int main() {
    size_t bytes = N * sizeof(unsigned);
    unsigned *values = (unsigned *)malloc(bytes);
    for (int i = 0; i < N; i++) values[i] = i % 11;
    unsigned *d_values;
    cudaMalloc(&d_values, bytes);
    cudaMemcpy(d_values, values, bytes, cudaMemcpyHostToDevice);
    unsigned *d_room;
    cudaMalloc(&d_room, bytes / 100);
    for (int r = 0; r < REPEATS; r++) scan(d_values, d_room, N);
    cudaMemcpy(values, d_values, bytes, cudaMemcpyDeviceToHost);
    cudaFree(d_values);
    cudaFree(d_room);
    double total = 0;
    for (int i = 0; i < N; i++) total += values[i];
    printf("%.0f\n", total);
}
