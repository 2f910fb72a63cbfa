
// Gauss-Jordan elimination with scaled partial pivoting, on matrices of n <= SIDE rows. One work item keeps one row
// in private memory, so local memory holds only pivot rows. Rows stay where they are, and each step shifts
// them left, which keeps every index constant: the pivot's column leaves, and one of the inverse's enters.
// A group of at most 128 takes as many matrices as it has room for.
__kernel void invert(
    __global const real *restrict matrices, const uint n, const ulong count,
    __global real *restrict inverses, __global uchar *restrict verdicts)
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

    real a[SIDE], divisor = 1, largest = 0;
    EACH(j, SIDE) a[j] = j < n ? matrices[j * n + row] : 0;
    EACH(j, SIDE) largest = fmax(largest, fabs(a[j]));
    const real weight = 1 / largest;
    if (is_active) for (uint padding = n + row; padding < SIDE; padding += n) keys[padding] = 0;
    uint own_step = n;
    for (uint step = 0; step < n; step++) {
        // The leading bits of the size relative to the row's own, and then the row.
        if (is_active) keys[row] = own_step < n ? 0 : (HIGH_BITS(a[0] * weight) & 0x7FFFFF80) + 255 - row;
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
    real condition = 0, sum = 0;
    EACH(j, SIDE) if (is_active && j + n >= SIDE) {
        a[j] *= scale;
        const real product = a[j] * matrices[own_step * n + order[j + n - SIDE]];
        condition += fabs(product), sum += product;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_active) pivot[row] = condition, keys[row] = as_uint((float)fabs(sum - 1));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (!is_active || wanted >= count) return;
    // The rule of `Verdict::new`.
    real error = 0;
    float miss = 0;
    for (uint i = 0; i < n; i++) error += pivot[i], miss += as_float(keys[i]);
    error *= 8 * EPSILON;
    const uchar verdict = !(error < 0.5f) ? 1 : miss <= error ? 0 : 2;
    if (row == 0) verdicts[matrix] = verdict;
    EACH(j, SIDE) if (j + n >= SIDE) inverses[order[j + n - SIDE] * n + own_step] = verdict == 0 ? a[j] : 0;
}
