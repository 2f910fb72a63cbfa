//! What a model keeps of its file: where its rows came from, and how to read new rows the same way.

use super::frame::{Frame, Learnt};
use super::matrix::{self, DesignMatrix};
use super::roles::Roles;
use super::scope::Scope;
use super::survival::{CENSORED, EVENT};
use super::{Design, spellings};
use crate::centring::Centring;
use crate::error::Result;
use crate::formula::arithmetic::Variables;
use crate::formula::{Expression, Node};
use crate::words::{counted, escaped};
use crate::{Remark, Sheet};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, FamilyInfo, Response};
use std::collections::BTreeSet;
use std::hash::Hasher;

pub struct Recipe {
    pub family: FamilyInfo,
    roles: Roles,
    learnt: Learnt,
    /// The names of the free parameters, in the order of their matrices.
    free: Vec<&'static str>,
    /// The weight or the trials of a new observation, if they matter.
    size: Option<Expression>,
    is_binomial: bool,
    pub lines: Vec<usize>,
    pub levels: Vec<String>,
    /// How many identical rows each stands for, if a binomial model's weights say so.
    pub frequencies: Option<DVector<f64>>,
    pub digest: u64,
}

/// The rows of a sheet that are to be predicted. [`Regression::new_rows`](crate::Regression::new_rows) makes them.
#[derive(Clone, Debug)]
pub struct NewRows {
    data: Data,
    lines: Vec<usize>,
    /// The lines of the rows that have every value.
    pub(crate) complete: Vec<usize>,
}

impl NewRows {
    /// Returns the line in the file of each row, whether or not it has a missing value.
    pub fn lines(&self) -> &[usize] {
        &self.lines
    }

    /// Returns the rows that have every value, centred as the model's are, for
    /// [`Predictive::at`](envelope_rt::Predictive::at).
    pub fn centred_data(&self) -> &Data {
        &self.data
    }
}

impl Recipe {
    pub fn of(design: &Design) -> Recipe {
        let Design { family, trials, weights, sources, .. } = design;
        let is_binomial = design.specification.is_binomial(family);
        let size = match sources.roles.response.call() {
            Some(("cbind", [successes, failures])) => Some(total(successes, failures)),
            _ if is_binomial && trials.is_none() => None,
            _ => sources.roles.weights.clone(),
        };
        // With a parameter such as the beta-binomial's, many rows of few trials differ from one row of them all.
        let has_frequencies =
            is_binomial && sources.roles.weights.is_some() && family.parameters().next().is_none();
        let frequency = |row: usize, _| match trials {
            Some(trials) if trials[row] > 0.0 => weights[row] / trials[row],
            _ => weights[row],
        };
        let frequencies = has_frequencies.then(|| DVector::from_fn(weights.len(), frequency));
        Recipe {
            family: *family,
            roles: sources.roles.clone(),
            learnt: sources.frame.learnt.borrow().clone(),
            free: design.parameters.iter().map(|own| own.name).collect(),
            size: size.filter(|_| family.predicts_from("wt") && !design.specification.is_quasi),
            is_binomial,
            lines: sources.frame.rows.iter().map(|&row| sources.frame.table.lines[row]).collect(),
            levels: design.levels.clone(),
            digest: digest(design, is_binomial, frequencies.as_ref()),
            frequencies,
        }
    }

    pub fn new_rows(
        &self,
        sheet: Sheet,
        centrings: &[Centring],
        remarks: &mut Vec<Remark>,
    ) -> Result<NewRows> {
        let observed = Vec::from_iter(
            self.roles.observed.iter().filter(|(name, _)| self.family.predicts_from(name)),
        );
        let needed = || self.roles.predictors().chain(observed.iter().map(|(_, source)| source));
        let names: BTreeSet<&str> =
            needed().flat_map(Expression::names).map(|(name, _)| name).collect();
        let optional = self.size.iter().flat_map(Expression::names).map(|(name, _)| name);
        let table =
            sheet.into_table(&Vec::from_iter(names.iter().copied().chain(optional)), remarks)?;
        let frame = Frame::of_new_rows(table, &names, self.learnt.clone())?;
        let scope = frame.scope();
        for expression in needed() {
            remarks.extend(spellings::of_comparisons(scope, expression)?);
        }
        let mut centred = |terms: Option<_>, centring: &Centring| -> Result<DMatrix<f64>> {
            let matrix = terms.map(|terms| matrix::build(scope, terms, remarks)).transpose()?;
            let mut x = matrix.unwrap_or_else(|| DesignMatrix::intercept(scope.length())).x;
            centring.centre(&mut x);
            Ok(x)
        };
        let x = centred(Some(&self.roles.terms), &centrings[0])?;
        let x = if self.family.response() == Response::Ordinal { x.remove_column(0) } else { x };
        let mut data = Data::unobserved(x).offset(super::offsets(scope, &self.roles.terms)?.into());
        for (&name, centring) in self.free.iter().zip(&centrings[1..]) {
            let terms = self
                .roles
                .parameters
                .iter()
                .find(|(known, _)| *known == name)
                .map(|(_, terms)| terms);
            data = data.predictor(name, centred(terms, centring)?);
        }
        for (name, source) in &observed {
            data = data.column(*name, scope.numbers(source)?.into());
        }
        if let Some(size) = &self.size {
            data = data.weights(self.sizes(scope, size, remarks)?.into());
        }
        let mut lines = [frame.table.lines.clone(), frame.table.lines_of_empty_rows()].concat();
        lines.sort_unstable();
        Ok(NewRows {
            data,
            lines,
            complete: frame.rows.iter().map(|&row| frame.table.lines[row]).collect(),
        })
    }

