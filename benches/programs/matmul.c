#include <stdio.h>
#include <stdlib.h>

int main(void) {
    const int n = 500;
    size_t bytes = n * n * sizeof(float);
    float *a = malloc(bytes), *b = malloc(bytes), *c = malloc(bytes);
    for (int i = 0; i < n * n; i++) a[i] = i % 7, b[i] = i % 5;
    for (int row = 0; row < n; row++) {
        for (int column = 0; column < n; column++) {
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
            c[row * n + column] = sum;
        }
    }
    double total = 0;
    for (int i = 0; i < n * n; i++) total += c[i];
    printf("%.0f\n", total);
}
