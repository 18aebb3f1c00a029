// Blurs an n x n picture, of three bytes a pixel, again and again.
#include "portable.h"

enum { RADIUS = 2 };

#if HAS_KERNELS
KERNEL void blur(GLOBAL const unsigned char *from, GLOBAL unsigned char *to, int n) {
    int x = INDEX(x), y = INDEX(y);
    if (x >= n || y >= n) return;
    int red = 0, green = 0, blue = 0, count = 0;
    for (int row = y - RADIUS; row <= y + RADIUS; row++) {
        for (int column = x - RADIUS; column <= x + RADIUS; column++) {
            if (row >= 0 && row < n && column >= 0 && column < n) {
                int i = 3 * (row * n + column);
                red += from[i];
                green += from[i + 1];
                blue += from[i + 2];
                count++;
            }
        }
    }
    int i = 3 * (y * n + x);
    to[i] = red / count;
    to[i + 1] = green / count;
    to[i + 2] = blue / count;
}
#endif

#if HAS_HOST
int main(int argc, char **argv) {
    int n = argument(argc, argv, 1, 1203), repeats = argument(argc, argv, 2, 70);
    int bytes = 3 * n * n;
    unsigned char *picture = on_host<unsigned char>(bytes);
    for (int i = 0; i < bytes; i++) picture[i] = (i / 3 % n ^ i / 3 / n) * (1 + i % 3);
    Device<unsigned char> from = on_device(bytes, picture), to = on_device<unsigned char>(bytes);
    dim3 grid(blocks_for(n, 16), blocks_for(n, 16)), block(16, 16);
    for (int r = 0; r < repeats; r++) {
        LAUNCH(blur, grid, block, from, to, n);
        std::swap(from, to);
    }
    copy_back(picture, from, bytes);
    release(from, to);
    report(picture, bytes);
}
#endif
