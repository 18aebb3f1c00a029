// Every body pulls on every other.
#include <cmath>
#include <cstdio>
#include <cstdlib>

enum { N = 5003, STEPS = 10 };

typedef struct {
    float x, y, z, vx, vy, vz;
} Body;

__global__ void pull(Body *bodies) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    float ax = 0, ay = 0, az = 0;
    for (int j = 0; j < N; j++) {
        float dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y;
        float dz = bodies[j].z - bodies[i].z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
        float cube = inverse * inverse * inverse;
        ax += dx * cube, ay += dy * cube, az += dz * cube;
    }
    bodies[i].vx += 1e-3f * ax, bodies[i].vy += 1e-3f * ay, bodies[i].vz += 1e-3f * az;
}

__global__ void move(Body *bodies) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    bodies[i].x += 1e-3f * bodies[i].vx;
    bodies[i].y += 1e-3f * bodies[i].vy;
    bodies[i].z += 1e-3f * bodies[i].vz;
}

int main() {
    size_t bytes = N * sizeof(Body);
    Body *bodies = (Body *)calloc(bytes, 1);
    for (int i = 0; i < N; i++) bodies[i].x = i % 19, bodies[i].y = i % 23, bodies[i].z = i % 41;
    Body *d_bodies;
    cudaMalloc(&d_bodies, bytes);
    cudaMemcpy(d_bodies, bodies, bytes, cudaMemcpyHostToDevice);
    for (int step = 0; step < STEPS; step++) {
        pull<<<(N + 255) / 256, 256>>>(d_bodies);
        move<<<(N + 255) / 256, 256>>>(d_bodies);
    }
    cudaMemcpy(bodies, d_bodies, bytes, cudaMemcpyDeviceToHost);
    cudaFree(d_bodies);
    double total = 0;
    for (int i = 0; i < N; i++) total += fabsf(bodies[i].vx);
    printf("%.3g\n", total);
}
