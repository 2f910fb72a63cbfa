//! A family, data and a prior, checked and packed for the back ends.

mod blocks;
mod derivative;
mod records;
mod scalars;
mod update;

pub(crate) use records::Records;
pub use scalars::{RowSummary, Scalars};

use crate::data::Observed;
use crate::definition::Definition;
use crate::error::require_finite;
use crate::opencl::resident::ModelCopies;
use crate::{Data, Error, ErrorKind, Family, Prior, memory};
use std::fmt;
use std::sync::Arc;

/// About what a row's likelihood costs, in multiply-adds.
const LIKELIHOOD_COST: usize = 32;

/// A posterior to evaluate. Building it does all the work that does not depend on the coefficients.
/// Clones share the data until one of them is changed.
/// Once a device has it, it stays there until the model and its clones are dropped.
#[derive(Clone)]
pub struct Model {
    pub(crate) family: &'static Definition,
    pub(crate) l2: usize,
    /// Only the rows that have any weight.
    pub(crate) records: Records,
    /// The most numbers in a record of this model or of its derivatives, which share its design on a device.
    pub(crate) widest_record: usize,
    pub(crate) scalars: Scalars,
    /// The mean, then the precision.
    pub(crate) prior: Vec<f64>,
    pub(crate) params: Vec<f64>,
    /// `y`, the weights, then the family's further columns, for all rows.
    pub(crate) observed: Arc<Observed>,
    pub(crate) copies: ModelCopies,
}

impl Model {
    /// The model of this family, data and prior.
    ///
    /// # Errors
    ///
    /// If shapes disagree, a value is not finite, a weight is negative, a column is missing, or a row
    /// is outside the family's support. The error names the argument and the row.
    pub fn new<F: Family>(family: F, data: Data, prior: Prior) -> Result<Self, Error> {
        Model::consume(F::__DEFINITION, &family.__params(), data, &prior)
    }

    /// The number of rows of data, those of weight 0 included.
    pub fn rows(&self) -> usize {
        self.observed.rows()
    }

    /// The number of coefficients.
    pub fn coefficients(&self) -> usize {
        self.l2
    }

    pub(crate) fn build(
        family: &'static Definition,
        params: &[f64],
        data: &Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        Model::packed(family, params, data, prior)?.hoisted()
    }

    /// The same, but it drops the data early, which makes room for the hoisted values.
    pub(crate) fn consume(
        family: &'static Definition,
        params: &[f64],
        data: Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        let model = Model::packed(family, params, &data, prior)?;
        drop(data);
        model.hoisted()
    }

    fn hoisted(mut self) -> Result<Self, Error> {
        self.hoist(self.params.clone(), self.observed.clone()).map(|()| self)
    }

    /// A model that still lacks its hoisted values.
    fn packed(
        family: &'static Definition,
        params: &[f64],
        data: &Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        let name = family.facts.name;
        if let Some(hidden) = (family.hidden_shard)() {
            let problem =
                "is not the shard of that name, but hides one imported with `*`: rename it";
            return Err(Error::new(
                ErrorKind::FaultyFamily,
                format!("`{hidden}`, in the family {name}, {problem}"),
            ));
        }
        let l2 = data.x.ncols();
        if l2 != prior.width() {
            let problem = format!("has {} coefficients, but `x` has {l2} columns", prior.width());
            return Err(Error::invalid("prior", problem));
        }
        let observed = Arc::new(data.observed(family, params)?);
        let mut records =
            Records::zeros(observed.active_rows().count(), l2, family.code.row_width)?;
        for (k, column) in data.x.column_iter().enumerate() {
            records.set_column(k, observed.active_rows().map(|row| column[row]));
        }
        records.set_column(l2, observed.active_rows().map(|row| data.offset[row]));
        Ok(Model {
            family,
            l2,
            records,
            widest_record: l2 + 1 + family.widest_row(),
            scalars: Scalars::default(),
            prior: prior.pack(),
            params: params.to_vec(),
            observed,
            copies: ModelCopies::default(),
        })
    }

    /// Takes these parameters and observations, and computes what depends on them alone.
    fn hoist(&mut self, params: Vec<f64>, observed: Arc<Observed>) -> Result<(), Error> {
        let (name, code) = (self.family.facts.name, &self.family.code);
        let (mut scalars, mut values) = (Scalars::default(), Vec::new());
        let mut hoisted = memory::zeros::<f64>(self.active_rows() as u64, code.row_width)
            .map_err(records::no_room)?;
        for (index, row) in observed.active_rows().enumerate() {
            observed.read(row, &mut values);
            let mut summary = RowSummary::default();
            (code.hoist)(&params, &values, &mut hoisted[index * code.row_width..], &mut summary);
            scalars.add(summary);
            if !scalars.constant().is_finite() {
                let problem = format!(
                    "is {:?}, where the family {name} has no finite log-likelihood for any \
                     coefficients: check this row and the parameters",
                    values[0]
                );
                return Err(Error::invalid_row("y", row, problem));
            }
        }
        self.records.unshare()?;
        for j in 0..code.row_width {
            let column = hoisted.iter().skip(j).step_by(code.row_width).copied();
            if self.records.set_column(self.l2 + 1 + j, column) {
                self.copies.hoisted = Default::default();
            }
        }
        if code.has_quick && !scalars.allow_quick() {
            log::debug!("these data rule out the quick form of the family {name}");
        }
        scalars.shared = vec![0.0; code.shared_width];
        (code.share)(&params, &mut scalars.shared);
        let vanishes = |value: &f64| *value != 0.0 && value.abs() < f64::from(f32::MIN_POSITIVE);
        scalars.vanish_in_single = hoisted.iter().chain(&scalars.shared).any(vanishes);
        (self.scalars, self.copies.scalars) = (scalars, Default::default());
        (self.params, self.observed) = (params, observed);
        Ok(())
    }

    /// Checks that an argument has one finite number for each coefficient.
    pub(crate) fn check_point(&self, name: &str, point: &[f64]) -> Result<(), Error> {
        self.check_length(name, point)?;
        require_finite(name, point, self.l2)
    }

    pub(crate) fn check_length(&self, name: &str, numbers: &[f64]) -> Result<(), Error> {
        if numbers.len() == self.l2 {
            return Ok(());
        }
        let problem =
            format!("has length {}, but the model has {} coefficients", numbers.len(), self.l2);
        Err(Error::invalid(name, problem))
    }

    /// A clone whose fields may be changed, since it shares nothing on any device.
    pub(crate) fn detached(&self) -> Model {
        Model { copies: ModelCopies::default(), ..self.clone() }
    }

    /// About what one evaluation costs, in multiply-adds.
    pub(crate) fn work_per_point(&self) -> usize {
        (self.active_rows() + self.l2) * (2 * self.l2 + LIKELIHOOD_COST)
    }

    pub(crate) fn active_rows(&self) -> usize {
        self.records.rows
    }

    /// Whether to try the likelihood's quick form first.
    pub(crate) fn is_quick(&self) -> bool {
        self.family.code.has_quick && self.scalars.allow_quick()
    }

    /// Whether a product of two of the design's entries may overflow.
    pub(crate) fn has_huge_design(&self) -> bool {
        self.records.spans[..self.l2].iter().any(|span| !(span * span).is_finite())
    }

    /// The quick form holds for etas up to this size.
    pub(crate) fn reach(&self) -> f64 {
        self.scalars.whole.reach
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("family", &self.family.facts.name)
            .field("link", &self.family.facts.link)
            .field("rows", &self.rows())
            .field("coefficients", &self.l2)
            .finish_non_exhaustive()
    }
}
