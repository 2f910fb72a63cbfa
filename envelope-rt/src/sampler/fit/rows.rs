//! The likelihood as a function of each row's linear predictor, for work on one point at a time.

use super::domain::{self, Edge};
use super::newton::{EXACT, RowTerms, Terms};
use crate::cpu::{Cpu, Probes};
use crate::engine::Watch;
use crate::sampler::OTHER_SAMPLER;
use crate::{Error, ErrorKind, Model};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

/// Averages over a normal use one node per lane, this many standard deviations apart: ±4.5 in all.
pub const SPACING: f64 = 0.29;
/// A fall in a row's slope refutes log-concavity if it is worth this much of the log-likelihood.
const REAL_FALL: f64 = 1e-6;

/// A model with its prior unpacked for linear algebra, with a count of the evaluations spent on it.
pub struct Rows {
    pub cpu: Cpu,
    pub model: Model,
    pub prior_mean: DVector<f64>,
    /// The upper triangular `R` whose `R'R` is the prior's precision.
    pub prior_root: DMatrix<f64>,
    edges: OnceLock<Result<Vec<Edge>, Error>>,
    pub watch: Arc<Watch>,
}

impl Rows {
    pub fn new(cpu: Cpu, model: Model, watch: Arc<Watch>) -> Result<Self, Error> {
        let l2 = model.l2;
        let (mean, precision) = model.prior.split_at(l2);
        let factor = DMatrix::from_column_slice(l2, l2, precision).cholesky();
        let factor =
            factor.ok_or_else(|| Error::invalid("precision", "is not positive definite"))?;
        Ok(Rows {
            prior_mean: DVector::from_column_slice(mean),
            prior_root: factor.l().transpose(),
            edges: OnceLock::new(),
            watch,
            cpu,
            model,
        })
    }

    pub fn count(&self, evaluations: usize) {
        self.watch.add(evaluations);
    }

    /// Counts passes over all rows, once the first block has its turn.
    pub fn count_at(&self, block: &Range<usize>, evaluations: usize) {
        if block.start == 0 {
            self.count(evaluations);
        }
    }

    pub fn evaluations(&self) -> u64 {
        self.watch.count()
    }

    /// Where the rows' likelihoods end. Most models never need to know.
    pub fn edges(&self) -> Result<&[Edge], Error> {
        self.edges.get_or_init(|| domain::edges(self)).as_deref().map_err(Error::clone)
    }

    /// The position in the user's data of a row that has weight.
    pub fn data_row(&self, row: usize) -> usize {
        self.model.observed.active_rows().nth(row).unwrap_or(row)
    }

    /// Checks that each row's slope rises through six of its `spreads` either side of its eta.
    pub fn check_concavity(
        &self,
        block: &Range<usize>,
        etas: &DVector<f64>,
        spreads: &DVector<f64>,
    ) -> Result<(), Error> {
        let lanes = Probes::default().len();
        self.count_at(block, lanes);
        self.watch.poll()?;
        for (row, (eta, spread)) in block.clone().zip(etas.iter().zip(spreads)) {
            let step = 12.0 * spread / (lanes - 1) as f64;
            let at: Probes = std::array::from_fn(|lane| eta - 6.0 * spread + step * lane as f64);
            let (values, slopes) = self.cpu.probe(&self.model, row, at);
            let falls = |&lane: &usize| {
                let fall = slopes[lane - 1] - slopes[lane];
                let size = values[lane].abs() + values[lane - 1].abs() + slopes[lane].abs() * step;
                fall * step > REAL_FALL + 1e-9 * size
            };
            if let Some(lane) = (1..lanes).find(falls) {
                let row = self.data_row(row);
                let place = format!("row {row} curves upwards near eta = {:.4}", at[lane]);
                return Err(false_claim(&self.model, &format!("the log-likelihood of {place}"))
                    .about("y", Some(row)));
            }
        }
        Ok(())
    }
}

pub fn false_claim(model: &Model, evidence: &str) -> Error {
    let facts = &model.family.facts;
    let message = format!(
        "the claim that the family {} ({}) is log-concave is false: {evidence}. Either it is not, or its \
         formula cancels in the tails and needs a stable form. Correct the declaration, or use {OTHER_SAMPLER}",
        facts.name, facts.link
    );
    Error::new(ErrorKind::NotLogConcave, message)
}

