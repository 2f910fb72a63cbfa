//! The likelihood as a function of each row's linear predictor, for work on one point at a time.

use super::domain::{self, Edge};
use super::frame::Frame;
use super::refusals::false_claim;
use super::terms::{EXACT, RowTerms, Terms};
use crate::backend::{Host, Monitor};
use crate::model::{ByRow, JointRows, Probes};
use crate::{Engine, Error, Model, Ranks};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

/// Averages over a normal use one node per lane, this many standard deviations apart: ±4.5 in all.
pub const SPACING: f64 = 0.29;
/// A fall in a row's slope refutes log-concavity if it is worth this much of the log-likelihood.
pub const REAL_FALL: f64 = 1e-6;
/// The decrement at which Newton's method stops under a blur.
const BLURRED_DECREMENT: f64 = 1e-3;

/// A variance this share of the stand-in normal's belongs to a spread of 100 of the density's own scales.
const LOOSE_VARIANCE: f64 = 1e-10;

/// A model with its prior unpacked for linear algebra, with a count of the evaluations spent on it.
pub struct Rows {
    pub host: Arc<dyn Host>,
    pub by_row: ByRow,
    pub model: Model,
    pub prior_mean: DVector<f64>,
    /// The upper triangular `R` whose `R'R` is the prior's precision.
    pub prior_root: DMatrix<f64>,
    /// The largest size in each column of the design, over all ranks.
    pub spans: Vec<f64>,
    /// A point that the user expects to be near the mode.
    pub guess: Option<DVector<f64>>,
    edges: OnceLock<Result<Vec<Edge>, Error>>,
    pub monitor: Arc<Monitor>,
}

fn spans(model: &Model) -> Vec<f64> {
    let mut spans = model.records.spans.clone();
    model.ranks().reduce(&mut spans, f64::max);
    spans
}

impl Rows {
    pub fn new(engine: &Engine, model: &Model) -> Result<Self, Error> {
        let factor = model.prior_precision().cholesky();
        let factor =
            factor.ok_or_else(|| Error::invalid("precision", "is not positive definite"))?;
        Ok(Rows {
            prior_mean: model.prior_mean(),
            spans: spans(model),
            guess: None,
            prior_root: factor.l().transpose(),
            edges: OnceLock::new(),
            monitor: Arc::new(engine.monitor()),
            host: engine.host.clone(),
            by_row: engine.host.by_row(),
            model: model.clone(),
        })
    }

    /// Another model, whose normal prior is given here, with the same count of evaluations.
    pub fn replaced(
        &self,
        model: Model,
        prior_mean: DVector<f64>,
        prior_root: DMatrix<f64>,
    ) -> Rows {
        Rows {
            host: self.host.clone(),
            by_row: self.by_row,
            spans: spans(&model),
            model,
            prior_mean,
            prior_root,
            guess: None,
            edges: OnceLock::new(),
            monitor: self.monitor.clone(),
        }
    }

    /// The terms of a block, if the model is joint. Without `is_second`, they have no curvatures.
    fn joint_terms(
        &self,
        block: &Range<usize>,
        etas: &DVector<f64>,
        is_second: bool,
    ) -> Option<RowTerms> {
        let JointRows { values, slopes, mut curvatures } =
            self.by_row.joint(&self.model, self.model.joint.as_ref()?, block, etas, is_second);
        self.count_at(block, 1);
        curvatures.apply(|c| *c = if c.is_finite() { *c } else { 0.0 });
        let value = if self.monitor.poll().is_ok() { values.sum() } else { f64::NAN };
        Some(RowTerms { value, floor: value, slopes, curvatures })
    }

    pub fn count(&self, evaluations: usize) {
        self.monitor.add(evaluations);
    }

    /// Counts evaluations that cover all rows. Only the first block adds them, so that they are counted
    /// once. Ranks count [their sums](Monitor::add_up) instead.
    pub fn count_at(&self, block: &Range<usize>, evaluations: usize) {
        if block.start == 0 && !self.model.is_split() {
            self.count(evaluations);
        }
    }

    pub fn ranks(&self) -> &Ranks {
        self.model.ranks()
    }

    pub fn evaluations(&self) -> u64 {
        self.monitor.count()
    }

    /// The edges of the rows' domains. They are found on first use, since most models never need them.
    pub fn edges(&self) -> Result<&[Edge], Error> {
        self.edges
            .get_or_init(|| domain::edges(self.by_row, &self.model, &self.monitor))
            .as_deref()
            .map_err(Error::clone)
    }

