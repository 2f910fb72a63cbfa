//! Each function of `nmath`, with eta in every continuous argument. The check compares the form that
//! the compiler sees with the accurate body, and both derivatives with finite differences.

use envelope_rt::nmath::*;
use envelope_rt::{check_family, family};
use envelope_tests::responses;

/// `p` lies between 0 and 1, `a` is positive, `z` has either sign, and `y` is a count.
macro_rules! with_eta_in {
    ([$y:ident $z:ident $p:ident $a:ident] $($name:ident: $value:expr;)*) => {$(
        #[test]
        fn $name() {
            #[family(link = logit)]
            #[allow(unused_variables)]
            fn subject($y: f64, eta: f64, mu: f64) -> f64 {
                let $z = eta;
                let $p = 0.01 + 0.98 * mu;
                let $a = 0.2 + 15.0 * mu;
                $value
            }
            check_family(SubjectLogit, &responses(&[0.0, 1.0, 5.0])).unwrap();
        }
    )*};
}

with_eta_in! {
    [y z p a]
    log_scale: log1p(a) + expm1(z) + log1pmx(z.exp_m1()) + log1pexp(z) + log1mexp(a) + logspace_add(z, p);
    gamma: lgammafn(a) + lgammafn(-p - y) + gammafn(p) + gammafn(-p - y);
    polygamma: digamma(a) + digamma(-p - y) + trigamma(a) + trigamma(-p - y);
    combinatorial: stirlerr(a) + lbeta(a, p) + lchoose(a + y, y) + lchoose(-a, y) + lchoose(p, y) + bd0(a, 10.0 * p + y);
    normal: dnorm4(z, p, a, true) + dnorm4(y, z, p, false) + pnorm5(z, p, a, false, true) + pnorm5(y, z, 2.0, true, false);
    normal_quantile: qnorm5(p, z, a, true, false) + qnorm5(-a, 0.0, 1.0, false, true);
    binomial: dbinom(y, 5.0, p, true) + dbinom_raw(a, a + y + 1.0, p, 1.0 - p, false);
    poisson: dpois(y, a, true) + dpois_raw(a, p + y, false);
    negative_binomial: dnbinom_mu(y, a, p, true) + dnbinom_mu(y, 2.0, a, false) + dnbinom_mu(y, f64::INFINITY, a, true);
    gamma_density: dgamma(p, a, p + y, true) + dgamma(y + 1.0, p, a, false);
    gamma_tails: pgamma(a, y + 0.5, p, true, false) + pgamma(a, y + 0.5, 2.0, false, true) + pgamma(2e4 + 20.0 * a, 2e4, 1.0, true, true);
    lifetimes: dlogis(z, p, a, true) + dlnorm(a, z, p + 1.0, true) + dweibull(a, p, y + a, true) + logspace_sub(a + 1.0, p);
    bessel: bessel_i(a, -1.0 - p, true) + bessel_i(p, y, false) + bessel_k(a, z, false).ln();
    beta: dbeta(p, a, a * p, true) + dbeta(0.3, y + 1.0, a, false);
    student: dt(z, a, true) + dt(z - y, 4.0, false) + dt(z, f64::INFINITY, true);
}
