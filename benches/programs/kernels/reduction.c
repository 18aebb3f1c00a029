// The plain loops that reduction.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 8000009, REPEATS = 500, BLOCK = 256 };

int main(void) {
    size_t bytes = N * sizeof(unsigned);
    unsigned *values = (unsigned *)malloc(bytes), sum[1] = {0};
    for (int i = 0; i < N; i++) values[i] = i % 11;
    for (int r = 0; r < REPEATS; r++) {
        for (int i = 0; i < N; i++) sum[0] += values[i] + r;
    }
    printf("%u\n", sum[0]);
}
