// Times 1,000 repeats of a reduction of 2^23 integers.
#include <cstdio>
#include <vector>

enum { N = 1 << 23, REPEATS = 1000, BLOCK = 256 };

__global__ void reduce(const int *values, int *sum, int n) {
    __shared__ int partial[BLOCK];
    int t = threadIdx.x, i = blockIdx.x * BLOCK + t;
    partial[t] = i < n ? values[i] : 0;
    __syncthreads();
    for (int stride = BLOCK / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) atomicAdd(sum, partial[0]);
}

int main() {
    std::vector<int> values(N);
    for (int i = 0; i < N; i++) values[i] = i % 11;
    int *d_values, *d_sum, sum;
    cudaMalloc(&d_values, N * sizeof(int));
    cudaMalloc(&d_sum, sizeof sum);
    cudaMemcpy(d_values, values.data(), N * sizeof(int), cudaMemcpyHostToDevice);
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventRecord(start);
    for (int r = 0; r < REPEATS; r++) {
        cudaMemset(d_sum, 0, sizeof sum);
        reduce<<<N / BLOCK, BLOCK>>>(d_values, d_sum, N);
    }
    cudaEventRecord(stop);
    cudaMemcpy(&sum, d_sum, sizeof sum, cudaMemcpyDeviceToHost);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, stop);
    printf("%d in %.3f ms\n", sum, milliseconds / REPEATS);
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    cudaFree(d_values);
    cudaFree(d_sum);
}
