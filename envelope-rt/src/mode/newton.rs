//! Damped Newton steps on a sum over rows plus the prior, in coordinates of the caller's choice.

use super::frame::Frame;
use super::rows::Rows;
use super::terms::Terms;
use crate::Error;
use crate::backend::Monitor;
use crate::model::{Records, blocks};
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
use std::ops::Range;
use std::sync::Arc;

/// The share of the predicted fall that a step must achieve.
const SUFFICIENT_FALL: f64 = 1e-4;
/// A step that achieves more than this share is lengthened. A quadratic achieves 0.5, and an exponential,
/// which needs longer steps, achieves 0.63.
const GENEROUS_FALL: f64 = 0.6;
/// The relative rounding error of a sum over rows.
const ROUNDING: f64 = 1e-14;

/// nalgebra's general product is slow below this many columns, where its dot products are not.
const FEW_COLUMNS: usize = 6;

pub const NEWTON_STEPS: usize = 80;
/// Newton's decrement that counts as converged once rounding keeps it from falling further.
pub const NEAR: f64 = 1e-9;
/// These shares of the Hessian's diagonal are added to it in turn, until it has a Cholesky factor.
const RIDGES: [f64; 3] = [1e-12, 1e-8, 1e-4];

/// The design and the prior in a frame.
pub struct View {
    records: Records,
    monitor: Arc<Monitor>,
    /// The frame to apply to each block of records, or `None` if they are already converted to it.
    frame: Option<Frame>,
    pub prior_value: f64,
    pub prior_slopes: DVector<f64>,
    pub prior_precision: DMatrix<f64>,
}

/// The objective around one point.
pub struct Local {
    pub value: f64,
    /// How much of a change in the value may be rounding.
    pub noise: f64,
    pub gradient: DVector<f64>,
    pub hessian: DMatrix<f64>,
    /// The rows' part of the gradient, and their floor.
    pub plane: (DVector<f64>, f64),
}

impl View {
    pub fn new(rows: &Rows, frame: &Frame) -> View {
        let root = &rows.prior_root * &frame.basis;
        let distance = &rows.prior_root * (&frame.centre - &rows.prior_mean);
        View {
            records: rows.model.records.clone(),
            monitor: rows.monitor.clone(),
            frame: Some(frame.clone()),
            prior_value: 0.5 * distance.norm_squared(),
            prior_slopes: root.tr_mul(&distance),
            prior_precision: root.transpose() * root,
        }
    }

    /// Converts the records once and for all, which takes a copy of them.
    pub fn converted(self) -> Result<View, Error> {
        let convert =
            |block: &_| self.monitor.poll().map(|()| (self.design(block), self.offsets(block)));
        Ok(View { records: self.records.with_design(convert)?, frame: None, ..self })
    }

    pub fn records(&self) -> &Records {
        &self.records
    }

    pub fn design(&self, block: &Range<usize>) -> DMatrix<f64> {
        match &self.frame {
            Some(frame) => self.records.design(block) * &frame.basis,
            None => self.records.design(block),
        }
    }

    /// The linear predictors at the centre.
    pub fn offsets(&self, block: &Range<usize>) -> DVector<f64> {
        match &self.frame {
            Some(frame) => self.records.etas(block, &frame.centre),
            None => self.records.offsets(block),
        }
    }

    /// The linear predictors of all rows at the centre.
    pub fn all_offsets(&self) -> DVector<f64> {
        self.records.per_row(|block| self.offsets(block))
    }

    /// The standard deviation of each linear predictor when `z` is standard normal.
    pub fn spreads(&self) -> DVector<f64> {
        self.records.per_row(|block| spreads(&self.design(block)))
    }

