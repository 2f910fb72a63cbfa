//! Runs routines on numbers during expansion: to fold constants, bound results and scan curvature.

use crate::library::{Library, Shard};
use crate::syntax::{Expr, Kind, Loop};
use std::rc::Rc;

/// A value that needs more loop iterations than this is left to run time. The unit tests have no run time.
pub const MOST_ITERATIONS: usize = if cfg!(test) { 100_000 } else { 5_000 };

#[derive(Clone)]
pub enum Datum {
    /// A number, or a flag as 0 or 1.
    One(f64),
    Many(Rc<[f64]>),
}

impl Datum {
    pub fn numbers(&self) -> &[f64] {
        match self {
            Datum::One(number) => std::slice::from_ref(number),
            Datum::Many(numbers) => numbers,
        }
    }
}

enum Exit {
    Break,
    Continue,
    Return(Datum),
    GiveUp,
}

pub fn run(library: &Library, shard: &Shard, arguments: &[f64]) -> Option<Datum> {
    let arguments = arguments.iter().copied().map(Datum::One).collect();
    Interpreter { library, iterations: 0 }.call(shard, arguments).ok()
}

/// The result of a shard that gives one number.
pub fn number(library: &Library, id: &str, arguments: &[f64]) -> Option<f64> {
    if let Some(result) = shortcut(id, arguments) {
        return Some(result);
    }
    run(library, &*library.get(id)?, arguments)?.numbers().first().copied()
}

/// The commonest built-ins, as rustc compiled them.
fn shortcut(id: &str, arguments: &[f64]) -> Option<f64> {
    if let ("lgamma_by_log", &[x, ln_x]) = (id, arguments) {
        return Some(envelope_shards::lgamma_by_log(x, ln_x));
    }
    let function = match id {
        "exp" => f64::exp,
        "ln" => f64::ln,
        "log1p" => f64::ln_1p,
        "expm1" => f64::exp_m1,
        "exp_of_negative" => f64::exp,
        "hazard_excess" => envelope_shards::hazard_excess,
        "lgamma_positive" => envelope_shards::lgamma_positive,
        "logistic" => envelope_shards::logistic,
        _ => return None,
    };
    arguments.first().copied().map(function)
}

struct Interpreter<'a> {
    library: &'a Library,
    iterations: usize,
}

const NOTHING: Datum = Datum::One(0.0);

impl Interpreter<'_> {
    fn call(&mut self, shard: &Shard, mut locals: Vec<Datum>) -> Result<Datum, Exit> {
        locals.resize(shard.routine.locals.len(), NOTHING);
        match self.eval(shard, &shard.routine.body, &mut locals) {
            Ok(value) | Err(Exit::Return(value)) => Ok(value),
            Err(_) => Err(Exit::GiveUp),
        }
    }

    fn one(&mut self, shard: &Shard, expr: &Expr, locals: &mut [Datum]) -> Result<f64, Exit> {
        self.eval(shard, expr, locals)?.numbers().first().copied().ok_or(Exit::GiveUp)
    }

    fn many(
        &mut self,
        shard: &Shard,
        all: &[Expr],
        locals: &mut [Datum],
    ) -> Result<Vec<f64>, Exit> {
        all.iter().map(|expr| self.one(shard, expr, locals)).collect()
    }

    fn eval(&mut self, shard: &Shard, expr: &Expr, locals: &mut [Datum]) -> Result<Datum, Exit> {
        let element =
            |all: Datum, index: f64| Datum::One(envelope_shards::element(all.numbers(), index));
        Ok(match &expr.kind {
            Kind::Number(value) | Kind::Integer(value) => Datum::One(*value),
            Kind::Flag(value) => Datum::One(f64::from(*value)),
            Kind::Unit => NOTHING,
            Kind::Local(slot) => locals[*slot].clone(),
            Kind::Constant(callee) => self.callee(shard, *callee, &[], locals)?,
            Kind::Call(callee, arguments) => self.callee(shard, *callee, arguments, locals)?,
            Kind::Op(op, operands) => Datum::One(op.apply(&self.many(shard, operands, locals)?)),
            Kind::Cast(value, _) => self.eval(shard, value, locals)?,
            Kind::Tuple(all) | Kind::Table(all) => {
                Datum::Many(self.many(shard, all, locals)?.into())
            }
            Kind::Field(tuple, index) => element(self.eval(shard, tuple, locals)?, *index as f64),
            Kind::Index(table, index) => {
                element(self.eval(shard, table, locals)?, self.one(shard, index, locals)?)
            }
            Kind::Len(table) => Datum::One(self.eval(shard, table, locals)?.numbers().len() as f64),
            Kind::If(condition, yes, no) => {
                let taken = if self.one(shard, condition, locals)? != 0.0 { yes } else { no };
                self.eval(shard, taken, locals)?
            }
            Kind::Block(steps) => {
                steps.iter().try_fold(NOTHING, |_, step| self.eval(shard, step, locals))?
            }
            Kind::Assign(slot, value) => {
                locals[*slot] = self.eval(shard, value, locals)?;
                NOTHING
            }
            Kind::For(each) => self.repeat(shard, each, locals)?,
            Kind::Break => return Err(Exit::Break),
            Kind::Continue => return Err(Exit::Continue),
            Kind::Return(value) => return Err(Exit::Return(self.eval(shard, value, locals)?)),
            Kind::Invalid => return Err(Exit::GiveUp),
        })
    }

    fn callee(
        &mut self,
        shard: &Shard,
        callee: usize,
        arguments: &[Expr],
        locals: &mut [Datum],
    ) -> Result<Datum, Exit> {
        let (id, target) = self.library.callee(shard, callee).ok_or(Exit::GiveUp)?;
        let values: Vec<_> = arguments
            .iter()
            .map(|expr| self.eval(shard, expr, locals))
            .collect::<Result<_, _>>()?;
        match values.first().and_then(|first| shortcut(&id, first.numbers())) {
            Some(result) => Ok(Datum::One(result)),
            None => self.call(&target, values),
        }
    }

    fn repeat(&mut self, shard: &Shard, each: &Loop, locals: &mut [Datum]) -> Result<Datum, Exit> {
        let start = self.one(shard, &each.start, locals)?;
        let end = self.one(shard, &each.end, locals)?;
        for count in envelope_shards::counts(start, end, each.reversed) {
            self.iterations += 1;
            if self.iterations > MOST_ITERATIONS {
                return Err(Exit::GiveUp);
            }
            locals[each.counter] = Datum::One(count);
            match self.eval(shard, &each.body, locals) {
                Ok(_) | Err(Exit::Continue) => {}
                Err(Exit::Break) => break,
                Err(exit) => return Err(exit),
            }
        }
        Ok(NOTHING)
    }
}
