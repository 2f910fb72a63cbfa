//! A model whose rows have several predictors, because a parameter is free or the response has levels.
//!
//! Each predictor of a row's stack has a design over all the coefficients. So a change of coordinates treats them
//! all alike, and the back ends need only the two products that they have for any model.

use super::data::{Data, LEVEL, Observed};
use super::records::Records;
use crate::Error;
use crate::error::require_finite;
use crate::family::{Definition, JointForm, Response};
use nalgebra::{DMatrix, DVector};
use std::collections::HashMap;
use std::ops::Range;

/// Rows that differ in more ways than this gain little from merging, so further ones are not remembered.
const MOST_CLASSES: usize = 1 << 16;
/// The search for the mode starts with the cuts at least this far apart.
const LEAST_GAP: f64 = 1e-3;

#[derive(Clone)]
pub struct Joint {
    pub form: &'static JointForm,
    pub response: Response,
    /// What the model was built from, since most changes need the records to be packed again.
    pub(super) data: Data,
    levels: usize,
    /// One for each parameter that the form can free.
    parameters: Vec<ParameterPredictor>,
    /// What the form takes in place of the parameters.
    pub inputs: Vec<f64>,
}

#[derive(Clone)]
struct ParameterPredictor {
    /// Its position among the data's predictors, unless the parameter is fixed.
    design: Option<usize>,
    coefficients: Range<usize>,
    /// Whether it is the same in every row.
    is_uniform: bool,
    /// The predictor that gives the value that the family was made with.
    at_value: f64,
}

impl Data {
    pub(crate) fn is_joint(&self, family: &Definition) -> bool {
        family.response != Response::Number || !self.predictors.is_empty()
    }
}

impl Joint {
    pub fn new(
        family: &Definition,
        params: &[f64],
        data: Data,
        observed: &Observed,
    ) -> Result<Joint, Error> {
        let has_levels = family.response != Response::Number;
        let levels = if has_levels {
            observed
                .column(LEVEL + 1)
                .first()
                .map_or_else(|| data.levels().len(), |&count| count as usize)
        } else {
            0
        };
        Joint::with_levels(family, params, data, family.response, levels)
    }

    /// For a model whose stack is the likelihood's own predictors, even if its family is categorical.
    pub fn without_rivals(family: &Definition, params: &[f64], data: Data) -> Result<Joint, Error> {
        let response =
            if family.response == Response::Ordinal { family.response } else { Response::Number };
        Joint::with_levels(family, params, data, response, 1)
    }

    fn with_levels(
        family: &Definition,
        params: &[f64],
        data: Data,
        response: Response,
        levels: usize,
    ) -> Result<Joint, Error> {
        let rows = data.x.nrows();
        for (name, z) in &data.predictors {
            family.link_of(name)?;
            if z.nrows() != rows || z.ncols() == 0 {
                let (height, width) = z.shape();
                let problem = format!(
                    "has a predictor that is {height} x {width}, but it needs the {rows} rows of `x`, and a column"
                );
                return Err(Error::invalid(name, problem));
            }
            require_finite(name, z.as_slice(), rows)?;
        }
        let form = family.joint.ok_or_else(|| Error::invalid("family", "has no joint form"))?;
        let mut joint =
            Joint { form, response, data, levels, parameters: Vec::new(), inputs: params.to_vec() };
        let mut next = joint.eta_coefficients();
        for ((param, link), input) in family.params.iter().zip(family.links).zip(&mut joint.inputs)
        {
            let Ok(link) = link else { continue };
            let value = *input;
            let design = joint.data.predictors.iter().position(|(name, _)| name == param.name);
            let width = design.map_or(0, |index| joint.data.predictors[index].1.ncols());
            let at_value;
            // A start at a bound has no predictor, and any other start will do.
            let start = Some(link.predictor(value)).filter(|start| start.is_finite());
            (*input, at_value) =
                if design.is_some() { (1.0, start.unwrap_or(0.0)) } else { link.fixed(value) };
            if !at_value.is_finite() {
                let problem = format!("is {value:?}, which its link {} cannot give", link.name());
                return Err(Error::invalid(param.name, problem));
            }
            let is_constant = |column: &[f64]| column.iter().all(|&entry| entry == column[0]);
            let is_uniform = design.is_none_or(|index| {
                joint.data.predictors[index].1.as_slice().chunks(rows.max(1)).all(is_constant)
            });
            joint.parameters.push(ParameterPredictor {
                design,
                is_uniform,
                coefficients: next..next + width,
                at_value,
            });
            next += width;
        }
        Ok(joint)
    }

