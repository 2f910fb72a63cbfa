//! The observations.

use crate::error::require_finite;
use crate::family::{Definition, Response};
use crate::{Error, Ranks};
use nalgebra::{DMatrix, DVector};

/// A design matrix and what was observed in each of its rows. [`Model::new`](crate::Model::new)
/// checks it.
///
/// ```
/// use envelope_rt::{Data, Engine, Model, Prior, ToMatrix, ToVector, families};
///
/// let data = Data::new([[1.0], [1.0]].to_matrix()?, [0.0, 0.0].to_vector())
///     .weights([2.0, 1.0].to_vector())
///     .offset([0.0, 3.0_f64.ln()].to_vector());
/// let prior = Prior::normal([0.0].to_vector(), [[1.0]].to_matrix()?)?;
/// let model = Model::new(families::PoissonLog, data, prior)?;
///
/// // A count of 0 adds its weight times its mean to f. At b = 0, that makes 2 * 1 + 1 * 3.
/// let value = Engine::cpu().evaluate_one(&model, &[0.0], &mut [0.0])?;
/// assert!((value - 5.0).abs() < 1e-12);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Data {
    pub(crate) x: DMatrix<f64>,
    pub(crate) offset: DVector<f64>,
    pub(crate) y: DVector<f64>,
    pub(crate) weights: DVector<f64>,
    pub(crate) columns: Vec<(String, DVector<f64>)>,
    /// The design of each parameter that is free.
    pub(crate) predictors: Vec<(String, DMatrix<f64>)>,
    /// The ranks that hold the other rows.
    pub(crate) ranks: Ranks,
    /// The response's levels in the rows of all ranks, once they are known.
    pub(super) agreed_levels: Option<Vec<f64>>,
}

impl Data {
    /// The design `x`, with one column per coefficient, and the response `y`. No intercept is added.
    pub fn new(x: DMatrix<f64>, y: DVector<f64>) -> Self {
        let offset = DVector::zeros(x.nrows());
        let weights = DVector::repeat(x.nrows(), 1.0);
        Data {
            x,
            offset,
            y,
            weights,
            columns: Vec::new(),
            predictors: Vec::new(),
            ranks: Ranks::default(),
            agreed_levels: None,
        }
    }

    /// Rows whose response is yet to be [predicted](crate::Predictive::at).
    pub fn unobserved(x: DMatrix<f64>) -> Self {
        let y = DVector::repeat(x.nrows(), f64::NAN);
        Data::new(x, y)
    }

    /// Sets the weights, which are 1 otherwise. A row of weight 0 contributes exactly 0.
    #[must_use]
    pub fn weights(self, weights: DVector<f64>) -> Self {
        Data { weights, ..self }
    }

    /// Sets what is added to each row's linear predictor.
    #[must_use]
    pub fn offset(self, offset: DVector<f64>) -> Self {
        Data { offset, ..self }
    }

    /// Sets the column for a family's `#[obs]` argument of this name, replacing any earlier one. A family
    /// ignores columns that it does not declare.
    #[must_use]
    pub fn column(mut self, name: impl Into<String>, values: DVector<f64>) -> Self {
        let name = name.into();
        self.columns.retain(|(known, _)| *known != name);
        self.columns.push((name, values));
        self
    }

    /// Frees the family's `#[param]` of this name, and gives it a linear predictor with the design `z`. A column
    /// of ones gives one value for all rows. The value that the family was made with is then only where the
    /// search for the mode starts. A later call for the same name replaces an earlier one.
    ///
    /// The predictor is on the scale of the parameter's [link](crate::ParameterLink). Its coefficients come after
    /// eta's, and after those of parameters that are declared earlier. The prior must cover them all.
    ///
    /// ```
    /// use envelope_rt::nalgebra::{DMatrix, DVector};
    /// use envelope_rt::{Data, Engine, Model, Prior, ToVector, families};
    ///
    /// let ones = DMatrix::repeat(4, 1, 1.0);
    /// let data = Data::new(ones.clone(), [1.0, 1.0, 5.0, 5.0].to_vector()).predictor("dispersion", ones);
    /// let vague = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2) * 1e-12)?;
    /// let mode = Engine::cpu().mode(&Model::new(families::GaussianIdentity::new(1.0)?, data, vague)?)?;
    ///
    /// // The mean is 3, and the variance is 4.
    /// assert!((mode.point() - [3.0, 4.0_f64.ln()].to_vector()).norm() < 1e-9);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    #[must_use]
    pub fn predictor(mut self, name: impl Into<String>, z: DMatrix<f64>) -> Self {
        let name = name.into();
        self.predictors.retain(|(known, _)| *known != name);
        self.predictors.push((name, z));
        self
    }

    /// Says that these rows are this rank's part of the data. A part may be empty.
    ///
    /// Building a model of such data is then collective, and so is each change to it, each evaluation, the search for
    /// its mode and each call of a sampler. They cover the rows of all ranks, and count the prior once. An error
    /// numbers the rows within their part.
    #[must_use]
    pub fn split_over(self, ranks: &Ranks) -> Self {
        Data { ranks: ranks.clone(), ..self }
    }

    pub(super) fn response(self, y: DVector<f64>) -> Self {
        Data { y, ..self }
    }

