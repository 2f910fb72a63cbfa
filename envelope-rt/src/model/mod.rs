//! A family, data and a prior, checked and packed for the back ends.

mod update;

use crate::data::Observed;
use crate::definition::Definition;
use crate::layout::{Packed, PriorTerms, Records, Scalars, record_length};
use crate::opencl::resident::ModelCopies;
use crate::{Data, Error, ErrorKind, Family, Prior, memory};
use std::fmt;
use std::sync::Arc;

/// About what a row's likelihood costs, in multiply-adds.
const LIKELIHOOD_COST: usize = 32;

/// A posterior to evaluate. Building it does all the work that does not depend on the coefficients.
/// Once a device has it, it stays there until the model and its clones are dropped.
#[derive(Clone)]
pub struct Model {
    pub(crate) family: &'static Definition,
    pub(crate) l2: usize,
    pub(crate) record_length: usize,
    /// Only the rows that have any weight.
    pub(crate) records: Packed<Records>,
    pub(crate) scalars: Packed<Scalars>,
    pub(crate) prior: Packed<PriorTerms>,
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
        Model::build(F::__DEFINITION, &family.__params(), &data, &prior)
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
        let name = family.facts.name;
        if let Some(impostor) = (family.impostor)() {
            let problem =
                "is not the shard of that name, but hides one imported with `*`: rename it";
            return Err(Error::new(
                ErrorKind::FaultyFamily,
                format!("`{impostor}`, in the family {name}, {problem}"),
            ));
        }
        let l2 = data.x.ncols();
        if l2 != prior.width() {
            let problem = format!("has {} coefficients, but `x` has {l2} columns", prior.width());
            return Err(Error::invalid("prior", problem));
        }
        let observed = Arc::new(data.observed(family, params)?);
        let record_length = record_length(l2, family.code.row_width);
        let mut records = memory::zeros(observed.active_rows().count() as u64, record_length)
            .map_err(|needed| {
                Error::new(ErrorKind::TooLarge, format!("the model's copy of `x` needs {needed}"))
                    .about("x", None)
            })?;
        for (row, record) in observed.active_rows().zip(records.chunks_exact_mut(record_length)) {
            record.iter_mut().zip(data.x.row(row).iter()).for_each(|(slot, x)| *slot = *x);
            record[l2] = data.offset[row];
        }
        let mut model = Model {
            family,
            l2,
            record_length,
            records: Packed::new(records),
            scalars: Packed::new(Vec::new()),
            prior: prior.pack(),
            params: Vec::new(),
            observed: observed.clone(),
            copies: ModelCopies::default(),
        };
        model.hoist(params.to_vec(), observed).map(|()| model)
    }

    /// Takes these parameters and observations, and computes what depends on them alone.
    fn hoist(&mut self, params: Vec<f64>, observed: Arc<Observed>) -> Result<(), Error> {
        let (name, code) = (self.family.facts.name, &self.family.code);
        let (mut constant, mut values) = (CompensatedSum::default(), Vec::new());
        let mut hoisted = vec![0.0; self.active_rows() * code.row_width];
        for (index, row) in observed.active_rows().enumerate() {
            observed.read(row, &mut values);
            constant.add((code.hoist)(&params, &values, &mut hoisted[index * code.row_width..]));
            if !constant.total().is_finite() {
                let problem = format!(
                    "is {:?}, where the family {name} has no finite log-likelihood for any \
                     coefficients: check this row and the parameters",
                    values[0]
                );
                return Err(Error::invalid_row("y", row, problem));
            }
        }
        let slots = self
            .records
            .chunks_exact_mut(self.record_length)
            .flat_map(|record| &mut record[self.l2 + 1..][..code.row_width]);
        let replace =
            |(slot, new): (&mut f64, f64)| std::mem::replace(slot, new).to_bits() != new.to_bits();
        if slots.zip(hoisted).map(replace).filter(|&has_changed| has_changed).count() > 0 {
            self.copies.hoisted = Default::default();
        }
        let mut scalars = vec![constant.total(); 1 + code.shared_width];
        (code.share)(&params, &mut scalars[1..]);
        (self.scalars, self.copies.scalars) = (Packed::new(scalars), Default::default());
        (self.params, self.observed) = (params, observed);
        Ok(())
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
        self.records.len() / self.record_length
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

/// Keeps what each addition rounds off, by Knuth's two-sum.
#[derive(Default)]
struct CompensatedSum {
    sum: f64,
    lost: f64,
}

impl CompensatedSum {
    fn add(&mut self, term: f64) {
        let sum = self.sum + term;
        let absorbed = sum - self.sum;
        self.lost += (self.sum - (sum - absorbed)) + (term - absorbed);
        self.sum = sum;
    }

    fn total(&self) -> f64 {
        self.sum + self.lost
    }
}
