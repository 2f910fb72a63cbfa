//! The built-in families. Each is declared with the same macro as yours, and includes its constants.
//! Each function is also a [shard], so a declaration of yours can call it.
//!
//! A family's CPU code is compiled in the crate that uses it, so a build does not pay for the others. The
//! feature `precompiled-families` compiles them all once, in this crate. That is faster for a workspace
//! with many binaries.

use crate::nmath::{
    M_LN_2PI, dbeta, dgamma, dnbinom_mu, dnorm4, dpois, dpois_raw, dt, gammafn, lbeta, lgammafn,
    log1pexp, pnorm5,
};
use crate::{DispatchTable, Generator, dispatch_table, shard};
#[cfg(precompiled_families)]
use envelope_macros::family;
#[cfg(not(precompiled_families))]
use envelope_macros::family_on_demand as family;
use std::f64::consts::PI;

/// A share or a rate is often saved to a few digits. It stands for a whole count that is nearer than this.
const HALF_COUNT: f64 = 0.49;
/// A share that is further than this from a whole count was not rounded from it.
const SHARE_ROUNDING: f64 = 0.005;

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
    BinomialLog,
    PoissonIdentity,
    PoissonSqrt,
    ZeroInflatedPoissonLog,
    ZeroInflatedNegativeBinomialLog,
    HurdlePoissonLog,
    HurdleGammaLog,
    BetaBinomialLogit,
    LognormalLog,
    LoglogisticLog,
    AsymmetricLaplaceIdentity,
    OrdinalLogit,
    OrdinalProbit,
    OrdinalCloglog,
    CategoricalLogit,
    PoissonRateLog,
    PoissonRateIdentity,
    PoissonRateSqrt,
];

/// The proportion `y` of successes in `wt` trials. Neither count need be whole.
#[family(
    link = [logit, probit, cloglog, cauchit, log], log_concave = [logit, probit, cloglog, log], max_l2 = 512,
    mean = mu,
    generate = |random| share(random, wt, mu),
    interval = near_share(y, wt)
)]
#[shard]
pub fn binomial(#[obs(y >= 0.0 && y <= 1.0)] y: f64, wt: f64, mu: f64) -> f64 {
    let hits = wt * y;
    let misses = wt * (1.0 - y);
    let ways = lgammafn(wt + 1.0) - lgammafn(hits + 1.0) - lgammafn(misses + 1.0);
    ways + hits * mu.ln() + misses * (1.0 - mu).ln()
}

/// Counts.
#[family(
    link = [log, identity, sqrt], log_concave, max_l2 = 512,
    mean = mu,
    generate = |random| random.poisson(mu)
)]
#[shard]
pub fn poisson(#[obs(y >= 0.0 && y == y.floor())] y: f64, mu: f64) -> f64 {
    dpois(y, mu, true)
}

/// The rate `y` of events over the exposure `wt`. Their count need not be whole.
#[family(
    link = [log, identity, sqrt], log_concave, max_l2 = 512,
    mean = mu,
    generate = |random| random.poisson(wt * mu) / wt,
    interval = [y - HALF_COUNT / wt, y + HALF_COUNT / wt]
)]
#[shard]
pub fn poisson_rate(#[obs(y >= 0.0)] y: f64, wt: f64, mu: f64) -> f64 {
    dpois_raw(wt * y, wt * mu, true)
}

/// Positive amounts with variance `mu^2 * dispersion / wt`.
#[family(
    link = [log, inverse], log_concave, max_l2 = 512,
    mean = mu,
    generate = |random| random.gamma(wt / dispersion, mu)
)]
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
#[family(
    link = identity, log_concave, max_l2 = 512,
    mean = mu,
    generate = |random| mu + (dispersion / wt).sqrt() * random.normal()
)]
#[shard]
pub fn gaussian(y: f64, wt: f64, mu: f64, #[param(dispersion > 0.0)] dispersion: f64) -> f64 {
    dnorm4(y, mu, (dispersion / wt).sqrt(), true)
}

/// Counts with variance `mu + mu^2 / theta`.
#[family(
    link = log, log_concave, max_l2 = 512,
    mean = mu,
    generate = |random| mixed_count(random, theta, mu)
)]
#[shard]
pub fn negative_binomial(
    #[obs(y >= 0.0 && y == y.floor())] y: f64,
    mu: f64,
    #[param(theta > 0.0)] theta: f64,
) -> f64 {
    dnbinom_mu(y, theta, mu, true)
}

/// Positive amounts with variance `mu^3 * dispersion / wt`.
#[family(
    link = log, max_l2 = 512,
    mean = mu,
    generate = |random| random.inverse_gaussian(wt / dispersion, mu)
)]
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
#[family(
    link = logit, max_l2 = 512,
    mean = mu,
    generate = |random| random.beta(mu * phi, (1.0 - mu) * phi)
)]
#[shard]
pub fn beta(#[obs(y > 0.0 && y < 1.0)] y: f64, mu: f64, #[param(phi > 0.0)] phi: f64) -> f64 {
    dbeta(y, mu * phi, (1.0 - mu) * phi, true)
}

