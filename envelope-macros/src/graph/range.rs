//! Bounds on values. They decide comparisons during expansion, and license rewrites of logarithms.

use super::{Graph, Id, Node};
use crate::interpret;
use crate::library::Shard;
use crate::op::Op;
use crate::syntax::{Expr, Kind};
use envelope_shards::NMATH;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub low: f64,
    pub high: f64,
    /// Never 0 in exact arithmetic, though it may underflow.
    pub nonzero: bool,
    /// May be NaN, or infinite in exact arithmetic, as `ln 0` is.
    pub maybe_nan: bool,
}

impl Range {
    pub const UNKNOWN: Range =
        Range { low: f64::NEG_INFINITY, high: f64::INFINITY, nonzero: false, maybe_nan: true };
    pub const FINITE: Range = Range::between(f64::MIN, f64::MAX);
    pub const POSITIVE: Range = Range::between(0.0_f64.next_up(), f64::MAX);
    const ANY_NUMBER: Range = Range::between(f64::NEG_INFINITY, f64::INFINITY);

    /// The finite numbers strictly between two ends.
    pub fn open([low, high]: [f64; 2]) -> Range {
        Range::between(low.next_up(), high.next_down())
    }

    pub const fn between(low: f64, high: f64) -> Range {
        Range { low, high, nonzero: low > 0.0 || high < 0.0, maybe_nan: false }
    }

    fn spanning(ends: &[f64]) -> Range {
        if ends.iter().any(|end| end.is_nan()) {
            return Range::UNKNOWN;
        }
        let low = f64::INFINITY;
        let high = f64::NEG_INFINITY;
        Range::between(
            ends.iter().copied().fold(low, f64::min),
            ends.iter().copied().fold(high, f64::max),
        )
    }

    pub fn is_positive(self) -> bool {
        self.low >= 0.0 && self.nonzero
    }

    pub fn is_finite(self) -> bool {
        self.low.is_finite() && self.high.is_finite() && !self.maybe_nan
    }

    fn nonzero_if(self, known: bool) -> Range {
        Range { nonzero: self.nonzero || known, ..self }
    }

    fn hull(self, other: Range) -> Range {
        let both = Range::between(self.low.min(other.low), self.high.max(other.high));
        both.nonzero_if(self.nonzero && other.nonzero)
    }

    fn times(self, other: Range) -> Range {
        // An infinite bound stands for a finite value that may overflow.
        let product = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
        let ends = [self.low, self.high].map(|a| [product(a, other.low), product(a, other.high)]);
        Range::spanning(ends.as_flattened()).nonzero_if(self.nonzero && other.nonzero)
    }

    fn reciprocal(self) -> Range {
        if self.low >= 0.0 {
            Range::between(1.0 / self.high.abs(), 1.0 / self.low.abs()).nonzero_if(self.nonzero)
        } else if self.high < 0.0 {
            Range::between(1.0 / self.high, 1.0 / self.low)
        } else {
            Range::ANY_NUMBER
        }
    }

    fn abs(self) -> Range {
        let nearest = if self.low > 0.0 { self.low } else { (-self.high).max(0.0) };
        Range::between(nearest, self.high.max(-self.low)).nonzero_if(self.nonzero)
    }

    fn through(self, monotone: impl Fn(f64) -> f64) -> Range {
        Range::spanning(&[monotone(self.low), monotone(self.high)])
    }

    /// Narrows the range of the local `slot`, given that `condition` holds.
    pub fn given(self, condition: &Expr, slot: usize) -> Range {
        match &condition.kind {
            Kind::If(first, second, no) if matches!(no.kind, Kind::Flag(false)) => {
                self.given(first, slot).given(second, slot)
            }
            Kind::If(first, yes, second) if matches!(yes.kind, Kind::Flag(true)) => {
                self.given(first, slot).hull(self.given(second, slot))
            }
            Kind::Op(op @ (Op::Less | Op::LessEq | Op::Equal), sides) => {
                let (low, high) = match (&sides[0].kind, &sides[1].kind, op) {
                    (Kind::Local(local), Kind::Number(bound), _) if *local == slot => match op {
                        Op::Less => (self.low, bound.next_down()),
                        Op::LessEq => (self.low, *bound),
                        _ => (*bound, *bound),
                    },
                    (Kind::Number(bound), Kind::Local(local), _) if *local == slot => match op {
                        Op::Less => (bound.next_up(), self.high),
                        Op::LessEq => (*bound, self.high),
                        _ => (*bound, *bound),
                    },
                    _ => return self,
                };
                Range::between(self.low.max(low), self.high.min(high))
            }
            _ => self,
        }
    }
}

