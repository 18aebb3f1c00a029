#define TILE 32

// `in` has `rows` rows of `columns` elements, and `out` has `columns` rows of `rows` elements.
__global__ void transpose(int rows, int columns, const float *in, float *out) {
    // TODO 1: declare a shared tile.

    // TODO 2: read this block's tile of `in` along its rows, and wait for the other threads.

    // TODO 3: write the tile to its mirrored place, along the rows of `out`.
}

// Called by the grader. `in` and `out` are already on the GPU.
void launch_transpose(int rows, int columns, const float *in, float *out) {
    // TODO 4: launch one block for each tile of `in`.
}
