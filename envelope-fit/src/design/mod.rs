//! From a sheet and a formula to the numbers of a model.

mod bases;
mod factor;
mod frame;
pub mod least_squares;
mod levels;
mod matrix;
mod parameters;
mod recipe;
mod response;
mod roles;
mod scope;
mod spellings;
mod spread;
mod survival;
#[cfg(test)]
mod tests;
mod transforms;

pub use frame::SUBSET;
pub use matrix::DesignMatrix;
pub use parameters::ParameterDesign;
pub use recipe::{NewRows, Recipe};
pub use spread::{Imbalance, Moments, Spreads};

use crate::error::{Error, Result};
use crate::formula::Terms;
use crate::formula::arithmetic::Variables;
use crate::message::{Message, Setting};
use crate::{Remark, Sheet, Specification};
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Data, FamilyInfo, Ranks, Response};
use frame::Frame;
use response::Outcomes;
use roles::Roles;
use scope::Scope;
use std::collections::BTreeSet;
use std::fmt;

/// The numbers that a formula takes from a sheet, before there is a prior.
///
/// [`Regression::new`](crate::Regression::new) builds one for you. Build it yourself to choose the
/// family at run time, or to choose its parameters from the data:
///
/// ```
/// use envelope_fit::{Design, Regression, SheetReader, Specification};
/// use envelope_rt::families::TABLE;
///
/// let sheet = SheetReader::new().read("counts.csv", "y,x\n1,2\n4,NA\n9,5\n".as_bytes())?;
/// let family = TABLE.entry("negative_binomial", "log")?;
/// let mut remarks = Vec::new();
/// let design = Design::new(sheet, &Specification::new("y ~ x")?, family, &mut remarks)?;
/// assert_eq!(design.y(), [1.0, 9.0]);
///
/// let build = |data, prior| TABLE.model(family.name(), family.link(), &[("theta", 2.0)], data, prior);
/// let regression = Regression::from_design(design, build, &mut remarks)?;
/// assert_eq!(regression.rows_dropped(), 1);
/// # Ok::<(), envelope_fit::Error>(())
/// ```
pub struct Design {
    pub(crate) specification: Specification,
    pub(crate) family: FamilyInfo,
    pub(crate) matrix: DesignMatrix,
    /// The designs of the parameters that are free, in the order of the declaration.
    pub(crate) parameters: Vec<ParameterDesign>,
    /// The levels of an ordinal or a categorical response, which `y` counts from 1.
    pub(crate) levels: Vec<String>,
    pub(crate) y: Vec<f64>,
    pub(crate) weights: Vec<f64>,
    /// The trials behind each binomial share, which the weights include. `None` for single outcomes.
    pub(crate) trials: Option<Vec<f64>>,
    pub(crate) offset: Vec<f64>,
    /// The values of the family's further columns.
    observed: Vec<Vec<f64>>,
    sources: RowSources,
}

/// Where in the file a model's rows came from.
pub struct RowSources {
    roles: Roles,
    frame: Frame,
}

