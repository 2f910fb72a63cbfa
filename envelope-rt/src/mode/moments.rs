//! Matches the posterior's moments by expectation propagation (Minka 2001).
//!
//! Each row is replaced by a parabola, which is adjusted until swapping it for the row itself no longer
//! moves the mean or the variance of that row's eta. That needs only values, and it detects steep rises
//! that the Hessian at one point misses.

use super::frame::Frame;
use super::newton::{self, View, descend};
use super::rows::{LikelihoodTerms, Rows, SPACING, node};
use super::terms::{RowTerms, Terms};
use crate::model::Probes;
use nalgebra::DVector;
use std::ops::Range;

const ROUNDS: usize = 100;
/// All rows move at once, so each takes only part of its step.
const DAMPING: f64 = 0.5;
/// A round that moves every mean and spread by less than this share of a spread is the last.
const SETTLED: f64 = 0.02;

/// One parabola for each row, given by its slope at `etas` and its curvature.
struct Parabolas {
    etas: DVector<f64>,
    slopes: DVector<f64>,
    curvatures: DVector<f64>,
}

/// The slopes and the curvatures that the parabolas should take on.
struct Goal {
    slopes: DVector<f64>,
    curvatures: DVector<f64>,
}

/// The parabolas after a share of the way to their goal.
struct Blend<'a> {
    parabolas: &'a Parabolas,
    goal: &'a Goal,
    share: f64,
}

impl Terms for Blend<'_> {
    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        let Blend { parabolas, goal, share } = *self;
        let blend = |old: &DVector<f64>, new: &DVector<f64>| {
            share * new.rows_range(block.clone()) + (1.0 - share) * old.rows_range(block.clone())
        };
        let first_slopes = blend(&parabolas.slopes, &goal.slopes);
        let curvatures = blend(&parabolas.curvatures, &goal.curvatures);
        let moves = etas - parabolas.etas.rows_range(block.clone());
        let slopes = &first_slopes + curvatures.component_mul(&moves);
        let value = 0.5 * moves.dot(&(&slopes + first_slopes));
        RowTerms { value, floor: value, slopes, curvatures }
    }
}

impl Parabolas {
    fn touching(terms: &LikelihoodTerms, view: &View) -> Self {
        let etas = view.all_offsets();
        let mut slopes = DVector::zeros(etas.len());
        let curvatures = view.records().per_row(|block| {
            let part = terms.derivatives(block, &view.offsets(block));
            slopes.rows_range_mut(block.clone()).copy_from(&part.slopes);
            part.curvatures
        });
        Parabolas { etas, slopes, curvatures }
    }

    /// Goes a share of the way to the goal, and measures from the view's centre from then on.
    fn advance(&mut self, goal: &Goal, share: f64, view: &View) {
        for block in view.records().blocks() {
            let etas = view.offsets(&block);
            let part = Blend { parabolas: self, goal, share }.derivatives(&block, &etas);
            self.etas.rows_range_mut(block.clone()).copy_from(&etas);
            self.slopes.rows_range_mut(block.clone()).copy_from(&part.slopes);
            self.curvatures.rows_range_mut(block).copy_from(&part.curvatures);
        }
    }
}

/// Improves a frame that was fitted to these terms.
pub fn matched(terms: &LikelihoodTerms, mut frame: Frame) -> Frame {
    let rows = terms.rows;
    let mut view = View::new(rows, &frame);
    let mut parabolas = Parabolas::touching(terms, &view);
    for _ in 0..ROUNDS {
        let spreads = view.spreads();
        let goal = goal(rows, &parabolas, &spreads);
        let attempt = |share: f64| {
            let mut frame = frame.clone();
            descend(rows, &Blend { parabolas: &parabolas, goal: &goal, share }, &mut frame, 1);
            let next = View::new(rows, &frame);
            let largest = largest_move(&next, &parabolas.etas, &spreads);
            // A step that goes beyond the outermost node is rejected, since nothing was evaluated there.
            (largest < -node(0)).then_some((frame, next, share, largest / share))
        };
        let shares = (0..12).map(|retries| DAMPING * 0.25_f64.powi(retries));
        let Some(next) = shares.filter_map(attempt).next() else { break };
        let (share, unsettled);
        (frame, view, share, unsettled) = next;
        if unsettled * DAMPING < SETTLED {
            break;
        }
        parabolas.advance(&goal, share, &view);
    }
    frame
}

/// The most that a row's mean and spread in the view differ from these, as a share of its spread.
fn largest_move(view: &View, etas: &DVector<f64>, spreads: &DVector<f64>) -> f64 {
    view.records().blocks().fold(0.0, |most, block| {
        let spreads = spreads.rows_range(block.clone());
        let of_means = view.offsets(&block) - etas.rows_range(block.clone());
        let of_spreads = newton::spreads(&view.design(&block)) - spreads;
        let moves = of_means.abs() + of_spreads.abs();
        moves.zip_fold(&spreads, most, |most: f64, by, spread| most.max(by / spread))
    })
}

/// For each row, the parabola that gives its eta the moments that the row itself would.
fn goal(rows: &Rows, parabolas: &Parabolas, spreads: &DVector<f64>) -> Goal {
    let lanes = Probes::default().len();
    let nodes: Probes = std::array::from_fn(node);
    let mut goal =
        Goal { slopes: parabolas.slopes.clone(), curvatures: parabolas.curvatures.clone() };
    rows.count(lanes);
    for (row, &spread) in spreads.iter().enumerate() {
        let etas = nodes.map(|node| parabolas.etas[row] + spread * node);
        let values = rows.by_row.probe(&rows.model, row, etas).0;
        let slope = parabolas.slopes[row] * spread;
        let curvature = parabolas.curvatures[row] * spread * spread;
        let logs: Probes = std::array::from_fn(|lane| {
            let node = nodes[lane];
            // `max` turns NaN into a weight of 0.
            (node * (slope + 0.5 * (curvature - 1.0) * node) - values[lane]).max(f64::NEG_INFINITY)
        });
        let top = logs.into_iter().fold(f64::NEG_INFINITY, f64::max);
        let weights = logs.map(|log| (log - top).exp());
        let moment =
            |power| weights.iter().zip(nodes).map(|(w, node)| w * node.powi(power)).sum::<f64>();
        let mean = moment(1) / moment(0);
        let variance = (moment(2) / moment(0) - mean * mean).max(SPACING * SPACING);
        if mean.is_finite() && spread > 0.0 {
            let added = (1.0 / variance - 1.0).max(-curvature);
            goal.curvatures[row] = (curvature + added) / (spread * spread);
            goal.slopes[row] = (slope - mean * (1.0 + added)) / spread;
        }
    }
    goal
}
