//! Replicated data against the real, and randomised quantile residuals.

use super::prediction::{GENERATOR_EXAMPLE, quantile};
use super::responses::Predictive;
use crate::family::{FamilyInfo, Response};
use crate::threads::try_in_parallel;
use crate::{Engine, Error};
use envelope_shards::qnorm5;
use nalgebra::DMatrix;

/// Tall data get fewer replicates, down to the least, so that about this many responses are generated.
const RESPONSES: f64 = 1e8;
const MOST_REPLICATES: f64 = 1000.0;
const LEAST_REPLICATES: f64 = 200.0;
/// Frequencies are scaled down if they would make more observations than this, and than the rows.
const MOST_OBSERVATIONS: f64 = 5e4;
/// The rows are cut into this many shares, whatever the number of threads.
const SHARES: usize = 64;
const MOST_BINS: f64 = 24.0;
/// The bins are spread over the responses apart from this share at each end.
const OUTER_SHARE: f64 = 0.005;
/// A response is cut to this size, so that its square is finite.
const LARGEST_RESPONSE: f64 = 1e140;

/// How data that the model generates compare with the real ones.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PredictiveCheck {
    /// The number of replicated data sets, each from another draw.
    pub replicates: usize,
    /// The number of rows that are censored. The real data have a response for each, which is drawn from the model
    /// given what is known of it.
    pub censored: usize,
    /// The response's `mean`, `sd`, `minimum`, `maximum` and `share of zeros`, apart from any that never varies.
    /// Unordered levels have none.
    pub statistics: Vec<Replicated>,
    /// A histogram of the response.
    pub bins: Vec<Bin>,
    /// A residual for each observation. A row of weight 0 has none, and one whose weight is a frequency has several.
    pub residuals: Vec<Residual>,
}

/// A number that describes a data set, for the real data and for the replicates.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Replicated {
    /// What the number is.
    pub name: &'static str,
    /// Its value for the real data.
    pub observed: f64,
    /// Its 2.5% quantile among the replicates.
    pub q025: f64,
    /// Its median among them.
    pub q50: f64,
    /// Its 97.5% quantile among them.
    pub q975: f64,
    /// The share of the replicates that exceed the real data, with ties counting half. Near 0 or 1, the model misfits.
    pub chance_above: f64,
}

/// A range of responses. The first and the last bin also hold all that lies beyond them.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Bin {
    /// Where it starts.
    pub from: f64,
    /// Where the next one starts.
    pub to: f64,
    /// The share of the observations in it.
    pub share: Replicated,
}

/// A randomised quantile residual (Dunn and Smyth 1996), from the response's rank among its replicates.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Residual {
    /// The row of the data.
    pub row: usize,
    /// The posterior mean of the row's linear predictor, or of the mean of a categorical row's.
    pub predictor: f64,
    /// The residual, which is close to standard normal if the model holds.
    pub value: f64,
}

impl Predictive<'_> {
    /// Replicates the rows' responses up to 1,000 times, and compares them with the real ones.
    ///
    /// # Errors
    ///
    /// Returns an error if the family has no generator or is undefined at a draw, if the rows have no weight, if a
    /// response is unobserved or impossible, or if a hook stops the call.
    pub fn check(&self, engine: &Engine) -> Result<PredictiveCheck, Error> {
        self.require(FamilyInfo(self.family).has_generator(), GENERATOR_EXAMPLE)?;
        if self.is_part {
            return Err(Error::invalid(
                "model",
                "has its rows split over ranks, but a check needs them all in one place",
            ));
        }
        self.check_responses()?;
        let rows = Vec::from_iter((0..self.rows()).filter(|&row| self.data.weights[row] > 0.0));
        if rows.is_empty() {
            return Err(Error::invalid("weights", "are all 0, so there is nothing to check"));
        }
        let total: f64 = rows.iter().map(|&row| self.frequencies[row]).sum();
        let observations = total.min(MOST_OBSERVATIONS).max(rows.len() as f64);
        let all = self.sample.points;
        let count = ((RESPONSES / observations).clamp(LEAST_REPLICATES, MOST_REPLICATES) as usize)
            .min(all.nrows());
        let stride = all.nrows() / count;
        let points = DMatrix::from_fn(count, all.ncols(), |draw, k| all[(draw * stride, k)]);
        let empty = Totals::new(Vec::from_iter(rows.iter().map(|&row| self.data.y[row])), count);

        let monitor = engine.monitor();
        monitor.expect(rows.len() as u64);
        let shares = try_in_parallel(rows.chunks(rows.len().div_ceil(SHARES)), |rows| {
            let mut totals = empty.clone();
            for &row in rows {
                let copies =
                    (self.frequencies[row] * (observations / total).min(1.0)).round().max(1.0);
                let share = self.frequencies[row] / total / copies;
                self.replicate(row, &points, stride, copies as usize, share, &mut totals)?;
                monitor.add(1);
                monitor.poll()?;
            }
            Ok::<_, Error>(totals)
        })?;
        let mut check = shares.into_iter().fold(empty, Totals::joined).into_check();
        if self.family.response == Response::Categorical {
            check.statistics.clear();
        }
        Ok(check)
    }

    /// Adds this many observations of a row, each of which has this share of the data's weight.
    fn replicate(
        &self,
        row: usize,
        points: &DMatrix<f64>,
        stride: usize,
        copies: usize,
        share: f64,
        totals: &mut Totals,
    ) -> Result<(), Error> {
        let mut responses = self.of_row(row, points, stride);
        let predictor = responses.etas.iter().map(|etas| etas.mean()).sum::<f64>()
            / responses.etas.len() as f64;
        let y = self.data.y[row];
        let [lower, upper] = responses.interval(y);
        totals.censored += usize::from((upper - lower).is_infinite());
        // Each copy counts the replicates below the response and level with it, and keeps one of the latter.
        let mut ranks = vec![(0.0, 0.0, y); copies];
        for draw in 0..points.nrows() {
            responses.go_to(draw)?;
            for (below, level, completed) in &mut ranks {
                let new = self.defined(row, responses.generate())?;
                totals.add(draw, new, share);
                if new < lower {
                    *below += 1.0;
                } else if new <= upper {
                    *level += 1.0;
                    if lower < upper && responses.random.uniform() * *level < 1.0 {
                        *completed = new;
                    }
                }
            }
        }
        for (below, level, completed) in ranks {
            totals.add(points.nrows(), completed, share);
            let rank =
                (below + responses.random.uniform() * (level + 1.0)) / (points.nrows() + 1) as f64;
            let value = qnorm5(rank.min(1.0 - f64::EPSILON), 0.0, 1.0, true, false);
            totals.residuals.push(Residual { row, predictor, value });
        }
        Ok(())
    }
}

