// The plain loops that saxpy.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 10000019, REPEATS = 150 };

int main(void) {
    size_t bytes = N * sizeof(float);
    float *x = (float *)malloc(bytes), *y = (float *)malloc(bytes);
    for (int i = 0; i < N; i++) x[i] = i & 7, y[i] = i & 3;
    for (int r = 0; r < REPEATS; r++) {
        for (int i = 0; i < N; i++) y[i] = 2 * x[i] + y[i];
    }
    double total = 0;
    for (int i = 0; i < N; i++) total += y[i];
    printf("%.0f\n", total);
}
