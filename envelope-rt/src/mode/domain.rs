//! Finds the interval of eta in which each row's likelihood is positive.
//!
//! It searches rather than reading the link's `domain`, since a likelihood can end by itself, and at
//! a place that depends on the row.

use super::terms::{RowTerms, Terms};
use crate::backend::Monitor;
use crate::model::{ByRow, Probes};
use crate::{Error, ErrorKind, Model};
use nalgebra::DVector;
use std::ops::Range;

/// These linear predictors are tried with both signs, to find one inside a row's interval.
const LADDER: [f64; 11] = [0.0, 1e-6, 1e-3, 0.03, 0.25, 0.5, 1.0, 3.0, 30.0, 1e3, 1e6];
/// The search ignores any edge that is further from 0 than this.
const REACH: f64 = 1e100;
/// The progress hook gets a chance to stop the search after this many rows.
const ROWS_PER_POLL: usize = 1024;

/// One end of one row's interval.
#[derive(Clone, Copy)]
pub struct Edge {
    pub row: usize,
    /// The first eta that is outside the interval.
    at: f64,
    /// The direction into the interval: 1 at a lower end, and -1 at an upper one.
    pub inwards: f64,
    /// The distance to an eta that suits the row, which is the unit for margins at this edge.
    scale: f64,
}

impl Edge {
    pub fn distance(&self, block: &Range<usize>, etas: &DVector<f64>) -> f64 {
        self.inwards * (etas[self.row - block.start] - self.at)
    }
}

/// The edges of a block of rows.
pub fn within<'a>(edges: &'a [Edge], block: &Range<usize>) -> &'a [Edge] {
    let before = |row| edges.partition_point(|edge| edge.row < row);
    &edges[before(block.start)..before(block.end)]
}

/// Finds every edge. They come in the order of the rows.
pub fn edges(by_row: ByRow, model: &Model, monitor: &Monitor) -> Result<Vec<Edge>, Error> {
    let (edges, probes) = model.ranks().agree(search(by_row, model, monitor))?;
    monitor.add(model.ranks().total(probes) / model.all_records().max(1));
    Ok(edges)
}

/// Returns the edges of this rank's rows, and the number of probes that found them.
fn search(by_row: ByRow, model: &Model, monitor: &Monitor) -> Result<(Vec<Edge>, usize), Error> {
    let mut edges = Vec::new();
    let mut probes = 0;
    // Rows tend to share their edges, so each first tries those of the row before.
    let mut last = [-REACH, REACH];
    for row in 0..model.active_rows() {
        if row.is_multiple_of(ROWS_PER_POLL) {
            monitor.poll()?;
        }
        let mut values = |etas: Probes| {
            probes += etas.len();
            by_row.probe(model, row, etas).0
        };
        let ladder = ladder(model, row);
        let finite = ladder.into_iter().zip(values(ladder)).filter(|(_, value)| value.is_finite());
        let Some((inside, _)) = finite.min_by(|a, b| a.1.total_cmp(&b.1)) else {
            let row = model.data_row(row);
            let message = format!("no linear predictor was found at which row {row} is possible");
            return Err(Error::new(ErrorKind::Undefined, message).about("y", Some(row)));
        };
        for (guess, inwards) in last.iter_mut().zip([1.0, -1.0]) {
            *guess = first_outside(inside, -inwards * REACH, *guess, &mut values);
            if guess.abs() < REACH {
                // The best probe may lie on the edge itself.
                let scale = (inside - *guess).abs();
                let scale = if scale > 1e-12 * guess.abs().max(1e-12) {
                    scale
                } else {
                    0.01 * guess.abs().max(1.0)
                };
                edges.push(Edge { row, at: *guess, inwards, scale });
            }
        }
    }
    Ok((edges, probes))
}

/// The etas to try first for one row. They include the row's own values, since a narrow interval tends to
/// lie around the response or a value hoisted from it.
fn ladder(model: &Model, row: usize) -> Probes {
    let own = model.records.row(row).skip(model.coefficients);
    let mut sizes = LADDER.into_iter().chain(own).filter(|size| size.abs() < REACH);
    let mut probes = Probes::default();
    for (pair, size) in probes.chunks_exact_mut(2).zip(&mut sizes) {
        pair.copy_from_slice(&[size, -size]);
    }
    probes
}

/// Maps a double's bits to an integer that sorts as the double does. The map is its own inverse.
fn ordered(bits: i64) -> i64 {
    if bits < 0 { i64::MIN - bits } else { bits }
}

/// The place of a double among all doubles.
pub fn rank(eta: f64) -> i128 {
    ordered(eta.to_bits() as i64).into()
}

pub fn from_rank(rank: i128) -> f64 {
    f64::from_bits(ordered(rank as i64) as u64)
}

/// The first double from `inside` towards `far` whose value is not finite, or `far`.
fn first_outside(
    inside: f64,
    far: f64,
    guess: f64,
    values: &mut impl FnMut(Probes) -> Probes,
) -> f64 {
    let mut good = rank(inside);
    let mut bad = rank(far);
    let outwards = (bad - good).signum();
    let guess = if (rank(guess) - good).signum() == outwards { rank(guess) } else { bad };
    let mut ranks = [guess; _];
    ranks[0] -= outwards;
    while (bad - good).abs() > 1 {
        for (rank, value) in ranks.into_iter().zip(values(ranks.map(from_rank))) {
            if !value.is_finite() {
                bad = rank;
                break;
            }
            good = rank;
        }
        let parts = ranks.len() as i128 + 1;
        ranks = std::array::from_fn(|lane| good + (bad - good) * (lane as i128 + 1) / parts);
    }
    from_rank(bad)
}

/// A penalty that pulls every linear predictor inside its edges by a `margin`, in units of each edge's
/// `scale`.
pub struct Pull<'a> {
    pub edges: &'a [Edge],
    pub margin: f64,
    pub strength: f64,
}

impl Terms for Pull<'_> {
    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        let mut slopes = DVector::zeros(etas.len());
        let mut curvatures = DVector::zeros(etas.len());
        let mut value = 0.0;
        for edge in within(self.edges, block) {
            let scale = edge.scale;
            let shortfall = self.margin - edge.distance(block, etas) / scale;
            if shortfall > 0.0 {
                value += 0.5 * self.strength * shortfall * shortfall;
                slopes[edge.row - block.start] -= edge.inwards * self.strength * shortfall / scale;
                curvatures[edge.row - block.start] += self.strength / (scale * scale);
            }
        }
        RowTerms { value, floor: value, slopes, curvatures }
    }
}
