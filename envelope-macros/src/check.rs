//! Checks types and calls, so that later stages meet only well-formed routines.

use crate::diagnostics::Diagnostics;
use crate::library::{Library, Shard};
use crate::op::Op;
use crate::syntax::{Callee, Expr, Kind, Type, path_text};

/// Reports every mistake in the body and the options, and returns the types of the locals.
pub fn check(shard: &Shard, library: &Library, errors: &mut Diagnostics) -> Vec<Type> {
    let mut locals = shard.routine.parameters.clone();
    locals.resize(shard.routine.locals.len(), Type::Any);
    let mut checker = Checker { shard, library, locals, errors };
    checker.expect(&shard.routine.body, shard.routine.returns);
    let stated = &shard.stated;
    let derivatives = stated.derivatives.iter().flatten();
    for number in derivatives.chain([&stated.ln, &stated.complement, &stated.formula]).flatten() {
        checker.expect(number, Type::Number);
    }
    if let Some(pooled) = &stated.pooled {
        checker.expect(pooled, Type::Tuple(3));
    }
    for condition in [&stated.domain, &stated.negligible].into_iter().flatten() {
        checker.expect(condition, Type::Flag);
    }
    checker.locals
}

/// The type of one expression of a routine that has passed [`check`].
pub fn type_of(expr: &Expr, shard: &Shard, library: &Library, locals: &[Type]) -> Type {
    let errors = &mut Diagnostics::default();
    Checker { shard, library, locals: locals.to_vec(), errors }.infer(expr)
}

struct Checker<'a> {
    shard: &'a Shard,
    library: &'a Library,
    locals: Vec<Type>,
    errors: &'a mut Diagnostics,
}

fn describe(ty: Type) -> &'static str {
    match ty {
        Type::Number | Type::Integer => "a number",
        Type::Flag => "a `bool`",
        Type::Table => "a table",
        Type::Tuple(_) => "a tuple",
        Type::Unit | Type::Any => "no value",
    }
}

/// What to write for the names that R and C have taught people.
pub fn usual_spelling(name: &str) -> Option<&'static str> {
    Some(match name {
        "dnorm" | "pnorm" | "qnorm" => "`nmath` calls these `dnorm4`, `pnorm5` and `qnorm5`",
        "gamma" | "lgamma" | "ln_gamma" => "use `nmath::gammafn` or `nmath::lgammafn`",
        "log" | "ln" => "the natural logarithm is the method `x.ln()`",
        "exp" | "sqrt" | "abs" | "pow" => "write `x.exp()`, `x.sqrt()`, `x.abs()` or `x.powf(y)`",
        "iter" | "sum" | "map" | "fold" => "iterators work only as the head of a `for` loop",
        _ => return None,
    })
}

