// Sums as a tree in shared memory. Each repeat adds a different number to every element.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 8000009, REPEATS = 500, BLOCK = 256 };

__global__ void reduce(const unsigned *values, unsigned *sum, int n, unsigned shift) {
    __shared__ unsigned partial[BLOCK];
    int t = threadIdx.x, i = blockIdx.x * 2 * BLOCK + t;
    partial[t] = (i < n ? values[i] + shift : 0) + (i + BLOCK < n ? values[i + BLOCK] + shift : 0);
    __syncthreads();
    for (int stride = BLOCK / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) atomicAdd(sum, partial[0]);
}

int main() {
    size_t bytes = N * sizeof(unsigned);
    unsigned *values = (unsigned *)malloc(bytes), sum[1] = {0};
    for (int i = 0; i < N; i++) values[i] = i % 11;
    unsigned *d_values;
    cudaMalloc(&d_values, bytes);
    cudaMemcpy(d_values, values, bytes, cudaMemcpyHostToDevice);
    unsigned *d_sum;
    cudaMalloc(&d_sum, sizeof sum);
    cudaMemcpy(d_sum, sum, sizeof sum, cudaMemcpyHostToDevice);
    for (int r = 0; r < REPEATS; r++) {
        reduce<<<(N + 2 * BLOCK - 1) / (2 * BLOCK), BLOCK>>>(d_values, d_sum, N, r);
    }
    cudaMemcpy(sum, d_sum, sizeof sum, cudaMemcpyDeviceToHost);
    cudaFree(d_values);
    cudaFree(d_sum);
    printf("%u\n", sum[0]);
}
