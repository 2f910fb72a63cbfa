//! The design matrix of a formula's terms, with R's contrasts, order and names.

use super::factor::Factor;
use super::scope::{Scope, Values};
use super::spellings;
use super::spread::first_distinct;
use crate::Remark;
use crate::error::{Error, Result};
use crate::formula::arithmetic::Variables;
use crate::formula::{Expression, MAX_COEFFICIENTS, Term, Terms};
use crate::table::resembles_number;
use crate::words::{escaped, listed, quoted};
use envelope_rt::nalgebra::DMatrix;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

/// The limit on rows times coefficients. It makes 1 GiB, of which a fit holds up to three copies.
const MAX_ENTRIES: usize = 1 << 27;
/// Text with no more levels than this is taken for categories, whatever they look like.
const FEW_LEVELS: usize = 5;

pub struct DesignMatrix {
    pub names: Vec<String>,
    pub x: DMatrix<f64>,
    /// For each column, the variables in it that do more than pick out rows. `x` and `g:x` have the same.
    pub covariates: Vec<Vec<usize>>,
    pub has_intercept: bool,
}

impl DesignMatrix {
    pub const INTERCEPT: &str = "(Intercept)";

    pub fn intercept(rows: usize) -> Self {
        DesignMatrix {
            names: vec![Self::INTERCEPT.to_owned()],
            x: DMatrix::repeat(rows, 1, 1.0),
            covariates: vec![Vec::new()],
            has_intercept: true,
        }
    }

    pub fn column(&self, k: usize) -> &[f64] {
        &self.x.as_slice()[k * self.x.nrows()..][..self.x.nrows()]
    }
}

/// Numbers are computed again for each column, since keeping them would take another copy of the design.
enum Coding {
    Numbers { has_one_nonzero_value: bool },
    Columns(DMatrix<f64>),
    Factor(Factor),
}

/// A variable's part in one term, and which of its levels or its own columns the term takes.
struct Part<'a> {
    index: usize,
    coding: &'a Coding,
    levels: Range<usize>,
}

pub fn build(scope: Scope, terms: &Terms, remarks: &mut Vec<Remark>) -> Result<DesignMatrix> {
    let rows = scope.rows.len();
    let used: BTreeSet<usize> = terms.terms.iter().flatten().copied().collect();
    check_size(rows, used.len(), "variables")?;
    let mut codings = BTreeMap::new();
    let mut held = 0;
    for index in used {
        let variable = &terms.variables[index];
        let coding = match scope.values(variable)? {
            Values::Numbers(numbers) => {
                let nonzero = numbers.into_iter().filter(|&number| number != 0.0);
                Coding::Numbers {
                    has_one_nonzero_value: first_distinct(nonzero, 2, scope.ranks()).len() < 2,
                }
            }
            Values::Columns(columns) => {
                held += columns.ncols();
                check_size(rows, held, "coefficients")?;
                Coding::Columns(columns)
            }
            Values::Factor(mut factor) => {
                scope.keep_levels(variable.to_string(), variable, &mut factor)?;
                if !scope.frame.is_new {
                    check_levels(scope, variable, &factor, remarks)?;
                }
                Coding::Factor(factor)
            }
        };
        codings.insert(index, coding);
    }
    let is_of_numbers = |nest: &Term| {
        nest.iter().all(|index| matches!(codings.get(index), Some(Coding::Numbers { .. })))
    };
    if terms.nests.iter().any(is_of_numbers) && !scope.frame.is_new {
        remarks.push(Remark::warning(
            "in a formula, a/b means a + a:b, and does not divide: for a ratio write I(a/b)",
        ));
    }
    let parts = coded(terms, &codings);
    let width_of = |term: &Vec<Part>| {
        term.iter().fold(1, |width: usize, part| width.saturating_mul(part.levels.len()))
    };
    let width = parts.iter().map(width_of).fold(0, usize::saturating_add);
    check_size(rows, width, "coefficients")?;

    let mut x = DMatrix::repeat(rows, width, 1.0);
    let mut names = Vec::new();
    let mut covariates = Vec::new();
    for term in &parts {
        for mut rest in 0..width_of(term) {
            let mut own_covariates = Vec::new();
            let mut column = x.column_mut(names.len());
            let mut pieces = Vec::new();
            for Part { index, coding, levels } in term {
                let variable = &terms.variables[*index];
                // The first variable's levels vary fastest.
                let level = levels.start + rest % levels.len();
                rest /= levels.len();
                match coding {
                    Coding::Columns(columns) => {
                        column.component_mul_assign(&columns.column(level));
                        own_covariates.push(index + level * terms.variables.len());
                        let number = if columns.ncols() > 1 {
                            (level + 1).to_string()
                        } else {
                            String::new()
                        };
                        pieces.push(format!("{variable}{number}"));
                    }
                    Coding::Numbers { has_one_nonzero_value } => {
                        own_covariates.extend((!has_one_nonzero_value).then_some(*index));
                        let numbers = scope.numbers(variable)?;
                        column.iter_mut().zip(numbers).for_each(|(entry, number)| *entry *= number);
                        pieces.push(variable.to_string());
                    }
                    Coding::Factor(factor) => {
                        column
                            .iter_mut()
                            .zip(factor.codes())
                            .for_each(|(entry, code)| *entry *= f64::from(code == level));
                        pieces.push(format!("{variable}{}", factor.levels[level]));
                    }
                }
            }
            let name =
                if term.is_empty() { DesignMatrix::INTERCEPT.to_owned() } else { pieces.join(":") };
            if let Some(row) = column.iter().position(|entry| !(entry * entry).is_finite()) {
                return Err(scope.error_at(
                    row,
                    &terms.variables[term[0].index],
                    format!("{} is too large: rescale it", quoted(&name)),
                ));
            }
            names.push(name);
            covariates.push(own_covariates);
        }
    }
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::data(format!(
            "two coefficients would be named {}: rename a column",
            quoted(name)
        ))),
        None => Ok(DesignMatrix { names, x, covariates, has_intercept: terms.has_intercept }),
    }
}

