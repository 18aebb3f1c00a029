// The plain loops that darts.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 50021, DARTS = 8000 };

int main(void) {
    unsigned hits[1] = {0};
    for (int i = 0; i < N; i++) {
        unsigned state = i * 2654435761u + 1, inside = 0;
        for (int dart = 0; dart < DARTS; dart++) {
            state = state * 1664525 + 1013904223;
            float x = (state >> 20) / 4096.0f;
            state = state * 1664525 + 1013904223;
            float y = (state >> 20) / 4096.0f;
            if (x * x + y * y < 1) inside++;
        }
        hits[0] += inside;
    }
    printf("%.4f\n", 4.0 * hits[0] / N / DARTS);
}
