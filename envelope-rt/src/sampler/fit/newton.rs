//! Damped Newton steps on a sum over rows plus the prior, in coordinates of the caller's choice.

use super::frame::Frame;
use super::rows::Rows;
use crate::Error;
use crate::engine::Watch;
use crate::model::Records;
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
use std::ops::Range;

/// The share of the predicted fall that a step must achieve.
const SUFFICIENT_FALL: f64 = 1e-4;
/// A quadratic achieves 0.5 and an exponential 0.63, which takes longer steps to get down.
const GENEROUS_FALL: f64 = 0.6;
/// The relative rounding error of a sum over rows.
const ROUNDING: f64 = 1e-14;

/// nalgebra's general product is slow below this many columns, where its dot products are not.
const FEW_COLUMNS: usize = 6;

pub const EXACT: f64 = 1e-20;

/// A convex sum over rows. Each method takes a block of rows, and the linear predictors of just those.
pub trait Terms {
    fn derivatives(&self, block: &Range<usize>, etas: &DVector<f64>) -> RowTerms;

    fn value(&self, block: &Range<usize>, etas: &DVector<f64>) -> f64 {
        self.derivatives(block, etas).value
    }

    /// Newton's decrement, the squared distance to the minimum in standard deviations, at which to stop.
    fn enough(&self) -> f64 {
        EXACT
    }
}

pub struct RowTerms {
    pub value: f64,
    /// The height here of a plane with these slopes that is nowhere above the likelihood's term.
    pub floor: f64,
    pub slopes: DVector<f64>,
    pub curvatures: DVector<f64>,
}

/// The design and the prior in a frame.
pub struct View {
    records: Records,
    /// It is applied to one block at a time, unless the records are in it already.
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
            frame: Some(frame.clone()),
            prior_value: 0.5 * distance.norm_squared(),
            prior_slopes: root.tr_mul(&distance),
            prior_precision: root.transpose() * root,
        }
    }

    /// Converts the records once and for all, which takes a copy of them.
    pub fn converted(self, watch: &Watch) -> Result<View, Error> {
        let convert = |block: &_| watch.poll().map(|()| (self.design(block), self.offsets(block)));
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

    /// The same for all rows.
    pub fn all_offsets(&self) -> DVector<f64> {
        self.records.per_row(|block| self.offsets(block))
    }

    /// The standard deviation of each linear predictor when `z` is standard normal.
    pub fn spreads(&self) -> DVector<f64> {
        self.records.per_row(|block| spreads(&self.design(block)))
    }

    /// Each block with its linear predictors. The move is added last, so that a small one is not lost.
    fn etas(&self, z: &DVector<f64>) -> impl Iterator<Item = (Range<usize>, DVector<f64>)> {
        let shift = self.frame.as_ref().map_or_else(|| z.clone(), |frame| &frame.basis * z);
        let is_centre = z.iter().all(|z| *z == 0.0);
        self.records.blocks().map(move |block| {
            let mut etas = self.offsets(&block);
            if !is_centre {
                etas += self.records.product(&block, &shift);
            }
            (block, etas)
        })
    }

    /// The prior counts from its value at the centre.
    pub fn value(&self, terms: &impl Terms, z: &DVector<f64>) -> f64 {
        let prior = z.dot(&(&self.prior_slopes + 0.5 * (&self.prior_precision * z)));
        self.etas(z).map(|(block, etas)| terms.value(&block, &etas)).sum::<f64>() + prior
    }

    /// `None` where anything is not finite.
    pub fn local(&self, terms: &impl Terms, z: &DVector<f64>) -> Option<Local> {
        let mut value = 0.0;
        let mut floor = 0.0;
        let mut from_rows = DVector::zeros(z.len());
        let mut hessian = DMatrix::zeros(z.len(), z.len());
        for (block, etas) in self.etas(z) {
            let part = terms.derivatives(&block, &etas);
            value += part.value;
            floor += part.floor;
            if !value.is_finite() {
                return None;
            }
            let design = self.design(&block);
            from_rows.gemv_tr(1.0, &design, &part.slopes, 1.0);
            add_curvature(&mut hessian, &design, &part.curvatures);
        }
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

fn add_curvature(hessian: &mut DMatrix<f64>, design: &DMatrix<f64>, curvatures: &DVector<f64>) {
    let mut weighted = design.clone();
    weighted.column_iter_mut().for_each(|mut column| column.component_mul_assign(curvatures));
    if design.ncols() < FEW_COLUMNS {
        hessian.gemm_tr(1.0, &weighted, design, 1.0);
    } else {
        hessian.gemm(1.0, &weighted.transpose(), design, 1.0);
    }
}

impl Local {
    /// The Hessian's factor. The ridge keeps rounding from passing for a direction of descent.
    pub fn factor(&self) -> Option<Cholesky<f64, Dyn>> {
        [1e-12, 1e-8, 1e-4].into_iter().find_map(|ridge| {
            let mut hessian = self.hessian.clone();
            hessian.set_diagonal(&(self.hessian.diagonal() * (1.0 + ridge)));
            hessian.cholesky()
        })
    }

    /// A multiple of `direction` that lowers `value`, which takes a displacement.
    pub fn step(
        &self,
        direction: &DVector<f64>,
        value: impl Fn(&DVector<f64>) -> f64,
    ) -> Option<DVector<f64>> {
        let predicted = -self.gradient.dot(direction);
        let fall = |length: f64| self.value - value(&(direction * length));
        let (mut length, mut achieved) = (1.0, fall(1.0));
        if achieved > GENEROUS_FALL * predicted + self.noise {
            while let further = fall(2.0 * length)
                && further > achieved
            {
                (length, achieved) = (2.0 * length, further);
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