    /// Goes through the blocks with their linear predictors at `z`, in parts that depend on the rows alone, and
    /// returns what `add` has made of each part. The move is added last, so that a small one is not lost.
    fn by_parts<T: Send>(
        &self,
        z: &DVector<f64>,
        start: impl Fn() -> T + Sync,
        add: impl Fn(T, &Range<usize>, &DVector<f64>) -> T + Sync,
    ) -> Vec<T> {
        let shift = self.frame.as_ref().map_or_else(|| z.clone(), |frame| &frame.basis * z);
        let is_centre = z.iter().all(|z| *z == 0.0);
        let add_block = |sum, block: Range<usize>| {
            let mut etas = self.offsets(&block);
            if !is_centre {
                etas += self.records.product(&block, &shift);
            }
            add(sum, &block, &etas)
        };
        self.records.by_parts(|part| blocks(part).fold(start(), add_block))
    }

    /// The objective at `z`, with the prior measured from its value at the centre.
    pub fn value(&self, terms: &impl Terms, z: &DVector<f64>) -> f64 {
        let prior = z.dot(&(&self.prior_slopes + 0.5 * (&self.prior_precision * z)));
        let parts = self.by_parts(z, || 0.0, |sum, block, etas| sum + terms.value(block, etas));
        let mut sum = [parts.iter().sum()];
        self.monitor.add_up(&mut sum);
        sum[0] + prior
    }

    /// The objective and its derivatives at `z`, or `None` if any of them is not finite.
    pub fn local(&self, terms: &impl Terms, z: &DVector<f64>) -> Option<Local> {
        let zero = || (0.0, 0.0, DVector::zeros(z.len()), DMatrix::zeros(z.len(), z.len()));
        let parts =
            self.by_parts(z, zero, |(value, floor, mut from_rows, mut hessian), block, etas| {
                let part = terms.derivatives(block, etas);
                if f64::is_finite(value + part.value) {
                    let design = self.design(block);
                    from_rows.gemv_tr(1.0, &design, &part.slopes, 1.0);
                    add_curvature(&mut hessian, &design, &part.curvatures, block.len());
                }
                (value + part.value, floor + part.floor, from_rows, hessian)
            });
        let sum = parts.into_iter().reduce(|a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2, a.3 + b.3));
        let (value, floor, mut from_rows, mut hessian) = sum.unwrap_or_else(zero);
        let mut heights = [value, floor];
        self.monitor.add_up(&mut heights);
        self.monitor.ranks.add_up(from_rows.as_mut_slice());
        self.monitor.ranks.add_up(hessian.as_mut_slice());
        let [value, floor] = heights;
        let pull = &self.prior_precision * z;
        let prior = z.dot(&(&self.prior_slopes + 0.5 * &pull));
        let local = Local {
            value: value + prior,
            noise: ROUNDING * (value.abs() + prior.abs()),
            gradient: &from_rows + &self.prior_slopes + pull,
            hessian: hessian + &self.prior_precision,
            plane: (from_rows, floor),
        };
        let is_finite =
            local.gradient.iter().chain(&local.hessian).all(|number| number.is_finite());
        (is_finite && local.value.is_finite()).then_some(local)
    }
}

/// The length of each row of a design.
pub fn spreads(design: &DMatrix<f64>) -> DVector<f64> {
    let mut squares = DVector::<f64>::zeros(design.nrows());
    design.column_iter().for_each(|column| squares.zip_apply(&column, |sum, x| *sum += x * x));
    squares.map(f64::sqrt)
}

fn add_curvature(
    hessian: &mut DMatrix<f64>,
    design: &DMatrix<f64>,
    curvatures: &DVector<f64>,
    rows: usize,
) {
    let mut weighted = design.clone();
    let diagonal = curvatures.rows(0, design.nrows());
    weighted.column_iter_mut().for_each(|mut column| column.component_mul_assign(&diagonal));
    let size = design.nrows() / rows;
    let pairs = (0..size).flat_map(|j| (0..j).map(move |other| [j, other]));
    for ([j, other], mixed) in pairs.zip(curvatures.as_slice()[design.nrows()..].chunks(rows)) {
        for (mut target, source) in weighted.column_iter_mut().zip(design.column_iter()) {
            for (row, curvature) in mixed.iter().enumerate() {
                target[j * rows + row] += curvature * source[other * rows + row];
                target[other * rows + row] += curvature * source[j * rows + row];
            }
        }
    }
    if design.ncols() < FEW_COLUMNS {
        hessian.gemm_tr(1.0, &weighted, design, 1.0);
    } else {
        hessian.gemm(1.0, &weighted.transpose(), design, 1.0);
    }
}