/// Chooses the levels of each term that get a column. The intercept is the term without parts. Where
/// there is none, the first factor keeps all its levels.
fn coded<'a>(terms: &Terms, codings: &'a BTreeMap<usize, Coding>) -> Vec<Vec<Part<'a>>> {
    let mut has_constant = terms.has_intercept;
    let mut part = |term: usize, index: usize| {
        let levels = match &codings[&index] {
            Coding::Numbers { .. } => 0..1,
            Coding::Columns(columns) => 0..columns.ncols(),
            Coding::Factor(factor) => {
                let drops_first =
                    std::mem::replace(&mut has_constant, true) && terms.has_margin(term, index);
                usize::from(drops_first)..factor.levels.len()
            }
        };
        Part { index, coding: &codings[&index], levels }
    };
    let others = terms
        .terms
        .iter()
        .enumerate()
        .map(|(term, own)| own.iter().map(|&index| part(term, index)).collect());
    terms.has_intercept.then(Vec::new).into_iter().chain(others).collect()
}

pub fn check_size(rows: usize, width: usize, unit: &str) -> Result<()> {
    if width > MAX_COEFFICIENTS {
        let count = if width == usize::MAX { "over 1e19".to_owned() } else { width.to_string() };
        return Err(Error::data(format!(
            "the model has {count} {unit}, but may have at most {MAX_COEFFICIENTS}"
        )));
    }
    if rows.saturating_mul(width) > MAX_ENTRIES {
        return Err(Error::data(format!(
            "{rows} rows times {width} {unit} is past the limit of {MAX_ENTRIES} entries"
        )));
    }
    Ok(())
}

fn check_levels(
    scope: Scope,
    variable: &Expression,
    factor: &Factor,
    remarks: &mut Vec<Remark>,
) -> Result<()> {
    let name = escaped(&variable.to_string());
    let Factor { levels, is_explicit, .. } = factor;
    let count = levels.len();
    let refusal =
        |problem: String| Err(scope.common_error(Some(0), variable, format!("{name} {problem}")));
    if count == 1 {
        return refusal(format!(
            "is {} in every row that is used, but a factor needs two levels",
            quoted(&levels[0])
        ));
    }
    if count > MAX_COEFFICIENTS {
        return refusal(format!(
            "has {count} levels, but a model may have at most {MAX_COEFFICIENTS} coefficients"
        ));
    }
    let are_many = !is_explicit && count > FEW_LEVELS;
    if are_many && let Some(unit) = shared_unit(levels) {
        return refusal(format!(
            "holds numbers with the unit {}: save them without it, or write factor({name}) if they are categories",
            quoted(unit)
        ));
    }
    // Text that differs in over two thirds of the rows is probably names or dates.
    let rows = scope.ranks().total(scope.rows.len());
    if are_many && 3 * count > 2 * rows {
        return refusal(format!(
            "is text, such as {}, with {count} different values in {rows} rows: leave it out, or write factor({name}) if each needs a coefficient",
            quoted(factor.example())
        ));
    }
    remarks.push(Remark::note(format!("{name} has the levels {}.", listed(levels))));
    remarks.extend(spellings::of_missing(variable, factor));
    remarks.extend(spellings::of_levels(variable, factor));
    Ok(())
}

/// Returns the unit that follows the number in each level, if it is the same in all.
fn shared_unit(levels: &[String]) -> Option<&str> {
    let is_in_number = |c: char| c.is_ascii_digit() || "+-., ".contains(c);
    let mut units = levels.iter().map(|level| {
        let (number, unit) = level.split_at(level.find(|c| !is_in_number(c))?);
        resembles_number(number).then_some(unit)
    });
    units.next()?.filter(|&first| units.all(|unit| unit == Some(first)))
}
