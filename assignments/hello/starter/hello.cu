#include <cstdio>

__global__ void greet() {
    printf("Hello from GPU thread %u!\n", threadIdx.x);
}

int main() {
    printf("Hello from the CPU!\n");

    greet<<<1, 32>>>();

    cudaError_t status = cudaGetLastError();
    // TODO: wait for the kernel, or the program ends before the GPU has printed.
    if (status != cudaSuccess) {
        fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
        return 1;
    }

    return 0;
}
