// Batches of small matrices, which lie one after another, each column by column. An operand's `step` is
// the size of its matrices, or 0 if one serves for all. The options are SINGLE, and SIDE for `invert`.
#pragma OPENCL FP_CONTRACT OFF
#ifdef SINGLE
typedef float real;
#define HIGH_BITS(number) as_uint(number)
#else
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#define HIGH_BITS(number) ((uint)(as_ulong(number) >> 32))
#endif
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

#ifndef SIDE
// sign * a b + addend. One work item takes DOWN by ACROSS entries. Its rows are spread out, so that
// neighbouring work items read neighbouring entries.
__kernel void multiply(
    __global const real *restrict a, const ulong a_step, __global const real *restrict b, const ulong b_step,
    __global const real *restrict addend, const ulong addend_step, const uint has_addend, const real sign,
    const uint rows, const uint inner, const uint columns, const ulong count, __global real *restrict results)
{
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

__kernel void add_scaled(
    __global const real *restrict a, const ulong a_step, __global const real *restrict b, const ulong b_step,
    const real scale, const ulong size, const ulong count, __global real *restrict results)
{
    const ulong item = get_global_id(0), matrix = item / size, place = item % size;
    if (matrix < count) results[item] = a[matrix * a_step + place] + scale * b[matrix * b_step + place];
}

__kernel void clear(__global const uchar *restrict is_chosen, const ulong size, const ulong count, __global real *restrict a) {
    const ulong item = get_global_id(0);
    if (item < count * size && is_chosen[item / size]) a[item] = 0;
}

// `rows` and `columns` are those of the result, and `a` is read from `start` on.
__kernel void transpose(
    __global const real *restrict a, const ulong start, const ulong rows, const ulong columns, const ulong count,
    __global real *restrict results)
{
    const ulong item = get_global_id(0), place = item % (rows * columns);
    if (item < count * rows * columns) results[item] = a[start + item - place + place % rows * columns + place / rows];
}

// From a value, a gradient and a lower triangle for each point to three batches, whose matrices from `first`
// on these are. It settles infinite values as the host does, and leaves all other trouble to the host.
__kernel void unpack(
    __global const real *restrict packed, __global const real *restrict points, const uint l2, const ulong first,
    const uint count, __global real *restrict values, __global real *restrict gradients,
    __global real *restrict hessians, __global uint *restrict tallies)
{
    const uint item = get_global_id(0), index = item / (l2 * l2), place = item % (l2 * l2);
    if (index >= count) return;
    const uint i = max(place % l2, place / l2), j = min(place % l2, place / l2);
    const ulong point = first + index;
    packed += (ulong)index * ((l2 + 1) * (l2 + 2) / 2);
    const real value = packed[0], slope = packed[1 + i], curvature = packed[1 + l2 + i * (i + 1) / 2 + j];
    const bool is_infinite = !(value < INFINITY);
#ifdef SINGLE
    const bool is_sound = isfinite(value) && isfinite(slope) && isfinite(curvature);
#else
    const bool is_sound = is_infinite ? as_long(value) != -1 : value > -INFINITY && !isnan(slope) && !isnan(curvature);
#endif
    hessians[point * l2 * l2 + place] = is_infinite ? 0 : curvature;
    if (place < l2) gradients[point * l2 + place] = is_infinite ? 0 : slope;
    if (place == 0) values[point] = is_infinite ? INFINITY : value;
    if (place == 0 && is_infinite) atomic_inc(tallies + 1);
    if (!is_sound || (place < l2 && !isfinite(points[point * l2 + place]))) tallies[0] = 1;
}

#else
// Gauss-Jordan elimination with partial pivoting, on matrices of n <= SIDE rows. One work item keeps one row
// in private memory, so local memory holds only pivot rows. Rows stay where they are, and each step shifts
// them left, which keeps every index constant: the pivot's column leaves, and one of the inverse's enters.
// A group of at most 128 takes as many matrices as it has room for.
__kernel void invert(
    __global const real *restrict matrices, const uint n, const ulong count, const real limit,
    __global real *restrict inverses, __global uchar *restrict is_singular)
{
    __local real all_pivots[MOST_MATRICES * SIDE] __attribute__((aligned(16)));
    __local uint all_keys[MOST_MATRICES * SIDE] __attribute__((aligned(16)));
    __local uchar all_orders[MOST_MATRICES * SIDE];
    const uint own = get_local_id(0), held = get_local_size(0) / n, slot = min(own / n, held - 1), row = own % n;
    const ulong wanted = get_global_id(0) / get_local_size(0) * held + slot, matrix = min(wanted, count - 1);
    const bool is_active = own < held * n;
    __local real *pivot = all_pivots + slot * SIDE;
    __local uint *keys = all_keys + slot * SIDE;
    __local uchar *order = all_orders + slot * SIDE;
    matrices += matrix * n * n, inverses += matrix * n * n;

    real a[SIDE], divisor = 1;
    EACH(j, SIDE) a[j] = j < n ? matrices[j * n + row] : 0;
    if (is_active) for (uint padding = n + row; padding < SIDE; padding += n) keys[padding] = 0;
    uint own_step = n;
    for (uint step = 0; step < n; step++) {
        // The leading bits of the size, and then the row.
        if (is_active) keys[row] = own_step < n ? 0 : (HIGH_BITS(a[0]) & 0x7FFFFF80) + 255 - row;
        barrier(CLK_LOCAL_MEM_FENCE);
        uint best = 0;
        EACH(i, SIDE) best = max(best, keys[i]);
        const bool is_pivot = is_active && best % 128 == 127 - row;
        if (is_pivot) {
            EACH(j, SIDE) pivot[j] = a[j];
            order[step] = row, own_step = step, divisor = a[0];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        const real factor = is_pivot ? 0 : -a[0] / pivot[0];
        EACH(j, SIDE - 1) a[j] = fma(factor, pivot[j + 1], a[j + 1]);
        a[SIDE - 1] = is_pivot ? 1 : factor;
    }

    // This is now the inverse's row `own_step`, with the column `order[k]` in the last n places.
    const real scale = 1 / divisor;
    real condition = 0;
    EACH(j, SIDE) if (is_active && j + n >= SIDE) {
        a[j] *= scale;
        condition += fabs(a[j] * matrices[own_step * n + order[j + n - SIDE]]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_active) pivot[row] = condition;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!is_active || wanted >= count) return;
    condition = 0;
    for (uint i = 0; i < n; i++) condition += pivot[i];
    if (row == 0) is_singular[matrix] = !(condition < limit);
    EACH(j, SIDE) if (j + n >= SIDE) inverses[order[j + n - SIDE] * n + own_step] = condition < limit ? a[j] : 0;
}
#endif
