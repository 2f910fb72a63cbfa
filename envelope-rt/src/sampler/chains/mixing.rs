//! Whether Markov chains have mixed: the rank-normalised R-hat and effective sample sizes of Vehtari, Gelman,
//! Simpson, Carpenter and Bürkner (2021), and the nested R-hat of Margossian and others (2024).

use envelope_shards::qnorm5;

/// For nested R-hat, chain `c` belongs to superchain `c % SUPERCHAINS`, whose chains all had the same start.
pub const SUPERCHAINS: usize = 8;
/// This bounds the time spent on a stuck chain, whose effective size is then at most a thousandth of
/// its length.
const LONGEST_LAG: usize = 2000;
/// The last few lags have too few products to be of use. R's posterior package leaves out as many.
const UNUSED_LAGS: usize = 5;
const BLOM_OFFSET: f64 = 0.375;
/// The tail effective size is the smaller of those for these quantiles.
const TAIL_QUANTILES: [f64; 2] = [0.05, 0.95];

/// How well Markov chains have mixed in one quantity.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Mixing {
    /// The rank-normalised nested R-hat. Above 1.01, the chains still remember where they started.
    pub rhat: f64,
    /// The number of independent draws that would estimate the centre of the distribution as well.
    pub ess_bulk: f64,
    /// The same for the 5% and 95% quantiles.
    pub ess_tail: f64,
}

/// The mixing of a few long chains that follow one another, with split R-hat. Each has at least 12 draws.
#[doc(hidden)]
pub fn split_mixing(draws: &[f64], length: usize) -> Mixing {
    let chains = draws.len() / length;
    let in_step: Vec<f64> =
        (0..draws.len()).map(|index| draws[index % chains * length + index / chains]).collect();
    Diagnostics::new(chains, length, false).of(&in_step)
}

/// The diagnostics of chains of one number and length, whose draws come a transition at a time.
pub struct Diagnostics {
    chains: usize,
    length: usize,
    is_nested: bool,
    /// The normal score of each rank, in steps of a half, since ties share their mean rank.
    scores: Vec<f64>,
}

impl Diagnostics {
    pub fn new(chains: usize, length: usize, is_nested: bool) -> Self {
        let count = 2 * chains * (length / 2);
        let score = |twice: usize| {
            let share =
                (0.5 * twice as f64 + 1.0 - BLOM_OFFSET) / (count as f64 + 1.0 - 2.0 * BLOM_OFFSET);
            qnorm5(share, 0.0, 1.0, true, false)
        };
        let mut scores: Vec<f64> = (0..count).map(score).collect();
        scores.extend((0..count - 1).rev().map(|twice| -scores[twice]).collect::<Vec<_>>());
        Diagnostics { chains, length, is_nested, scores }
    }

    pub fn of(&self, draws: &[f64]) -> Mixing {
        let order = sorted_order(draws);
        let median = 0.5 * (draws[order[(order.len() - 1) / 2]] + draws[order[order.len() / 2]]);
        let distance = |index: usize| (draws[index] - median).abs();
        // The order by distance from the median merges the two halves of the order by value.
        let (below, above) = order.split_at(order.len() / 2);
        let mut below = below.iter().rev().copied().peekable();
        let mut above = above.iter().copied().peekable();
        let folded = std::iter::from_fn(|| match (below.peek(), above.peek()) {
            (Some(&low), Some(&high)) if distance(low) > distance(high) => above.next(),
            _ => below.next().or_else(|| above.next()),
        });
        let folded = self.split(&self.normal_scores(folded, distance));
        let bulk = self.split(&self.normal_scores(order.iter().copied(), |index| draws[index]));
        let tails = TAIL_QUANTILES.map(|share| {
            let quantile = draws[order[(share * (draws.len() - 1) as f64) as usize]];
            self.split(&draws.iter().map(|&x| f64::from(x <= quantile)).collect::<Vec<_>>())
                .effective_size()
        });
        let rhat = |chains: &SplitChains| {
            if self.is_nested { chains.nested_rhat() } else { chains.rhat() }
        };
        Mixing {
            rhat: rhat(&bulk).max(rhat(&folded)),
            ess_bulk: bulk.effective_size(),
            ess_tail: tails[0].min(tails[1]),
        }
    }

