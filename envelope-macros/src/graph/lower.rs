//! Lowering: runs a routine on nodes. Short loops unroll, and branches become selections.

use super::constants::{NamedNumber, NamedTable};
use super::loops::{MOST_ITERATIONS, MOST_STEPS};
use super::{CallSite, Graph, Id};
use crate::library::Shard;
use crate::op::Op;
use crate::syntax::{Callee, Expr, Kind, Loop, path_text};
use std::rc::Rc;

/// Calls that nest deeper than this come from a stated option that is defined by itself.
const MOST_DEPTH: usize = 48;

#[derive(Clone, PartialEq)]
pub enum Value {
    One(Id),
    /// A tuple or a table.
    Many(Rc<[Id]>),
    Nothing,
}

/// The evaluation of one routine.
struct Frame<'s> {
    shard: &'s Shard,
    locals: Vec<Value>,
    /// The conditions of the enclosing branches.
    path: Id,
    /// Holds where a `break` or `continue` has already passed over the current statement.
    skipped: Id,
    returns: Vec<(Id, Value)>,
    breaks: Vec<(Id, Vec<Value>)>,
    continues: Vec<(Id, Vec<Value>)>,
}

impl Graph<'_> {
    /// Evaluates the body of `shard`, or one of its stated expressions.
    pub fn lower(&mut self, shard: &Shard, expr: &Expr, mut locals: Vec<Value>) -> Value {
        if self.depth > MOST_DEPTH {
            return Value::One(
                self.fail("nests too deeply: is a stated option defined by itself?"),
            );
        }
        locals.resize(shard.routine.locals.len(), Value::Nothing);
        let mut frame = self.frame(shard, locals);
        self.depth += 1;
        let last = self.eval(expr, &mut frame);
        self.depth -= 1;
        self.first_exit(frame.returns, last, Self::merge).unwrap_or(Value::Nothing)
    }

    fn frame<'s>(&mut self, shard: &'s Shard, locals: Vec<Value>) -> Frame<'s> {
        Frame {
            shard,
            locals,
            path: self.flag(true),
            skipped: self.flag(false),
            returns: Vec::new(),
            breaks: Vec::new(),
            continues: Vec::new(),
        }
    }

    pub fn single(&mut self, value: &Value) -> Id {
        match value {
            Value::One(id) => *id,
            _ => self.number(f64::NAN),
        }
    }

    /// The earliest exit whose condition holds, and otherwise `last`.
    fn first_exit<T>(
        &mut self,
        exits: Vec<(Id, T)>,
        last: Option<T>,
        merge: fn(&mut Self, Id, T, T) -> T,
    ) -> Option<T> {
        exits.into_iter().rev().fold(last, |later, (condition, exit)| match later {
            Some(later) => Some(merge(self, condition, exit, later)),
            None => Some(exit),
        })
    }

    fn merge(&mut self, condition: Id, yes: Value, no: Value) -> Value {
        match (yes, no) {
            (Value::One(yes), Value::One(no)) => Value::One(self.select(condition, yes, no)),
            (Value::Many(yes), Value::Many(no)) => Value::Many(
                yes.iter().zip(&*no).map(|(&a, &b)| self.select(condition, a, b)).collect(),
            ),
            _ => Value::Nothing,
        }
    }

    fn merge_locals(&mut self, condition: Id, yes: Vec<Value>, no: Vec<Value>) -> Vec<Value> {
        yes.into_iter().zip(no).map(|(yes, no)| self.merge(condition, yes, no)).collect()
    }

    fn eval_one(&mut self, expr: &Expr, frame: &mut Frame) -> Option<Id> {
        let value = self.eval(expr, frame)?;
        Some(self.single(&value))
    }

    fn eval_all(&mut self, all: &[Expr], frame: &mut Frame) -> Option<Vec<Id>> {
        all.iter().map(|expr| self.eval_one(expr, frame)).collect()
    }

    fn eval_many(&mut self, expr: &Expr, frame: &mut Frame) -> Option<Rc<[Id]>> {
        Some(match self.eval(expr, frame)? {
            Value::Many(all) => all,
            _ => Rc::default(),
        })
    }

    /// The value, or `None` if control always leaves before there is one.
    fn eval(&mut self, expr: &Expr, frame: &mut Frame) -> Option<Value> {
        Some(Value::One(match &expr.kind {
            Kind::Number(value) => {
                self.constants.note_literal(*value);
                self.number(*value)
            }
            Kind::Integer(value) => self.number(*value),
            Kind::Flag(value) => self.flag(*value),
            Kind::Unit | Kind::Invalid => return Some(Value::Nothing),
            Kind::Local(slot) => return Some(frame.locals[*slot].clone()),
            Kind::Constant(callee) => return self.eval_call(expr, *callee, &[], frame),
            Kind::Call(callee, arguments) => {
                return self.eval_call(expr, *callee, arguments, frame);
            }
            Kind::Op(op, operands) => {
                let operands = self.eval_all(operands, frame)?;
                self.op(*op, &operands)
            }
            Kind::Cast(value, _) => {
                let value = self.eval_one(value, frame)?;
                let one = self.number(1.0);
                let zero = self.number(0.0);
                if self.is_flag(value) { self.select(value, one, zero) } else { value }
            }
            Kind::Tuple(all) | Kind::Table(all) => {
                return Some(Value::Many(self.eval_all(all, frame)?.into()));
            }
            Kind::Field(tuple, index) => {
                let tuple = self.eval_many(tuple, frame)?;
                let index = self.number(*index as f64);
                self.element(&tuple, index)
            }
            Kind::Index(table, index) => {
                let table = self.eval_many(table, frame)?;
                let index = self.eval_one(index, frame)?;
                self.element(&table, index)
            }
            Kind::Len(table) => {
                let length = self.eval_many(table, frame)?.len();
                self.number(length as f64)
            }
            Kind::If(condition, yes, no) => return self.branch(condition, yes, no, frame),
            Kind::Block(steps) => {
                return steps.iter().try_fold(Value::Nothing, |_, step| self.eval(step, frame));
            }
            Kind::Assign(slot, value) => return self.assign(*slot, value, frame),
            Kind::For(each) => return self.unroll(each, frame),
            Kind::Return(value) => {
                let value = self.eval(value, frame)?;
                let reached = self.reached(frame);
                frame.returns.push((reached, value));
                return None;
            }
            Kind::Break | Kind::Continue => {
                let reached = self.reached(frame);
                frame.skipped = self.raw(Op::Or, &[frame.skipped, reached]);
                let is_break = matches!(expr.kind, Kind::Break);
                let exits = if is_break { &mut frame.breaks } else { &mut frame.continues };
                exits.push((reached, frame.locals.clone()));
                return None;
            }
        }))
    }

    fn assign(&mut self, slot: usize, value: &Expr, frame: &mut Frame) -> Option<Value> {
        let routine = &frame.shard.routine;
        let name = &routine.locals[slot];
        let value = if name.starts_with(char::is_uppercase) {
            self.define_constant(name, routine.built_in, |graph| graph.eval(value, frame))?
        } else {
            self.eval(value, frame)?
        };
        if let Value::One(id) = value
            && !name.is_empty()
        {
            self.give_name(id, name, routine.built_in);
        }
        frame.locals[slot] = value;
        Some(Value::Nothing)
    }

    /// Lowers a constant's definition, and notes its name for the generated code.
    pub(super) fn define_constant(
        &mut self,
        name: &str,
        is_built_in: bool,
        lower: impl FnOnce(&mut Self) -> Option<Value>,
    ) -> Option<Value> {
        let outer = std::mem::replace(&mut self.constants.is_defining, true);
        let value = lower(self);
        self.constants.is_defining = outer;
        match &value {
            Some(Value::One(id)) => {
                if let Some(number) = self.constant(*id) {
                    self.constants.note_number(NamedNumber::new(name, number, is_built_in));
                }
            }
            Some(Value::Many(ids)) => {
                if let Some(values) = ids.iter().map(|&id| self.constant(id)).collect() {
                    self.constants
                        .note_table(NamedTable { name: name.to_owned(), values }, is_built_in);
                }
            }
            _ => {}
        }
        value
    }

    fn reached(&mut self, frame: &Frame) -> Id {
        let active = self.not(frame.skipped);
        self.and(frame.path, active)
    }

    /// An index past the end gives NaN.
    fn element(&mut self, all: &[Id], index: Id) -> Id {
        let missing = self.number(f64::NAN);
        if let Some(index) = self.constant(index) {
            return envelope_shards::entry(all, index).unwrap_or(missing);
        }
        all.iter().enumerate().fold(missing, |others, (position, &element)| {
            let position = self.number(position as f64);
            let is_here = self.raw(Op::Equal, &[index, position]);
            self.select(is_here, element, others)
        })
    }

    fn eval_call(
        &mut self,
        expr: &Expr,
        callee: usize,
        arguments: &[Expr],
        frame: &mut Frame,
    ) -> Option<Value> {
        let arguments =
            arguments.iter().map(|expr| self.eval(expr, frame)).collect::<Option<_>>()?;
        let outer = self.site.clone();
        if let (1, Callee::Path(path)) = (self.depth, &frame.shard.routine.callees[callee]) {
            self.site = CallSite { span: expr.span, name: path_text(path).into() };
        }
        let value = self.call(frame.shard.targets[callee].as_ref()?, arguments);
        self.site = outer;
        Some(value)
    }

    fn branch(
        &mut self,
        condition: &Expr,
        yes: &Expr,
        no: &Expr,
        frame: &mut Frame,
    ) -> Option<Value> {
        let condition = self.eval_one(condition, frame)?;
        if let Some(known) = self.constant(condition) {
            return self.eval(if known != 0.0 { yes } else { no }, frame);
        }
        if !frame.shard.routine.built_in
            && let Some(outcome) = self.outcome(condition)
        {
            return self.eval(if outcome { yes } else { no }, frame);
        }
        let path = frame.path;
        let before = frame.locals.clone();
        frame.path = self.and(path, condition);
        let first = self.eval(yes, frame);
        let after_first = std::mem::replace(&mut frame.locals, before);
        let opposite = self.not(condition);
        frame.path = self.and(path, opposite);
        let second = self.eval(no, frame);
        frame.path = path;
        match (first, second) {
            (Some(first), Some(second)) => {
                frame.locals = self.merge_locals(condition, after_first, frame.locals.clone());
                Some(self.merge(condition, first, second))
            }
            (Some(first), None) => {
                frame.locals = after_first;
                Some(first)
            }
            (None, second) => second,
        }
    }

    /// The locals after a loop's body has run once, and the condition that it ended in a `break`.
    fn one_step(
        &mut self,
        shard: &Shard,
        body: &Expr,
        locals: Vec<Value>,
    ) -> Option<(Vec<Value>, Id)> {
        let mut frame = self.frame(shard, locals);
        let last = self.eval(body, &mut frame).map(|_| frame.locals.clone());
        let stop =
            frame.breaks.iter().fold(self.flag(false), |any, (taken, _)| self.or(any, *taken));
        let exits = [frame.breaks, frame.continues].concat();
        Some((self.first_exit(exits, last, Self::merge_locals)?, stop))
    }

    fn unroll(&mut self, each: &Loop, frame: &mut Frame) -> Option<Value> {
        let start = self.eval_one(&each.start, frame)?;
        let end = self.eval_one(&each.end, frame)?;
        let (Some(start), Some(end)) = (self.constant(start), self.constant(end)) else {
            self.fail(
                "has a loop whose bounds depend on the data: count to a constant and `break`",
            );
            return Some(Value::Nothing);
        };
        let shard = frame.shard;
        let step = |graph: &mut Self, locals| graph.one_step(shard, &each.body, locals);
        if !shard.routine.built_in
            && let Some(after) = self.keep_loop(each, [start, end], &frame.locals, &step)
        {
            frame.locals = after;
            return Some(Value::Nothing);
        }
        let outer_breaks = std::mem::take(&mut frame.breaks);
        let outer_continues = std::mem::take(&mut frame.continues);
        let skipped_outside = frame.skipped;
        let mut state = Some(frame.locals.clone());
        for count in envelope_shards::counts(start, end, each.reversed) {
            let Some(locals) = state.take() else { break };
            self.iterations += 1;
            if self.iterations > MOST_ITERATIONS {
                self.fail(&format!(
                    "needs more than {MOST_ITERATIONS} loop iterations to be unrolled. A loop stays a loop only \
                     if it has at most {MOST_STEPS} steps and no `return`, indexes no table, changes no `bool` and \
                     holds no other long loop"
                ));
                state = Some(locals);
                break;
            }
            frame.locals = locals;
            frame.locals[each.counter] = Value::One(self.number(count));
            let skipped = frame.skipped;
            let earlier_breaks = frame.breaks.len();
            let last = self.eval(&each.body, frame).map(|_| frame.locals.clone());
            state = self.first_exit(std::mem::take(&mut frame.continues), last, Self::merge_locals);
            let new_breaks = frame.breaks[earlier_breaks..].iter();
            frame.skipped =
                new_breaks.fold(skipped, |any, (taken, _)| self.raw(Op::Or, &[any, *taken]));
        }
        let breaks = std::mem::take(&mut frame.breaks);
        frame.breaks = outer_breaks;
        frame.continues = outer_continues;
        frame.skipped = skipped_outside;
        frame.locals = self.first_exit(breaks, state, Self::merge_locals)?;
        Some(Value::Nothing)
    }
}