impl Graph<'_> {
    pub(super) fn range_of(&self, node: &Node) -> Range {
        let (range, operands) = match node {
            Node::Number(bits) => return Range::spanning(&[f64::from_bits(*bits)]),
            Node::Flag(_) | Node::Input(_) => return Range::UNKNOWN,
            Node::Op(op, operands) => (self.range_of_op(*op, operands), operands),
            Node::Call(shard, arguments) => (self.range_of_call(shard, arguments), arguments),
        };
        let inherits_nan = operands.iter().any(|&id| !self.is_flag(id) && self.range(id).maybe_nan);
        if !range.maybe_nan && !inherits_nan {
            return range;
        }
        // `exp(ln 0)` is exactly 0, so only the bounds can still rule that out.
        Range { maybe_nan: true, ..Range::between(range.low, range.high) }
    }

    fn range_of_op(&self, op: Op, operands: &[Id]) -> Range {
        let a = self.range(operands[0]);
        let b = operands.get(1).map_or(a, |&id| self.range(id));
        match op {
            Op::Neg => Range::between(-a.high, -a.low).nonzero_if(a.nonzero),
            Op::Add => {
                let positive = a.low >= 0.0 && b.low >= 0.0 && (a.nonzero || b.nonzero);
                Range::spanning(&[a.low + b.low, a.high + b.high]).nonzero_if(positive)
            }
            Op::Mul => a.times(b),
            Op::Div => Range { maybe_nan: !b.nonzero, ..a.times(b.reciprocal()) },
            Op::Power(n) => {
                let base = if n % 2 == 0 { a.abs() } else { a };
                let power = base.through(|x| x.powi(n.saturating_abs())).nonzero_if(a.nonzero);
                if n < 0 { Range { maybe_nan: !a.nonzero, ..power.reciprocal() } } else { power }
            }
            Op::Abs => a.abs(),
            Op::Sqrt => {
                let root = a.through(|x| x.max(0.0).sqrt()).nonzero_if(a.nonzero);
                Range { maybe_nan: a.low < 0.0, ..root }
            }
            Op::Floor => a.through(f64::floor),
            // A NaN has no sign to respect, so the bounds are the other arm's.
            Op::Select => match (operands[1], operands[2]) {
                (nan, other) | (other, nan) if self.constant(nan).is_some_and(f64::is_nan) => {
                    self.range(other)
                }
                (yes, no) => Range {
                    maybe_nan: [yes, no]
                        .iter()
                        .any(|&arm| self.constant(arm).is_some_and(f64::is_infinite)),
                    ..self.range(yes).hull(self.range(no))
                },
            },
            _ => Range::UNKNOWN,
        }
    }

    fn range_of_call(&self, id: &str, arguments: &[Id]) -> Range {
        let Some(shard) = self.library.get(id) else { return Range::UNKNOWN };
        let has_logarithm = shard.stated.ln.is_some();
        if shard.stated.monotone {
            let at = |x| interpret::number(self.library, id, &[x]).unwrap_or(f64::NAN);
            let argument = self.range(arguments[0]);
            let range = argument.through(at);
            let can_be_zero = !argument.nonzero && (argument.low..=argument.high).contains(&0.0);
            let at_zero = if can_be_zero { at(0.0) } else { 1.0 };
            let has_pole = at_zero.is_infinite() || (id == "log1p" && argument.low <= -1.0);
            let range = range.nonzero_if(has_logarithm && range.low >= 0.0 && at_zero != 0.0);
            Range { maybe_nan: range.maybe_nan || has_pole, ..range }
        } else if ["f64_powf", "gammafn"].contains(&id) && self.range(arguments[0]).is_positive() {
            Range::between(0.0, f64::INFINITY).nonzero_if(true)
        } else if has_logarithm || self.is_probability(id, &shard, arguments) {
            Range { low: 0.0, ..Range::UNKNOWN }
        } else {
            Range::UNKNOWN
        }
    }

    /// Whether this is a density or a distribution function of `nmath`, and not its logarithm.
    fn is_probability(&self, id: &str, shard: &Shard, arguments: &[Id]) -> bool {
        NMATH.contains(&id)
            && id.starts_with(['d', 'p'])
            && arguments
                .iter()
                .zip(&shard.routine.locals)
                .any(|(&flag, name)| name == "log" && self.is(flag, 0.0))
    }

    /// The outcome of a comparison, if the ranges settle it.
    pub(super) fn decide(&self, op: Op, left: Id, right: Id) -> Option<bool> {
        let a = self.range(left);
        let b = self.range(right);
        let below = |a: Range, b: Range| {
            a.high < b.low || (a.high <= 0.0 && b.low >= 0.0 && (a.nonzero || b.nonzero))
        };
        let never_reaches = |x, limit| {
            self.is_free_parameter(x) && self.constant(limit).is_some_and(f64::is_infinite)
        };
        let (always, never) = match op {
            Op::Less => (below(a, b), b.high <= a.low),
            Op::LessEq => (a.high <= b.low, below(b, a)),
            _ => (
                left == right,
                below(a, b)
                    || below(b, a)
                    || never_reaches(left, right)
                    || never_reaches(right, left),
            ),
        };
        if never { Some(false) } else { (always && !a.maybe_nan && !b.maybe_nan).then_some(true) }
    }
}