/// Sums over some rows, for each replicate and then for the real data.
#[derive(Clone)]
struct Totals {
    /// The start of the first bin. The sums are taken about it, so that they do not cancel.
    origin: f64,
    width: f64,
    sets: Vec<Sums>,
    censored: usize,
    residuals: Vec<Residual>,
}

#[derive(Clone)]
struct Sums {
    first: f64,
    second: f64,
    least: f64,
    most: f64,
    zeros: f64,
    bins: Vec<f64>,
}

impl Totals {
    fn new(mut y: Vec<f64>, replicates: usize) -> Totals {
        let are_whole = y.iter().all(|y| y.fract() == 0.0);
        let outer =
            if are_whole && y.iter().all(|y| y.abs() < MOST_BINS) { 0.0 } else { OUTER_SHARE };
        let [low, high] = [outer, 1.0 - outer].map(|share| quantile(&mut y, share));
        let most = (y.len() as f64).sqrt().clamp(0.25 * MOST_BINS, MOST_BINS).ceil();
        let (origin, width, bins) = if are_whole || high == low {
            let width =
                ((high - low + 1.0) / if high - low < MOST_BINS { MOST_BINS } else { most }).ceil();
            (low - 0.5, width, ((high - low + 1.0) / width).ceil())
        } else {
            (low, (high - low) / most, most)
        };
        let sums = Sums {
            first: 0.0,
            second: 0.0,
            least: f64::INFINITY,
            most: f64::NEG_INFINITY,
            zeros: 0.0,
            bins: vec![0.0; (bins as usize).max(1)],
        };
        Totals {
            origin,
            width,
            sets: vec![sums; replicates + 1],
            censored: 0,
            residuals: Vec::new(),
        }
    }

    fn add(&mut self, set: usize, y: f64, share: f64) {
        let y = y.clamp(-LARGEST_RESPONSE, LARGEST_RESPONSE);
        let sums = &mut self.sets[set];
        let distance = y - self.origin;
        sums.first += share * distance;
        sums.second += share * distance * distance;
        sums.least = sums.least.min(y);
        sums.most = sums.most.max(y);
        sums.zeros += share * f64::from(y == 0.0);
        let bin = ((distance / self.width) as usize).min(sums.bins.len() - 1);
        sums.bins[bin] += share;
    }

    fn joined(mut self, other: Totals) -> Totals {
        for (own, other) in self.sets.iter_mut().zip(other.sets) {
            own.first += other.first;
            own.second += other.second;
            own.least = own.least.min(other.least);
            own.most = own.most.max(other.most);
            own.zeros += other.zeros;
            own.bins.iter_mut().zip(other.bins).for_each(|(own, other)| *own += other);
        }
        self.censored += other.censored;
        self.residuals.extend(other.residuals);
        self
    }

    fn into_check(self) -> PredictiveCheck {
        let Totals { origin, width, sets, censored, residuals } = self;
        let replicates = sets.len() - 1;
        let compare = |name, of: &dyn Fn(&Sums) -> f64| {
            let mut values = Vec::from_iter(sets.iter().map(of));
            let observed = values.remove(replicates);
            // Sums of the same shares in another order differ by rounding, and are still a tie.
            let is_tie = |value: f64| (value - observed).abs() <= 1e-13 * observed.abs();
            let above = values
                .iter()
                .map(|&value| if is_tie(value) { 0.5 } else { f64::from(value > observed) });
            let chance_above = above.sum::<f64>() / replicates as f64;
            let [q025, q50, q975] = [0.025, 0.5, 0.975].map(|share| quantile(&mut values, share));
            Replicated { name, observed, q025, q50, q975, chance_above }
        };
        let mut statistics = vec![
            compare("mean", &|sums| origin + sums.first),
            compare("sd", &|sums| (sums.second - sums.first * sums.first).max(0.0).sqrt()),
            compare("minimum", &|sums| sums.least),
            compare("maximum", &|sums| sums.most),
            compare("share of zeros", &|sums| sums.zeros),
        ];
        statistics.retain(|own| own.q025 != own.observed || own.q975 != own.observed);
        let bin = |index: usize| Bin {
            from: origin + index as f64 * width,
            to: origin + (index + 1) as f64 * width,
            share: compare("share", &|sums| sums.bins[index]),
        };
        PredictiveCheck {
            replicates,
            censored,
            statistics,
            bins: (0..sets[0].bins.len()).map(bin).collect(),
            residuals,
        }
    }
}
