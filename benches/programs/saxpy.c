#include <stdio.h>
#include <stdlib.h>

int main(void) {
    const int n = 1 << 24;
    size_t bytes = n * sizeof(float);
    float *x = malloc(bytes), *y = malloc(bytes);
    for (int i = 0; i < n; i++) x[i] = i & 7, y[i] = i & 3;
    for (int i = 0; i < n; i++) y[i] = 2 * x[i] + y[i];
    double total = 0;
    for (int i = 0; i < n; i++) total += y[i];
    printf("%.0f\n", total);
}
