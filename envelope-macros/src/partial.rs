//! Differentiates a shard statement by statement, so that its loops stay loops.
//!
//! Beside each local that moves with the argument stands a second one, which holds its slope. The result is
//! a shard like any other, and so can be differentiated again.
//!
//! A branch gives the slope of the arm that is taken. So a shard that relies on this must not end a loop because
//! one term happens to be 0.

use crate::check;
use crate::diagnostics::Diagnostics;
use crate::library::{Library, Shard, ShardId};
use crate::op::Op;
use crate::syntax::shard::Stated;
use crate::syntax::{Callee, Expr, Kind, Loop, Routine, Type};
use proc_macro2::Span;
use std::rc::Rc;

/// A shard with the same arguments, which gives the derivative in one of them. There is none if the body
/// takes that argument's bits apart.
pub fn partial(library: &Library, id: &ShardId, index: usize) -> Option<ShardId> {
    let shard = library.get(id)?;
    let name = format!("{}_in_{}", shard.routine.name, shard.routine.locals[index]);
    let own: ShardId = format!("{name}#{id}.{index}").into();
    if library.get(&own).is_some() {
        return Some(own);
    }
    let mut routine = Routine { name, ..(*shard.routine).clone() };
    let mut targets = shard.targets.clone();
    let mut origin = None;
    if let Some(stated) = shard.stated.derivative(index) {
        routine.body = stated.clone();
    } else if let Some((base, first)) = &shard.stated.origin
        && library.get(base)?.stated.derivative(index).is_some()
    {
        // Mixed derivatives commute, and a stated one is the more accurate start.
        return partial(library, &partial(library, base, index)?, *first);
    } else {
        let body = Writer::new(library, &shard, &mut routine, &mut targets).body(index)?;
        routine.body = body;
        origin = Some((id.clone(), index));
    }
    let derivatives = Some(vec![None; routine.parameters.len()]);
    let stated = Stated { derivatives, derives_rest: true, origin, ..Stated::default() };
    let routine = Rc::new(routine);
    library.insert(own.clone(), Shard { routine, is_constant: false, stated, targets });
    Some(own)
}

/// Whether the shard's body is the number 0.
pub fn is_zero(library: &Library, id: &ShardId) -> bool {
    library.get(id).is_some_and(|shard| matches!(shard.routine.body.kind, Kind::Number(0.0)))
}

/// A value and its slope, each cheap to repeat. A value that does not move has no slope.
struct Dual {
    value: Expr,
    slope: Option<Expr>,
}

struct Writer<'a> {
    library: &'a Library,
    source: &'a Shard,
    types: Vec<Type>,
    routine: &'a mut Routine,
    targets: &'a mut Vec<Option<ShardId>>,
    /// For each local of the source, the local that holds its slope.
    slopes: Vec<Option<usize>>,
    /// The statements so far of the innermost block.
    steps: Vec<Expr>,
}

impl<'a> Writer<'a> {
    fn new(
        library: &'a Library,
        source: &'a Shard,
        routine: &'a mut Routine,
        targets: &'a mut Vec<Option<ShardId>>,
    ) -> Self {
        let types = check::check(source, library, &mut Diagnostics::default());
        let slopes = vec![None; types.len()];
        Writer { library, source, types, routine, targets, slopes, steps: Vec::new() }
    }

    fn body(mut self, index: usize) -> Option<Expr> {
        let Shard { routine, stated, .. } = self.source;
        let body = stated.formula.as_ref().unwrap_or(&routine.body);
        self.mark(index);
        while self.spread(body) {}
        for argument in 0..routine.parameters.len() {
            if let Some(slot) = self.slopes[argument] {
                self.assign(slot, number(f64::from(argument == index)));
            }
        }
        let result = self.dual(body)?;
        if self.type_of(body) != Type::Any {
            self.steps.push(result.slope.unwrap_or_else(|| zero(routine.returns)));
        }
        let moves = |kind: &Kind| matches!(kind, Kind::Local(slot) if *slot == index);
        let is_constant = routine.returns == Type::Number && !body.contains(&moves);
        Some(if is_constant { number(0.0) } else { expr(Kind::Block(self.steps)) })
    }

    fn mark(&mut self, slot: usize) {
        self.slopes[slot] = Some(self.routine.locals.len());
        let name = &self.source.routine.locals[slot];
        self.routine.locals.push(if name.is_empty() { String::new() } else { format!("d_{name}") });
    }

    /// Marks the locals that are assigned a value that moves, and returns whether it found a new one.
    fn spread(&mut self, expr: &Expr) -> bool {
        let mut has_grown = false;
        for child in expr.children() {
            has_grown |= self.spread(child);
        }
        if let Kind::Assign(slot, value) = &expr.kind
            && self.slopes[*slot].is_none()
            && self.moves(value)
        {
            self.mark(*slot);
            return true;
        }
        has_grown
    }

