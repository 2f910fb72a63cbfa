//! Decides how many chains to run, and starts them.

use super::evidence::FIRST_POINTS;
use super::source::{Allowance, ChainSource};
use super::warm_up::warm_up;
use crate::Error;
use crate::engine::Placement;
use crate::mode::{Peak, peaks};
use crate::sampler::cost::{Cost, FEWEST_CHAIN_DRAWS};
use crate::sampler::method::{DrawRequest, Offer, SamplingMethod};

const FEWEST_CHAINS: usize = 64;
/// The draws for each chain, and the most chains. Each chain pays for a warm-up, so the CPU takes fewer than a GPU,
/// which needs many to be busy.
const ON_CPU: (usize, usize) = (156, 2048);
const ON_GPU: (usize, usize) = (60, 1 << 16);
/// The points of all chains together have at most this many numbers.
const MOST_NUMBERS: usize = 1 << 22;
/// The gradients that a draw typically takes, and that a chain's warm-up does.
const USUAL_STEPS: f64 = 3.0;
const USUAL_WARM_UP: f64 = 100.0;
/// The warm-up may take this share of the budget.
const WARM_UP_SHARE: f64 = 0.4;

pub struct ChainMethod;

impl SamplingMethod for ChainMethod {
    /// The cost is that of a posterior near normal, since nothing short of the warm-up tells more.
    fn offer(&self, request: &DrawRequest, _: f64) -> Result<Offer, Error> {
        let draws = request.draws.max(FEWEST_CHAIN_DRAWS);
        let chains = count_chains(draws, request.model.coefficients, request.has_gpu);
        let work = USUAL_STEPS * (draws + 2 * FIRST_POINTS) as f64
            + USUAL_WARM_UP * chains.max(256) as f64;
        let start = move |request: &DrawRequest, mut placement: Placement| {
            placement.keep_first();
            let peaks = match request.model.is_log_concave() {
                true => vec![Peak { fit: request.fit()?, share: 1.0 }],
                false => peaks(&request.rows, request.seed)?,
            };
            let allowance = Allowance::new(request.budget, &placement, &request.rows, 0);
            let has_time =
                |more: f64| allowance.left() - more > (1.0 - WARM_UP_SHARE) * allowance.budget.all;
            let warmed = warm_up(request, &mut placement, &peaks, chains, has_time)?;
            Ok(Box::new(ChainSource::new(warmed, placement, peaks.len(), request)) as _)
        };
        Ok(Offer::new(Cost::of_chains(request.draws, work), work, start))
    }
}

/// A number that divides the draws is preferred, so that the chains are equally long.
fn count_chains(draws: usize, coefficients: usize, has_gpu: bool) -> usize {
    let (length, most) = if has_gpu { ON_GPU } else { ON_CPU };
    let ideal = (draws / length).min(most).min(MOST_NUMBERS / coefficients).max(FEWEST_CHAINS);
    let mut near = (3 * ideal / 4..=ideal).rev();
    near.find(|&chains| draws.is_multiple_of(chains)).unwrap_or(ideal)
}