    /// The predictors that stand for eta, which come first in a row's stack.
    pub fn eta_predictors(&self) -> usize {
        match self.response {
            Response::Number => 1,
            Response::Ordinal => 2,
            Response::Categorical => self.levels - 1,
        }
    }

    /// How many of those are a categorical row's other levels, each less its own. The likelihood sees their sum of
    /// exponentials.
    pub fn rivals(&self) -> usize {
        if self.response == Response::Categorical { self.levels - 1 } else { 0 }
    }

    pub fn predictors(&self) -> usize {
        self.eta_predictors() + self.parameters.len()
    }

    fn eta_coefficients(&self) -> usize {
        self.data.x.ncols() * self.rivals().max(1) + self.cuts().len()
    }

    /// The coefficients that are an ordinal model's cuts.
    pub fn cuts(&self) -> Range<usize> {
        let first = self.data.x.ncols();
        first..first + if self.response == Response::Ordinal { self.levels - 1 } else { 0 }
    }

    /// The names of the free parameters.
    pub fn free(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().filter_map(|own| Some(self.data.predictors[own.design?].0.as_str()))
    }

    /// The number of coefficients of each free parameter.
    pub fn widths(&self) -> impl Iterator<Item = usize> {
        self.parameters.iter().map(|own| own.coefficients.len()).filter(|&width| width > 0)
    }

    /// For each predictor, whether it is the same in every row.
    pub fn uniform(&self) -> impl Iterator<Item = bool> {
        std::iter::repeat_n(false, self.eta_predictors())
            .chain(self.parameters.iter().map(|own| own.is_uniform))
    }

    /// Where the search for the mode would like each predictor to start.
    pub fn starts(&self) -> impl Iterator<Item = f64> {
        std::iter::repeat_n(0.0, self.eta_predictors())
            .chain(self.parameters.iter().map(|own| own.at_value))
    }

    /// Spreads an ordinal model's cuts around their mean, as the levels' shares of the weight would under a logit.
    pub fn order_cuts(&self, observed: &Observed, point: &mut DVector<f64>) {
        let mut cuts = point.rows_range_mut(self.cuts());
        if cuts.is_empty() {
            return;
        }
        let mut weights = vec![0.0; self.levels];
        observed
            .active_rows()
            .for_each(|row| weights[level(observed, row)] += observed.weights()[row]);
        self.data.ranks.add_up(&mut weights);
        let mut lowest = f64::NEG_INFINITY;
        let mean = cuts.mean();
        for (index, cut) in cuts.iter_mut().enumerate() {
            let (below, above) = weights.split_at(index + 1);
            *cut = (mean + below.iter().sum::<f64>().ln() - above.iter().sum::<f64>().ln())
                .max(lowest);
            lowest = *cut + LEAST_GAP;
        }
    }

    pub(super) fn check_width(&self, width: usize) -> Result<(), Error> {
        let needed =
            self.parameters.last().map_or(self.eta_coefficients(), |last| last.coefficients.end);
        if width == needed {
            return Ok(());
        }
        let columns = self.data.x.ncols();
        let of_eta = match self.response {
            Response::Number => format!("{columns} for `x`"),
            Response::Ordinal => format!("{columns} for `x`, {} for the cuts", self.levels - 1),
            Response::Categorical => {
                format!("{columns} for `x` in each of {} levels", self.levels - 1)
            }
        };
        let parts =
            self.free().zip(self.widths()).map(|(name, width)| format!(", {width} for `{name}`"));
        let parts: String = [of_eta].into_iter().chain(parts).collect();
        Err(Error::invalid(
            "prior",
            format!("has {width} coefficients, but the model has {needed}: {parts}"),
        ))
    }

