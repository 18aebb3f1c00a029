#include <cstdio>

#include "scan.h"

const int MOST_VALUES = 1 << 20;
static int values[MOST_VALUES];

int main() {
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