    /// The distinct responses of the rows that have any weight, in order.
    pub(crate) fn levels(&self) -> Vec<f64> {
        if let Some(levels) = &self.agreed_levels {
            return levels.clone();
        }
        let rows = self.y.iter().zip(&self.weights);
        // Adding 0 turns -0 into 0.
        let mut levels =
            Vec::from_iter(rows.filter(|(_, weight)| **weight > 0.0).map(|(y, _)| y + 0.0));
        levels.sort_by(f64::total_cmp);
        levels.dedup();
        levels
    }

    /// Checks all of the data against the family, and returns the columns that the family reads.
    pub(crate) fn observed(&self, family: &Definition, params: &[f64]) -> Result<Observed, Error> {
        if let Some((name, _)) = self.columns.iter().find(|(name, _)| name == "y" || name == "wt") {
            return Err(Error::invalid(
                name,
                "is not a further column: use `Data::new` or `weights`",
            ));
        }
        let mut columns = vec![("y", &self.y), ("weights", &self.weights)];
        for variable in family.observed.iter().skip(family.first_further()) {
            let name = variable.name;
            let Some((_, values)) = self.columns.iter().find(|(known, _)| known == name) else {
                let problem = format!(
                    "is missing: the family {} needs `Data::column(\"{name}\", ..)`",
                    family.facts.name
                );
                return Err(Error::invalid(name, problem));
            };
            columns.push((name, values));
        }
        let rows = self.x.nrows();
        require_finite("x", self.x.as_slice(), rows)?;
        for (name, values) in columns.iter().chain([&("offset", &self.offset)]) {
            if values.len() != rows {
                return Err(Error::invalid(
                    name,
                    format!("has {} rows, but `x` has {rows}", values.len()),
                ));
            }
            require_finite(name, values.as_slice(), rows)?;
        }
        let mut columns =
            Vec::from_iter(columns.iter().map(|(_, values)| values.as_slice().to_vec()));
        if family.response != Response::Number {
            let levels = self.levels();
            if levels.len() < 2 {
                let count = if levels.is_empty() { "no level" } else { "only one level" };
                let problem = format!(
                    "has {count} among the rows with weight, but the family {} needs two or more",
                    family.facts.name
                );
                return Err(Error::invalid("y", problem));
            }
            let level =
                |y: &f64| (levels.partition_point(|level| level < y) + 1).min(levels.len()) as f64;
            columns.splice(
                LEVEL..LEVEL,
                [self.y.iter().map(level).collect(), vec![levels.len() as f64; rows]],
            );
        }
        let observed = Observed(columns);
        observed.check(family, params).map(|()| observed)
    }

    /// One row by itself, with its linear predictor as the only coefficient.
    pub(crate) fn single_row(&self, row: usize) -> Data {
        let one = |values: &DVector<f64>| {
            DVector::from_iterator(1, [values.get(row).copied().unwrap_or(0.0)])
        };
        let data = Data::new(DMatrix::identity(1, 1), one(&self.y)).weights(one(&self.weights));
        let free =
            |data: Data, (name, _): &(String, _)| data.predictor(name, DMatrix::identity(1, 1));
        let data = self.predictors.iter().fold(data, free);
        self.columns.iter().fold(data, |data, (name, values)| data.column(name, one(values)))
    }
}

pub const Y: usize = 0;
pub const WEIGHTS: usize = 1;
/// A response with levels has each row's level, counted from 1, and then the number of levels.
pub const LEVEL: usize = 2;

/// The columns that a [`Definition`] lists as observed.
pub(crate) struct Observed(Vec<Vec<f64>>);

impl Observed {
    pub fn rows(&self) -> usize {
        self.y().len()
    }

    pub fn y(&self) -> &[f64] {
        self.column(Y)
    }

    pub fn weights(&self) -> &[f64] {
        self.column(WEIGHTS)
    }

    pub fn column(&self, index: usize) -> &[f64] {
        &self.0[index]
    }

    pub fn one_row(&self, row: usize) -> Observed {
        Observed(self.0.iter().map(|column| vec![column[row]]).collect())
    }

    pub fn with_column(&self, index: usize, values: &[f64]) -> Observed {
        let column = |k| if k == index { values } else { self.column(k) }.to_vec();
        Observed((0..self.0.len()).map(column).collect())
    }

    /// Checks the weights, and the family's conditions on every row.
    pub fn check(&self, family: &Definition, params: &[f64]) -> Result<(), Error> {
        if let Some(row) = self.weights().iter().position(|&weight| weight < 0.0) {
            let problem = format!("is {:?}, but must not be negative", self.weights()[row]);
            return Err(Error::invalid_row("weights", row, problem));
        }
        let mut values = Vec::new();
        for row in 0..self.rows() {
            self.read(row, &mut values);
            let mut columns = family.observed.iter().zip(&values);
            if let Some((column, value)) =
                columns.find(|(column, _)| !(column.holds)(params, &values))
            {
                let name = if column.name == "wt" { "weights" } else { column.name };
                return Err(Error::invalid_row(name, row, family.breach(column, *value)));
            }
        }
        Ok(())
    }

    /// The rows that have any weight.
    pub fn active_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.rows()).filter(|&row| self.weights()[row] > 0.0)
    }

    pub fn read(&self, row: usize, values: &mut Vec<f64>) {
        values.clear();
        values.extend(self.0.iter().map(|column| column[row]));
    }
}