impl Design {
    /// Evaluates the formula in the rows of the subset that have a value in every column that is used.
    ///
    /// Notes and warnings are added to `remarks`, even if the call fails.
    ///
    /// # Errors
    ///
    /// If the sheet is malformed or ambiguous, a column is missing, a term is invalid or undefined in
    /// some row, the design is too large, or a setting does not suit the family.
    pub fn new(
        sheet: Sheet,
        specification: &Specification,
        family: FamilyInfo,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self> {
        specification.check(&family)?;
        let table = sheet.into_table(&roles::wanted_names(specification, &family), remarks)?;
        let roles = Roles::new(&table, specification, &family)?;
        let used = roles.used_columns(&table)?;
        let mut frame = Frame::new(table, &used, specification.subset.as_ref(), remarks)?;
        let scope = frame.scope();
        for expression in roles.expressions() {
            remarks.extend(spellings::of_comparisons(scope, expression)?);
        }

        let rows = frame.rows.len();
        let mut weights = match &roles.weights {
            Some(source) => scope.counts(source)?,
            None => vec![1.0; rows],
        };
        let Outcomes { y, trials, levels } =
            response::read(scope, &roles.response, specification, &family, &mut weights, remarks)?;
        if !scope.ranks().any(weights.iter().any(|&weight| weight > 0.0)) {
            let file = &frame.table.file;
            return Err(Error::data(format!("no row of {file} has any weight or trials")));
        }
        let offset = offsets(scope, &roles.terms)?;
        let observed = roles.observed.iter().map(|(name, source)| match &roles.survival {
            Some(survival) if survival.column == *name => survival.indicators(&frame, remarks),
            _ => scope.numbers(source),
        });
        let observed: Vec<_> = observed.collect::<Result<_>>()?;
        for ((name, _), values) in roles.observed.iter().zip(&observed) {
            remarks.extend(survival::if_all_censored(name, values, scope.ranks()));
        }
        let matrix = matrix::build(scope, &roles.terms, remarks)?;
        let mut parameters = Vec::new();
        for (name, terms) in &roles.parameters {
            let mut own = Vec::new();
            let matrix = matrix::build(scope, terms, &mut own);
            // A factor that several formulas use needs its remarks only once.
            own.retain(|remark| {
                remarks.iter().all(|known| known.to_string() != remark.to_string())
            });
            remarks.extend(own);
            parameters.push((*name, matrix?));
        }
        // From here on, only the columns' names and the rows' lines are needed, for messages.
        frame.table.keep(&BTreeSet::new());
        let mut design = Design {
            specification: specification.clone(),
            family,
            matrix,
            parameters: Vec::new(),
            levels,
            y,
            weights,
            trials,
            offset,
            observed,
            sources: RowSources { roles, frame },
        };
        for (name, matrix) in parameters {
            design.add_parameter(name, matrix, true)?;
        }
        design.check_size().map(|()| design)
    }

    /// Returns the names of the design matrix's columns, as R writes and orders them.
    pub fn names(&self) -> &[String] {
        &self.matrix.names
    }

    /// Returns the design matrix, which is not centred. An intercept is its first column.
    pub fn x(&self) -> &DMatrix<f64> {
        &self.matrix.x
    }

    /// Returns the response. A binomial response is each row's share of successes, and one with levels
    /// counts them from 1.
    pub fn y(&self) -> &[f64] {
        &self.y
    }

    /// Returns the rows' weights, which include the trials of a binomial response.
    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    /// Returns the sum of each row's `offset()` terms.
    pub fn offset(&self) -> &[f64] {
        &self.offset
    }

    /// The ranks that have the other rows. The counts, sums and moments below cover them all.
    pub(crate) fn ranks(&self) -> &Ranks {
        &self.sources.frame.table.ranks
    }

    pub(crate) fn total_weight(&self) -> f64 {
        self.ranks().sum(self.weights.iter().sum())
    }

    /// Whether the response of every row passes the test.
    pub(crate) fn all_responses(&self, test: impl Fn(f64) -> bool) -> bool {
        self.ranks().all(self.y.iter().copied().all(test))
    }

    pub(crate) fn rows_dropped(&self) -> usize {
        self.ranks().total(self.sources.frame.table.rows() - self.y.len())
            - self.sources.frame.excluded
    }

    /// Computes the weighted moments of one value for each row.
    pub(crate) fn moments(&self, values: impl Iterator<Item = f64>) -> Moments {
        Moments::of(values, &self.weights, self.ranks())
    }

    pub(crate) fn weighted_rows(&self) -> usize {
        self.ranks().total(self.weights.iter().filter(|&&weight| weight > 0.0).count())
    }

    /// Hands the numbers over without copying them.
    pub(crate) fn into_data(self) -> (Data, RowSources) {
        // The cuts take the place of an ordinal model's intercept.
        let is_ordinal = self.family.response() == Response::Ordinal;
        let x = if is_ordinal { self.matrix.x.remove_column(0) } else { self.matrix.x };
        let mut data =
            Data::new(x, self.y.into()).weights(self.weights.into()).offset(self.offset.into());
        for ((name, _), values) in self.sources.roles.observed.iter().zip(self.observed) {
            data = data.column(*name, values.into());
        }
        for own in self.parameters {
            data = data.predictor(own.name, own.matrix.x);
        }
        (data.split_over(&self.sources.frame.table.ranks), self.sources)
    }
}

/// Sums each row's `offset()` terms.
fn offsets(scope: Scope, terms: &Terms) -> Result<Vec<f64>> {
    let mut sums = vec![0.0; scope.length()];
    for expression in &terms.offsets {
        sums.iter_mut().zip(scope.numbers(expression)?).for_each(|(sum, value)| *sum += value);
    }
    Ok(sums)
}

impl fmt::Debug for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Design")
            .field("names", &self.matrix.names)
            .field("rows", &self.y.len())
            .finish_non_exhaustive()
    }
}

impl RowSources {
    /// Restates the runtime's error about a row with that row's line and column in the file.
    pub fn located(&self, error: envelope_rt::Error) -> Error {
        let (Some(argument), Some(row)) = (error.argument(), error.row()) else {
            return error.into();
        };
        let about = |subject: &str| {
            let runtime_subject = format!("`{argument}` at row {row}");
            Message::from(error.to_string().replacen(&runtime_subject, subject, 1))
        };
        match self.roles.observed.iter().find(|(name, _)| *name == argument) {
            Some((name, source)) => {
                let mut problem = about(name);
                if asks_for_indicator(&error.to_string(), name) {
                    let example = Setting::Column { name, example: Some("status == 2") };
                    problem = problem + "; other codes can be compared, as in " + example;
                }
                self.frame.scope().error_at(row, source, problem)
            }
            None if argument == "y" => {
                self.frame.scope().error_at(row, &self.roles.response, about("the response"))
            }
            None => error.into(),
        }
    }
}

/// Whether the condition that the runtime's message quotes last allows this column only 0 and 1.
fn asks_for_indicator(message: &str, name: &str) -> bool {
    let code = |test: &str| {
        let (left, right) = test.split_once("==")?;
        right.trim().parse::<f64>().ok().filter(|_| left.trim() == name)
    };
    let condition = message.rsplit('`').nth(1).unwrap_or_default();
    let codes: Vec<_> = condition.split("||").map(code).collect();
    matches!(codes[..], [Some(0.0), Some(1.0)] | [Some(1.0), Some(0.0)])
}
