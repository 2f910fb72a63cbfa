//! An author's library of shards. Its users can name only some of what it needs.

use envelope_rt::nmath::log1pexp;
use envelope_rt::shard;

mod hidden {
    #[envelope_rt::shard]
    pub(super) const SHARPNESS: f64 = 2.0;

    #[envelope_rt::shard(derivative = 2.0 * x)]
    pub(super) fn square(x: f64) -> f64 {
        x * x
    }
}

use hidden::square as squared;

/// A smooth `max(x, 0)`, which serves as a link.
#[shard]
pub fn softplus(x: f64) -> f64 {
    log1pexp(hidden::SHARPNESS * x) / hidden::SHARPNESS
}

/// `sqrt(1 + r^2) - 1`
#[shard(derivative = r / (1.0 + squared(r)).sqrt())]
pub fn pseudo_huber(r: f64) -> f64 {
    (1.0 + squared(r)).sqrt() - 1.0
}

/// `ln(1 + r^2)`
#[shard(derivative = 2.0 * r / (1.0 + squared(r)))]
pub fn lorentzian(r: f64) -> f64 {
    squared(r).ln_1p()
}

/// Here to be left out of programs.
#[shard(derivative = 3.0 * squared(x))]
pub fn cube(x: f64) -> f64 {
    x * squared(x)
}
