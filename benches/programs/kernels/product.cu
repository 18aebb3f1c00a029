// A matrix product in 16 x 16 tiles, which do not divide the matrix.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 1300, TILE = 16 };

__global__ void multiply(const float *a, const float *b, float *c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < n && column < n) c[row * n + column] = sum;
}

int main() {
    size_t bytes = N * N * sizeof(float);
    float *a = (float *)malloc(bytes), *b = (float *)malloc(bytes), *c = (float *)calloc(bytes, 1);
    for (int i = 0; i < N * N; i++) a[i] = i % 7, b[i] = i % 5;
    float *d_a, *d_b, *d_c;
    cudaMalloc(&d_a, bytes);
    cudaMemcpy(d_a, a, bytes, cudaMemcpyHostToDevice);
    cudaMalloc(&d_b, bytes);
    cudaMemcpy(d_b, b, bytes, cudaMemcpyHostToDevice);
    cudaMalloc(&d_c, bytes);
    cudaMemcpy(d_c, c, bytes, cudaMemcpyHostToDevice);
    int blocks = (N + TILE - 1) / TILE;
    multiply<<<dim3(blocks, blocks), dim3(TILE, TILE)>>>(d_a, d_b, d_c, N);
    cudaMemcpy(c, d_c, bytes, cudaMemcpyDeviceToHost);
    cudaFree(d_a);
    cudaFree(d_b);
    cudaFree(d_c);
    double total = 0;
    for (int i = 0; i < N * N; i++) total += c[i];
    printf("%.0f\n", total);
}
