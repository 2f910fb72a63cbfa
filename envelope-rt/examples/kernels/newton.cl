// Keeps each start's trial point if it is lower, and damps the Hessian less. Otherwise it damps it more.
// A state has the value, the damping, the point, the gradient and the Hessian of the lowest point so far.
__kernel void choose(
    __global const double *values, __global const double *gradients, __global const double *hessians,
    const ulong starts, const uint width, __global double *states,
    __global double *points, __global double *slopes, __global double *damped)
{
    const size_t start = get_global_id(0);
    if (start >= starts) return;
    const uint size = width * width;
    __global double *state = states + start * (2 + 2 * width + size);
    __global double *point = state + 2, *gradient = point + width, *hessian = gradient + width;
    // Near a mode the gradient still shrinks when the value no longer can.
    const bool is_lower = values[start] <= state[0] + 1e-14 * fabs(state[0]);
    state[1] *= is_lower ? 0.25 : 8.0;
    if (is_lower) {
        state[0] = values[start];
        for (uint k = 0; k < width; k++) point[k] = points[start * width + k];
        for (uint k = 0; k < width; k++) gradient[k] = gradients[start * width + k];
        for (uint k = 0; k < size; k++) hessian[k] = hessians[start * size + k];
    }
    for (uint k = 0; k < width; k++) points[start * width + k] = point[k];
    for (uint k = 0; k < width; k++) slopes[start * width + k] = gradient[k];
    for (uint k = 0; k < size; k++) damped[start * size + k] = hessian[k] + (k % (width + 1) == 0 ? state[1] : 0.0);
}
