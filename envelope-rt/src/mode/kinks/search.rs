//! Runs the rounds, and decides how soft the kinks are in each.

use super::proximal::{Tangent, distance_to_bend};
use super::round::Ending;
use super::state::{NEAR_EDGE, RowState, Search};
use crate::mode::domain::{self, Edge};
use crate::mode::frame::Frame;
use crate::mode::rows::{LikelihoodTerms, Rows};
use crate::mode::start::{at_prior_mean, value_at};
use crate::mode::terms::Terms;
use nalgebra::{DMatrix, DVector};

const MOST_ROUNDS: usize = 100;
/// The search gives up after this many rounds that use all their steps.
const MOST_FAILURES: usize = 6;
/// Kinks that had to be softened stay so for this many rounds.
const HELD_ROUNDS: usize = 2;
/// A round may end once Newton's decrement is this share of what the round has changed.
const ENOUGH: f64 = 1e-4;
/// A row that is near an edge is kept this many rounding errors inside.
const CLEARANCE: f64 = 2.0;
/// Keeping some rows clear of their edges can bring others up to theirs, so it may take a few tries.
const MOST_CLEARINGS: usize = 4;
/// The first softness affects only the speed, so it is chosen from this many rows.
const SAMPLE_ROWS: usize = 1024;

/// Where a search ended.
pub struct SearchEnd {
    pub point: DVector<f64>,
    pub is_proved: bool,
}

/// Searches from `start`, where `f` must be finite.
pub fn minimise(rows: &Rows, start: &DVector<f64>) -> SearchEnd {
    let mut search = Search::new(rows, start);
    let is_stationary = search.run_inside().is_some();
    let is_proved = is_stationary && search.is_minimum(start);
    let point = search.frame.centre;
    let is_better = is_proved || value_at(rows, &point) < value_at(rows, start);
    SearchEnd { point: if is_better { point } else { start.clone() }, is_proved }
}

impl<'a> Search<'a> {
    fn new(rows: &'a Rows, start: &DVector<f64>) -> Self {
        let observed = &rows.model.observed;
        let mut states =
            vec![RowState { weight: 1.0, ..RowState::default() }; rows.model.active_rows()];
        states[rows.model.prior_rows()..]
            .iter_mut()
            .zip(observed.active_rows())
            .for_each(|(state, row)| state.weight = observed.weights()[row]);
        for block in rows.model.records.blocks() {
            let etas = rows.model.records.etas(&block, start);
            let slopes = LikelihoodTerms::plain(rows).derivatives(&block, &etas).slopes;
            for (state, (&eta, &slope)) in states[block].iter_mut().zip(etas.iter().zip(&slopes)) {
                let slope = if slope.is_finite() { slope } else { 0.0 };
                state.tangent = Tangent { eta, slope, bulk: slope.abs(), sharpness: 0.0 };
            }
        }
        Search {
            rows,
            softness: first_softness(rows, &states),
            states,
            frame: Frame { centre: start.clone(), ..at_prior_mean(rows) },
            ridge: DMatrix::zeros(0, 0),
            largest: 0.0,
        }
    }

    /// Searches, and keeps the rows clear of their edges. Returns `None` unless it ends at a stationary
    /// point where `f` is finite.
    fn run_inside(&mut self) -> Option<()> {
        for _ in 0..MOST_CLEARINGS {
            self.run()?;
            if value_at(self.rows, &self.frame.centre).is_finite() {
                return Some(());
            }
            self.keep_clear(self.rows.edges().ok()?);
        }
        None
    }

    /// Nudges rows away from nearby edges, because a mode on an edge is rounded to the wrong side half of
    /// the time.
    fn keep_clear(&mut self, edges: &[Edge]) {
        let records = &self.rows.model.records;
        let point = &self.frame.centre;
        let least_size = self.least_size(point);
        for block in records.blocks() {
            let etas = records.etas(&block, point);
            let errors = self.eta_errors(&block, point, least_size);
            for edge in domain::within(edges, &block) {
                let error = errors[edge.row - block.start];
                if edge.distance(&block, &etas) < NEAR_EDGE * error {
                    self.states[edge.row].nudge -= edge.inwards * CLEARANCE * error;
                }
            }
        }
    }

    /// Runs rounds until they reach a stationary point. Returns `None` if they do not.
    fn run(&mut self) -> Option<()> {
        let mut failures = 0;
        // For this many more rounds, the softness is held and each round is solved to the end.
        let mut held = 0_usize;
        for _ in 0..MOST_ROUNDS {
            self.begin_round()?;
            let ending = self.descend(if held > 0 { 0.0 } else { ENOUGH })?;
            let centre = self.frame.centre.clone();
            self.largest = self.largest.max(self.typical_size(&centre));
            let do_touch = self.tangents_touch(&centre);
            if do_touch && self.is_balanced(&centre) {
                return Some(());
            }
            failures += usize::from(ending == Ending::Unfinished);
            if failures > MOST_FAILURES {
                return None;
            }
            // Sharp kinks need few rounds, but beside them a slight slope along a valley is hard to follow.
            if ending == Ending::Unfinished || (do_touch && held > 0) {
                self.softness *= 100.0;
                held = HELD_ROUNDS;
            } else if do_touch {
                held = 1;
            } else if held > 0 {
                held -= 1;
            } else {
                self.softness *= if ending == Ending::Quick { 0.01 } else { 0.1 };
            }
        }
        None
    }
}

/// Rounds kinks off over a tenth of the distance within which most rows have one.
fn first_softness(rows: &Rows, states: &[RowState]) -> f64 {
    let sloping = states.iter().enumerate().filter(|(_, state)| state.tangent.slope != 0.0);
    let sample = sloping.step_by(states.len().div_ceil(SAMPLE_ROWS).max(1));
    let of_row = |(row, state): (usize, &RowState)| {
        Some(
            distance_to_bend(rows, row, &state.tangent)? * state.weight / state.tangent.slope.abs(),
        )
    };
    let softnesses: Vec<f64> =
        sample.filter_map(of_row).filter(|softness| softness.is_normal()).collect();
    let mut softnesses = rows.ranks().gather(&softnesses).concat();
    softnesses.sort_by(f64::total_cmp);
    // Where the likelihood is level, its kinks only have to be much stiffer than the prior.
    let from_prior = || {
        let sd = |k: usize| rows.spans[k] / rows.prior_root[(k, k)];
        let sds = (0..rows.prior_mean.len()).map(sd).filter(|sd| *sd > 0.0);
        let weight =
            rows.ranks().most(states.iter().map(|state| state.weight).fold(1e-100, f64::max));
        1e-3 * weight * sds.fold(1e50, f64::min).powi(2)
    };
    softnesses.get(softnesses.len() * 9 / 10).map_or_else(from_prior, |softness| 0.1 * softness)
}
