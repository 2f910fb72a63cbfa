//! The model itself, and how it is checked and packed.

use super::copies::ModelCopies;
use super::data::{Data, Observed};
use super::joint::Joint;
use super::peers::Peers;
use super::prior::{Prior, PriorRows};
use super::records::{self, Records};
use crate::error::require_finite;
use crate::family::{
    Code, Definition, Family, ModelConstants, PRIOR_ROW_CODE, Panel, PanelRun, PriorRow, RowSummary,
};
use crate::simd::PANEL_ROWS;
use crate::{Error, ErrorKind, Ranks, memory};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// The approximate cost of a row's likelihood, in multiply-adds.
const LIKELIHOOD_COST: usize = 32;
/// The budgets are set for rows that take up to this many operations.
const ORDINARY_COST: f64 = 400.0;

/// A posterior to evaluate. Building it does all the work that does not depend on the coefficients.
/// Clones share the data until one of them is changed.
/// Once a device has a copy, it keeps that copy until the model and its clones are dropped.
///
/// ```
/// use envelope_rt::{Data, Engine, Model, Prior, ToMatrix, ToVector, families};
///
/// let data = Data::new([[1.0], [1.0]].to_matrix()?, [0.0, 1.0].to_vector());
/// let prior = Prior::normal([0.0].to_vector(), [[1.0]].to_matrix()?)?;
/// let model = Model::new(families::PoissonLog, data, prior)?;
///
/// // Here f(b) = b^2 / 2 + 2 exp(b) - b.
/// let mut gradient = [0.0];
/// let value = Engine::cpu().evaluate_one(&model, &[0.0], &mut gradient)?;
/// assert!((value - 2.0).abs() < 1e-12);
/// assert!((gradient[0] - 1.0).abs() < 1e-12);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Clone)]
pub struct Model {
    pub(crate) family: &'static Definition,
    pub(crate) coefficients: usize,
    /// The priors of single coefficients, padded to whole panels, and then the rows that have any weight.
    pub(crate) records: Records,
    /// The design and the offsets of the rows of weight 0, which a change of weights may bring back.
    pub(crate) idle: Records,
    /// The most numbers in a record of this model or of its derivatives, which share its design on a device.
    pub(crate) widest_record: usize,
    pub(crate) constants: ModelConstants,
    /// The mean, then the precision.
    pub(crate) prior: Vec<f64>,
    pub(crate) singles: Arc<PriorRows>,
    pub(crate) params: Vec<f64>,
    /// `y`, the weights, then the family's further columns, for all rows.
    pub(crate) observed: Arc<Observed>,
    /// What a model has besides if a parameter is free, or if its response has levels.
    pub(crate) joint: Option<Arc<Joint>>,
    pub(crate) copies: ModelCopies,
    pub(crate) peers: Peers,
}

impl Model {
    /// The model of this family, data and prior.
    ///
    /// # Errors
    ///
    /// Returns an error if shapes disagree, a value is not finite, a weight is negative, a column is
    /// missing, a row is outside the family's support, or a predictor is for no parameter that can be freed.
    /// The error names the argument and the row.
    pub fn new<F: Family>(family: F, data: Data, prior: Prior) -> Result<Self, Error> {
        Model::consume(F::__DEFINITION, &family.__params(), data, &prior)
    }

    /// The number of rows of data, those of weight 0 included. If they are [split](Data::split_over), it counts this
    /// rank's.
    pub fn rows(&self) -> usize {
        self.observed.rows()
    }

    /// The number of coefficients, those of free parameters and cuts included.
    pub fn coefficients(&self) -> usize {
        self.coefficients
    }

    pub(crate) fn build(
        family: &'static Definition,
        params: &[f64],
        data: &Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        if data.is_joint(family) || !data.ranks.is_alone() {
            return Model::consume(family, params, data.clone(), prior);
        }
        Model::packed(family, params, data, prior)?.hoisted()
    }

