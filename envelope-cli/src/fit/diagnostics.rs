//! Whether Markov chains have mixed: the rank-normalised split R-hat and effective sample sizes of
//! Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

use envelope_rt::Summary;
use envelope_rt::nmath::qnorm5;

/// This bounds the time spent on a stuck chain, whose effective size is then at most a thousandth of
/// its length.
const LONGEST_LAG: usize = 2000;
/// The last few lags have too few products to be of use. R's posterior package leaves out as many.
const UNUSED_LAGS: usize = 5;
const BLOM_OFFSET: f64 = 0.375;
/// The tail effective size is the smaller of those for these quantiles.
const TAIL_QUANTILES: [f64; 2] = [0.05, 0.95];

#[derive(Clone, Copy, serde::Serialize)]
pub struct Mixing {
    pub rhat: f64,
    pub ess_bulk: f64,
    pub ess_tail: f64,
}

impl Mixing {
    /// The chains follow one another, and each has `length` draws, at least 12.
    pub fn of(draws: &[f64], length: usize, summary: &Summary) -> Mixing {
        let half = length / 2;
        let halves: Vec<f64> = draws
            .chunks(length)
            .flat_map(|chain| [&chain[..half], &chain[length - half..]])
            .flatten()
            .copied()
            .collect();
        let mapped =
            |function: &dyn Fn(f64) -> f64| halves.iter().map(|&x| function(x)).collect::<Vec<_>>();
        let bulk = normal_scores(&halves);
        let folded = normal_scores(&mapped(&|x| (x - summary.q50).abs()));
        let mut sorted = draws.to_vec();
        sorted.sort_by(f64::total_cmp);
        let tails = TAIL_QUANTILES.map(|share| {
            let quantile = sorted[(share * (draws.len() - 1) as f64) as usize];
            SplitChains::new(&mapped(&|x| f64::from(x <= quantile)), half).effective_size()
        });
        let bulk = SplitChains::new(&bulk, half);
        Mixing {
            rhat: bulk.rhat().max(SplitChains::new(&folded, half).rhat()),
            ess_bulk: bulk.effective_size(),
            ess_tail: tails[0].min(tails[1]),
        }
    }
}

/// Replaces each value by the normal quantile of its rank, with Blom's offsets. Ties share their mean
/// rank.
fn normal_scores(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&i, &j| values[i].total_cmp(&values[j]));
    let mut scores = vec![0.0; values.len()];
    let mut below = 0;
    for tied in order.chunk_by(|&i, &j| values[i] == values[j]) {
        let rank = below as f64 + 0.5 * (tied.len() + 1) as f64;
        let score = qnorm5(
            (rank - BLOM_OFFSET) / (values.len() as f64 + (1.0 - 2.0 * BLOM_OFFSET)),
            0.0,
            1.0,
            true,
            false,
        );
        tied.iter().for_each(|&index| scores[index] = score);
        below += tied.len();
    }
    scores
}

struct SplitChains {
    /// The draws, less their own chain's mean.
    centred: Vec<f64>,
    length: usize,
    /// The variance within chains, and the estimate of the whole variance.
    within: f64,
    whole: f64,
}

impl SplitChains {
    fn new(values: &[f64], length: usize) -> Self {
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let means: Vec<f64> = values.chunks(length).map(mean).collect();
        let centred: Vec<f64> =
            values.iter().enumerate().map(|(index, x)| x - means[index / length]).collect();
        let overall = mean(&means);
        let between =
            means.iter().map(|own| (own - overall).powi(2)).sum::<f64>() / (means.len() - 1) as f64;
        let squares = centred.iter().map(|x| x * x).sum::<f64>() / centred.len() as f64;
        SplitChains {
            centred,
            length,
            within: squares * length as f64 / (length - 1) as f64,
            whole: squares + between,
        }
    }

    fn rhat(&self) -> f64 {
        if self.within > 0.0 { (self.whole / self.within).sqrt() } else { f64::INFINITY }
    }

    fn correlation(&self, lag: usize) -> f64 {
        let products =
            |chain: &[f64]| chain.iter().zip(&chain[lag..]).map(|(x, y)| x * y).sum::<f64>();
        let covariance =
            self.centred.chunks(self.length).map(products).sum::<f64>() / self.centred.len() as f64;
        if lag == 0 { 1.0 } else { 1.0 - (self.within - covariance) / self.whole }
    }

    /// Computes Geyer's estimate. It adds up pairs of correlations while they are positive, and never
    /// lets a pair exceed the one before.
    fn effective_size(&self) -> f64 {
        if self.within == 0.0 {
            return 0.0;
        }
        let mut time = -1.0;
        let mut least = f64::INFINITY;
        let last = (self.length - UNUSED_LAGS).min(LONGEST_LAG);
        for lag in (0..).step_by(2) {
            let even = self.correlation(lag);
            least = least.min(even + self.correlation(lag + 1));
            if least <= 0.0 || lag >= last {
                time += even.max(0.0);
                break;
            }
            time += 2.0 * least;
        }
        let count = self.centred.len() as f64;
        count / time.max(1.0 / count.log10())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

    #[test]
    fn diagnostics_match_rs_posterior() {
        let answers: Value =
            serde_json::from_str(include_str!("../../../envelope-fit/tests/data/answers.json"))
                .unwrap();
        for case in answers["chains"].as_array().unwrap() {
            let number = |key: &str| case[key].as_f64().unwrap();
            let draw = |i: i32, j: i32| {
                (number("speed") * f64::from(i).powf(1.5) + f64::from(j)).sin()
                    * number("spread").powi(j)
                    + number("shift") * f64::from(j)
            };
            let draws: Vec<f64> =
                (1..=3).flat_map(|j| (1..=201).map(move |i| draw(i, j))).collect();
            let Mixing { rhat, ess_bulk, ess_tail } =
                Mixing::of(&draws, 201, &Summary::of(&draws).unwrap());
            for (key, got) in [("rhat", rhat), ("ess_bulk", ess_bulk), ("ess_tail", ess_tail)] {
                assert!((got / number(key) - 1.0).abs() < 1e-9, "{key} is {got} for {case}");
            }
        }
    }
}
