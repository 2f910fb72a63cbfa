// @calls_nmath: pgamma

__kernel void log_upper_tails(__global const double *x, const ulong count, const double shape, __global double *tails) {
    const size_t i = get_global_id(0);
    if (i < count) tails[i] = pgamma(x[i], shape, 1.0, false, true);
}
