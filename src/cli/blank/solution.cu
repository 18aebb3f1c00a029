#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void square(int *squares, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) squares[i] = i * i;
}

int main(int argc, char **argv) {
    int n = argc > 1 ? atoi(argv[1]) : 5;
    std::vector<int> squares(n);
    int *d_squares;
    cudaMalloc(&d_squares, n * sizeof(int));
    square<<<(n + 255) / 256, 256>>>(d_squares, n);
    cudaMemcpy(squares.data(), d_squares, n * sizeof(int), cudaMemcpyDeviceToHost);
    cudaFree(d_squares);
    if (cudaError_t error = cudaGetLastError()) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        return 1;
    }
    for (int value : squares) printf("%d\n", value);
}