    fn moves(&self, expr: &Expr) -> bool {
        match &expr.kind {
            Kind::Local(slot) => self.slopes[*slot].is_some(),
            Kind::Op(op, _) if *op == Op::Floor || op.gives_flag() => false,
            Kind::Call(..) if self.type_of(expr) == Type::Flag => false,
            Kind::Assign(..) | Kind::For(_) | Kind::Return(_) => false,
            Kind::If(_, yes, no) => self.moves(yes) || self.moves(no),
            Kind::Block(steps) => steps.last().is_some_and(|last| self.moves(last)),
            _ => expr.children().into_iter().any(|child| self.moves(child)),
        }
    }

    fn type_of(&self, expr: &Expr) -> Type {
        check::type_of(expr, self.source, self.library, &self.types)
    }

    fn assign(&mut self, slot: usize, value: Expr) {
        self.steps.push(expr(Kind::Assign(slot, Box::new(value))));
    }

    fn temporary(&mut self, value: Expr) -> usize {
        self.routine.locals.push(String::new());
        self.assign(self.routine.locals.len() - 1, value);
        self.routine.locals.len() - 1
    }

    fn store(&mut self, value: Expr) -> Expr {
        expr(Kind::Local(self.temporary(value)))
    }

    /// The statements that `write` adds, as a block of their own.
    fn block(&mut self, write: impl FnOnce(&mut Self) -> Option<()>) -> Option<Expr> {
        let outer = std::mem::take(&mut self.steps);
        write(self)?;
        self.steps.push(expr(Kind::Unit));
        Some(expr(Kind::Block(std::mem::replace(&mut self.steps, outer))))
    }

    fn duals(&mut self, all: &[Expr]) -> Option<Vec<Dual>> {
        all.iter().map(|each| self.dual(each)).collect()
    }

    fn dual(&mut self, source: &Expr) -> Option<Dual> {
        let is_statement = |kind: &Kind| {
            matches!(kind, Kind::Assign(..) | Kind::Return(_) | Kind::Break | Kind::Continue)
        };
        if !self.moves(source) && !source.contains(&is_statement) {
            let is_cheap = source.children().is_empty();
            let value = if is_cheap { source.clone() } else { self.store(source.clone()) };
            return Some(Dual { value, slope: None });
        }
        let (value, slope) = match &source.kind {
            Kind::Local(slot) => {
                let slope = self.slopes[*slot].map(|slot| expr(Kind::Local(slot)));
                return Some(Dual { value: source.clone(), slope });
            }
            Kind::Cast(inner, _) if self.moves(inner) => return self.dual(inner),
            Kind::Block(steps) => return self.duals(steps)?.pop(),
            Kind::If(condition, yes, no) => return self.choice(source, condition, [yes, no]),
            Kind::Op(op, operands) => return self.op(*op, operands),
            Kind::Call(callee, arguments) => self.call(source, *callee, arguments)?,
            Kind::Tuple(parts) => {
                let pair = |part: Dual| (part.value, part.slope.unwrap_or_else(|| number(0.0)));
                let (values, slopes) = self.duals(parts)?.into_iter().map(pair).unzip();
                (expr(Kind::Tuple(values)), Some(expr(Kind::Tuple(slopes))))
            }
            Kind::Field(tuple, index) => {
                let Dual { value, slope } = self.dual(tuple)?;
                (field(&value, *index), slope.map(|slope| field(&slope, *index)))
            }
            _ => return self.statement(source).map(|()| nothing()),
        };
        Some(Dual { value: self.store(value), slope: slope.map(|slope| self.store(slope)) })
    }

    fn statement(&mut self, source: &Expr) -> Option<()> {
        let kind = match &source.kind {
            Kind::Assign(slot, value) => {
                let Dual { value, slope } = self.dual(value)?;
                if let Some(own) = self.slopes[*slot] {
                    self.assign(own, slope.unwrap_or_else(|| zero(self.types[*slot])));
                }
                Kind::Assign(*slot, Box::new(value))
            }
            Kind::For(each) => {
                let body = self.block(|writer| writer.dual(&each.body).map(drop))?;
                Kind::For(Box::new(Loop { body, ..(**each).clone() }))
            }
            Kind::Return(value) => {
                let slope = self.dual(value)?.slope;
                Kind::Return(Box::new(slope.unwrap_or_else(|| zero(self.source.routine.returns))))
            }
            Kind::Break | Kind::Continue => source.kind.clone(),
            _ => return None,
        };
        self.steps.push(expr(kind));
        Some(())
    }

