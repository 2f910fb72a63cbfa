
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
