#pragma once

// Replaces each of the n values by the sum of those before it.
void scan_on_gpu(int n, int *values);
