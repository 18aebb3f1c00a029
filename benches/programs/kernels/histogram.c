// The plain loops that histogram.cu is compared with.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 20000003, REPEATS = 50, BINS = 256 };

int main(void) {
    size_t bytes = N;
    unsigned char *text = (unsigned char *)malloc(bytes);
    unsigned bins[BINS] = {0};
    for (unsigned i = 0; i < N; i++) text[i] = i * i * 2654435761u >> 24;
    for (int r = 0; r < REPEATS; r++) {
        for (int i = 0; i < N; i++) bins[text[i]]++;
    }
    printf("%u %u %u\n", bins[0], bins[77], bins[255]);
}
