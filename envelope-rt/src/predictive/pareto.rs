//! Pareto-smoothed importance sampling for one row (Vehtari, Simpson, Gelman, Yao and Gabry 2024).
//!
//! To leave a row out, each draw is weighted by the inverse of that row's likelihood. The largest weights are replaced
//! by the quantiles of a generalised Pareto distribution, which is fitted as Zhang and Stephens (2009) propose.

use crate::simd::math::{exponential, logarithm};
use crate::simd::{Column, Isa, Lanes, PANEL_ROWS, Quad, Task, vectors};

/// A shorter tail is not fitted.
const SHORTEST_TAIL: usize = 5;
/// The grid of the fit has this many points, and as many more as the square root of the tail's length.
const LEAST_GRID: usize = 30;
/// The shape is drawn towards one half, as if by this many further observations.
const PRIOR_COUNT: f64 = 10.0;

pub struct LeftOut {
    /// The log predictive density of the row, given the other rows.
    pub elpd: f64,
    /// The same, given all rows.
    pub within_sample: f64,
    pub pareto_k: f64,
}

/// Takes a row's finite log-likelihoods, and reorders them.
pub fn leave_out(isa: Isa, values: &mut [f64]) -> LeftOut {
    let count = values.len() as f64;
    let length = ((0.2 * count).min(3.0 * count.sqrt()).ceil() as usize).min(values.len() - 1);
    values.select_nth_unstable_by(length, f64::total_cmp);
    let (tail, body) = values.split_at_mut(length);
    tail.sort_unstable_by(|a, b| b.total_cmp(a));
    let lowest = tail.last().copied().unwrap_or(body[0]);
    let highest =
        body.iter().fold(lowest, |highest, &value| if value > highest { value } else { highest });

    // The weights are relative to the largest, and ascend in the tail.
    let cutoff = (lowest - body[0]).exp();
    let excesses = Vec::from_iter(tail.iter().map(|value| (lowest - value).exp() - cutoff));
    let fit = (length >= SHORTEST_TAIL).then(|| Pareto::fit(isa, &excesses)).flatten();
    let weight = |index: usize| {
        let excess =
            fit.map_or(excesses[index], |fit| fit.quantile((index as f64 + 0.5) / length as f64));
        (cutoff + excess).min(1.0)
    };
    let weights = Vec::from_iter((0..length).map(weight));
    let total = weights.iter().sum::<f64>()
        + sum(isa, body, Term::Exponential { origin: lowest, sign: -1.0 });

    // A weight that is not smoothed cancels its likelihood, so each such draw adds the same.
    let smoothed = weights.iter().zip(&*tail).map(|(weight, value)| match fit {
        Some(_) => weight.ln() + (value - lowest),
        None => 0.0,
    });
    let terms = Vec::from_iter(smoothed.chain([(body.len() as f64).ln()]));
    let top = terms.iter().copied().fold(0.0, f64::max);
    let log_sum = |values: &[f64], top| {
        top + sum(isa, values, Term::Exponential { origin: top, sign: 1.0 }).ln()
    };
    let is_flat = length >= SHORTEST_TAIL && excesses[0] == excesses[length - 1];
    LeftOut {
        elpd: lowest + log_sum(&terms, top) - total.ln(),
        within_sample: log_sum(values, highest) - count.ln(),
        // Where the likelihood does not depend on the draw, the weights have no tail at all.
        pareto_k: if is_flat { 0.0 } else { fit.map_or(f64::INFINITY, |fit| fit.shape) },
    }
}

#[derive(Clone, Copy)]
struct Pareto {
    shape: f64,
    scale: f64,
}

impl Pareto {
    /// Fits excesses that ascend. The parameter `rate` is minus the shape over the scale, and is estimated by its
    /// mean on a grid, under its profile likelihood.
    fn fit(isa: Isa, excesses: &[f64]) -> Option<Pareto> {
        let count = excesses.len() as f64;
        let quartile = excesses[(excesses.len() + 2) / 4 - 1];
        let largest = excesses[excesses.len() - 1];
        if quartile <= 0.0 || excesses[0] == largest {
            return None;
        }
        let shape_at = |rate: f64| sum(isa, excesses, Term::Logarithm { factor: -rate }) / count;
        let size = LEAST_GRID + excesses.len().isqrt();
        let grid = Vec::from_iter((0..size).map(|index| {
            let rate = 1.0 / largest
                + (1.0 - (size as f64 / (index as f64 + 0.5)).sqrt()) / (3.0 * quartile);
            let shape = shape_at(rate);
            [rate, count * ((-rate / shape).ln() - shape)]
        }));
        let top = grid.iter().map(|[_, profile]| *profile).fold(f64::NEG_INFINITY, f64::max);
        let [moment, mass] = grid.iter().fold([0.0; 2], |[moment, mass], [rate, profile]| {
            let weight = (profile - top).exp();
            [moment + weight * rate, mass + weight]
        });
        let rate = moment / mass;
        let shape = shape_at(rate);
        let fit = Pareto {
            shape: (count * shape + 0.5 * PRIOR_COUNT) / (count + PRIOR_COUNT),
            scale: -shape / rate,
        };
        (rate.is_finite() && fit.shape.is_finite() && fit.scale > 0.0).then_some(fit)
    }

    fn quantile(self, share: f64) -> f64 {
        self.scale * (-self.shape * (-share).ln_1p()).exp_m1() / self.shape
    }
}

#[derive(Clone, Copy)]
enum Term {
    /// `exp(sign (x - origin))`, whose exponent must not be positive.
    Exponential { origin: f64, sign: f64 },
    /// `ln(1 + factor x)`
    Logarithm { factor: f64 },
}

fn sum(isa: Isa, values: &[f64], term: Term) -> f64 {
    let mut total = 0.0;
    isa.run(SumOfTerms { values, term, total: &mut total });
    total
}

struct SumOfTerms<'a> {
    values: &'a [f64],
    term: Term,
    total: &'a mut f64,
}

impl Task for SumOfTerms<'_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        self.on::<Quad<R>>();
    }
}

impl SumOfTerms<'_> {
    #[inline(always)]
    fn on<V: Lanes>(self) {
        let (whole, rest) = self.values.as_chunks::<PANEL_ROWS>();
        // The last column is filled up with a value whose term is 0.
        let mut last = match self.term {
            Term::Exponential { sign, .. } => Column([-sign * f64::INFINITY; _]),
            Term::Logarithm { .. } => Column::ZERO,
        };
        last.0[..rest.len()].copy_from_slice(rest);
        let one = V::splat(1.0);
        let mut sums = V::splat(0.0);
        for column in whole.iter().chain([&last.0]) {
            for part in 0..vectors::<V>(PANEL_ROWS) {
                let x = V::load(&column[part * V::LANES..]);
                sums = sums
                    + match self.term {
                        Term::Exponential { origin, sign } => {
                            exponential((x - V::splat(origin)) * V::splat(sign))
                        }
                        Term::Logarithm { factor } => {
                            // The quotient restores what the addition of 1 has rounded off.
                            let small = x * V::splat(factor);
                            let rounded = one + small;
                            logarithm(rounded) + (small - (rounded - one)) / rounded
                        }
                    };
            }
        }
        *self.total = sums.total();
    }
}
