// The plain loops that stencil.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 1000, STEPS = 2000 };

int main(void) {
    size_t bytes = N * N * sizeof(float);
    float *from = (float *)malloc(bytes), *to = (float *)malloc(bytes);
    for (int i = 0; i < N * N; i++) from[i] = to[i] = i < N ? 100 : 1 + i % 3;
    for (int step = 0; step < STEPS; step++) {
        for (int y = 1; y < N - 1; y++) {
            for (int i = y * N + 1; i < y * N + N - 1; i++) {
                to[i] = 0.25f * (from[i - 1] + from[i + 1] + from[i - N] + from[i + N]);
            }
        }
        float *swapped = from;
        from = to, to = swapped;
    }
    double total = 0;
    for (int i = 0; i < N * N; i++) total += from[i];
    printf("%.0f\n", total);
}
