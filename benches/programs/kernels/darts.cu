// Estimates pi by Monte Carlo.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 50021, DARTS = 8000 };

__global__ void throw_darts(unsigned *hits) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    unsigned state = i * 2654435761u + 1, inside = 0;
    for (int dart = 0; dart < DARTS; dart++) {
        state = state * 1664525 + 1013904223;
        float x = (state >> 20) / 4096.0f;
        state = state * 1664525 + 1013904223;
        float y = (state >> 20) / 4096.0f;
        if (x * x + y * y < 1) inside++;
    }
    atomicAdd(hits, inside);
}

int main() {
    unsigned hits[1] = {0};
    unsigned *d_hits;
    cudaMalloc(&d_hits, sizeof hits);
    cudaMemcpy(d_hits, hits, sizeof hits, cudaMemcpyHostToDevice);
    throw_darts<<<(N + 127) / 128, 128>>>(d_hits);
    cudaMemcpy(hits, d_hits, sizeof hits, cudaMemcpyDeviceToHost);
    cudaFree(d_hits);
    printf("%.4f\n", 4.0 * hits[0] / N / DARTS);
}
