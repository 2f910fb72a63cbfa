
#define PRODUCT_PARAMETERS \
    __global const real *restrict a, const ulong a_step, __global const real *restrict b, const ulong b_step, \
    __global const real *restrict addend, const ulong addend_step, const uint has_addend, const real sign, \
    const uint rows, const uint inner, const uint columns, const ulong count, __global real *restrict results

// sign * a b + addend. One work item takes DOWN by ACROSS entries. Its rows are spread out, so that
// neighbouring work items read neighbouring entries.
__kernel void multiply(PRODUCT_PARAMETERS) {
    const uint spread = (rows + DOWN - 1) / DOWN, tiles = spread * ((columns + ACROSS - 1) / ACROSS);
    const ulong matrix = get_global_id(0) / tiles;
    if (matrix >= count) return;
    const uint tile = get_global_id(0) - matrix * tiles, top = tile % spread, left = tile / spread * ACROSS;
    a += matrix * a_step, b += matrix * b_step, addend += matrix * addend_step;
    results += matrix * rows * columns;
    real sums[DOWN][ACROSS];
    EACH(i, DOWN) EACH(j, ACROSS) sums[i][j] = 0;
    _Pragma("unroll 2")
    for (uint k = 0; k < inner; k++) {
        real own[DOWN];
        EACH(i, DOWN) own[i] = a[k * rows + min(top + i * spread, rows - 1)];
        EACH(j, ACROSS) {
            const real factor = b[min(left + j, columns - 1) * inner + k];
            EACH(i, DOWN) sums[i][j] = fma(own[i], factor, sums[i][j]);
        }
    }
    EACH(j, ACROSS) EACH(i, DOWN) {
        const uint row = top + i * spread, place = (left + j) * rows + row;
        if (row < rows && left + j < columns) results[place] = sign * sums[i][j] + (has_addend ? addend[place] : 0);
    }
}

// The same for larger matrices. A group of 128 takes 72 by 72 entries, and 108 of its work items 6 by 8 each.
// It shares DEPTH terms at a time in local memory, and loads the next while it adds those.
#define DEPTH 12
#define LOADS ((DEPTH * 72 + 127) / 128)
__kernel void multiply_large(PRODUCT_PARAMETERS) {
    // The 74 keeps the stores to `from_b` in different memory banks.
    __local real from_a[DEPTH][72] __attribute__((aligned(16))), from_b[DEPTH][74] __attribute__((aligned(16)));
    const uint high = (rows + 71) / 72, blocks = high * ((columns + 71) / 72), own = get_local_id(0);
    const ulong matrix = get_global_id(0) / 128 / blocks;
    const uint block = get_global_id(0) / 128 % blocks, top = block % high * 72, left = block / high * 72;
    const uint down = own % 12 * 2, across = min(own / 12, 8u) * 8;
#define DOWN_AT(i) (down + (i) / 2 * 24 + (i) % 2)
    a += matrix * a_step, b += matrix * b_step, addend += matrix * addend_step;
    results += matrix * rows * columns;
    real sums[6][8], next[2][LOADS];
    EACH(i, 6) EACH(j, 8) sums[i][j] = 0;
    for (uint first = 0; first < inner + DEPTH; first += DEPTH) {
        EACH(n, LOADS) {
            const uint place = n * 128 + own, k = first + place / 72, other = first + place % DEPTH;
            const bool is_held = place < DEPTH * 72;
            next[0][n] = is_held && k < inner ? a[k * rows + min(top + place % 72, rows - 1)] : 0;
            next[1][n] = is_held && other < inner ? b[min(left + place / DEPTH, columns - 1) * inner + other] : 0;
        }
        if (first > 0) EACH(k, DEPTH) EACH(j, 8) EACH(i, 6) {
            sums[i][j] = fma(from_a[k][DOWN_AT(i)], from_b[k][across + j], sums[i][j]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(n, LOADS) {
            const uint place = n * 128 + own;
            if (place < DEPTH * 72) from_a[place / 72][place % 72] = next[0][n], from_b[place % DEPTH][place / DEPTH] = next[1][n];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (own < 108) EACH(j, 8) EACH(i, 6) {
        const uint row = top + DOWN_AT(i), column = left + across + j, place = column * rows + row;
        if (row < rows && column < columns) results[place] = sign * sums[i][j] + (has_addend ? addend[place] : 0);
    }
}
