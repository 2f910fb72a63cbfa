//! What each of a table's columns is used for.

use super::survival::Survival;
use crate::Specification;
use crate::error::{Error, Result};
use crate::formula::{self, Expression, Node, Terms};
use crate::message::{Message, Setting};
use crate::table::Table;
use crate::words::{composed, quoted};
use envelope_rt::{FamilyInfo, Response};
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

/// The expressions that give each part of a model.
#[derive(Clone)]
pub struct Roles {
    pub response: Expression,
    pub survival: Option<Survival>,
    pub terms: Terms,
    /// The terms of each parameter that has a formula.
    pub parameters: Vec<(&'static str, Terms)>,
    pub weights: Option<Expression>,
    /// The family's further columns, each after its name in the declaration.
    pub observed: Vec<(&'static str, Expression)>,
}

/// Lists the names that the header is expected to hold.
pub fn wanted_names<'a>(specification: &'a Specification, family: &FamilyInfo) -> Vec<&'a str> {
    let further = specification.predictors.iter().flat_map(|(_, own)| own.predictor_names());
    let further = further.chain(specification.subset.iter().flat_map(Expression::names));
    let in_formula = specification.formula.names().into_iter().chain(further).map(|(name, _)| name);
    let observed = family.columns().map(|name| specification.source_of(name));
    in_formula.chain(specification.weights.as_deref()).chain(observed).collect()
}

impl Roles {
    pub fn new(table: &Table, specification: &Specification, family: &FamilyInfo) -> Result<Self> {
        let formula = &specification.formula;
        let survival = Survival::of(specification, family)?;
        for (name, place) in formula.names() {
            table.find(name).map_err(|problem| {
                Error::data(format!("in the formula, at character {place}: {problem}"))
            })?;
        }
        let weights = specification.weights.as_deref();
        let weights = weights.map(|source| resolve(table, given(Setting::Weights), source));
        let weights = weights.transpose()?;
        let mut observed = Vec::new();
        for name in family.columns() {
            if let Some(own) = survival.as_ref().filter(|own| own.column == name) {
                observed.push((name, own.event.clone()));
                continue;
            }
            let setting = Setting::Column { name, example: None };
            let source = specification.source_of(name);
            let context = if source == name { by_default(name, setting) } else { given(setting) };
            observed.push((name, resolve(table, context, source)?));
        }

        // A `.` stands for the columns that have no other use. They are listed only if there is one,
        // because a column without a name is otherwise no error.
        let outside = observed.iter().map(|(_, source)| source).chain(&weights);
        let taken: HashSet<&str> = outside
            .chain([&formula.response])
            .flat_map(Expression::names)
            .map(|(name, _)| name)
            .collect();
        let others = LazyCell::new(|| {
            Ok(table.names()?.into_iter().filter(|name| !taken.contains(name.as_str())).collect())
        });
        let mut terms = formula.terms(&|| others.clone())?;
        // The cuts are an ordinal model's intercepts, so its factors always lose their first level.
        terms.has_intercept |= family.response() == Response::Ordinal;
        let mut parameters = Vec::new();
        for name in family.parameters() {
            let Some((_, own)) = specification.predictors.iter().find(|(known, _)| known == name)
            else {
                continue;
            };
            for (column, place) in own.predictor_names() {
                table.find(column).map_err(|problem| {
                    Error::data(format!(
                        "in the formula of {name}, at character {place}: {problem}"
                    ))
                })?;
            }
            let terms = own.with_response(formula).terms(&|| others.clone())?;
            if !terms.offsets.is_empty() {
                return Err(Error::usage(format!(
                    "the formula of {name} has an offset(), which only the first formula may have"
                )));
            }
            parameters.push((name, terms));
        }
        let response = survival.as_ref().map_or(&formula.response, |own| &own.time).clone();
        Ok(Roles { response, survival, terms, parameters, weights, observed })
    }

    /// Lists the variables and the offsets of every formula.
    pub fn predictors(&self) -> impl Iterator<Item = &Expression> {
        let all = [&self.terms].into_iter().chain(self.parameters.iter().map(|(_, terms)| terms));
        all.flat_map(|terms| {
            let used: BTreeSet<usize> = terms.terms.iter().flatten().copied().collect();
            used.into_iter().map(|index| &terms.variables[index])
        })
        .chain(&self.terms.offsets)
    }

    /// Lists every expression that the model evaluates.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.predictors()
            .chain(&self.weights)
            .chain(self.observed.iter().map(|(_, source)| source))
            .chain([&self.response])
    }

    /// Finds the positions of the columns that the model reads.
    pub fn used_columns(&self, table: &Table) -> Result<BTreeSet<usize>> {
        let names = self.expressions().flat_map(Expression::names);
        names.map(|(name, _)| table.find(name).map_err(Error::data)).collect()
    }
}

/// Opens an error about a column that the user named.
fn given(setting: Setting) -> Message {
    Message::from("for ") + setting + ", "
}

/// Opens an error about a column that only the family's declaration names.
fn by_default(name: &str, setting: Setting) -> Message {
    let need =
        format!("the family reads the column {}, unless you name another with ", quoted(name));
    let constant = if name == "event" { ", or give 1 there if no time is censored" } else { "" };
    Message::from(need) + setting + constant + "; "
}

/// Reads a setting's text as the name of a column, or else as arithmetic on columns. An error
/// starts with the `context`.
fn resolve(table: &Table, context: Message, source: &str) -> Result<Expression> {
    let reads_columns = |value: &Expression| {
        let names = value.names();
        let is_constant = matches!(value.node, Node::Number(_));
        (is_constant || !names.is_empty()) && names.iter().all(|(name, _)| table.find(name).is_ok())
    };
    match table.find(source) {
        Ok(_) => Ok(Expression { node: Node::Name(composed(source).into_owned()), place: 1 }),
        Err(problem) => formula::value(source, &[])
            .ok()
            .filter(reads_columns)
            .ok_or_else(|| Error::data(context + problem)),
    }
}
