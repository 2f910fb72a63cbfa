#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// Two columns: the driver's expm1 and log1p at each input.
__kernel void probe(__global const double *inputs, const ulong count, __global double *results) {
    const ulong item = get_global_id(0);
    if (item >= count) return;
    results[item] = expm1(inputs[item]);
    results[count + item] = log1p(inputs[item]);
}