    /// Works like [`build`](Self::build), but drops the data early to make room for the hoisted values.
    pub(crate) fn consume(
        family: &'static Definition,
        params: &[f64],
        data: Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        match data.ranks.is_alone() {
            true => Model::of_own_rows(family, params, data, prior),
            false => Model::of_parts(family, params, data, prior),
        }
    }

    pub(super) fn of_own_rows(
        family: &'static Definition,
        params: &[f64],
        data: Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        if data.is_joint(family) {
            let observed = data.observed(family, params)?;
            let joint = Joint::new(family, params, data, &observed)?;
            joint.check_width(prior.width())?;
            return Model::empty(family, params, observed, prior, &joint.data.ranks)?
                .stacked(joint, Joint::pack);
        }
        let model = Model::packed(family, params, &data, prior)?;
        drop(data);
        model.hoisted()
    }

    pub(super) fn hoisted(mut self) -> Result<Self, Error> {
        self.hoist(self.params.clone(), self.observed.clone()).map(|()| self)
    }

    /// A model that still lacks its hoisted values.
    fn packed(
        family: &'static Definition,
        params: &[f64],
        data: &Data,
        prior: &Prior,
    ) -> Result<Self, Error> {
        let coefficients = data.x.ncols();
        if coefficients != prior.width() {
            let problem =
                format!("has {} coefficients, but `x` has {coefficients} columns", prior.width());
            return Err(Error::invalid("prior", problem));
        }
        let mut model =
            Model::empty(family, params, data.observed(family, params)?, prior, &data.ranks)?;
        let rows = model.rows();
        model.pack(|k| match k < coefficients {
            true => &data.x.as_slice()[k * rows..][..rows],
            false => data.offset.as_slice(),
        })?;
        Ok(model)
    }

    /// A model that still lacks its records.
    fn empty(
        family: &'static Definition,
        params: &[f64],
        observed: Observed,
        prior: &Prior,
        ranks: &Ranks,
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
        let coefficients = prior.width();
        let singles = Arc::new(prior.rows());
        let none = Records::zeros(0, coefficients, 0)?;
        Ok(Model {
            family,
            coefficients,
            records: none.clone(),
            idle: none,
            widest_record: coefficients + 1 + family.widest_row().max(singles.width()),
            constants: ModelConstants::default(),
            prior: prior.pack(),
            singles,
            params: params.to_vec(),
            observed: Arc::new(observed),
            joint: None,
            copies: ModelCopies::default(),
            peers: Peers::of(ranks),
        })
    }

    /// A model of one row with one coefficient, in which each predictor has this offset and this design.
    pub(crate) fn of_line(
        family: &'static Definition,
        params: &[f64],
        observed: Observed,
        joint: Joint,
        prior: &Prior,
        [offsets, design]: [&[f64]; 2],
    ) -> Result<Self, Error> {
        Model::empty(family, params, observed, prior, &Ranks::default())?.stacked(
            joint,
            |_, records, _| {
                for (column, &value) in
                    design.iter().zip(offsets).flat_map(|(x, offset)| [x, offset]).enumerate()
                {
                    records.set_column(column, [value]);
                }
            },
        )
    }

    /// Gives an empty model the records of a joint one. `pack` fills the designs and the offsets of its data.
    fn stacked(
        mut self,
        joint: Joint,
        pack: impl FnOnce(&Joint, &mut Records, &Observed),
    ) -> Result<Self, Error> {
        let rows = self.prior_rows() + self.observed.active_rows().count();
        let row_width = joint.form.definition.code.row_width.max(self.singles.width());
        self.records = Records::stacked(rows, self.coefficients, joint.predictors(), row_width)?;
        self.widest_record = self.records.width;
        (0..=self.coefficients).for_each(|k| self.pack_column(k, &[]));
        pack(&joint, &mut self.records, &self.observed);
        self.joint = Some(Arc::new(joint));
        self.hoisted()
    }

