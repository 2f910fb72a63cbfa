//! The change from a design's raw columns to those whose coefficients have independent priors, and back.

use crate::design::Imbalance;
use envelope_rt::nalgebra::DMatrix;

/// How one design matrix is centred.
#[derive(Clone)]
pub struct Centring {
    /// What is taken from each column, so that the intercept's prior holds at the columns' means.
    pub centres: Vec<f64>,
    /// What is then taken from the covariates, so that an indicator's prior holds at their means in each
    /// level. Beside `g:year`, a prior on the raw coefficient of `g` would be about the year 0.
    pub imbalances: Vec<Imbalance>,
    /// Each column's coefficients in the model. A categorical model has one for each level, and the cuts of an
    /// ordinal one all stand for its intercept.
    places: Vec<Vec<usize>>,
    /// The sign with which the intercept's coefficients enter the linear predictor.
    intercept_sign: f64,
}

impl Centring {
    /// Changes nothing yet. `coefficients` has each one's matrix and column, and this is for the matrix `part`.
    pub(crate) fn none(
        part: usize,
        width: usize,
        coefficients: &[(String, usize, usize)],
        has_cuts: bool,
    ) -> Self {
        let mut places = vec![Vec::new(); width];
        for (index, &(_, _, k)) in coefficients.iter().enumerate().filter(|(_, own)| own.1 == part)
        {
            places[k].push(index);
        }
        Centring {
            centres: vec![0.0; width],
            imbalances: Vec::new(),
            places,
            intercept_sign: if has_cuts { -1.0 } else { 1.0 },
        }
    }

    /// Whether the intercept is about the columns' means.
    pub fn is_centred(&self) -> bool {
        self.centres.iter().any(|&centre| centre != 0.0)
    }

    /// Lets this column's coefficients be the raw ones, and returns whether they were not.
    pub(crate) fn release(&mut self, k: usize) -> bool {
        let is_centred = k == 0 && self.is_centred();
        let count = self.imbalances.len();
        self.imbalances.retain(|imbalance| imbalance.indicator != k);
        if is_centred {
            self.centres.fill(0.0);
        }
        is_centred || self.imbalances.len() < count
    }

    pub(crate) fn centre(&self, x: &mut DMatrix<f64>) {
        for (mut column, centre) in x.column_iter_mut().zip(&self.centres) {
            column.add_scalar_mut(-centre);
        }
        for &Imbalance { indicator, covariate, slope } in &self.imbalances {
            let (mut target, source) = x.columns_range_pair_mut(covariate, indicator);
            target.axpy(-slope, &source, 1.0);
        }
    }

    /// Turns the model's coefficients, one set per row, into raw ones as far as this matrix goes.
    pub(crate) fn uncentre(&self, coefficients: &mut DMatrix<f64>) {
        let of_levels = self.imbalances.iter().map(|own| (own.indicator, own.covariate, own.slope));
        let of_means =
            self.centres.iter().enumerate().map(|(k, centre)| (0, k, self.intercept_sign * centre));
        for (target, source, slope) in of_levels.chain(of_means).filter(|&(.., slope)| slope != 0.0)
        {
            for (&target, &source) in
                self.places[target].iter().zip(self.places[source].iter().cycle())
            {
                let (mut target, source) = coefficients.columns_range_pair_mut(target, source);
                target.axpy(-slope, &source, 1.0);
            }
        }
    }
}
