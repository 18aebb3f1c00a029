// SAXPY on 16,777,216 elements. saxpy.c is the same sum in a plain loop.
#include <cstdio>
#include <cstdlib>

__global__ void saxpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

int main() {
    const int n = 1 << 24;
    size_t bytes = n * sizeof(float);
    float *x = (float *)malloc(bytes), *y = (float *)malloc(bytes), *d_x, *d_y;
    for (int i = 0; i < n; i++) x[i] = i & 7, y[i] = i & 3;
    cudaMalloc(&d_x, bytes);
    cudaMalloc(&d_y, bytes);
    cudaMemcpy(d_x, x, bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(d_y, y, bytes, cudaMemcpyHostToDevice);
    saxpy<<<n / 256, 256>>>(n, 2, d_x, d_y);
    cudaMemcpy(y, d_y, bytes, cudaMemcpyDeviceToHost);
    double total = 0;
    for (int i = 0; i < n; i++) total += y[i];
    printf("%.0f\n", total);
    cudaFree(d_x);
    cudaFree(d_y);
}