    /// The normal score of each draw's rank, given their order. A middle draw belongs to neither half of its
    /// chain, and gets no rank.
    fn normal_scores(
        &self,
        order: impl Iterator<Item = usize>,
        key: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        let middle = self.length / 2 * self.chains..self.length.div_ceil(2) * self.chains;
        let keyed: Vec<_> = order
            .filter(|index| !middle.contains(index))
            .map(|index| (key(index), index))
            .collect();
        let mut scores = vec![0.0; self.chains * self.length];
        let mut below = 0;
        for tied in keyed.chunk_by(|a, b| a.0 == b.0) {
            tied.iter()
                .for_each(|&(_, index)| scores[index] = self.scores[2 * below + tied.len() - 1]);
            below += tied.len();
        }
        scores
    }

    /// Makes each chain's second half a chain of its own.
    fn split(&self, values: &[f64]) -> SplitChains {
        let half = self.length / 2;
        let rows = || values.chunks_exact(self.chains);
        let mut centred = Vec::with_capacity(2 * half * self.chains);
        for (early, late) in rows().take(half).zip(rows().skip(self.length - half)) {
            centred.extend_from_slice(early);
            centred.extend_from_slice(late);
        }
        let mut means = vec![0.0; 2 * self.chains];
        for row in centred.chunks_exact(means.len()) {
            means.iter_mut().zip(row).for_each(|(mean, value)| *mean += value);
        }
        means.iter_mut().for_each(|mean| *mean /= half as f64);
        for row in centred.chunks_exact_mut(means.len()) {
            row.iter_mut().zip(&means).for_each(|(value, mean)| *value -= mean);
        }
        let squares = dot(&centred, &centred) / centred.len() as f64;
        let within = squares * half as f64 / (half - 1) as f64;
        SplitChains {
            whole: squares + variance(&means),
            centred,
            means,
            length: half,
            squares,
            within,
        }
    }
}

/// The indices of the draws from the lowest to the highest. Sorting whole numbers that end in the index is
/// several times as fast as sorting by comparison, and leaves only near ties to mend.
fn sorted_order(draws: &[f64]) -> Vec<usize> {
    let index_bits = u64::MAX >> (draws.len() as u64).leading_zeros();
    let key = |(index, draw): (u64, &f64)| {
        let bits = draw.to_bits();
        (if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }) & !index_bits | index
    };
    let mut keys: Vec<u64> = (0..).zip(draws).map(key).collect();
    keys.sort_unstable();
    let draw = |key: &u64| draws[(key & index_bits) as usize];
    for near in keys.chunk_by_mut(|a, b| a ^ b <= index_bits).filter(|near| near.len() > 1) {
        near.sort_unstable_by(|a, b| draw(a).total_cmp(&draw(b)));
    }
    keys.into_iter().map(|key| (key & index_bits) as usize).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    nalgebra::DVectorView::<f64>::from(&a[..length])
        .dot(&nalgebra::DVectorView::<f64>::from(&b[..length]))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64
}

struct SplitChains {
    /// The draws, a transition at a time, less their own chain's mean.
    centred: Vec<f64>,
    /// The means of the first halves, and then of the second.
    means: Vec<f64>,
    length: usize,
    /// The mean square of `centred`, the variance within chains, and the estimate of the whole variance.
    squares: f64,
    within: f64,
    whole: f64,
}

impl SplitChains {
    fn rhat(&self) -> f64 {
        if self.within > 0.0 { (self.whole / self.within).sqrt() } else { f64::INFINITY }
    }

    /// Each half of each superchain counts as one long chain, so that short chains do not inflate the result.
    fn nested_rhat(&self) -> f64 {
        let halves = self.means.chunks(self.means.len() / 2);
        let members = |half: &[f64], first: usize| {
            Vec::from_iter(half[first..].iter().step_by(SUPERCHAINS).copied())
        };
        let groups: Vec<_> = halves
            .flat_map(|half| (0..SUPERCHAINS).map(move |first| members(half, first)))
            .collect();
        let between = variance(&groups.iter().map(|means| mean(means)).collect::<Vec<_>>());
        let within =
            self.squares + mean(&groups.iter().map(|means| variance(means)).collect::<Vec<_>>());
        if within > 0.0 { (1.0 + between / within).sqrt() } else { f64::INFINITY }
    }

    fn correlation(&self, lag: usize) -> f64 {
        if lag == 0 {
            return 1.0;
        }
        let covariance =
            dot(&self.centred, &self.centred[lag * self.means.len()..]) / self.centred.len() as f64;
        1.0 - (self.within - covariance) / self.whole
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