    /// Fills the designs and the offsets of the records that hold data, which are the last.
    pub(super) fn pack(&self, records: &mut Records, observed: &Observed) {
        let Data { x, offset, predictors, .. } = &self.data;
        let first = records.rows - observed.active_rows().count();
        let at_offset = records.coefficients();
        let stride = records.start_of(1);
        records.fill_rows(first, observed.active_rows(), |row, set| {
            let mut copy = |predictor: usize, start: usize, sign: f64, matrix: &DMatrix<f64>| {
                for (k, entry) in matrix.row(row).iter().enumerate() {
                    set(predictor * stride + start + k, sign * entry);
                }
            };
            let mut singles = Vec::new();
            match self.response {
                Response::Number => {
                    copy(0, 0, 1.0, x);
                    singles.push((0, at_offset, offset[row]));
                }
                Response::Ordinal => {
                    let own = level(observed, row);
                    // The first predictor is a cut less eta, and the second is the gap down to the cut before.
                    let cut = x.ncols() + own.min(self.levels - 2);
                    copy(0, 0, -1.0, x);
                    singles.extend([(0, cut, 1.0), (0, at_offset, -offset[row])]);
                    if (1..self.levels - 1).contains(&own) {
                        singles.extend([(1, cut, 1.0), (1, cut - 1, -1.0)]);
                    }
                }
                Response::Categorical => {
                    let own = level(observed, row);
                    for (predictor, rival) in
                        (0..self.levels).filter(|&other| other != own).enumerate()
                    {
                        // The first level's predictor is 0.
                        for (level, sign) in
                            [(rival, 1.0), (own, -1.0)].into_iter().filter(|&(level, _)| level > 0)
                        {
                            copy(predictor, (level - 1) * x.ncols(), sign, x);
                        }
                        let sign = f64::from(rival > 0) - f64::from(own > 0);
                        singles.push((predictor, at_offset, sign * offset[row]));
                    }
                }
            }
            for (predictor, own) in (self.eta_predictors()..).zip(&self.parameters) {
                match own.design {
                    Some(index) => {
                        copy(predictor, own.coefficients.start, 1.0, &predictors[index].1)
                    }
                    None => singles.push((predictor, at_offset, own.at_value)),
                }
            }
            singles
                .into_iter()
                .for_each(|(predictor, k, value)| set(predictor * stride + k, value));
        });
        records.measure();
    }

    /// For each merged term, a coefficient for each row that has weight. Of the rows in which the term is the same,
    /// the first has the sum of their coefficients and the others have 0.
    pub(super) fn merged(&self, observed: &Observed) -> Vec<Vec<f64>> {
        let terms = self.form.merged_columns;
        let mut merged = vec![vec![0.0; observed.active_rows().count()]; terms.len()];
        let mut firsts: HashMap<Vec<u64>, usize> = HashMap::new();
        let mut coefficients = vec![0.0; terms.len()];
        let mut values = Vec::new();
        let mut key = Vec::new();
        for (index, row) in observed.active_rows().enumerate().take_while(|_| !terms.is_empty()) {
            observed.read(row, &mut values);
            (self.form.merged_coefficients)(&self.inputs, &values, &mut coefficients);
            for (term, columns) in terms.iter().enumerate() {
                key.clear();
                key.push(term as u64);
                key.extend(columns.iter().map(|&column| values[column].to_bits()));
                if self.response == Response::Ordinal {
                    key.push(values[LEVEL].to_bits());
                }
                for (_, z) in &self.data.predictors {
                    key.extend(z.row(row).iter().map(|entry| entry.to_bits()));
                }
                let first = firsts.get(&key).copied().unwrap_or(index);
                if first == index && firsts.len() < MOST_CLASSES {
                    firsts.insert(key.clone(), index);
                }
                merged[term][first] += coefficients[term];
            }
        }
        merged
    }
}

/// A row's level, counted from 0.
fn level(observed: &Observed, row: usize) -> usize {
    observed.column(LEVEL)[row] as usize - 1
}
