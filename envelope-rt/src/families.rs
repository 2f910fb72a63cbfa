//! The built-in families. Each is declared with the same macro as yours, and includes its constants.
//! Each function is also a [shard], so a declaration of yours can call it.
//!
//! A family's CPU code is compiled in the crate that uses it, so a build does not pay for the others. The
//! feature `precompiled-families` compiles them all once, in this crate. That is faster for a workspace
//! with many binaries.

use crate::nmath::{M_LN_2PI, dbeta, dgamma, dnbinom_mu, dnorm4, dpois, dt, lgammafn, pnorm5};
use crate::{DispatchTable, dispatch_table, shard};
#[cfg(precompiled_families)]
use envelope_macros::family;
#[cfg(not(precompiled_families))]
use envelope_macros::family_on_demand as family;

/// Every built-in family, by name. A crate that uses this table compiles all of them.
pub const TABLE: DispatchTable = dispatch_table![
    BinomialLogit,
    BinomialProbit,
    BinomialCloglog,
    BinomialCauchit,
    PoissonLog,
    GammaLog,
    GammaInverse,
    GaussianIdentity,
    NegativeBinomialLog,
    InverseGaussianLog,
    BetaLogit,
    StudentTIdentity,
    WeibullLog,
    TobitIdentity,
];

/// The proportion `y` of successes in `wt` trials. Neither count need be whole.
#[family(link = [logit, probit, cloglog, cauchit], log_concave = [logit, probit, cloglog], max_l2 = 512)]
#[shard]
pub fn binomial(#[obs(y >= 0.0 && y <= 1.0)] y: f64, wt: f64, mu: f64) -> f64 {
    let hits = wt * y;
    let misses = wt * (1.0 - y);
    let ways = lgammafn(wt + 1.0) - lgammafn(hits + 1.0) - lgammafn(misses + 1.0);
    ways + hits * mu.ln() + misses * (1.0 - mu).ln()
}

/// Counts.
#[family(link = log, log_concave, max_l2 = 512)]
#[shard]
pub fn poisson(#[obs(y >= 0.0 && y == y.floor())] y: f64, mu: f64) -> f64 {
    dpois(y, mu, true)
}

/// Positive amounts with variance `mu^2 * dispersion / wt`.
#[family(link = [log, inverse], log_concave, max_l2 = 512)]
#[shard]
pub fn gamma(
    #[obs(y > 0.0)] y: f64,
    wt: f64,
    mu: f64,
    #[param(dispersion > 0.0)] dispersion: f64,
) -> f64 {
    let shape = wt / dispersion;
    dgamma(y, shape, mu / shape, true)
}

/// Normal errors with variance `dispersion / wt`.
#[family(link = identity, log_concave, max_l2 = 512)]
#[shard]
pub fn gaussian(y: f64, wt: f64, mu: f64, #[param(dispersion > 0.0)] dispersion: f64) -> f64 {
    dnorm4(y, mu, (dispersion / wt).sqrt(), true)
}

/// Counts with variance `mu + mu^2 / theta`.
#[family(link = log, log_concave, max_l2 = 512)]
#[shard]
pub fn negative_binomial(
    #[obs(y >= 0.0 && y == y.floor())] y: f64,
    mu: f64,
    #[param(theta > 0.0)] theta: f64,
) -> f64 {
    dnbinom_mu(y, theta, mu, true)
}

/// Positive amounts with variance `mu^3 * dispersion / wt`.
#[family(link = log, max_l2 = 512)]
#[shard]
pub fn inverse_gaussian(
    #[obs(y > 0.0)] y: f64,
    wt: f64,
    mu: f64,
    #[param(dispersion > 0.0)] dispersion: f64,
) -> f64 {
    let shape = wt / dispersion;
    0.5 * (shape.ln() - M_LN_2PI - 3.0 * y.ln()) - shape * (y - mu).powi(2) / (2.0 * mu * mu * y)
}

/// Proportions with variance `mu * (1 - mu) / (1 + phi)`.
#[family(link = logit, max_l2 = 512)]
#[shard]
pub fn beta(#[obs(y > 0.0 && y < 1.0)] y: f64, mu: f64, #[param(phi > 0.0)] phi: f64) -> f64 {
    dbeta(y, mu * phi, (1.0 - mu) * phi, true)
}

/// Heavy-tailed errors with `nu` degrees of freedom and scale `sigma`.
#[family(link = identity, max_l2 = 512)]
#[shard]
pub fn student_t(
    y: f64,
    mu: f64,
    #[param(nu > 0.0)] nu: f64,
    #[param(sigma > 0.0)] sigma: f64,
) -> f64 {
    dt((y - mu) / sigma, nu, true) - sigma.ln()
}

/// Survival times with scale `mu`. The column `event` is 1 if observed and 0 if right-censored.
#[family(link = log, log_concave, max_l2 = 512)]
#[shard]
pub fn weibull(
    #[obs(y > 0.0)] y: f64,
    #[obs(event == 0.0 || event == 1.0)] event: f64,
    mu: f64,
    #[param(shape > 0.0)] shape: f64,
) -> f64 {
    let hazard = shape / mu * (y / mu).powf(shape - 1.0);
    event * hazard.ln() - (y / mu).powf(shape)
}

/// Normal errors. Where the column `censored` is 1, the response is only known to be at most `y`.
#[family(link = identity, log_concave, max_l2 = 512)]
#[shard]
pub fn tobit(
    y: f64,
    #[obs(censored == 0.0 || censored == 1.0)] censored: f64,
    mu: f64,
    #[param(sigma > 0.0)] sigma: f64,
) -> f64 {
    if censored == 1.0 { pnorm5(y, mu, sigma, true, true) } else { dnorm4(y, mu, sigma, true) }
}
