// The plain loops that product.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 1300, TILE = 16 };

int main(void) {
    size_t bytes = N * N * sizeof(float);
    float *a = (float *)malloc(bytes), *b = (float *)malloc(bytes), *c = (float *)calloc(bytes, 1);
    for (int i = 0; i < N * N; i++) a[i] = i % 7, b[i] = i % 5;
    for (int row = 0; row < N; row++) {
        for (int column = 0; column < N; column++) {
            float sum = 0;
            for (int k = 0; k < N; k++) sum += a[row * N + k] * b[k * N + column];
            c[row * N + column] = sum;
        }
    }
    double total = 0;
    for (int i = 0; i < N * N; i++) total += c[i];
    printf("%.0f\n", total);
}
