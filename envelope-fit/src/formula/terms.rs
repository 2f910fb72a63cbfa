//! Expands the right side of a formula into terms, by the algebra of Wilkinson and Rogers.

use super::{Expression, Node, formula_error};
use crate::error::Result;
use indexmap::{IndexMap, IndexSet};
use std::collections::BTreeSet;

pub const MAX_COEFFICIENTS: usize = 1000;
/// The most variables that are copied while expanding. Products that add no term could otherwise take
/// minutes.
const MAX_WORK: usize = 5_000_000;

/// A term is the set of the positions of the variables that it multiplies.
pub type Term = BTreeSet<usize>;
type Sum = IndexSet<Term>;

#[derive(Clone)]
pub struct Terms {
    /// The variables, in the order of their first mention.
    pub variables: Vec<Expression>,
    /// The terms: main effects first, then pairs, and so on.
    pub terms: Vec<Term>,
    pub offsets: Vec<Expression>,
    pub has_intercept: bool,
    /// The variables on the left of each `/`.
    pub nests: Vec<Term>,
}

impl Terms {
    pub fn new(
        response: &Expression,
        predictors: &Expression,
        others: &dyn Fn() -> Result<Vec<String>>,
    ) -> Result<Terms> {
        let mut expander = Expander {
            variables: IndexMap::new(),
            others,
            has_intercept: true,
            nests: Vec::new(),
            work: 0,
        };
        let sum = expander.expand(predictors, true)?;
        let own = expander.variables.get_index_of(&response.to_string());
        let variables: Vec<Expression> = expander.variables.into_values().collect();
        let mut terms = Vec::new();
        let mut offsets = Vec::new();
        for term in sum {
            let mut is_offset = false;
            for &index in &term {
                let variable = &variables[index];
                if Some(index) == own {
                    return Err(formula_error(
                        variable.place,
                        "the response cannot also be a predictor",
                    ));
                }
                if let Some([offset]) = variable.arguments_of("offset")? {
                    if term.len() > 1 {
                        return Err(formula_error(
                            variable.place,
                            "offset() cannot be part of an interaction",
                        ));
                    }
                    offsets.push(offset.clone());
                    is_offset = true;
                }
            }
            terms.extend((!is_offset).then_some(term));
        }
        if terms.is_empty() && !expander.has_intercept {
            return Err(formula_error(predictors.place, "the model has no coefficient"));
        }
        terms.sort_by_key(Term::len);
        Ok(Terms {
            variables,
            terms,
            offsets,
            has_intercept: expander.has_intercept,
            nests: expander.nests,
        })
    }

    /// Whether a factor in this term drops its first level, because earlier terms span the term without it.
    pub fn has_margin(&self, term: usize, variable: usize) -> bool {
        let rest = || self.terms[term].iter().filter(|&&other| other != variable);
        rest().next().is_none()
            || self.terms[..term].iter().any(|earlier| rest().all(|other| earlier.contains(other)))
    }
}

/// Refuses an `|` that may be meant as in `(1 | g)`. Among terms, it is "or" only between conditions. Inside a call,
/// it is so unless one side is a number.
pub fn refuse_random_effects(expression: &Expression, is_term: bool) -> Result<()> {
    let operands = expression.operands();
    let is_suspect =
        |side: &&Expression| if is_term { !side.is_logical() } else { side.names().is_empty() };
    if expression.operator() == Some('|') && operands.iter().any(is_suspect) {
        let problem = "random effects such as (1 | g) are not supported: use the group as a factor. For \"or\", write I(a | b). The zeros of a count get a further formula, such as `zero ~ a`";
        return Err(formula_error(expression.place, problem));
    }
    operands
        .iter()
        .try_for_each(|inner| refuse_random_effects(inner, is_term && expression.call().is_none()))
}

fn unbracketed(expression: &Expression) -> &Expression {
    if let Node::Brackets(inner) = &expression.node { unbracketed(inner) } else { expression }
}

/// Among terms, `%in%` nests, but any other logical operator makes a variable.
fn is_condition(expression: &Expression) -> bool {
    expression.is_logical() && unbracketed(expression).operator() != Some('∈')
}

fn has_open_sum(expression: &Expression) -> bool {
    match expression.node {
        Node::Chain(..) | Node::Signed(..) => {
            matches!(expression.operator(), Some('+' | '-'))
                || expression.operands().into_iter().any(has_open_sum)
        }
        _ => false,
    }
}

struct Expander<'a> {
    variables: IndexMap<String, Expression>,
    others: &'a dyn Fn() -> Result<Vec<String>>,
    has_intercept: bool,
    nests: Vec<Term>,
    work: usize,
}

