//! Prints a shard statement by statement, with its own loops and branches, as OpenCL C or scalar Rust.

use super::dialect::{Dialect, Fragment, list};
use super::functions::Functions;
use super::names::Scope;
use crate::check;
use crate::diagnostics::Diagnostics;
use crate::graph::constants::NamedNumber;
use crate::interpret::{self, Datum};
use crate::library::Shard;
use crate::op::Op;
use crate::syntax::{Expr, Kind, Loop, Type};

/// The parameters and the body.
pub fn print(shard: &Shard, functions: &Functions, dialect: Dialect) -> (Vec<String>, Vec<String>) {
    let types = check::check(shard, functions.library, &mut Diagnostics::default());
    let arity = shard.routine.parameters.len();
    let mut scope = Scope::default();
    let name =
        |name: &String| if name.is_empty() { scope.temporary() } else { scope.variable(name) };
    let locals = shard.routine.locals.iter().map(name).collect();
    let mut printer = StatementPrinter {
        shard,
        functions,
        dialect,
        tables: vec![None; types.len()],
        declared: (0..types.len()).map(|slot| slot < arity).collect(),
        types,
        locals,
        scope,
        indent: 0,
        lines: Vec::new(),
    };
    let parameters = (0..arity).map(|slot| printer.parameter(slot)).collect();
    if let Some(result) = printer.value(&shard.routine.body) {
        printer.line(format!("return {};", result.text));
    }
    (parameters, printer.scope.with_constants(printer.lines, dialect))
}

struct StatementPrinter<'p, 'l> {
    shard: &'p Shard,
    functions: &'p Functions<'l>,
    dialect: Dialect,
    types: Vec<Type>,
    /// Tables are never reassigned, so a local that holds one is another name for it.
    tables: Vec<Option<Fragment>>,
    declared: Vec<bool>,
    /// The identifier of each local.
    locals: Vec<String>,
    scope: Scope,
    indent: usize,
    lines: Vec<String>,
}

/// Whether the expression is one expression in C as well.
fn is_plain(expr: &Expr) -> bool {
    use Kind::{Assign, Block, Break, Continue, For, Return, Unit};
    !expr.contains(&|kind| {
        matches!(kind, Assign(..) | Block(_) | For(_) | Break | Continue | Return(_) | Unit)
    })
}

impl StatementPrinter<'_, '_> {
    fn is_c(&self) -> bool {
        self.dialect.is_c()
    }

    fn line(&mut self, text: String) {
        self.lines.push(format!("{}{text}", "    ".repeat(self.indent)));
    }

    fn local(&self, slot: usize) -> String {
        self.locals[slot].clone()
    }

    fn type_of(&self, expr: &Expr) -> Type {
        check::type_of(expr, self.shard, self.functions.library, &self.types)
    }

    fn parameter(&self, slot: usize) -> String {
        let name = self.local(slot);
        match (self.is_c(), self.types[slot]) {
            (true, Type::Table) => {
                format!("const {} *{name}, const int n_{name}", self.dialect.real())
            }
            (true, ty) => self.dialect.typed(&name, ty),
            (false, ty) => format!("mut {}", self.dialect.typed(&name, ty)),
        }
    }

    fn declare(&mut self, name: &str, ty: Type, value: Option<&Fragment>) {
        let start = if self.is_c() { "" } else { "let mut " };
        let value = value.map_or_else(String::new, |value| format!(" = {}", value.text));
        self.line(format!("{start}{}{value};", self.dialect.typed(name, ty)));
    }

