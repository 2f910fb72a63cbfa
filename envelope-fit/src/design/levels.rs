//! A response whose values are levels, for an ordinal or a categorical family.

use super::factor::Factor;
use super::scope::{Scope, Values};
use super::spellings;
use crate::Remark;
use crate::error::Result;
use crate::formula::arithmetic::Variables;
use crate::formula::{Expression, Node};
use crate::words::{escaped, listed, quoted};
use envelope_rt::Response;

/// A response with more distinct values than this is surely a measurement.
const MOST_LEVELS: usize = 100;

/// Returns each row's level, counted from 1, and the levels that have any weight.
pub fn read(
    scope: Scope,
    response: &Expression,
    kind: Response,
    weights: &[f64],
    remarks: &mut Vec<Remark>,
) -> Result<(Vec<f64>, Vec<String>)> {
    let mut variable = response.clone();
    let mut is_listed = false;
    if let Node::Call(name, arguments) = &mut variable.node
        && ["ordered", "factor"].contains(&name.as_str())
    {
        *name = "factor".to_owned();
        is_listed = arguments.len() > 1;
    }
    let factor = match scope.values(&variable)? {
        Values::Numbers(numbers) => Factor::of_numbers(&numbers, scope.ranks()),
        Values::Factor(factor) => factor,
        Values::Columns(_) => Factor::of_numbers(&scope.numbers(response)?, scope.ranks()),
    };
    let mut totals = vec![0.0; factor.levels.len()];
    factor.codes().zip(weights).for_each(|(code, &weight)| totals[code] += weight);
    scope.ranks().add_up(&mut totals);
    let levels = factor.levels.iter().zip(totals).filter(|(_, total)| *total > 0.0);
    let levels: Vec<String> = levels.map(|(level, _)| level.clone()).collect();
    let name = escaped(&response.to_string());
    if !(2..=MOST_LEVELS).contains(&levels.len()) {
        let problem = match &levels[..] {
            [only] => format!(
                "{name} has only one level, {}, but this family needs two or more",
                quoted(only)
            ),
            _ => format!(
                "{name} has {} levels with any weight, but this family takes from 2 to {MOST_LEVELS}",
                levels.len()
            ),
        };
        return Err(scope.common_error(Some(0), response, problem));
    }
    remarks.extend(spellings::of_levels(response, &factor));
    remarks.extend(spellings::of_missing(response, &factor));
    let numbers: Option<Vec<f64>> = levels.iter().map(|level| level.parse().ok()).collect();
    let has_order = is_listed || numbers.is_some_and(|numbers| numbers.is_sorted());
    let all = listed(&levels);
    remarks.push(match kind {
        Response::Ordinal if has_order => Remark::note(format!("{name} has the levels {all}, in that order.")),
        Response::Ordinal => Remark::warning(format!(
            "the levels of {name} are taken in alphabetical order: {all}. To give their order, write ordered({name}, levels = c(\"lowest\", .., \"highest\"))"
        )),
        _ => Remark::note(format!("{name} has the levels {all}, and the first is the base.")),
    });
    Ok((factor.codes().map(|code| (code + 1) as f64).collect(), levels))
}
