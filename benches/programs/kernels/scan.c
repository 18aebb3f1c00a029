// The plain loops that scan.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 4000037, REPEATS = 350, BLOCK = 256 };

int main(void) {
    size_t bytes = N * sizeof(unsigned);
    unsigned *values = (unsigned *)malloc(bytes);
    for (int i = 0; i < N; i++) values[i] = i % 11;
    for (int r = 0; r < REPEATS; r++) {
        for (int i = 1; i < N; i++) values[i] += values[i - 1];
    }
    double total = 0;
    for (int i = 0; i < N; i++) total += values[i];
    printf("%.0f\n", total);
}