/// Heavy-tailed errors with `nu` degrees of freedom and scale `sigma`.
#[family(
    link = identity, max_l2 = 512,
    mean = mu,
    generate = |random| mu + sigma * random.normal() / random.gamma(0.5 * nu, 1.0).sqrt()
)]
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
#[family(
    link = log, log_concave, max_l2 = 512,
    mean = mu * gammafn(1.0 + 1.0 / shape),
    generate = |random| mu * random.exponential().powf(1.0 / shape),
    interval = [y, if event == 1.0 { y } else { f64::INFINITY }]
)]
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
#[family(
    link = identity, log_concave, max_l2 = 512,
    mean = mu,
    generate = |random| mu + sigma * random.normal(),
    interval = [if censored == 1.0 { f64::NEG_INFINITY } else { y }, y]
)]
#[shard]
pub fn tobit(
    y: f64,
    #[obs(censored == 0.0 || censored == 1.0)] censored: f64,
    mu: f64,
    #[param(sigma > 0.0)] sigma: f64,
) -> f64 {
    if censored == 1.0 { pnorm5(y, mu, sigma, true, true) } else { dnorm4(y, mu, sigma, true) }
}

/// Counts that are an extra zero with the chance `zero`, and otherwise Poisson with mean `mu`.
#[family(
    link = log, max_l2 = 512,
    mean = (1.0 - zero) * mu,
    generate = |random| if random.uniform() < zero { 0.0 } else { random.poisson(mu) }
)]
#[shard]
pub fn zero_inflated_poisson(
    #[obs(y >= 0.0 && y == y.floor())] y: f64,
    mu: f64,
    #[param(zero >= 0.0 && zero < 1.0)] zero: f64,
) -> f64 {
    if y == 0.0 {
        (zero + (1.0 - zero) * (-mu).exp()).ln()
    } else {
        (1.0 - zero).ln() + poisson(y, mu)
    }
}

/// Counts that are an extra zero with the chance `zero`, and otherwise [negative binomial](negative_binomial()).
#[family(
    link = log, max_l2 = 512,
    mean = (1.0 - zero) * mu,
    generate = |random| if random.uniform() < zero { 0.0 } else { mixed_count(random, theta, mu) }
)]
#[shard]
pub fn zero_inflated_negative_binomial(
    #[obs(y >= 0.0 && y == y.floor())] y: f64,
    mu: f64,
    #[param(theta > 0.0)] theta: f64,
    #[param(zero >= 0.0 && zero < 1.0)] zero: f64,
) -> f64 {
    if y == 0.0 {
        (zero + (1.0 - zero) * negative_binomial(0.0, mu, theta).exp()).ln()
    } else {
        (1.0 - zero).ln() + negative_binomial(y, mu, theta)
    }
}

/// Counts that are 0 with the chance `zero`. The others are Poisson with mean `mu`, given that they are not 0.
#[family(
    link = log, log_concave, max_l2 = 512,
    mean = (1.0 - zero) * if mu > 0.0 { -mu / (-mu).exp_m1() } else { 1.0 },
    generate = |random| if random.uniform() < zero { 0.0 } else { positive_count(random, mu) }
)]
#[shard]
pub fn hurdle_poisson(
    #[obs(y >= 0.0 && y == y.floor())] y: f64,
    mu: f64,
    #[param(zero > 0.0 && zero < 1.0)] zero: f64,
) -> f64 {
    if y == 0.0 { zero.ln() } else { (1.0 - zero).ln() + poisson(y, mu) - (1.0 - (-mu).exp()).ln() }
}

/// Amounts that are 0 with the chance `zero`. The others are gamma, with variance `mu^2 * dispersion`.
#[family(
    link = log, log_concave, max_l2 = 512,
    mean = (1.0 - zero) * mu,
    generate = |random| if random.uniform() < zero { 0.0 } else { random.gamma(1.0 / dispersion, mu) }
)]
#[shard]
pub fn hurdle_gamma(
    #[obs(y >= 0.0)] y: f64,
    mu: f64,
    #[param(dispersion > 0.0)] dispersion: f64,
    #[param(zero > 0.0 && zero < 1.0)] zero: f64,
) -> f64 {
    if y == 0.0 { zero.ln() } else { (1.0 - zero).ln() + gamma(y, 1.0, mu, dispersion) }
}