impl Local {
    /// The Hessian's Cholesky factor. A small ridge keeps rounding from being mistaken for a direction of
    /// descent.
    pub fn factor(&self) -> Option<Cholesky<f64, Dyn>> {
        RIDGES.into_iter().find_map(|ridge| {
            let mut hessian = self.hessian.clone();
            hessian.set_diagonal(&(self.hessian.diagonal() * (1.0 + ridge)));
            hessian.cholesky()
        })
    }

    /// The factor of the Hessian whose eigenvalues are all made positive.
    fn cautious_factor(&self) -> Option<Cholesky<f64, Dyn>> {
        let mut eigen =
            self.hessian.clone().try_symmetric_eigen(f64::EPSILON, 100 * self.gradient.len())?;
        let least = RIDGES[1] * eigen.eigenvalues.amax();
        eigen.eigenvalues.apply(|value| *value = value.abs().max(least));
        eigen.recompose().cholesky()
    }

    /// Finds a multiple of `direction` that lowers the objective. `value` gives the objective after a
    /// displacement.
    pub fn step(
        &self,
        direction: &DVector<f64>,
        value: impl Fn(&DVector<f64>) -> f64,
    ) -> Option<DVector<f64>> {
        let predicted = -self.gradient.dot(direction);
        let fall = |length: f64| self.value - value(&(direction * length));
        let mut length = 1.0;
        let mut achieved = fall(1.0);
        if achieved > GENEROUS_FALL * predicted + self.noise {
            while let further = fall(2.0 * length)
                && further > achieved
            {
                length *= 2.0;
                achieved = further;
            }
        }
        while achieved.is_nan() || achieved < SUFFICIENT_FALL * length * predicted - self.noise {
            length *= if achieved > -10.0 * length * predicted { 0.5 } else { 0.125 };
            if !(length * predicted > self.noise && length > 0.0) {
                return None;
            }
            achieved = fall(length);
        }
        Some(direction * length)
    }
}

/// Runs Newton's method, and returns whether it converged. Each step also rescales the frame to the
/// Hessian, so that no matrix is as badly conditioned as a collinear design under a vague prior.
pub fn descend(rows: &Rows, terms: &impl Terms, frame: &mut Frame, steps: usize) -> bool {
    let coefficients = frame.centre.len();
    let origin = DVector::zeros(coefficients);
    let mut least = f64::INFINITY;
    let mut stalls = 0;
    let mut last_usable = frame.centre.clone();
    for _ in 0..steps {
        if rows.monitor.check().is_err() {
            return false;
        }
        let view = View::new(rows, frame);
        let factored = |local: Local| {
            let cautious = || terms.is_cautious().then(|| local.cautious_factor()).flatten();
            local.factor().or_else(cautious).map(|factor| (local, factor))
        };
        let Some((local, factor)) = view.local(terms, &origin).and_then(factored) else {
            frame.centre = last_usable;
            return false;
        };
        last_usable.copy_from(&frame.centre);
        let direction = -factor.solve(&local.gradient);
        let decrement = -local.gradient.dot(&direction);
        let is_near = decrement < NEAR.max(100.0 * local.noise);
        stalls += usize::from(is_near && decrement > 0.5 * least);
        least = least.min(decrement);
        let is_done = decrement < terms.enough() || (is_near && stalls > 2);
        let step = if is_done { None } else { local.step(&direction, |z| view.value(terms, z)) };
        if let Some(step) = &step {
            frame.centre += &frame.basis * step;
        }
        frame.whiten(&factor);
        if step.is_none()
            && (local.hessian - DMatrix::identity(coefficients, coefficients)).amax() < 0.5
        {
            return is_near;
        }
    }
    false
}
