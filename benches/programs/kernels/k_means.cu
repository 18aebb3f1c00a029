// Finds the nearest of k centres for each of n points. Each repeat tries other centres.
#include "portable.h"

#if HAS_KERNELS
KERNEL void assign(GLOBAL const float *points, GLOBAL const float *centres, GLOBAL int *labels,
                   GLOBAL float *costs, int n, int k, int dimensions, int attempt) {
    int i = INDEX(x);
    if (i >= n) return;
    int nearest = 0;
    float least = 1e30f;
    for (int c = 0; c < k; c++) {
        float distance = 0;
        for (int d = 0; d < dimensions; d++) {
            float gap = points[i * dimensions + d] - centres[(attempt * k + c) * dimensions + d];
            distance += gap * gap;
        }
        if (distance < least) {
            least = distance;
            nearest = c;
        }
    }
    labels[i] = nearest;
    costs[i] += least;
}
#endif

#if HAS_HOST
// These multiples of 1/256 make every distance exact, so rounding never decides a tie.
float *coordinates(int count, unsigned seed) {
    float *values = on_host<float>(count);
    for (int i = 0; i < count; i++) {
        seed = seed * 1664525 + 1013904223;
        values[i] = (seed >> 24) / 256.0f;
    }
    return values;
}

int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 200003), repeats = argument(argc, argv, 2, 250);
    int k = 20, dimensions = 6, *labels = on_host<int>(n);
    float *points = coordinates(n * dimensions, 1), *costs = on_host<float>(n);
    float *centres = coordinates(repeats * k * dimensions, 2);
    Device<float> d_points = on_device(n * dimensions, points), d_costs = on_device(n, costs);
    Device<float> d_centres = on_device(repeats * k * dimensions, centres);
    Device<int> d_labels = on_device<int>(n);
    for (int r = 0; r < repeats; r++) {
        LAUNCH(assign, blocks_for(n, 256), 256, d_points, d_centres, d_labels, d_costs, n, k,
               dimensions, r);
    }
    copy_back(labels, d_labels, n);
    copy_back(costs, d_costs, n);
    release(d_points, d_costs, d_centres, d_labels);
    for (int i = 0; i < n; i++) costs[i] += labels[i];
    report(costs, n);
}
#endif