    /// The value after any statements that it needs, or `None` if there is none.
    fn value(&mut self, expr: &Expr) -> Option<Fragment> {
        Some(match &expr.kind {
            Kind::Number(value) | Kind::Integer(value) => {
                self.scope.number(*value, NamedNumber::well_known(*value), self.dialect)
            }
            Kind::Flag(value) => self.dialect.flag(*value),
            Kind::Unit | Kind::Invalid => return None,
            Kind::Local(slot) => {
                self.tables[*slot].clone().unwrap_or_else(|| Fragment::atom(self.local(*slot)))
            }
            Kind::Constant(callee) => self.constant(*callee)?,
            Kind::Call(callee, arguments) => {
                let mut codes = self.values(arguments)?;
                for (code, argument) in codes.iter_mut().zip(arguments) {
                    if self.is_c() && self.type_of(argument) == Type::Table {
                        code.text = format!("{0}, n_{0}", code.text);
                    }
                }
                self.functions.call(self.shard.targets[*callee].as_ref()?, &codes, self.dialect)
            }
            Kind::Op(op, operands) => self.op(*op, operands)?,
            Kind::Cast(value, _) if self.type_of(value) == Type::Flag => {
                let arms = [self.value(value)?, self.dialect.number(1.0), self.dialect.number(0.0)];
                self.dialect.op(Op::Select, &arms)
            }
            Kind::Cast(value, _) => self.value(value)?,
            Kind::Tuple(parts) => {
                let cast = if self.is_c() {
                    format!("({}{})", self.dialect.real(), parts.len())
                } else {
                    String::new()
                };
                Fragment::compound(format!("{cast}({})", list(&self.values(parts)?)))
            }
            Kind::Field(tuple, index) => {
                let selector = if self.is_c() { "s" } else { "" };
                Fragment::atom(format!("{}.{selector}{index}", self.value(tuple)?.operand()))
            }
            Kind::Table(elements) => {
                let elements = self.values(elements)?;
                let name = self.scope.temporary();
                self.table(name, &elements)
            }
            Kind::Len(table) => {
                let table = self.value(table)?.text;
                Fragment::compound(if self.is_c() {
                    format!("({})n_{table}", self.dialect.real())
                } else {
                    format!("{table}.len() as f64")
                })
            }
            Kind::Index(table, index) => self.element(table, index)?,
            Kind::If(condition, yes, no) => return self.choose(expr, condition, yes, no),
            Kind::Block(steps) => {
                return steps.iter().map(|step| self.value(step)).collect::<Vec<_>>().pop()?;
            }
            Kind::Assign(slot, value) => return self.assign(*slot, value),
            Kind::For(each) => return self.repeat(each),
            Kind::Break => return self.exit("break"),
            Kind::Continue => return self.exit("continue"),
            Kind::Return(value) => {
                let value = self.value(value)?;
                return self.exit(&format!("return {}", value.text));
            }
        })
    }

    fn exit(&mut self, statement: &str) -> Option<Fragment> {
        self.line(format!("{statement};"));
        None
    }

    /// Left to right: if one of them has statements, the others are copied before those run.
    fn values(&mut self, all: &[Expr]) -> Option<Vec<Fragment>> {
        let has_statements = !all.iter().all(is_plain);
        let mut codes = Vec::new();
        for expr in all {
            let mut code = self.value(expr)?;
            let ty = self.type_of(expr);
            if has_statements && ty != Type::Table {
                let name = self.scope.temporary();
                self.declare(&name, ty, Some(&code));
                code = Fragment::atom(name);
            }
            codes.push(code);
        }
        Some(codes)
    }

    fn op(&mut self, op: Op, operands: &[Expr]) -> Option<Fragment> {
        if let (Op::Add, [left, Expr { kind: Kind::Op(Op::Neg, right), .. }]) = (op, operands) {
            let sides = self.values(&[left.clone(), right[0].clone()])?;
            return Some(self.dialect.subtract(&sides[0], &sides[1]));
        }
        let operands = self.values(operands)?;
        Some(self.dialect.op(op, &operands))
    }

    fn constant(&mut self, callee: usize) -> Option<Fragment> {
        let library = self.functions.library;
        let (_, constant) = library.callee(self.shard, callee)?;
        let routine = &constant.routine;
        Some(match interpret::run(library, &constant, &[])? {
            Datum::One(value) => {
                let named = NamedNumber::new(&routine.name, value, routine.built_in);
                self.scope.number(value, Some(named), self.dialect)
            }
            Datum::Many(all) => {
                let elements: Vec<_> = all.iter().map(|&x| self.dialect.number(x)).collect();
                let name = self.scope.variable(&routine.name);
                self.table(name, &elements)
            }
        })
    }

