// Heat spreading over a plate, in 16 x 16 blocks that do not divide it.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 1000, STEPS = 2000 };

__global__ void relax(const float *from, float *to, int n) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && y > 0 && x < n - 1 && y < n - 1) {
        int i = y * n + x;
        to[i] = 0.25f * (from[i - 1] + from[i + 1] + from[i - n] + from[i + n]);
    }
}

int main() {
    size_t bytes = N * N * sizeof(float);
    float *from = (float *)malloc(bytes), *to = (float *)malloc(bytes);
    for (int i = 0; i < N * N; i++) from[i] = to[i] = i < N ? 100 : 1 + i % 3;
    float *d_from, *d_to;
    cudaMalloc(&d_from, bytes);
    cudaMemcpy(d_from, from, bytes, cudaMemcpyHostToDevice);
    cudaMalloc(&d_to, bytes);
    cudaMemcpy(d_to, to, bytes, cudaMemcpyHostToDevice);
    dim3 grid((N + 15) / 16, (N + 15) / 16), block(16, 16);
    for (int step = 0; step < STEPS; step++) {
        relax<<<grid, block>>>(d_from, d_to, N);
        float *swapped = d_from;
        d_from = d_to, d_to = swapped;
    }
    cudaMemcpy(from, d_from, bytes, cudaMemcpyDeviceToHost);
    cudaFree(d_from);
    cudaFree(d_to);
    double total = 0;
    for (int i = 0; i < N * N; i++) total += from[i];
    printf("%.0f\n", total);
}
