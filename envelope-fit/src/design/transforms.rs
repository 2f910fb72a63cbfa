//! Functions that depend on a whole column. New rows get the constants of the data that were fitted.

use super::bases::{self, NaturalSpline};
use super::matrix::check_size;
use super::scope::Scope;
use crate::error::Result;
use crate::formula::arithmetic::{Variables, constant, constants};
use crate::formula::{Expression, MAX_COEFFICIENTS, Node, formula_error};
use crate::words::escaped;
use envelope_rt::nalgebra::DMatrix;

/// Beyond this degree, the polynomials are no longer orthogonal in floating point.
const HIGHEST_DEGREE: usize = 25;

impl Scope<'_> {
    /// Returns the constants of this call. As in R, they come from every row in which its argument has a value, even
    /// from one that the model does not use.
    fn learn(
        &self,
        call: &Expression,
        argument: &Expression,
        from_values: impl FnOnce(Vec<f64>) -> Result<Vec<f64>, &'static str>,
    ) -> Result<Vec<f64>> {
        let key = call.to_string();
        if let Some(known) = self.frame.learnt.borrow().constants.get(&key) {
            return Ok(known.clone());
        }
        // A fault in a row that is used deserves its own message.
        self.numbers(argument)?;
        let mut values = self.frame.in_every_row(argument)?;
        values.retain(|value| value.is_finite());
        if !self.ranks().is_alone() {
            values = self.ranks().gather(&values).concat();
        }
        let found =
            if values.is_empty() { Err("has no value in any row") } else { from_values(values) };
        let found = found.map_err(|problem| {
            self.common_error(Some(0), call, format!("{} {problem}", escaped(&key)))
        })?;
        self.frame.learnt.borrow_mut().constants.insert(key, found.clone());
        Ok(found)
    }

    /// Evaluates `mean(x)` or `sd(x)`.
    pub(super) fn moment(&self, call: &Expression, is_sd: bool) -> Result<Vec<f64>> {
        let [x, _] = call.matched(["x", "na.rm"], 1)?;
        let moment = |values: Vec<f64>| {
            Ok(vec![if is_sd { spread(&values, mean(&values)) } else { mean(&values) }])
        };
        Ok(vec![self.learn(call, &required(call, x)?, moment)?[0]; self.length()])
    }

    pub(super) fn scaled(&self, call: &Expression) -> Result<Vec<f64>> {
        let [x, centre, scale] = call.matched(["x", "center", "scale"], 3)?;
        let x = required(call, x)?;
        // `TRUE` asks for the data's own value, and `FALSE` for none.
        let given = |option: Option<Expression>, neutral: f64| match option {
            None | Some(Expression { node: Node::Truth(true), .. }) => Ok(None),
            Some(Expression { node: Node::Truth(false), .. }) => Ok(Some(neutral)),
            Some(number) => constant(&number).map(Some),
        };
        let centre = given(centre, 0.0)?;
        let scale = given(scale, 1.0)?;
        let learnt = self.learn(call, &x, |values| {
            let centre = centre.unwrap_or_else(|| mean(&values));
            let scale = scale.unwrap_or_else(|| spread(&values, centre));
            if scale.is_normal() {
                Ok(vec![centre, scale])
            } else {
                Err("has no spread to divide by")
            }
        })?;
        Ok(self.numbers(&x)?.into_iter().map(|x| (x - learnt[0]) / learnt[1]).collect())
    }

    pub(super) fn polynomials(&self, call: &Expression) -> Result<DMatrix<f64>> {
        let [x, degree, raw] = call.matched(["x", "degree", "raw"], 2)?;
        let x = required(call, x)?;
        let degree = degree.map_or(Ok(1), |degree| whole_number(&degree, 1, HIGHEST_DEGREE))?;
        if is_set(raw)? {
            return self
                .columns(&x, degree, |x| (1..=degree).map(|power| x.powi(power as i32)).collect());
        }
        let recurrence = self.learn(call, &x, |values| {
            let mut distinct = values.clone();
            distinct.sort_by(f64::total_cmp);
            distinct.dedup();
            if distinct.len() <= degree {
                return Err("needs more different values than its degree");
            }
            let recurrence = bases::recurrence(&values, degree);
            let are_usable = recurrence.iter().step_by(2).all(|length| length.is_normal());
            if are_usable {
                Ok(recurrence)
            } else {
                Err("has values that are too large or too small: rescale them")
            }
        })?;
        self.columns(&x, degree, |x| bases::polynomials(&recurrence, x))
    }

    pub(super) fn splines(&self, call: &Expression) -> Result<DMatrix<f64>> {
        let [x, df, inner, intercept, outer] =
            call.matched(["x", "df", "knots", "intercept", "Boundary.knots"], 5)?;
        let x = required(call, x)?;
        let has_intercept = is_set(intercept)?;
        let least = 1 + usize::from(has_intercept);
        let df = df.map_or(Ok(least), |df| whole_number(&df, least, MAX_COEFFICIENTS))?;
        let inner = inner.as_ref().map(constants).transpose()?;
        let outer = outer.as_ref().map(constants).transpose()?;
        let knots = self.learn(call, &x, |mut values| {
            values.sort_by(f64::total_cmp);
            let [low, high] = match outer.as_deref() {
                None => [values[0], values[values.len() - 1]],
                Some(&[one, other]) => [one.min(other), one.max(other)],
                Some(_) => return Err("needs two `Boundary.knots`"),
            };
            values.retain(|value| (low..=high).contains(value));
            if values.is_empty() || low == high {
                return Err("has no range of values between its outer knots");
            }
            let pieces = df + 1 - least;
            let at_quantile = |index: usize| bases::quantile(&values, index as f64 / pieces as f64);
            let mut inner = inner.unwrap_or_else(|| (1..pieces).map(at_quantile).collect());
            inner.sort_by(f64::total_cmp);
            if inner.iter().any(|&knot| knot <= low || knot >= high) {
                return Err("has an inner knot that is not between the outer ones: lower `df`, or give other `knots`");
            }
            Ok([&[low], &inner[..], &[high]].concat())
        })?;
        let spline = NaturalSpline::new(&knots, has_intercept);
        self.columns(&x, knots.len() - 2 + least, |x| spline.at(x))
    }

    fn columns(
        &self,
        x: &Expression,
        width: usize,
        at: impl Fn(f64) -> Vec<f64>,
    ) -> Result<DMatrix<f64>> {
        check_size(self.length(), width, "coefficients")?;
        Ok(DMatrix::from_row_iterator(
            self.length(),
            width,
            self.numbers(x)?.into_iter().flat_map(at),
        ))
    }
}

fn mean(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

fn spread(values: &[f64], centre: f64) -> f64 {
    (values.iter().map(|value| (value - centre).powi(2)).sum::<f64>()
        / (values.len() - 1).max(1) as f64)
        .sqrt()
}

fn required(call: &Expression, argument: Option<Expression>) -> Result<Expression> {
    argument.ok_or_else(|| formula_error(call.place, "this needs a column as its first argument"))
}

fn is_set(switch: Option<Expression>) -> Result<bool> {
    switch.map_or(Ok(false), |switch| Ok(constant(&switch)? != 0.0))
}

fn whole_number(argument: &Expression, least: usize, most: usize) -> Result<usize> {
    let number = constant(argument)
        .ok()
        .filter(|own| own.fract() == 0.0 && (least as f64..=most as f64).contains(own));
    let mistake =
        || formula_error(argument.place, format!("expected a whole number from {least} to {most}"));
    number.map(|number| number as usize).ok_or_else(mistake)
}