    /// Whether a Laplace or uniform prior is far narrower than this frame. Neither has any curvature, so Newton's
    /// method overlooks one if nothing pulls its coefficient from the middle.
    pub fn overlooks_a_prior(&self, frame: &Frame) -> bool {
        let mut flat = self.model.singles.rows.iter().filter(|(.., row)| row.power == 0.0);
        flat.any(|&(k, _, row)| frame.basis.row(k).norm_squared() * row.offset > LOOSE_VARIANCE)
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
        self.monitor.poll()?;
        let of_data = |(row, _): &(usize, _)| *row >= self.model.prior_rows();
        for (row, (eta, spread)) in block.clone().zip(etas.iter().zip(spreads)).filter(of_data) {
            let step = 12.0 * spread / (lanes - 1) as f64;
            let at: Probes = std::array::from_fn(|lane| eta - 6.0 * spread + step * lane as f64);
            let (values, slopes) = self.by_row.probe(&self.model, row, at);
            let falls = |&lane: &usize| {
                let fall = slopes[lane - 1] - slopes[lane];
                let size = values[lane].abs() + values[lane - 1].abs() + slopes[lane].abs() * step;
                fall * step > REAL_FALL + 1e-9 * size
            };
            if let Some(lane) = (1..lanes).find(falls) {
                let row = self.model.data_row(row);
                let place = format!("row {row} curves upwards near eta = {:.4}", at[lane]);
                return Err(false_claim(&self.model, &format!("the log-likelihood of {place}"))
                    .about("y", Some(row)));
            }
        }
        Ok(())
    }
}

/// The negative log-likelihood less its constant, made smooth where Newton's method needs that.
#[derive(Clone, Copy)]
pub struct LikelihoodTerms<'a> {
    pub rows: &'a Rows,
    /// Each row is averaged over a normal of this spread, which rounds off kinks.
    pub blur: Option<&'a DVector<f64>>,
    /// Each edge adds `-barrier * ln(distance to it)`.
    pub edges: &'a [Edge],
    pub barrier: f64,
}

impl<'a> LikelihoodTerms<'a> {
    pub fn plain(rows: &'a Rows) -> Self {
        LikelihoodTerms { rows, blur: None, edges: &[], barrier: 0.0 }
    }

    fn run(
        &self,
        block: &Range<usize>,
        etas: &DVector<f64>,
        each: impl FnMut(usize, &[f64]),
    ) -> f64 {
        let Rows { by_row, model, .. } = self.rows;
        let weights = if self.blur.is_some() { &WEIGHTS[..] } else { &[1.0] };
        // Once the call is cancelled, every search fails at once, and its caller reports why.
        if self.rows.monitor.poll().is_err() {
            return f64::NAN;
        }
        self.rows.count_at(block, weights.len());
        let at = |row: usize| match self.blur {
            Some(blur) => {
                std::array::from_fn(|lane| etas[row] + blur[block.start + row] * node(lane))
            }
            None => [etas[row]; _],
        };
        by_row.slopes(model, block.clone(), weights, at, each)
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

impl Terms for LikelihoodTerms<'_> {
    /// The tolerance is looser under a blur, because an average over nodes still has small kinks.
    fn enough(&self) -> f64 {
        if self.blur.is_some() { BLURRED_DECREMENT } else { EXACT }
    }

    /// A joint model's curvatures are its true ones, which may be negative.
    fn is_cautious(&self) -> bool {
        self.rows.model.joint.is_some()
    }

    fn value(&self, block: &Range<usize>, etas: &DVector<f64>) -> f64 {
        if let Some(terms) = self.rows.joint_terms(block, etas, false) {
            return terms.value;
        }
        self.run(block, etas, |_, _| {}) + self.barrier_at(block, etas)
    }

    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms {
        if let Some(terms) = self.rows.joint_terms(block, etas, true) {
            return terms;
        }
        let mut slopes = DVector::zeros(etas.len());
        let mut curvatures = DVector::zeros(etas.len());
        // The mean of the nodes' tangents lies this far below the mean of their values.
        let mut tangent_gap = 0.0;
        let value = self.run(block, etas, |row, lanes| {
            slopes[row] = lanes[0];
            if let Some(spread) = self.blur.map(|blur| blur[block.start + row]) {
                let weighted = || lanes.iter().zip(*WEIGHTS).map(|(slope, weight)| slope * weight);
                slopes[row] = weighted().sum();
                // Stein's lemma gives the mean curvature from slopes alone, kinks included.
                let moment: f64 =
                    weighted().enumerate().map(|(lane, slope)| slope * node(lane)).sum();
                curvatures[row] = moment / spread;
                tangent_gap += moment * spread;
            }
        });
        if self.blur.is_none() {
            let Rows { by_row, model, .. } = self.rows;
            by_row.curvatures(model, block.start, etas.as_slice(), curvatures.as_mut_slice());
        }
        // The curvature only guides the steps, so a negative or non-finite one can be replaced by 0.
        curvatures.apply(|c: &mut f64| *c = if c.is_finite() { c.max(0.0) } else { 0.0 });
        let edges = domain::within(self.edges, block);
        for edge in edges {
            let distance = edge.distance(block, etas);
            slopes[edge.row - block.start] -= edge.inwards * self.barrier / distance;
            curvatures[edge.row - block.start] += self.barrier / (distance * distance);
        }
        // A barrier's slope times the distance to its edge is negative throughout the domain, so
        // the plane that includes it is still a bound there.
        let floor = value - tangent_gap - self.barrier * edges.len() as f64;
        RowTerms { value: value + self.barrier_at(block, etas), floor, slopes, curvatures }
    }
}