    /// Makes new records, without hoisted values, from each column of the design and then the offsets.
    pub(super) fn pack<C: AsRef<[f64]>>(
        &mut self,
        column: impl Fn(usize) -> C,
    ) -> Result<(), Error> {
        let active = self.observed.active_rows().count();
        let row_width = self.family.code.row_width.max(self.singles.width());
        self.records = Records::zeros(self.prior_rows() + active, self.coefficients, row_width)?;
        self.idle = Records::zeros(self.rows() - active, self.coefficients, 0)?;
        (0..=self.coefficients).for_each(|k| self.pack_column(k, column(k).as_ref()));
        Ok(())
    }

    pub(super) fn pack_column(&mut self, k: usize, values: &[f64]) {
        let is_offset = k == self.coefficients;
        let own = self.singles.column(0.0, |&(index, location, _)| match is_offset {
            true => -location,
            false => f64::from(index == k),
        });
        let rows = |is_active: bool| {
            let weighted = values.iter().zip(self.observed.weights());
            weighted
                .filter(move |(_, weight)| (**weight > 0.0) == is_active)
                .map(|(value, _)| *value)
        };
        self.records.set_column(k, own.chain(rows(true)));
        if self.idle.rows > 0 {
            self.idle.set_column(k, rows(false));
        }
    }

    /// Takes these parameters and observations, and computes what depends on them alone.
    pub(super) fn hoist(&mut self, params: Vec<f64>, observed: Arc<Observed>) -> Result<(), Error> {
        let name = self.family.facts.name;
        let code = &self.compiled().code;
        let inputs = self.joint.as_ref().map_or(&params, |joint| &joint.inputs);
        let merged = self.joint.as_ref().map_or_else(Vec::new, |joint| joint.merged(&observed));
        let mut constants = ModelConstants::default();
        let mut values = Vec::new();
        let mut hoisted = memory::zeros::<f64>(self.active_rows() as u64, code.row_width)
            .map_err(records::out_of_memory)?;
        for (index, row) in observed.active_rows().enumerate() {
            observed.read(row, &mut values);
            values.extend(merged.iter().map(|column| column[index]));
            let mut summary = RowSummary::default();
            (code.hoist)(inputs, &values, &mut hoisted[index * code.row_width..], &mut summary);
            constants.add(summary);
            if !constants.constant().is_finite() {
                let problem = format!(
                    "is {:?}, where the family {name} has no finite log-likelihood for any \
                     coefficients: check this row and the parameters",
                    values[0]
                );
                return Err(Error::invalid_row("y", row, problem));
            }
        }
        self.records.unshare()?;
        let first_hoisted = self.records.first_hoisted();
        // A prior does not depend on the family's parameters, and only one rank counts it.
        let has_prior = !self.family.facts.is_derivative && self.is_first_part();
        for j in 0..self.records.width - first_hoisted {
            let number = |row: PriorRow| row.numbers().get(j).copied().unwrap_or(0.0);
            let term = |row| if has_prior { row } else { PriorRow::NULL };
            let own = self.singles.column(number(PriorRow::NULL), |&(.., row)| number(term(row)));
            let rows = if j < code.row_width { self.records.rows - self.prior_rows() } else { 0 };
            let column = own.chain((0..rows).map(|row| hoisted[row * code.row_width + j]));
            if self.records.set_column(first_hoisted + j, column) {
                self.copies.hoisted = Default::default();
            }
        }
        if code.has_quick && !constants.allow_quick() {
            log::debug!("these data rule out the quick form of the family {name}");
        }
        constants.shared = vec![0.0; code.shared_width];
        (code.share)(inputs, &mut constants.shared);
        let vanishes = |value: &f64| *value != 0.0 && value.abs() < f64::from(f32::MIN_POSITIVE);
        constants.vanish_in_single = hoisted.iter().chain(&constants.shared).any(vanishes);
        self.constants = constants;
        self.copies.constants = Default::default();
        self.params = params;
        self.observed = observed;
        Ok(())
    }

    /// Checks that an argument has one finite number for each coefficient.
    pub(crate) fn check_point(&self, name: &str, point: &[f64]) -> Result<(), Error> {
        self.check_length(name, point)?;
        require_finite(name, point, self.coefficients)
    }

