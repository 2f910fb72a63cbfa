//! A model with its prior, and the way back from its coefficients to the formula's.

use crate::design::{ParameterDesign, Recipe};
use crate::error::{Error, Result};
use crate::pearson::{self, Pearson};
use crate::prior::NormalPriors;
use crate::{Design, Remark, Sheet, Specification};
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Data, DispatchTable, Family, FamilyInfo, Model, ParameterLink, Prior};
use std::fmt;

/// A formula's model for one sheet, ready for an [`Engine`](envelope_rt::Engine) or a
/// [`Sampler`](envelope_rt::Sampler). The [crate's example](crate) shows its use.
///
/// The default prior is weak, and does not depend on the columns' units. Each coefficient has a
/// normal prior that is scaled to its column and to the response. The intercept's prior holds with
/// the other columns at their means, so the model is built on centred columns. `docs/command.md`
/// gives the scales.
pub struct Regression {
    model: Model,
    names: Vec<String>,
    pub(crate) shared: Vec<SharedParameter>,
    pub(crate) priors: NormalPriors,
    rank: usize,
    rows_dropped: usize,
    pearson: Option<Pearson>,
    pub(crate) recipe: Recipe,
    /// The coefficients of the first formula, apart from intercepts and cuts.
    pub(crate) slopes: Vec<usize>,
}

/// A free parameter that has one value for all rows.
#[derive(Clone, Copy)]
pub struct SharedParameter {
    /// Its name in the declaration.
    pub name: &'static str,
    /// The link from its coefficient.
    pub link: ParameterLink,
    /// The position of its coefficient.
    pub coefficient: usize,
    /// Whether the user has written its formula.
    pub has_formula: bool,
}

impl SharedParameter {
    fn all(design: &Design) -> Vec<Self> {
        let shared = |(coefficient, (_, part, _)): (usize, (String, usize, usize))| {
            let ParameterDesign { name, link, ref matrix, has_formula, .. } =
                design.parameters[part.checked_sub(1)?];
            (matrix.has_intercept && matrix.names.len() == 1).then_some(SharedParameter {
                name,
                link,
                coefficient,
                has_formula,
            })
        };
        design.coefficients().into_iter().enumerate().filter_map(shared).collect()
    }
}

