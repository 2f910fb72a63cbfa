//! The left side of a formula, as a family takes it.

use super::Remarks;
use super::factor::Factor;
use super::frame::{Frame, Values};
use crate::failure::Outcome;
use crate::formula::{Expression, mistake};
use crate::words::{listed, plain, quoted};

/// The response. Trials multiply the weights.
pub fn read(
    frame: &Frame,
    response: &Expression,
    is_binomial: bool,
    weights: &mut [f64],
    remarks: &mut Remarks,
) -> Outcome<Vec<f64>> {
    let y = match response.arguments_of("cbind")? {
        Some([successes, failures]) if is_binomial => shares(frame, successes, failures, weights)?,
        Some(_) => {
            return Err(mistake(
                response.place,
                "cbind(successes, failures) needs `--family binomial`",
            ));
        }
        None => match frame.values(response)? {
            Values::Numbers(y) => y,
            Values::Factor(factor)
                if !factor.is_explicit
                    && let Ok(y) = factor.truths() =>
            {
                y
            }
            Values::Factor(factor) => outcomes(frame, response, &factor, is_binomial, remarks)?,
        },
    };
    if let Some(row) = y.iter().position(|y| !(y * y).is_finite()) {
        return Err(frame.fault(row, response, "the response is too large: rescale it"));
    }
    if is_binomial && let Some(row) = y.iter().position(|y| !(0.0..=1.0).contains(y)) {
        let advice = "for counts write cbind(successes, failures), and for other codes a comparison such as `y == 2`";
        return Err(frame.fault(
            row,
            response,
            format!("the response is {}, but must be from 0 to 1: {advice}", y[row]),
        ));
    }
    // Shares are often saved to a few digits.
    let is_fractional = |(share, trials): (&f64, &f64)| {
        (share * trials - (share * trials).round()).abs() > 1e-3 * trials
    };
    if is_binomial && y.iter().zip(&*weights).any(is_fractional) {
        let warning = "the successes are not whole numbers; a share needs its number of trials as `--weights`";
        remarks.warnings.push(warning.to_owned());
    }
    Ok(y)
}

fn shares(
    frame: &Frame,
    successes: &Expression,
    failures: &Expression,
    weights: &mut [f64],
) -> Outcome<Vec<f64>> {
    let counts = frame.counts(successes)?.into_iter().zip(frame.counts(failures)?);
    let share = |((successes, failures), weight): ((f64, f64), &mut f64)| {
        *weight *= successes + failures;
        if successes > 0.0 { successes / (successes + failures) } else { 0.0 }
    };
    Ok(counts.zip(weights).map(share).collect())
}

fn outcomes(
    frame: &Frame,
    response: &Expression,
    factor: &Factor,
    is_binomial: bool,
    remarks: &mut Remarks,
) -> Outcome<Vec<f64>> {
    let Factor { levels, codes, .. } = factor;
    if !is_binomial {
        let problem = format!(
            "the response is a category, {}, but only `--family binomial` takes categories, and only two",
            quoted(&levels[codes[0]])
        );
        return Err(frame.fault(0, response, problem));
    }
    let [failure, success] = &levels[..] else {
        let mut counts = vec![0_usize; levels.len()];
        codes.iter().for_each(|&code| counts[code] += 1);
        let rarest = (0..codes.len()).min_by_key(|&row| counts[codes[row]]).unwrap_or(0);
        let problem = format!(
            "a text response needs two levels, but this one has {}: {}. To set one against the rest, write `{} == {}`",
            levels.len(),
            listed(levels),
            plain(&response.to_string()),
            quoted(&levels[0])
        );
        return Err(frame.fault(rarest, response, problem));
    };
    let name = plain(&response.to_string());
    remarks.notes.push(format!(
        "{name} counts {} as success, and {} as failure.",
        quoted(success),
        quoted(failure)
    ));
    Ok(codes.iter().map(|&code| code as f64).collect())
}
