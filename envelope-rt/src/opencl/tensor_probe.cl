#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// Each warp multiplies a 16 x 4 matrix of row numbers by a 4 x 8 matrix of column numbers.
__kernel void probe_tensor_cores(__global double *results) {
    const double quad = get_local_id(0) % 32 / 4;
    double c0 = 0.0, c1 = 0.0, c2 = 0.0, c3 = 0.0;
    asm volatile(
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(c0), "+d"(c1), "+d"(c2), "+d"(c3) : "d"(quad), "d"(quad + 8.0), "d"(quad));
    vstore4((double4)(c0, c1, c2, c3), get_global_id(0), results);
}
