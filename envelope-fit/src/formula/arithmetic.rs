//! Evaluates arithmetic and logic on named lists of numbers, such as a table's columns or a posterior's draws.
//!
//! Truths are 0 and 1, and NaN stands for a missing value, which passes through as `NA` does in R.

use super::syntax::COMPARISONS;
use super::{Expression, Node, formula_error};
use crate::error::Result;
use crate::words::{quoted, suggestion};
use envelope_rt::nmath::{plogis, pnorm5};

type Function = fn(f64) -> f64;

const FUNCTIONS: [(&str, Function); 10] = [
    ("abs", f64::abs),
    ("log", f64::ln),
    ("log2", f64::log2),
    ("log10", f64::log10),
    ("log1p", f64::ln_1p),
    ("exp", f64::exp),
    ("sqrt", f64::sqrt),
    ("plogis", |x| plogis(x, 0.0, 1.0, true, false)),
    ("pnorm", |x| pnorm5(x, 0.0, 1.0, true, false)),
    ("I", std::convert::identity),
];
/// The most numbers in a list such as `c(1, 5:9)`.
const LONGEST_LIST: usize = 100_000;

/// What the names in an expression stand for.
pub trait Variables {
    fn length(&self) -> usize;

    /// Evaluates a name, or anything else that needs more than its operands' numbers. It gives `None` for the rest.
    fn look_up(&self, expression: &Expression) -> Result<Option<Vec<f64>>>;

    /// Sees the values of each part of an expression, and may refuse them.
    fn check(&self, expression: &Expression, values: &[f64]) -> Result<()>;

    /// The functions that only these variables have, for the advice on an unknown one.
    fn functions(&self) -> &[&str] {
        &[]
    }

    fn numbers(&self, expression: &Expression) -> Result<Vec<f64>> {
        let values = match self.look_up(expression)? {
            Some(values) => values,
            None => compute(self, expression)?,
        };
        self.check(expression, &values).map(|()| values)
    }
}

fn compute(variables: &(impl Variables + ?Sized), expression: &Expression) -> Result<Vec<f64>> {
    let mistake = |problem: &str| Err(formula_error(expression.place, problem));
    let mapped = |inner, function: Function| {
        Ok(variables.numbers(inner)?.into_iter().map(function).collect())
    };
    match &expression.node {
        Node::Number(value) => Ok(vec![*value; variables.length()]),
        Node::Truth(truth) => Ok(vec![f64::from(*truth); variables.length()]),
        Node::Name(_) => mistake("a plain number is needed here"),
        Node::Dot => mistake("`.` stands for terms, not for a value"),
        Node::Text(_) => mistake(
            "text stands only after a text column and `==`, `!=` or `%in%`, or in relevel()",
        ),
        Node::Named(..) => mistake("this argument takes no name; to compare, write `==`"),
        Node::Signed('-', inner) => mapped(inner, |x| -x),
        Node::Signed('!', inner) => mapped(inner, |x| truth(x == 0.0, x, x)),
        Node::Brackets(inner) | Node::Signed(_, inner) => variables.numbers(inner),
        Node::Call(..) => {
            let (name, _) = expression.call().unwrap_or_default();
            if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name)
                && let Some([argument]) = expression.arguments_of(name)?
            {
                return mapped(argument, *function);
            }
            if variables.functions().contains(&name) {
                return mistake(&format!("{name}() cannot stand here, where a number is needed"));
            }
            let known = [variables.functions(), &FUNCTIONS.map(|(name, _)| name)].concat();
            mistake(&format!("there is no function {}: {}", quoted(name), suggestion(name, &known)))
        }
        Node::Chain(_, rest) if rest.len() > 1 && COMPARISONS.contains(rest[0].0) => {
            mistake("comparisons cannot be chained: join them with `&`")
        }
        Node::Chain(first, rest) => {
            let mut values = variables.numbers(first)?;
            for (sign, next) in rest {
                if *sign == '∈' {
                    let mut wanted = constants(next)?;
                    wanted.sort_by(f64::total_cmp);
                    let is_wanted =
                        |x: f64| wanted.get(wanted.partition_point(|&other| other < x)) == Some(&x);
                    values.iter_mut().for_each(|x| *x = f64::from(is_wanted(*x)));
                    continue;
                }
                let operation = operation(*sign).ok_or_else(|| {
                    formula_error(next.place, "`:` is no arithmetic: write an interaction in the order in which it is printed, and a product of numbers with `*`")
                })?;
                values
                    .iter_mut()
                    .zip(variables.numbers(next)?)
                    .for_each(|(a, b)| *a = operation(*a, b));
            }
            Ok(values)
        }
    }
}

fn truth(holds: bool, a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { f64::from(holds) }
}

fn operation(sign: char) -> Option<fn(f64, f64) -> f64> {
    Some(match sign {
        '+' => |a, b| a + b,
        '-' => |a, b| a - b,
        '*' => |a, b| a * b,
        '/' => |a, b| a / b,
        '^' => f64::powf,
        '≡' => |a, b| truth(a == b, a, b),
        '≠' => |a, b| truth(a != b, a, b),
        '<' => |a, b| truth(a < b, a, b),
        '≤' => |a, b| truth(a <= b, a, b),
        '>' => |a, b| truth(a > b, a, b),
        '≥' => |a, b| truth(a >= b, a, b),
        // One side may settle the answer, even if the other is missing.
        '&' => |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { truth(true, a, b) },
        '|' => |a, b| if a.abs() > 0.0 || b.abs() > 0.0 { 1.0 } else { truth(false, a, b) },
        _ => return None,
    })
}

struct NoVariables;

impl Variables for NoVariables {
    fn length(&self) -> usize {
        1
    }

    fn look_up(&self, _: &Expression) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    fn check(&self, expression: &Expression, values: &[f64]) -> Result<()> {
        if values[0].is_finite() {
            Ok(())
        } else {
            Err(formula_error(expression.place, "this is not a finite number"))
        }
    }
}

/// Evaluates arithmetic without any name.
pub fn constant(expression: &Expression) -> Result<f64> {
    Ok(NoVariables.numbers(expression)?[0])
}

/// Lists the items of `c(..)`, or else the expression alone.
pub fn items(list: &Expression) -> &[Expression] {
    list.call()
        .filter(|(name, _)| *name == "c")
        .map_or(std::slice::from_ref(list), |(_, items)| items)
}

/// Evaluates a number, a range such as `1:3`, or a `c(..)` of those.
pub fn constants(list: &Expression) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    for item in items(list) {
        let [from, to] = match item.operands()[..] {
            [from, to] if item.operator() == Some(':') => [constant(from)?, constant(to)?],
            _ => [constant(item)?; 2],
        };
        let steps = (to - from).abs() as usize;
        if steps >= LONGEST_LIST - values.len() {
            return Err(formula_error(
                item.place,
                format!("a list may have at most {LONGEST_LIST} numbers"),
            ));
        }
        values.extend((0..=steps).map(|step| from + (step as f64).copysign(to - from)));
    }
    Ok(values)
}