    fn table(&mut self, name: String, elements: &[Fragment]) -> Fragment {
        let length = elements.len();
        let elements = list(elements);
        if self.is_c() {
            self.line(format!("const {} {name}[] = {{{elements}}};", self.dialect.real()));
            self.line(format!("const int n_{name} = {length};"));
        } else {
            self.line(format!("let {name}: &[f64] = &[{elements}];"));
        }
        Fragment::atom(name)
    }

    /// An index past the end gives NaN, since a device cannot panic.
    fn element(&mut self, table: &Expr, index: &Expr) -> Option<Fragment> {
        let table = self.value(table)?.text;
        let index = self.value(index)?.operand();
        Some(if self.is_c() {
            let [zero, nan] = [0.0, f64::NAN].map(|value| self.dialect.number(value).text);
            let inside = format!("{index} >= {zero} && {index} < n_{table}");
            Fragment::compound(format!("{inside} ? {table}[(int){index}] : {nan}"))
        } else {
            Fragment::atom(format!("rt::element({table}, {index})"))
        })
    }

    fn assign(&mut self, slot: usize, value: &Expr) -> Option<Fragment> {
        let value = self.value(value)?;
        let name = self.local(slot);
        if self.types[slot] == Type::Table {
            self.tables[slot] = Some(value);
        } else if std::mem::replace(&mut self.declared[slot], true) {
            self.line(format!("{name} = {};", value.text));
        } else {
            self.declare(&name, self.types[slot], Some(&value));
        }
        None
    }

    fn choose(
        &mut self,
        whole: &Expr,
        condition: &Expr,
        yes: &Expr,
        no: &Expr,
    ) -> Option<Fragment> {
        let condition = self.value(condition)?;
        let ty = self.type_of(whole);
        if is_plain(yes) && is_plain(no) {
            let first = self.value(yes)?;
            let second = self.value(no)?;
            return Some(match (&yes.kind, &no.kind) {
                (_, Kind::Flag(false)) => self.dialect.op(Op::And, &[condition, first]),
                (Kind::Flag(true), _) => self.dialect.op(Op::Or, &[condition, second]),
                _ => self.dialect.op(Op::Select, &[condition, first, second]),
            });
        }
        let result = (!matches!(ty, Type::Unit | Type::Any)).then(|| self.scope.temporary());
        if let Some(result) = &result {
            self.declare(result, ty, None);
        }
        self.line(self.dialect.open_if(&condition.text));
        self.nested(yes, result.as_deref());
        if !matches!(no.kind, Kind::Unit) {
            self.line("} else {".to_owned());
            self.nested(no, result.as_deref());
        }
        self.line("}".to_owned());
        result.map(Fragment::atom)
    }

    fn nested(&mut self, body: &Expr, result: Option<&str>) {
        self.indent += 1;
        if let (Some(value), Some(result)) = (self.value(body), result) {
            self.line(format!("{result} = {};", value.text));
        }
        self.indent -= 1;
    }

    fn repeat(&mut self, each: &Loop) -> Option<Fragment> {
        let start = self.value(&each.start)?.operand();
        let end = self.value(&each.end)?.operand();
        let counter = self.local(each.counter);
        let last = self.scope.temporary();
        self.line(match (self.dialect, each.reversed) {
            (Dialect::OpenCl, false) => {
                let first = format!("double {counter} = {start}, {last} = {end}");
                format!("for ({first}; {counter} < {last}; {counter} += 1.0) {{")
            }
            (Dialect::OpenCl, true) => {
                let first = format!("double {counter} = {end} - 1.0, {last} = {start}");
                format!("for ({first}; {counter} >= {last}; {counter} -= 1.0) {{")
            }
            // A `float` stops counting at 2^24, so an integer counts the steps.
            (Dialect::Single, reversed) => {
                let first = if reversed { format!("{end} - 1.0f -") } else { format!("{start} +") };
                let steps = format!("(long)({end} - {start})");
                let head = format!("for (long {last} = 0; {last} < {steps}; {last}++) {{");
                format!("{head} const float {counter} = {first} {last};")
            }
            (_, reversed) => format!("for {counter} in rt::counts({start}, {end}, {reversed}) {{"),
        });
        self.nested(&each.body, None);
        self.line("}".to_owned());
        None
    }
}