    fn choice(&mut self, whole: &Expr, condition: &Expr, arms: [&Expr; 2]) -> Option<Dual> {
        let ty = self.type_of(whole);
        let condition = self.nearby(condition)?;
        let value = (!matches!(ty, Type::Unit | Type::Any)).then(|| self.temporary(zero(ty)));
        let slope = self.moves(whole).then(|| self.temporary(zero(ty)));
        let [yes, no] = arms.map(|arm| {
            self.block(|writer| {
                let result = writer.dual(arm)?;
                if let Some(slot) = value.filter(|_| writer.type_of(arm) != Type::Any) {
                    writer.assign(slot, result.value);
                }
                if let Some((slot, own)) = slope.zip(result.slope) {
                    writer.assign(slot, own);
                }
                Some(())
            })
        });
        self.steps.push(expr(Kind::If(Box::new(condition), Box::new(yes?), Box::new(no?))));
        let [value, slope] = [value, slope].map(|slot| slot.map(|slot| expr(Kind::Local(slot))));
        Some(value.map_or_else(nothing, |value| Dual { value, slope }))
    }

    /// Whether the condition also holds when the argument moves a little. An arm that sets a special value apart has
    /// lost the slope there, so two sides count as equal only if their slopes are equal too.
    fn nearby(&mut self, condition: &Expr) -> Option<Expr> {
        let is_infinite = |side: &Expr| matches!(side.kind, Kind::Number(x) if x.is_infinite());
        Some(match &condition.kind {
            Kind::Op(Op::Equal, sides)
                if sides.iter().any(|side| self.moves(side)) && !sides.iter().any(is_infinite) =>
            {
                let slope = |side: Dual| side.slope.unwrap_or_else(|| number(0.0));
                let slopes = self.duals(sides)?.into_iter().map(slope).collect();
                choose(condition.clone(), expr(Kind::Op(Op::Equal, slopes)), zero(Type::Flag))
            }
            Kind::If(first, yes, no) => {
                choose(self.nearby(first)?, self.nearby(yes)?, self.nearby(no)?)
            }
            _ => condition.clone(),
        })
    }

    fn op(&mut self, op: Op, operands: &[Expr]) -> Option<Dual> {
        let operands = self.duals(operands)?;
        let x: Vec<Expr> = operands.iter().map(|operand| operand.value.clone()).collect();
        let value = self.store(expr(Kind::Op(op, x.clone())));
        let mut terms = Vec::new();
        for (index, operand) in operands.into_iter().enumerate() {
            let Some(slope) = operand.slope else { continue };
            let negative = || expr(Kind::Op(Op::Neg, vec![slope.clone()]));
            terms.push(match (op, index) {
                (Op::Add, _) | (Op::Mad, 2) => slope,
                (Op::Neg, _) => negative(),
                (Op::Mul | Op::Mad, _) => binary(Op::Mul, &slope, &x[1 - index]),
                (Op::Div, 0) => binary(Op::Div, &slope, &x[1]),
                (Op::Div, _) => binary(Op::Mul, &binary(Op::Div, &negative(), &x[1]), &value),
                (Op::Sqrt, _) => binary(Op::Div, &slope, &binary(Op::Add, &value, &value)),
                (Op::Abs, _) => choose(binary(Op::Less, &x[0], &number(0.0)), negative(), slope),
                _ => return None,
            });
        }
        Some(Dual { value, slope: sum(terms).map(|slope| self.store(slope)) })
    }

    /// The call, and the sum of its partial derivatives times its arguments' slopes.
    fn call(
        &mut self,
        whole: &Expr,
        callee: usize,
        arguments: &[Expr],
    ) -> Option<(Expr, Option<Expr>)> {
        let ty = self.type_of(whole);
        let arguments = self.duals(arguments)?;
        let values: Vec<Expr> = arguments.iter().map(|argument| argument.value.clone()).collect();
        let mut terms = Vec::new();
        for (index, argument) in arguments.into_iter().enumerate() {
            let Some(slope) = argument.slope else { continue };
            let id = partial(self.library, self.source.targets[callee].as_ref()?, index)?;
            if is_zero(self.library, &id) {
                continue;
            }
            self.routine.callees.push(Callee::BuiltIn(id.to_string()));
            self.targets.push(Some(id));
            let call = expr(Kind::Call(self.targets.len() - 1, values.clone()));
            // An argument that stands still costs nothing, and adds nothing even at a pole.
            let is_still = binary(Op::Equal, &slope, &number(0.0));
            terms.push((self.store(choose(is_still, zero(ty), call)), slope));
        }
        let total = |part: &dyn Fn(&Expr) -> Expr| {
            let term = |(rate, slope): &(Expr, Expr)| {
                // A function that has reached its limit stays there, however fast its argument moves.
                let is_flat = binary(Op::Equal, &part(rate), &number(0.0));
                choose(is_flat, number(0.0), binary(Op::Mul, &part(rate), slope))
            };
            sum(terms.iter().map(term).collect())
        };
        let slope = match ty {
            Type::Tuple(size) => (0..size)
                .map(|index| total(&|rates| field(rates, index)))
                .collect::<Option<_>>()
                .map(|parts| expr(Kind::Tuple(parts))),
            _ => total(&Expr::clone),
        };
        Some((expr(Kind::Call(callee, values)), slope))
    }
}