/// The negative log-likelihood less its constant, made smooth where Newton's method needs that.
#[derive(Clone, Copy)]
pub struct Likelihood<'a> {
    pub rows: &'a Rows,
    /// Each row is averaged over a normal of this spread, which rounds off kinks.
    pub blur: Option<&'a DVector<f64>>,
    /// Each edge adds `-barrier * ln(distance to it)`.
    pub edges: &'a [Edge],
    pub barrier: f64,
}

impl<'a> Likelihood<'a> {
    pub fn plain(rows: &'a Rows) -> Self {
        Likelihood { rows, blur: None, edges: &[], barrier: 0.0 }
    }

    fn run(
        &self,
        block: &Range<usize>,
        etas: &DVector<f64>,
        each: impl FnMut(usize, &[f64]),
    ) -> f64 {
        let Rows { cpu, model, .. } = self.rows;
        let weights = if self.blur.is_some() { &WEIGHTS[..] } else { &[1.0] };
        // Once the call is cancelled, every search fails at once, and its caller reports why.
        if self.rows.watch.poll().is_err() {
            return f64::NAN;
        }
        self.rows.count_at(block, weights.len());
        let at = |row: usize| match self.blur {
            Some(blur) => {
                std::array::from_fn(|lane| etas[row] + blur[block.start + row] * node(lane))
            }
            None => [etas[row]; _],
        };
        cpu.row_slopes(model, block.clone(), weights, at, each)
    }

    fn barrier_at(&self, block: &Range<usize>, etas: &DVector<f64>) -> f64 {
        let distances =
            domain::within(self.edges, block).iter().map(|edge| edge.distance(block, etas));
        -self.barrier * distances.map(f64::ln).sum::<f64>()
    }
}

pub fn node(lane: usize) -> f64 {
    SPACING * (lane as f64 - 0.5 * (Probes::default().len() - 1) as f64)
}

static WEIGHTS: LazyLock<Probes> = LazyLock::new(|| {
    let densities: Probes = std::array::from_fn(|lane| (-0.5 * node(lane).powi(2)).exp());
    densities.map(|density| density / densities.iter().sum::<f64>())
});

impl Terms for Likelihood<'_> {
    /// An average over nodes still has small kinks.
    fn enough(&self) -> f64 {
        if self.blur.is_some() { 1e-3 } else { EXACT }
    }

    fn value(&self, block: &Range<usize>, etas: &DVector<f64>) -> f64 {
        self.run(block, etas, |_, _| {}) + self.barrier_at(block, etas)
    }

    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        let (mut slopes, mut curvatures) = (DVector::zeros(etas.len()), DVector::zeros(etas.len()));
        // The mean of the nodes' tangents lies this far below the mean of their values.
        let mut sag = 0.0;
        let value = self.run(block, etas, |row, lanes| {
            slopes[row] = lanes[0];
            if let Some(spread) = self.blur.map(|blur| blur[block.start + row]) {
                let weighted = || lanes.iter().zip(*WEIGHTS).map(|(slope, weight)| slope * weight);
                slopes[row] = weighted().sum();
                // Stein's lemma gives the mean curvature from slopes alone, kinks included.
                let moment: f64 =
                    weighted().enumerate().map(|(lane, slope)| slope * node(lane)).sum();
                curvatures[row] = moment / spread;
                sag += moment * spread;
            }
        });
        if self.blur.is_none() {
            let Rows { cpu, model, .. } = self.rows;
            cpu.curvatures_from(model, block.start, etas.as_slice(), curvatures.as_mut_slice());
        }
        // Curvature only steers, so what is unusable can be dropped.
        curvatures.apply(|c: &mut f64| *c = if c.is_finite() { c.max(0.0) } else { 0.0 });
        let edges = domain::within(self.edges, block);
        for edge in edges {
            let distance = edge.distance(block, etas);
            slopes[edge.row - block.start] -= edge.inwards * self.barrier / distance;
            curvatures[edge.row - block.start] += self.barrier / (distance * distance);
        }
        // A barrier's slope times the distance to its edge is negative throughout the domain, so
        // the plane that includes it is still a bound there.
        let floor = value - sag - self.barrier * edges.len() as f64;
        RowTerms { value: value + self.barrier_at(block, etas), floor, slopes, curvatures }
    }
}
