//! A family, data and a prior, checked and packed for the back ends.

use crate::data::Observed;
use crate::definition::Definition;
use crate::layout::{Packed, PriorTerms, Records, Scalars, record_length};
use crate::{Data, Error, ErrorKind, Family, Prior};
use std::fmt;
use std::sync::Arc;

/// A posterior to evaluate. Building it does all the work that does not depend on the coefficients.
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
        let mut records = vec![0.0; observed.active_rows().count() * record_length];
        for (row, record) in observed.active_rows().zip(records.chunks_exact_mut(record_length)) {
            record.iter_mut().zip(data.x.row(row).iter()).for_each(|(slot, x)| *slot = *x);
            record[l2] = data.offset[row];
        }
        let (records, scalars) = (Packed::new(records), Packed::new(Vec::new()));
        let (prior, params) = (prior.pack(), params.to_vec());
        Model { family, l2, record_length, records, scalars, prior, params, observed }.hoisted()
    }

    /// Computes what depends on the parameters and the observations, but not on the coefficients.
    pub(crate) fn hoisted(mut self) -> Result<Self, Error> {
        let Model { family, l2, record_length, records, params, observed, .. } = &mut self;
        let (name, code) = (family.facts.name, &family.code);
        let mut constant = CompensatedSum::default();
        let mut values = Vec::new();
        for (row, record) in observed.active_rows().zip(records.chunks_exact_mut(*record_length)) {
            observed.read(row, &mut values);
            constant.add((code.hoist)(params, &values, &mut record[*l2 + 1..]));
            if !constant.total().is_finite() {
                let problem = format!(
                    "is {:?}, where the family {name} has no finite log-likelihood for any \
                     coefficients: check this row and the parameters",
                    values[0]
                );
                return Err(Error::invalid_row("y", row, problem));
            }
        }
        let mut scalars = vec![constant.total(); 1 + code.shared_width];
        (code.share)(params, &mut scalars[1..]);
        self.scalars = Packed::new(scalars);
        Ok(self)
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