impl Regression {
    /// Builds the model of a sheet. The family's parameters keep the values that it was made with, unless they
    /// have [a formula](Specification::predictor). The default prior of one that has is centred on that value.
    ///
    /// Notes and warnings are added to `remarks`, even if the call fails.
    ///
    /// # Errors
    ///
    /// As [`Design::new`] and [`from_design`](Self::from_design).
    pub fn new<F: Family>(
        sheet: Sheet,
        specification: &Specification,
        family: F,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self> {
        let mut design = Design::new(sheet, specification, family_info::<F>()?, remarks)?;
        for (name, value) in design.family.parameters().zip(family.__params()) {
            design
                .parameters
                .iter_mut()
                .filter(|own| own.name == name)
                .for_each(|own| own.typical = value);
        }
        Regression::from_design(design, |data, prior| Model::new(family, data, prior), remarks)
    }

    /// Chooses the prior for a design, and calls `build` to make the model. [`Design`] has an example.
    ///
    /// `build` must use the family that the design was made for, and the data and prior as they are.
    ///
    /// # Errors
    ///
    /// If a column is too large or too small for a prior, if a prior names no coefficient, if a quasi-likelihood's dispersion has no
    /// estimate, or if `build` fails. A row that the family refuses is named by its line in the file.
    pub fn from_design(
        mut design: Design,
        build: impl FnOnce(Data, Prior) -> Result<Model, envelope_rt::Error>,
        remarks: &mut Vec<Remark>,
    ) -> Result<Self> {
        let (priors, rank) = NormalPriors::new(&design, remarks)?;
        let pearson = match design.specification.is_quasi {
            true => pearson::rescale(&mut design, rank)?,
            false => pearson::check(&design, rank, remarks),
        };
        let names: Vec<String> = design.coefficients().into_iter().map(|(name, ..)| name).collect();
        let shared = SharedParameter::all(&design);
        let recipe = Recipe::of(&design);
        let coefficients = design.coefficients();
        let is_slope = |&k: &usize| {
            coefficients[k].1 == 0 && coefficients[k].2 > 0 && design.matrix.has_intercept
        };
        let slopes = (0..names.len()).filter(is_slope).collect();
        let matrices = design.parameters.iter_mut().map(|own| &mut own.matrix);
        for (centring, matrix) in
            priors.centrings.iter().zip([&mut design.matrix].into_iter().chain(matrices))
        {
            centring.centre(&mut matrix.x);
        }
        let rows_dropped = design.rows_dropped();
        let (data, sources) = design.into_data();
        let model = build(data, priors.prior(&names)?).map_err(|error| sources.located(error))?;
        Ok(Regression { model, names, shared, priors, rank, rows_dropped, pearson, recipe, slopes })
    }

    /// Returns the model. Its coefficients are those of the centred columns, and
    /// [`uncentre`](Self::uncentre) turns them into the formula's.
    pub fn centred_model(&self) -> &Model {
        &self.model
    }

    /// Returns the model for a change such as [`Model::set_parameter`].
    pub fn centred_model_mut(&mut self) -> &mut Model {
        &mut self.model
    }

    /// Turns points of the centred model, such as its draws or its transposed mode, into the
    /// coefficients that [`names`](Self::names) lists. Each row is one point.
    ///
    /// # Errors
    ///
    /// If `points` does not have one column for each coefficient.
    pub fn uncentre(&self, mut points: DMatrix<f64>) -> Result<DMatrix<f64>> {
        if points.ncols() != self.names.len() {
            return Err(Error::usage(format!(
                "`points` is {} by {}, but needs a column for each of the {} coefficients",
                points.nrows(),
                points.ncols(),
                self.names.len()
            )));
        }
        self.priors.centrings.iter().for_each(|centring| centring.uncentre(&mut points));
        Ok(points)
    }

    /// Returns the coefficients' names, as R writes and orders them.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Returns the location of each centred coefficient's prior, which is a normal prior's mean.
    pub fn prior_locations(&self) -> &[f64] {
        &self.priors.means
    }

    /// Returns the scale of each centred coefficient's prior, which is a normal prior's sd.
    pub fn prior_scales(&self) -> &[f64] {
        &self.priors.sds
    }

    /// Returns the rank of the first formula's design matrix. If it is below the number of columns, the prior
    /// alone tells some coefficients apart, and there is a warning.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Returns the number of rows that were left out for a missing value.
    pub fn rows_dropped(&self) -> usize {
        self.rows_dropped
    }

    /// Returns the line in the file of each of the model's rows.
    pub fn lines(&self) -> &[usize] {
        &self.recipe.lines
    }

    /// Returns the levels of an ordinal or a categorical response, which the model counts from 1.
    pub fn levels(&self) -> &[String] {
        &self.recipe.levels
    }

    /// Returns Pearson's statistic for Poisson, grouped binomial and quasi-likelihood models. It is
    /// `None` for others, and if it has no degrees of freedom or no maximum-likelihood fit is found.
    pub fn pearson(&self) -> Option<Pearson> {
        self.pearson
    }
}

impl fmt::Debug for Regression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Regression").field("names", &self.names).finish_non_exhaustive()
    }
}

/// Describes a family through a table of one entry, since `dispatch_table!` takes no generic type.
fn family_info<F: Family>() -> Result<FamilyInfo> {
    let table: DispatchTable = const { envelope_rt::__private::dispatch_table(&[F::__DEFINITION]) };
    Ok(table.entry(F::NAME, F::LINK)?)
}
