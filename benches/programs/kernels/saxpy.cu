// SAXPY, repeated on its own result.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 10000019, REPEATS = 150 };

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
    size_t bytes = N * sizeof(float);
    float *x = (float *)malloc(bytes), *y = (float *)malloc(bytes);
    for (int i = 0; i < N; i++) x[i] = i & 7, y[i] = i & 3;
    float *d_x, *d_y;
    cudaMalloc(&d_x, bytes);
    cudaMemcpy(d_x, x, bytes, cudaMemcpyHostToDevice);
    cudaMalloc(&d_y, bytes);
    cudaMemcpy(d_y, y, bytes, cudaMemcpyHostToDevice);
    for (int r = 0; r < REPEATS; r++) saxpy<<<(N + 255) / 256, 256>>>(N, 2, d_x, d_y);
    cudaMemcpy(y, d_y, bytes, cudaMemcpyDeviceToHost);
    cudaFree(d_x);
    cudaFree(d_y);
    double total = 0;
    for (int i = 0; i < N; i++) total += y[i];
    printf("%.0f\n", total);
}