impl Checker<'_> {
    fn expect(&mut self, expr: &Expr, wanted: Type) -> Type {
        let found = self.infer(expr);
        self.agree(expr, found, wanted);
        found
    }

    fn agree(&mut self, expr: &Expr, found: Type, wanted: Type) {
        // rustc tells integers from floats.
        let is_numeric = |ty| matches!(ty, Type::Number | Type::Integer);
        let fits = found == wanted || (is_numeric(found) && is_numeric(wanted));
        if !fits && found != Type::Any && wanted != Type::Any {
            let message = format!("expected {}, found {}", describe(wanted), describe(found));
            self.errors.at(expr.span, message);
        }
    }

    fn infer(&mut self, expr: &Expr) -> Type {
        match &expr.kind {
            Kind::Number(_) => Type::Number,
            Kind::Integer(_) => Type::Integer,
            Kind::Flag(_) => Type::Flag,
            Kind::Unit => Type::Unit,
            Kind::Break | Kind::Continue | Kind::Invalid => Type::Any,
            Kind::Local(slot) => self.locals[*slot],
            Kind::Constant(callee) => self.call(expr, *callee, None),
            Kind::Call(callee, arguments) => self.call(expr, *callee, Some(arguments)),
            Kind::Op(op, operands) => self.op(expr, *op, operands),
            Kind::Cast(value, target) => self.cast(value, *target),
            Kind::Tuple(parts) => self.numbers(parts, Type::Tuple(parts.len())),
            Kind::Table(parts) => self.numbers(parts, Type::Table),
            Kind::Field(tuple, index) => {
                match self.infer(tuple) {
                    Type::Tuple(size) if *index < size => {}
                    Type::Any => {}
                    _ => self.errors.at(expr.span, format!("there is no field {index} here")),
                }
                Type::Number
            }
            Kind::Index(table, index) => {
                self.expect(table, Type::Table);
                self.expect(index, Type::Integer);
                Type::Number
            }
            Kind::Len(table) => {
                self.expect(table, Type::Table);
                Type::Integer
            }
            Kind::If(condition, yes, no) => {
                self.expect(condition, Type::Flag);
                let first = self.infer(yes);
                let second = self.expect(no, first);
                if first == Type::Table || second == Type::Table {
                    self.errors.at(expr.span, "`if` cannot choose a table: choose among results");
                }
                if first == Type::Any { second } else { first }
            }
            Kind::Block(steps) => {
                let types: Vec<_> = steps.iter().map(|step| self.infer(step)).collect();
                match types.last() {
                    Some(Type::Unit) if types.contains(&Type::Any) => Type::Any,
                    last => last.copied().unwrap_or(Type::Unit),
                }
            }
            Kind::Assign(slot, value) => {
                let found = self.expect(value, self.locals[*slot]);
                match self.locals[*slot] {
                    Type::Table => self.errors.at(expr.span, "a table cannot be reassigned"),
                    Type::Any => self.locals[*slot] = found,
                    _ => {}
                }
                Type::Unit
            }
            Kind::For(each) => {
                self.expect(&each.start, Type::Integer);
                self.expect(&each.end, Type::Integer);
                self.locals[each.counter] = Type::Integer;
                self.infer(&each.body);
                Type::Unit
            }
            Kind::Return(value) => {
                self.expect(value, self.shard.routine.returns);
                Type::Any
            }
        }
    }

    fn numbers(&mut self, parts: &[Expr], whole: Type) -> Type {
        for part in parts {
            if self.expect(part, Type::Number) == Type::Integer {
                self.errors.at(part.span, "tuples and tables hold `f64`, not integers");
            }
        }
        whole
    }

    fn cast(&mut self, value: &Expr, target: Type) -> Type {
        match (self.infer(value), target) {
            (Type::Number, Type::Integer) => self.errors.at(
                value.span,
                "a number cannot be cast to an integer, for a loop's bound or for an index: count `k` \
                 to a constant, and compare `k as f64` with this",
            ),
            (Type::Flag, Type::Number | Type::Integer) => {}
            (found, _) => self.agree(value, found, target),
        }
        target
    }

    fn op(&mut self, expr: &Expr, op: Op, operands: &[Expr]) -> Type {
        let wanted = if op == Op::Not { Type::Flag } else { Type::Number };
        let mut first = self.infer(&operands[0]);
        if !(op == Op::Equal && first == Type::Flag) {
            self.agree(&operands[0], first, wanted);
            first = if first == Type::Integer { first } else { wanted };
        }
        for operand in &operands[1..] {
            self.expect(operand, first);
        }
        if op == Op::Div && first == Type::Integer {
            self.errors.at(expr.span, "integers cannot be divided: convert with `as f64` first");
        }
        if op.gives_flag() { Type::Flag } else { first }
    }

    fn call(&mut self, expr: &Expr, callee: usize, arguments: Option<&[Expr]>) -> Type {
        let given = arguments.unwrap_or_default();
        let types: Vec<_> = given.iter().map(|argument| self.infer(argument)).collect();
        let (name, is_method) = match &self.shard.routine.callees[callee] {
            Callee::Path(path) => (format!("`{}`", path_text(path)), false),
            Callee::Itself => (format!("`{}`", self.shard.routine.name), false),
            Callee::BuiltIn(_) => ("this method".to_owned(), true),
        };
        let Some((_, target)) = self.library.callee(self.shard, callee) else {
            let advice = match arguments {
                Some(_) => usual_spelling(name.trim_matches('`'))
                    .unwrap_or("call a function of `nmath`, or mark your own `#[shard]`"),
                None => "mark the constant `#[shard]`, or declare it inside this function",
            };
            let note = "a shard is unusable while it has errors or is part of a cycle of calls";
            self.errors.at(expr.span, format!("{name} is not a usable shard: {advice} ({note})"));
            return Type::Any;
        };
        let parameters = &target.routine.parameters;
        if target.is_constant != arguments.is_none() {
            let what = if target.is_constant { "a constant" } else { "a function: call it" };
            self.errors.at(expr.span, format!("{name} is {what}"));
        } else if parameters.len() != given.len() {
            let names = &target.routine.locals[usize::from(is_method)..parameters.len()];
            let list = names.join(", ");
            let count = given.len().saturating_sub(is_method.into());
            let message = format!("{name} takes {} argument(s) ({list}), not {count}", names.len());
            self.errors.at(expr.span, message);
        } else {
            for ((argument, found), wanted) in given.iter().zip(&types).zip(parameters) {
                self.agree(argument, *found, *wanted);
            }
        }
        match (is_method, types.first(), target.routine.returns) {
            (true, Some(Type::Integer), Type::Number) => Type::Integer,
            (_, _, returns) => returns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::shard;

    fn errors_in(body: &str) -> String {
        let mut errors = Diagnostics::default();
        let item = syn::parse_str(&format!("fn g(x: f64) -> f64 {{ {body} }}")).unwrap();
        let source = shard::parse(Default::default(), &item, false, &mut errors).unwrap();
        check(&Shard::from_source(source, &"g#0".into(), &[]), &Library::default(), &mut errors);
        errors.into_tokens().to_string()
    }

    #[test]
    fn a_well_typed_body_passes() {
        assert_eq!(errors_in("if x > 0.0 { return x.ln(); } (x, 1.0).1"), "");
    }

    #[test]
    fn each_kind_of_mistake_is_named() {
        assert!(errors_in("x > 0.0").contains("expected a number, found a `bool`"));
        assert!(errors_in("(x, x).2").contains("there is no field 2"));
        assert!(errors_in("x.max()").contains("takes 1 argument(s)"));
        assert!(errors_in("helper(x)").contains("is not a usable shard"));
    }
}