fn expr(kind: Kind) -> Expr {
    kind.at(Span::call_site())
}

fn number(value: f64) -> Expr {
    expr(Kind::Number(value))
}

fn nothing() -> Dual {
    Dual { value: expr(Kind::Unit), slope: None }
}

fn zero(ty: Type) -> Expr {
    match ty {
        Type::Tuple(size) => expr(Kind::Tuple(vec![number(0.0); size])),
        Type::Flag => expr(Kind::Flag(false)),
        _ => number(0.0),
    }
}

fn field(tuple: &Expr, index: usize) -> Expr {
    expr(Kind::Field(Box::new(tuple.clone()), index))
}

fn binary(op: Op, a: &Expr, b: &Expr) -> Expr {
    expr(Kind::Op(op, vec![a.clone(), b.clone()]))
}

fn choose(condition: Expr, yes: Expr, no: Expr) -> Expr {
    expr(Kind::If(Box::new(condition), Box::new(yes), Box::new(no)))
}

fn sum(terms: Vec<Expr>) -> Option<Expr> {
    terms.into_iter().reduce(|sum, term| binary(Op::Add, &sum, &term))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interpret;
    use crate::syntax::shard;

    /// The derivative of `g(x, a)` in these arguments, in turn.
    fn derivative(body: &str, indices: &[usize], at: [f64; 2]) -> Option<f64> {
        let library = Library::default();
        let item = syn::parse_str(&format!("fn g(x: f64, a: f64) -> f64 {{ {body} }}")).unwrap();
        let source = shard::parse(Default::default(), &item, true, &mut Diagnostics::default())?;
        let id: ShardId = "g#0".into();
        library.insert(id.clone(), Shard::from_source(source, &id, &[]));
        let id = indices.iter().try_fold(id, |id, &index| partial(&library, &id, index))?;
        interpret::number(&library, &id, &at)
    }

    #[test]
    fn a_series_has_the_derivatives_of_its_sum() {
        // This is exp(a x).
        let body = "let (mut term, mut sum) = (1.0, 1.0);
            for k in 1..1000 {
                term *= a * x / k as f64;
                sum += term;
                if term.abs() < 1e-20 { return sum; }
            }
            f64::NAN";
        let value = (0.5_f64 * 3.0).exp();
        for (indices, factor) in [(&[0][..], 3.0), (&[1], 0.5), (&[0, 0], 9.0), (&[1, 0], 2.5)] {
            let got = derivative(body, indices, [0.5, 3.0]).unwrap();
            assert!((got / value - factor).abs() < 1e-14, "{got} in {indices:?}");
        }
    }

    #[test]
    fn branches_tuples_and_calls_follow_the_chain_rule() {
        let body = "let (low, high) = if x < a { (x, a) } else { (a, x) };
            (-low).abs().sqrt() / high.ln() + high.floor()";
        let ln = 9.0_f64.ln();
        for (at, expected) in [([4.0, 9.0], 0.25 / ln), ([9.0, 4.0], -2.0 / (9.0 * ln * ln))] {
            assert!((derivative(body, &[0], at).unwrap() - expected).abs() < 1e-15);
        }
    }

    #[test]
    fn a_slope_that_passes_through_zero_keeps_its_curvature() {
        assert_eq!(derivative("log1pmx(x)", &[0, 0], [0.0, 0.0]), Some(-1.0));
        assert_eq!(derivative("exp(x * x)", &[0, 0], [0.0, 0.0]), Some(2.0));
        assert_eq!(derivative("times_unless_zero(x, a)", &[0, 1], [0.0, 3.0]), Some(1.0));
    }

    #[test]
    fn a_function_that_takes_bits_apart_has_no_derivative_unless_it_states_one() {
        assert_eq!(derivative("scaled_exp(a, x)", &[0], [0.0, 2.0]), None);
        assert_eq!(derivative("a * exp(x)", &[0], [0.0, 2.0]), Some(2.0));
    }
}