    /// The expected response does not depend on these, so a row that lacks them gets 1.
    fn sizes(
        &self,
        scope: Scope,
        size: &Expression,
        remarks: &mut Vec<Remark>,
    ) -> Result<Vec<f64>> {
        let is_given = size.names().iter().all(|(name, _)| scope.frame.column(name).is_ok());
        let sizes = match is_given {
            true => Scope { is_strict: false, ..scope }.counts(size)?,
            false => vec![f64::NAN; scope.length()],
        };
        let lacking = sizes.iter().filter(|size| !size.is_normal()).count();
        if lacking > 0 {
            let finding = format!(
                "{} gives no {} in {}",
                scope.frame.table.file,
                escaped(&size.to_string()),
                counted(lacking, "row")
            );
            remarks.push(match self.is_binomial {
                true => Remark::note(format!("{finding}, where a new observation is therefore of one trial.")),
                false => Remark::warning(format!("{finding}, where the interval of a new observation is therefore for a weight of 1")),
            });
        }
        Ok(sizes.into_iter().map(|size| if size.is_normal() { size } else { 1.0 }).collect())
    }
}

/// The trials of `cbind(successes, failures)`. Where the failures are `n - successes`, new rows need only `n`.
fn total(successes: &Expression, failures: &Expression) -> Expression {
    match failures.operands()[..] {
        [trials, taken]
            if failures.operator() == Some('-') && taken.to_string() == successes.to_string() =>
        {
            trials.clone()
        }
        _ => Expression {
            node: Node::Chain(Box::new(successes.clone()), vec![('+', failures.clone())]),
            ..*successes
        },
    }
}

/// Hashes what a likelihood is the probability of: each row's position, response, censoring, trials and frequency.
/// Saved results hold this number, so its method must not change.
fn digest(design: &Design, is_binomial: bool, frequencies: Option<&DVector<f64>>) -> u64 {
    let column = |wanted| {
        let mut columns = design.sources.roles.observed.iter().zip(&design.observed);
        columns.find(|((name, _), _)| *name == wanted).map(|(_, values)| values)
    };
    let [events, censored] = [EVENT, CENSORED].map(column);
    let mut hasher = fnv::FnvHasher::default();
    for (row, &position) in
        design.sources.frame.rows.iter().enumerate().filter(|&(row, _)| design.weights[row] > 0.0)
    {
        let side = censored.map_or(0.0, |own| -own[row]) + events.map_or(0.0, |own| 1.0 - own[row]);
        let weight = design.weights[row];
        let frequency = match frequencies {
            Some(frequencies) => frequencies[row],
            None if design.family.weights_are_frequencies() => weight,
            None => 1.0,
        };
        let trials = if is_binomial { weight / frequency } else { 1.0 };
        // The order of the levels is the model's choice. Two levels count from 0, as a binomial response does.
        let y = match &design.levels[..] {
            [] => design.y[row],
            [_, _] => design.y[row] - 1.0,
            levels => {
                let level = &levels[design.y[row] as usize - 1];
                level.parse().unwrap_or_else(|_| {
                    hasher.write(level.as_bytes());
                    0.0
                })
            }
        };
        for number in [position as f64, y, side, trials, frequency] {
            // Adding 0 turns -0 into 0, and fewer digits hide the last one, in which systems' logarithms differ.
            hasher.write(&((number + 0.0).to_bits().wrapping_add(1 << 15) >> 16).to_le_bytes());
        }
    }
    hasher.finish()
}
