//! A model whose rows are split over ranks.
//!
//! Each rank has the whole prior, since all make the same decisions from it. Only the first counts it in a sum: on
//! the others, the records of the prior's rows add nothing.

use super::build::Model;
use super::data::Data;
use super::peers::Peers;
use super::prior::Prior;
use crate::family::{Definition, Response};
use crate::ranks::digest;
use crate::{Error, Ranks};
use bytemuck::cast_slice;

const MODELS: &str =
    "models: the family, its parameters, the prior and the columns must be the same";

fn bits(numbers: &[f64]) -> &[u8] {
    cast_slice(numbers)
}

impl Model {
    pub(super) fn of_parts(
        family: &'static Definition,
        params: &[f64],
        mut data: Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        let ranks = data.ranks.clone();
        ranks.together(|| {
            ranks.require_same(MODELS, digest((family.facts.name, family.facts.link)))?;
            if family.response != Response::Number {
                data.agreed_levels = None;
                let mut levels = ranks.gather(&data.levels()).concat();
                levels.sort_by(f64::total_cmp);
                levels.dedup();
                data.agreed_levels = Some(levels);
            }
            ranks.agree(Model::of_own_rows(family, params, data, prior))?.introduced()
        })
    }

    /// Makes a change. If the rows are split and it fails on any rank, no rank's model changes.
    pub(super) fn change(
        &mut self,
        change: impl FnOnce(&mut Model) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let ranks = self.ranks().clone();
        if ranks.is_alone() {
            return change(self);
        }
        let mut changed = self.clone();
        *self = ranks
            .together(|| ranks.agree(change(&mut changed)).and_then(|()| changed.introduced()))?;
        Ok(())
    }

    /// Tells the other ranks of this part, and checks that theirs belong to the same model.
    fn introduced(mut self) -> Result<Self, Error> {
        let Peers { ranks, .. } = std::mem::take(&mut self.peers);
        let digest = self.digest();
        ranks.require_same(MODELS, digest)?;
        let sizes = ranks.gather(&[self.rows(), self.active_rows()]);
        ranks.check()?;
        let sum = |ranks: usize, k: usize| sizes[..ranks].iter().map(|own| own[k]).sum::<usize>();
        self.peers = Peers {
            digest,
            other_rows: sum(ranks.count(), 0) - self.rows(),
            other_records: sum(ranks.count(), 1) - self.active_rows(),
            earlier_records: sum(ranks.rank(), 1),
            ranks,
        };
        Ok(self)
    }

    /// A hash of everything but the rows.
    fn digest(&self) -> u64 {
        let singles = self.singles.rows.iter();
        let singles =
            singles.map(|(k, location, row)| digest((k, location.to_bits(), bits(&row.numbers()))));
        let predictors = self.joint.iter().flat_map(|joint| joint.free().zip(joint.widths()));
        let numbers = [&self.params, &self.prior].map(|numbers| bits(numbers));
        digest((
            self.family.facts.program,
            numbers,
            Vec::from_iter(singles),
            Vec::from_iter(predictors),
        ))
    }

    /// A hash of the whole model, for ranks that each hold all of it.
    pub(crate) fn digest_with_rows(&self) -> u64 {
        let columns = self.records.panels(0..self.active_rows());
        let of_rows = columns.iter().fold(0, |so_far, column| digest((so_far, bits(&column.0))));
        digest((self.digest(), of_rows, self.constants.constant().to_bits()))
    }

    /// Returns an error unless every rank has brought its part of this model.
    pub(crate) fn require_same_on_all_ranks(&self) -> Result<(), Error> {
        self.ranks().require_same(MODELS, digest((self.peers.digest, self.all_records())))
    }

    pub(crate) fn require_whole(&self, work: &str) -> Result<(), Error> {
        if self.is_split() {
            return Err(Error::invalid(
                "model",
                format!("has its rows split over ranks, but {work} needs them all in one place"),
            ));
        }
        Ok(())
    }

    pub(crate) fn ranks(&self) -> &Ranks {
        &self.peers.ranks
    }

    pub(crate) fn is_split(&self) -> bool {
        !self.ranks().is_alone()
    }

    /// Whether this rank adds what must be added only once, such as the prior.
    pub(crate) fn is_first_part(&self) -> bool {
        self.ranks().rank() == 0
    }

    /// The rows of data on all ranks.
    pub(crate) fn all_rows(&self) -> usize {
        self.rows() + self.peers.other_rows
    }

    /// The records on all ranks. Any decision that depends on the model's size must use this.
    pub(crate) fn all_records(&self) -> usize {
        self.active_rows() + self.peers.other_records
    }

    /// The sum of the rows' constants on all ranks.
    pub(crate) fn whole_constant(&self) -> f64 {
        self.ranks().sum(self.constants.constant())
    }

    /// This rank's term of `f`, as a model of its own.
    pub(crate) fn own_term(&self) -> Model {
        let mut model = Model { peers: Peers::default(), ..self.clone() };
        if !self.is_first_part() {
            model.prior[self.coefficients..].fill(0.0);
            model.copies.precision = Default::default();
        }
        model
    }
}
