#pragma OPENCL EXTENSION cl_khr_fp64 : enable

// What one would write first: one work item per point, the width known only at run time, and a full
// density for each row. Matrices are column-major, and the results' last column has the values.
__kernel void plain(
    __global const double *x, __global const double *y, __global const double *precision, const int rows,
    const int coefficients, __global const double *points, const int count, __global double *results)
{
    const int point = get_global_id(0);
    if (point >= count) return;
    double b[64], gradient[64], value = 0.0;
    for (int k = 0; k < coefficients; k++) b[k] = points[(size_t)k * count + point];
    for (int k = 0; k < coefficients; k++) {
        gradient[k] = 0.0;
        for (int j = 0; j < coefficients; j++) gradient[k] += precision[k * coefficients + j] * b[j];
        value += 0.5 * b[k] * gradient[k];
    }
    for (int row = 0; row < rows; row++) {
        double eta = 0.0;
        for (int k = 0; k < coefficients; k++) eta += x[k * rows + row] * b[k];
#ifdef LINK_log
        const double mu = exp(eta), slope = mu - y[row];
        value -= y[row] * log(mu) - mu - lgamma(y[row] + 1.0);
#else
#ifdef LINK_logit
        const double mu = 1.0 / (1.0 + exp(-eta)), slope = mu - y[row];
#else
        const double mu = 0.5 * erfc(-M_SQRT1_2 * eta), rest = 0.5 * erfc(M_SQRT1_2 * eta);
        const double slope = exp(-0.5 * eta * eta) / sqrt(2.0 * M_PI) * (y[row] == 0.0 ? 1.0 / rest : -1.0 / mu);
#define COMPLEMENT rest
#endif
#ifndef COMPLEMENT
#define COMPLEMENT (1.0 - mu)
#endif
        value -= y[row] * log(mu) + (1.0 - y[row]) * log(COMPLEMENT) - lgamma(y[row] + 1.0) - lgamma(2.0 - y[row]);
#endif
        for (int k = 0; k < coefficients; k++) gradient[k] += slope * x[k * rows + row];
    }
    for (int k = 0; k < coefficients; k++) results[(size_t)k * count + point] = gradient[k];
    results[(size_t)coefficients * count + point] = value;
}