    pub(crate) fn check_length(&self, name: &str, numbers: &[f64]) -> Result<(), Error> {
        if numbers.len() == self.coefficients {
            return Ok(());
        }
        let problem = format!(
            "has length {}, but the model has {} coefficients",
            numbers.len(),
            self.coefficients
        );
        Err(Error::invalid(name, problem))
    }

    /// A clone whose fields may be changed, since it shares nothing on any device.
    pub(crate) fn detached(&self) -> Model {
        Model { copies: ModelCopies::default(), ..self.clone() }
    }

    /// The rows from this one to the end of its panel, to be applied to this many points.
    pub(crate) fn panel(&self, row: usize, points: usize) -> Panel<'_> {
        let columns = self.records.panels(row..row + 1);
        let first = row % PANEL_ROWS;
        Panel {
            x: &columns[..self.coefficients],
            offset: &columns[self.coefficients],
            hoisted: &columns[self.records.first_hoisted()..],
            constants: &self.constants,
            first,
            rows: (PANEL_ROWS - first).min(self.active_rows() - row),
            points,
        }
    }

    /// These rows, which start a panel, to be applied to one point.
    pub(crate) fn panel_run(&self, rows: Range<usize>, is_quick: bool) -> PanelRun<'_> {
        PanelRun {
            constants: &self.constants,
            rows: rows.len(),
            panels: self.records.panels(rows),
            width: self.records.width,
            coefficients: self.coefficients,
            is_quick,
        }
    }

    /// The approximate cost of one evaluation, in multiply-adds.
    pub(crate) fn work_per_point(&self) -> usize {
        let likelihood = LIKELIHOOD_COST * self.row_cost() as usize;
        (self.active_rows() + self.coefficients)
            * (2 * self.coefficients * self.records.predictors() + likelihood)
    }

    /// The ordinary rows that one of this model's counts for. A series or many predictors make it more than 1.
    pub(crate) fn row_cost(&self) -> f64 {
        let of_likelihood = self.compiled().code.cost as f64 / ORDINARY_COST;
        of_likelihood.max(0.5 * self.records.predictors() as f64).max(1.0)
    }

    /// The form of the family that the rows run.
    pub(crate) fn compiled(&self) -> &'static Definition {
        self.joint.as_ref().map_or(self.family, |joint| &joint.form.definition)
    }

    pub(crate) fn active_rows(&self) -> usize {
        self.records.rows
    }

    /// The position in the user's data of a row that has weight.
    pub(crate) fn data_row(&self, row: usize) -> usize {
        self.observed.active_rows().nth(row.saturating_sub(self.prior_rows())).unwrap_or(row)
    }

    /// The number of leading records that belong to the prior.
    pub(crate) fn prior_rows(&self) -> usize {
        self.singles.rows.len().next_multiple_of(PANEL_ROWS)
    }

    /// The loops for the panel that holds this record.
    pub(crate) fn code(&self, row: usize) -> &'static Code {
        if row < self.prior_rows() { &PRIOR_ROW_CODE } else { &self.compiled().code }
    }

    /// Whether the family and the prior are both declared log-concave. No family claims that of its joint form.
    pub(crate) fn is_log_concave(&self) -> bool {
        self.family.facts.log_concave && self.joint.is_none() && !self.singles.has_heavy_tail
    }

    /// Whether to try the likelihood's quick form first.
    pub(crate) fn is_quick(&self) -> bool {
        self.compiled().code.has_quick && self.constants.allow_quick()
    }

    /// Whether a product of two of the design's entries may overflow.
    pub(crate) fn has_huge_design(&self) -> bool {
        self.records.spans[..self.coefficients].iter().any(|span| !(span * span).is_finite())
    }

    /// The quick form holds for etas up to this size.
    pub(crate) fn reach(&self) -> f64 {
        self.constants.whole.reach
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("family", &self.family.facts.name)
            .field("link", &self.family.facts.link)
            .field("rows", &self.rows())
            .field("coefficients", &self.coefficients)
            .finish_non_exhaustive()
    }
}
