// @calls_nmath: log1p, expm1

// The functions are in the order of `SUBJECTS` in nmath.rs.
static double call(const uint function, const double a, const double b, const double c, const double d, const double e) {
    switch (function) {
    case 0: return log1p(a);
    case 1: return expm1(a);
    case 2: return log1pmx(a);
    case 3: return log1pexp(a);
    case 4: return log1mexp(a);
    case 5: return lgammafn(a);
    case 6: return gammafn(a);
    case 7: return digamma(a);
    case 8: return trigamma(a);
    case 9: return stirlerr(a);
    case 10: return logspace_add(a, b);
    case 11: return lbeta(a, b);
    case 12: return lchoose(a, b);
    case 13: return bd0(a, b);
    case 14: return dnorm4(a, b, c, d == 1.0);
    case 15: return pnorm5(a, b, c, d == 1.0, e == 1.0);
    case 16: return qnorm5(a, b, c, d == 1.0, e == 1.0);
    case 17: return dbinom_raw(a, b, c, d, e == 1.0);
    case 18: return dbinom(a, b, c, d == 1.0);
    case 19: return dpois_raw(a, b, c == 1.0);
    case 20: return dpois(a, b, c == 1.0);
    case 21: return dgamma(a, b, c, d == 1.0);
    case 22: return pgamma(a, b, c, d == 1.0, e == 1.0);
    case 23: return dnbinom_mu(a, b, c, d == 1.0);
    case 24: return dbeta(a, b, c, d == 1.0);
    case 25: return dt(a, b, c == 1.0);
    case 26: return logspace_sub(a, b);
    case 27: return bessel_i(a, b, c == 1.0);
    case 28: return bessel_k(a, b, c == 1.0);
    case 29: return pbinom(a, b, c, d == 1.0, e == 1.0);
    case 30: return ppois(a, b, c == 1.0, d == 1.0);
    case 31: return pnbinom_mu(a, b, c, d == 1.0, e == 1.0);
    case 32: return pbeta(a, b, c, d == 1.0, e == 1.0);
    case 33: return pt(a, b, c == 1.0, d == 1.0);
    case 34: return dlogis(a, b, c, d == 1.0);
    case 35: return plogis(a, b, c, d == 1.0, e == 1.0);
    case 36: return dlnorm(a, b, c, d == 1.0);
    case 37: return plnorm(a, b, c, d == 1.0, e == 1.0);
    case 38: return dweibull(a, b, c, d == 1.0);
    case 39: return pweibull(a, b, c, d == 1.0, e == 1.0);
    }
    const double series[] = {1.0, 2.0, 3.0};
    return chebyshev_eval(a, series, 3) + pnorm_both(b, false).y + M_LN_PI + DBL_EPSILON;
}

__kernel void one_call(const uint function, __global const double *x, __global double *result) {
    if (get_global_id(0) == 0) *result = call(function, x[0], x[1], x[2], x[3], x[4]);
}
