//! Matches the posterior's moments by expectation propagation (Minka 2001).
//!
//! Each row is stood in for by a parabola, adjusted until swapping it for the row itself no longer
//! moves the mean or the variance of that row's eta. That needs values alone, and sees the walls
//! that the Hessian at one point misses.

use super::descend;
use super::frame::Frame;
use super::newton::{RowTerms, Terms, View};
use super::rows::{Likelihood, Rows, SPACING, node};
use crate::cpu::Probes;
use nalgebra::DVector;

const ROUNDS: usize = 100;
/// All rows move at once, so each takes only part of its step.
const DAMPING: f64 = 0.5;
/// A round that moves every mean and spread by less than this share of a spread is the last.
const SETTLED: f64 = 0.02;

#[derive(Clone)]
struct Parabolas {
    etas: DVector<f64>,
    slopes: DVector<f64>,
    curvatures: DVector<f64>,
}

impl Terms for Parabolas {
    fn derivatives(&self, etas: &DVector<f64>) -> RowTerms {
        let moves = etas - &self.etas;
        let slopes = &self.slopes + self.curvatures.component_mul(&moves);
        let value = 0.5 * moves.dot(&(&slopes + &self.slopes));
        RowTerms { value, floor: value, slopes, curvatures: self.curvatures.clone() }
    }
}

/// Improves a frame that was fitted to these terms.
pub fn matched(terms: &Likelihood, mut frame: Frame) -> Frame {
    let rows = terms.rows;
    let mut view = View::new(rows, &frame);
    let RowTerms { slopes, curvatures, .. } = terms.derivatives(&view.offset);
    let mut parabolas = Parabolas { etas: view.offset.clone(), slopes, curvatures };
    for _ in 0..ROUNDS {
        let spreads = view.spreads();
        parabolas.slopes = parabolas.derivatives(&view.offset).slopes;
        parabolas.etas.copy_from(&view.offset);
        let goal = goal(rows, &parabolas, &spreads);
        let attempt = |share: f64| {
            let (mut parabolas, mut frame) = (parabolas.clone(), frame.clone());
            parabolas.slopes.axpy(share, &goal.slopes, 1.0 - share);
            parabolas.curvatures.axpy(share, &goal.curvatures, 1.0 - share);
            descend(rows, &parabolas, &mut frame, 1);
            let next = View::new(rows, &frame);
            let moves = (&next.offset - &view.offset).abs() + (next.spreads() - &spreads).abs();
            let largest =
                moves.zip_fold(&spreads, 0.0, |most: f64, by, spread| most.max(by / spread));
            // Beyond the nodes, nothing is known.
            (largest < -node(0)).then_some((parabolas, frame, next, largest / share))
        };
        let shares = (0..12).map(|retries| DAMPING * 0.25_f64.powi(retries));
        let Some(next) = shares.filter_map(attempt).next() else { break };
        let unsettled;
        (parabolas, frame, view, unsettled) = next;
        if unsettled * DAMPING < SETTLED {
            break;
        }
    }
    frame
}

/// For each row, the parabola that gives its eta the moments that the row itself would.
fn goal(rows: &Rows, parabolas: &Parabolas, spreads: &DVector<f64>) -> Parabolas {
    let lanes = Probes::default().len();
    let nodes: Probes = std::array::from_fn(node);
    let mut goal = parabolas.clone();
    rows.count(lanes);
    for (row, &spread) in spreads.iter().enumerate() {
        let etas = nodes.map(|node| parabolas.etas[row] + spread * node);
        let values = rows.cpu.probe(&rows.model, row, etas).0;
        let (slope, curvature) =
            (parabolas.slopes[row] * spread, parabolas.curvatures[row] * spread * spread);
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
