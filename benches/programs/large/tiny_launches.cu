// 200,000 launches of one small block.
#include <cstdio>

enum { N = 64, LAUNCHES = 200000 };

__global__ void add(unsigned *values, unsigned step) { values[threadIdx.x] += step ^ threadIdx.x; }

int main() {
    unsigned values[N], *d_values;
    cudaMalloc(&d_values, sizeof values);
    cudaMemset(d_values, 0, sizeof values);
    for (int step = 0; step < LAUNCHES; step++) add<<<1, N>>>(d_values, step);
    cudaMemcpy(values, d_values, sizeof values, cudaMemcpyDeviceToHost);
    printf("%u\n", values[N - 1]);
    cudaFree(d_values);
}
