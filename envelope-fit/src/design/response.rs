//! The left side of a formula, as a family takes it.

use super::factor::Factor;
use super::scope::{Scope, Values};
use super::{levels, spellings};
use crate::error::Result;
use crate::formula::arithmetic::Variables;
use crate::formula::{Expression, formula_error};
use crate::message::{Message, Setting};
use crate::words::{escaped, listed, quoted};
use crate::{Remark, Specification};
use envelope_rt::{FamilyInfo, Response};

/// Shares are often saved to a few digits, so one this close to a whole count is taken for it.
const SHARE_TOLERANCE: f64 = 1e-3;

pub struct Outcomes {
    pub y: Vec<f64>,
    /// The trials behind each binomial share. `None` if the rows are single outcomes.
    pub trials: Option<Vec<f64>>,
    /// The levels of an ordinal or a categorical response.
    pub levels: Vec<String>,
}

/// Codes the response as numbers. The trials of `cbind` are multiplied into the weights.
pub fn read(
    scope: Scope,
    response: &Expression,
    specification: &Specification,
    family: &FamilyInfo,
    weights: &mut [f64],
    remarks: &mut Vec<Remark>,
) -> Result<Outcomes> {
    if family.response() != Response::Number {
        let (y, levels) = levels::read(scope, response, family.response(), weights, remarks)?;
        return Ok(Outcomes { y, trials: None, levels });
    }
    let is_binomial = specification.is_binomial(family);
    let ranks = scope.ranks();
    let mut trials = None;
    let y = match response.arguments_of("cbind")? {
        // Many rows of few trials are then another model than one row of them all.
        Some(_)
            if is_binomial
                && family.parameters().next().is_some()
                && ranks.any(weights.iter().any(|&weight| weight != 0.0 && weight != 1.0)) =>
        {
            let problem = format!(
                "the family {} takes no frequencies beside cbind(): repeat the rows, and drop ",
                family.name()
            );
            return Err(formula_error(response.place, Message::from(problem) + Setting::Weights));
        }
        Some([successes, failures]) if is_binomial => {
            let (shares, totals) = shares(scope, successes, failures)?;
            weights.iter_mut().zip(&totals).for_each(|(weight, total)| *weight *= total);
            trials = Some(totals);
            shares
        }
        Some(_) => {
            let problem = Message::from("cbind(successes, failures) needs ");
            return Err(formula_error(response.place, problem + Setting::BinomialResponse));
        }
        None => match scope.values(response)? {
            Values::Numbers(y) => y,
            Values::Columns(_) => scope.numbers(response)?,
            Values::Factor(factor)
                if !factor.is_explicit
                    && let truths = factor.truths()
                    && ranks.all(truths.is_ok())
                    && let Ok(y) = truths =>
            {
                y
            }
            Values::Factor(factor) => outcomes(scope, response, &factor, is_binomial, remarks)?,
        },
    };
    if let Some(row) = y.iter().position(|y| !(y * y).is_finite()) {
        return Err(scope.error_at(row, response, "the response is too large: rescale it"));
    }
    if is_binomial && let Some(row) = y.iter().position(|y| !(0.0..=1.0).contains(y)) {
        let advice = "for counts write cbind(successes, failures), and for other codes a comparison such as `y == 2`";
        return Err(scope.error_at(
            row,
            response,
            format!("the response is {}, but must be from 0 to 1: {advice}", y[row]),
        ));
    }
    let is_fractional = |(share, trials): (&f64, &f64)| {
        (share * trials - (share * trials).round()).abs() > SHARE_TOLERANCE * trials
    };
    if is_binomial
        && !specification.is_quasi
        && ranks.any(y.iter().zip(&*weights).any(is_fractional))
    {
        let warning = "the successes are not whole numbers; a share needs its number of trials as ";
        remarks.push(Remark::warning(Message::from(warning) + Setting::Weights));
    }
    // A share's weight is its number of trials. If every response is 0 or 1, a weight counts
    // identical rows instead.
    if is_binomial && trials.is_none() && ranks.any(y.iter().any(|y| y.fract() != 0.0)) {
        trials = Some(weights.to_vec());
    }
    Ok(Outcomes { y, trials, levels: Vec::new() })
}

/// Returns each row's share of successes, and its trials.
fn shares(
    scope: Scope,
    successes: &Expression,
    failures: &Expression,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let counts = scope.counts(successes)?.into_iter().zip(scope.counts(failures)?);
    let share = |(successes, failures): (f64, f64)| {
        let trials = successes + failures;
        (if successes > 0.0 { successes / trials } else { 0.0 }, trials)
    };
    Ok(counts.map(share).unzip())
}

fn outcomes(
    scope: Scope,
    response: &Expression,
    factor: &Factor,
    is_binomial: bool,
    remarks: &mut Vec<Remark>,
) -> Result<Vec<f64>> {
    let levels = &factor.levels;
    if !is_binomial {
        let example = quoted(factor.example());
        let problem = Message::from(format!(
            "the response is a category, {example}, which this family does not take: "
        )) + Setting::BinomialResponse
            + " takes two categories, and "
            + Setting::Family("ordinal")
            + " or "
            + Setting::Family("categorical")
            + " more";
        return Err(scope.common_error(Some(0), response, problem));
    }
    remarks.extend(spellings::of_levels(response, factor));
    let [failure, success] = &levels[..] else {
        let mut counts = vec![0.0; levels.len()];
        factor.codes().for_each(|code| counts[code] += 1.0);
        scope.ranks().add_up(&mut counts);
        let fewest = counts.iter().copied().fold(f64::INFINITY, f64::min);
        let rarest = factor.codes().position(|code| counts[code] == fewest);
        let problem = format!(
            "a text response needs two levels, but this one has {}: {}. To set one against the rest, write `{} == {}`",
            levels.len(),
            listed(levels),
            escaped(&response.to_string()),
            quoted(&levels[0])
        );
        return Err(scope.common_error(rarest, response, problem));
    };
    let name = escaped(&response.to_string());
    remarks.push(Remark::note(format!(
        "{name} counts {} as success, and {} as failure.",
        quoted(success),
        quoted(failure)
    )));
    Ok(factor.codes().map(|code| code as f64).collect())
}
