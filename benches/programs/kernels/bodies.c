// The plain loops that bodies.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 5003, STEPS = 10 };

typedef struct {
    float x, y, z, vx, vy, vz;
} Body;

int main(void) {
    size_t bytes = N * sizeof(Body);
    Body *bodies = (Body *)calloc(bytes, 1);
    for (int i = 0; i < N; i++) bodies[i].x = i % 19, bodies[i].y = i % 23, bodies[i].z = i % 41;
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < N; i++) {
            float ax = 0, ay = 0, az = 0;
            for (int j = 0; j < N; j++) {
                float dx = bodies[j].x - bodies[i].x, dy = bodies[j].y - bodies[i].y;
                float dz = bodies[j].z - bodies[i].z;
                float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
                float cube = inverse * inverse * inverse;
                ax += dx * cube, ay += dy * cube, az += dz * cube;
            }
            bodies[i].vx += 1e-3f * ax, bodies[i].vy += 1e-3f * ay, bodies[i].vz += 1e-3f * az;
        }
        for (int i = 0; i < N; i++) {
            bodies[i].x += 1e-3f * bodies[i].vx;
            bodies[i].y += 1e-3f * bodies[i].vy;
            bodies[i].z += 1e-3f * bodies[i].vz;
        }
    }
    double total = 0;
    for (int i = 0; i < N; i++) total += fabsf(bodies[i].vx);
    printf("%.3g\n", total);
}
