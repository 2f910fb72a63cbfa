//! One axis of a cell: its mass and its draws, against quadrature.

use super::{KOLMOGOROV_LIMIT, kolmogorov};
use envelope_rt::__private::shards::{truncated_log_mass, truncated_trial};

/// The slope, the precision, and the edges.
type Axis = [f64; 4];
const INFINITY: f64 = f64::INFINITY;

fn draws([slope, precision, low, high]: Axis, trials: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(1);
    let trial = |_| truncated_trial(slope, precision, low, high, random.f64(), random.f64());
    (0..trials).map(trial).filter(|z| !z.is_nan()).collect()
}

fn random_axis(random: &mut fastrand::Rng) -> Axis {
    let mut size = |low: f64, high: f64| 10_f64.powf(low + (high - low) * random.f64());
    let slope = size(-4.0, 2.0);
    let precision = size(-14.0, 0.0);
    let width = size(-2.0, 1.0);
    let low = 4.0 * random.f64() - 2.0;
    match random.u8(..5) {
        0 => [slope, precision, low, INFINITY],
        1 => [-slope, precision, -INFINITY, low],
        2 => [-(low + width * random.f64()), 1.0, low, low + width],
        3 => [-precision.sqrt(), precision, low, INFINITY],
        _ => [if random.bool() { slope } else { -slope }, precision, low, low + width],
    }
}

/// By Simpson's rule, over the part where the density is above e^-40 of its peak.
fn log_mass([slope, precision, low, high]: Axis) -> f64 {
    const STEPS: usize = 20_000;
    let peak = (-slope / precision).clamp(low, high);
    let tilt = slope + precision * peak;
    let reach = (80.0 / precision).sqrt().min(40.0 / tilt.abs());
    let start = (low - peak).max(-reach);
    let end = (high - peak).min(reach);
    let step = (end - start) / STEPS as f64;
    let term = |i: usize| {
        let d = start + step * i as f64;
        let weight = if i.is_multiple_of(STEPS) { 1 } else { 2 + i % 2 * 2 };
        weight as f64 * (-d * (tilt + 0.5 * precision * d)).exp()
    };
    ((0..=STEPS).map(term).sum::<f64>() * step / 3.0).ln() - peak * (slope + 0.5 * precision * peak)
}

#[test]
fn masses_and_draws_of_random_axes() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let axis @ [slope, precision, low, high] = random_axis(&mut random);
        let whole = truncated_log_mass(slope, precision, low, high);
        assert!((whole - log_mass(axis)).abs() < 1e-12, "{axis:?}: {}", whole - log_mass(axis));
        let draws = draws(axis, 3000);
        assert!(draws.len() > 1000, "{axis:?}");
        let below = |z| (truncated_log_mass(slope, precision, low, z) - whole).exp();
        assert!(kolmogorov(draws.into_iter().map(below)) < KOLMOGOROV_LIMIT, "{axis:?}");
    }
}

#[test]
fn a_standard_normal_above_35() {
    let draws = draws([0.0, 1.0, 35.0, INFINITY], 100_000);
    assert!((draws.iter().sum::<f64>() / draws.len() as f64 - 35.0285249705967).abs() < 4e-4);
}