/// The proportion `y` of successes in `wt` trials, whose chance varies from row to row as in [`beta()`].
#[family(
    link = logit, max_l2 = 512,
    mean = mu,
    generate = |random| {
        let chance = random.beta(mu * phi, (1.0 - mu) * phi);
        share(random, wt, chance)
    },
    interval = near_share(y, wt)
)]
#[shard]
pub fn beta_binomial(
    #[obs(y >= 0.0 && y <= 1.0)] y: f64,
    wt: f64,
    mu: f64,
    #[param(phi > 0.0)] phi: f64,
) -> f64 {
    // Each `lbeta` is a ratio of gamma functions, which keeps its digits as `phi` grows to the binomial limit.
    let hits = wt * y;
    let misses = wt * (1.0 - y);
    let of_hits = if hits > 0.0 { hits.ln() + lbeta(mu * phi, hits) } else { 0.0 };
    let of_misses = if misses > 0.0 { misses.ln() + lbeta((1.0 - mu) * phi, misses) } else { 0.0 };
    wt.ln() + lbeta(phi, wt) - of_hits - of_misses
}

/// Times with median `mu`, whose logarithms are normal with the standard deviation `sigma`. The column `event` is
/// 1 if observed and 0 if right-censored.
#[family(
    link = log, log_concave, max_l2 = 512,
    mean = mu * (0.5 * sigma * sigma).exp(),
    generate = |random| mu * (sigma * random.normal()).exp(),
    interval = [y, if event == 1.0 { y } else { f64::INFINITY }]
)]
#[shard]
pub fn lognormal(
    #[obs(y > 0.0)] y: f64,
    #[obs(event == 0.0 || event == 1.0)] event: f64,
    mu: f64,
    #[param(sigma > 0.0)] sigma: f64,
) -> f64 {
    if event == 1.0 {
        dnorm4(y.ln(), mu.ln(), sigma, true) - y.ln()
    } else {
        pnorm5(y.ln(), mu.ln(), sigma, false, true)
    }
}

/// Times with median `mu`, and the survival function `1 / (1 + (y / mu)^shape)`. The column `event` is 1 if
/// observed and 0 if right-censored.
#[family(
    link = log, log_concave, max_l2 = 512,
    mean = if shape > 1.0 { mu * PI / shape / (PI / shape).sin() } else { f64::INFINITY },
    generate = |random| mu * (random.exponential() / random.exponential()).powf(1.0 / shape),
    interval = [y, if event == 1.0 { y } else { f64::INFINITY }]
)]
#[shard]
pub fn loglogistic(
    #[obs(y > 0.0)] y: f64,
    #[obs(event == 0.0 || event == 1.0)] event: f64,
    mu: f64,
    #[param(shape > 0.0)] shape: f64,
) -> f64 {
    let log_odds = shape * (y.ln() - mu.ln());
    event * (shape.ln() - y.ln() - log1pexp(-log_odds)) - log1pexp(log_odds)
}

/// Quantile regression: a share `quantile` of the responses lie below `mu`, and the errors have the scale `sigma`.
#[family(
    link = identity, log_concave, max_l2 = 512,
    mean = mu + sigma * (1.0 / quantile - 1.0 / (1.0 - quantile)),
    generate = |random| mu + sigma * (random.exponential() / quantile - random.exponential() / (1.0 - quantile))
)]
#[shard]
pub fn asymmetric_laplace(
    y: f64,
    mu: f64,
    #[param(quantile > 0.0 && quantile < 1.0)] quantile: f64,
    #[param(sigma > 0.0)] sigma: f64,
) -> f64 {
    let loss = if y < mu { (1.0 - quantile) * (mu - y) } else { quantile * (y - mu) };
    quantile.ln() + (1.0 - quantile).ln() - sigma.ln() - loss / sigma
}

/// Ordered levels. The chance of a level up to the `k`-th is the inverse link of the `k`-th cut less eta.
#[family(link = [logit, probit, cloglog], response = ordinal, max_l2 = 512)]
#[shard]
pub fn ordinal(lower: f64, upper: f64) -> f64 {
    (upper - lower).ln()
}

/// Unordered levels, each with a chance in proportion to the exponential of its own predictor.
#[family(link = logit, response = categorical, max_l2 = 512)]
#[shard]
pub fn categorical(mu: f64) -> f64 {
    mu.ln()
}

/// The share of successes in the nearest whole number of trials.
fn share(random: &mut Generator, trials: f64, chance: f64) -> f64 {
    let trials = trials.round().max(1.0);
    random.binomial(trials, chance) / trials
}

fn near_share(y: f64, trials: f64) -> [f64; 2] {
    let margin = SHARE_ROUNDING.min(HALF_COUNT / trials);
    [y - margin, y + margin]
}

/// A Poisson count whose mean is a gamma number, which makes it negative binomial.
fn mixed_count(random: &mut Generator, shape: f64, mean: f64) -> f64 {
    let rate = random.gamma(shape, mean);
    random.poisson(rate)
}

/// A Poisson count, given that it is not 0: the first event, and those in the time that remains.
fn positive_count(random: &mut Generator, mean: f64) -> f64 {
    let first = -(random.uniform() * (-mean).exp_m1()).ln_1p();
    1.0 + random.poisson((mean - first).max(0.0))
}
