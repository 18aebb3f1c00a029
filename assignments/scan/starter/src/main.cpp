#include <cstdio>
#include <cstdlib>

#include "scan.h"

const int MOST_VALUES = 1 << 21;
static int values[MOST_VALUES];

// Scans this many made-up values, and prints a checksum of the result.
static int scan_many(int n) {
    if (n < 1 || n > MOST_VALUES) {
        fprintf(stderr, "expected a count from 1 to %d\n", MOST_VALUES);
        return 1;
    }
    for (int i = 0; i < n; i++) values[i] = i % 97;
    scan_on_gpu(n, values);
    unsigned checksum = 0;
    for (int i = 0; i < n; i++) checksum = checksum * 1000003u + values[i];
    printf("Checksum: %u\n", checksum);
    return 0;
}

int main(int argc, char **argv) {
    if (argc > 1) return scan_many(atoi(argv[1]));
    int n = 0;
    while (n < MOST_VALUES && scanf("%d", &values[n]) == 1) n++;
    if (n == 0) {
        fprintf(stderr, "expected integers on standard input\n");
        return 1;
    }

    scan_on_gpu(n, values);
    for (int i = 0; i < n; i++) printf("%d\n", values[i]);
    return 0;
}