impl Expander<'_> {
    /// `is_added` is false under a minus, where 0 and 1 change places.
    fn expand(&mut self, expression: &Expression, is_added: bool) -> Result<Sum> {
        let place = expression.place;
        let mut sum = Sum::new();
        match &expression.node {
            Node::Name(_) | Node::Call(..) => self.mention(&mut sum, expression.clone())?,
            Node::Dot => {
                for name in (self.others)()? {
                    self.mention(&mut sum, Expression { node: Node::Name(name), place })?;
                }
            }
            Node::Number(value @ (0.0 | 1.0)) => self.has_intercept = (*value == 1.0) == is_added,
            Node::Number(_) => {
                return Err(formula_error(place, "only 0 and 1 are terms; arithmetic goes in I()"));
            }
            Node::Text(_) | Node::Truth(_) | Node::Named(..) => {
                return Err(formula_error(
                    place,
                    "text is no term; a column's name goes in `back quotes`",
                ));
            }
            Node::Brackets(inner) if is_condition(inner) => {
                self.mention(&mut sum, unbracketed(inner).clone())?;
            }
            // R would take the `a +` of `y ~ a + b > 3` into the comparison.
            _ if is_condition(expression) && has_open_sum(expression) => {
                return Err(formula_error(
                    place,
                    "a condition beside other terms goes in I(), as in a + I(b > 3)",
                ));
            }
            _ if is_condition(expression) => self.mention(&mut sum, expression.clone())?,
            Node::Signed('-', inner) => drop(self.expand(inner, !is_added)?),
            Node::Brackets(inner) | Node::Signed(_, inner) => return self.expand(inner, is_added),
            Node::Chain(first, rest) => {
                sum = self.expand(first, is_added)?;
                for (sign, next) in rest {
                    sum = self.combine(sum, *sign, next, is_added)?;
                }
            }
        }
        Ok(sum)
    }

    fn combine(
        &mut self,
        mut left: Sum,
        sign: char,
        next: &Expression,
        is_added: bool,
    ) -> Result<Sum> {
        let place = next.place;
        if sign == '^' {
            return self.power(left, next);
        }
        let right = self.expand(next, is_added != (sign == '-'))?;
        match sign {
            '-' => left.retain(|term| !right.contains(term)),
            '+' => self.add(&mut left, right, place)?,
            _ if left.is_empty() || right.is_empty() => {
                return Err(formula_error(
                    place,
                    format!("`{sign}` needs a column on each side; arithmetic goes in I()"),
                ));
            }
            ':' => return self.product(&left, &right, place),
            '*' => {
                let product = self.product(&left, &right, place)?;
                self.add(&mut left, right.into_iter().chain(product), place)?;
            }
            '/' => {
                let outer = Term::from_iter(left.iter().flatten().copied());
                self.add(&mut left, right.iter().map(|inner| inner | &outer), place)?;
                self.nests.push(outer);
            }
            _ if matches!(next.call(), Some(("c", _))) => {
                return Err(formula_error(
                    place,
                    "a test for some values goes in I(), as in I(g %in% c(1, 2))",
                ));
            }
            _ => {
                let outer = Term::from_iter(right.iter().flatten().copied());
                return self.product(&left, &Sum::from([outer]), place);
            }
        }
        Ok(left)
    }

    fn power(&mut self, base: Sum, exponent: &Expression) -> Result<Sum> {
        let place = exponent.place;
        match exponent.node {
            // R reads `x^2` as `x`, which is never what was meant.
            _ if base.len() < 2 => {
                Err(formula_error(place, "`^` crosses a sum of terms; for a power write I(x^2)"))
            }
            Node::Number(order) if order >= 1.0 && order.fract() == 0.0 => {
                (1..base.len().min(order as usize))
                    .try_fold(base.clone(), |sum, _| self.product(&base, &sum, place))
            }
            _ => {
                Err(formula_error(place, "the order of interactions must be a whole number from 1"))
            }
        }
    }

    fn product(&mut self, left: &Sum, right: &Sum, place: usize) -> Result<Sum> {
        let mut sum = Sum::new();
        let pairs = left.iter().flat_map(|one| right.iter().map(move |other| one | other));
        self.add(&mut sum, pairs, place).map(|()| sum)
    }

    fn mention(&mut self, sum: &mut Sum, variable: Expression) -> Result<()> {
        let place = variable.place;
        let entry = self.variables.entry(variable.to_string());
        let index = entry.index();
        entry.or_insert(variable);
        self.add(sum, [Term::from([index])], place)
    }

    fn add(
        &mut self,
        sum: &mut Sum,
        terms: impl IntoIterator<Item = Term>,
        place: usize,
    ) -> Result<()> {
        for term in terms {
            self.work += term.len();
            sum.insert(term);
            if sum.len() > MAX_COEFFICIENTS {
                return Err(formula_error(
                    place,
                    format!("a model may have at most {MAX_COEFFICIENTS} coefficients"),
                ));
            }
            if self.work > MAX_WORK {
                return Err(formula_error(place, "the formula has too many products to expand"));
            }
        }
        Ok(())
    }
}
