//! Paths, calls and methods: what each name refers to.

use super::body::Parser;
use super::expression::{to_number, without_parentheses};
use super::{Callee, Expr, Kind, path_text};
use crate::check::usual_spelling;
use crate::library;
use crate::op::{NATIVE, Op};
use proc_macro2::Span;
use std::f64::consts;
use syn::ext::IdentExt;
use syn::spanned::Spanned;

macro_rules! by_name {
    ($wanted:expr, $source:ident: $($name:ident)*) => {
        match $wanted {
            $(stringify!($name) => Some($source::$name),)*
            _ => None,
        }
    };
}

/// The constant of `std::f64::consts` that has this name.
fn standard_constant(name: &str) -> Option<f64> {
    by_name!(name, consts: PI TAU E FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8 FRAC_1_PI
        FRAC_2_PI FRAC_2_SQRT_PI SQRT_2 FRAC_1_SQRT_2 LOG2_E LOG2_10 LOG10_E LOG10_2 LN_2 LN_10
        EULER_GAMMA GOLDEN_RATIO)
}

fn machine_limit(name: &str) -> Option<f64> {
    by_name!(name, f64: INFINITY NEG_INFINITY NAN EPSILON MAX MIN MIN_POSITIVE)
}

/// The last name of a path, and the one before it.
fn ending(path: &syn::Path) -> (String, String) {
    let mut names = path.segments.iter().rev().map(|segment| segment.ident.unraw().to_string());
    (names.next().unwrap_or_default(), names.next().unwrap_or_default())
}

impl Parser<'_> {
    pub(super) fn path(&mut self, path: &syn::Path) -> Expr {
        let (name, owner) = ending(path);
        let kind = if let Some(slot) = self.local(path) {
            Kind::Local(slot)
        } else if let Some(limit) = machine_limit(&name).filter(|_| owner == "f64") {
            Kind::Number(limit)
        } else if let Some(value) = standard_constant(&name) {
            self.standard_constants.push((path.clone(), value));
            Kind::Number(value)
        } else {
            self.callee(path).map_or(Kind::Invalid, Kind::Constant)
        };
        kind.at(path.span())
    }

    pub(super) fn call(&mut self, call: &syn::ExprCall) -> Expr {
        let mut arguments = self.all(&call.args);
        let path = match without_parentheses(&call.func) {
            syn::Expr::Path(path) if path.qself.is_none() => &path.path,
            other => return self.refuse(other, "call a function by its name"),
        };
        if self.local(path).is_some() {
            return self.refuse(path, "a variable cannot be called: write a `#[shard]` function");
        }
        let span = path.segments.last().map_or(path.span(), |last| last.ident.span());
        let (name, owner) = ending(path);
        let kind = match (owner.as_str(), name.as_str()) {
            ("f64", "from") if arguments.len() == 1 => return to_number(arguments.remove(0)),
            ("f64", _) => return self.operator(&name, arguments, span),
            ("", "mad") if self.built_in => Kind::Op(Op::Mad, arguments),
            ("", "scale_binary") if self.built_in => Kind::Op(Op::Scale, arguments),
            ("", "binary_exponent") if self.built_in => Kind::Op(Op::Exponent, arguments),
            ("", "power_of_two") if self.built_in => Kind::Op(Op::PowerOfTwo, arguments),
            ("", "quick_quotient") if self.built_in => Kind::Op(Op::QuickQuotient, arguments),
            _ => self.callee(path).map_or(Kind::Invalid, |callee| Kind::Call(callee, arguments)),
        };
        kind.at(span)
    }

    pub(super) fn method_call(&mut self, call: &syn::ExprMethodCall) -> Expr {
        let span = call.method.span();
        if let syn::Expr::Range(range) = without_parentheses(&call.receiver)
            && call.method == "contains"
            && call.args.len() == 1
        {
            let value = self.expr(&call.args[0]);
            return self.contains(range, value, span);
        }
        let arguments = self.all(std::iter::once(&*call.receiver).chain(&call.args));
        self.operator(&call.method.to_string(), arguments, span)
    }

    /// A method of `f64`, its receiver first.
    pub(super) fn operator(&mut self, method: &str, mut arguments: Vec<Expr>, span: Span) -> Expr {
        let shard = match method {
            "exp" | "ln" | "atan" => method.to_owned(),
            "ln_1p" => "log1p".to_owned(),
            "exp_m1" => "expm1".to_owned(),
            "powi" => "f64_powf".to_owned(),
            _ => format!("f64_{method}"),
        };
        let native = NATIVE.iter().position(|native| native.method == method);
        let is_native = self.built_in && !self.in_options && self.name == shard;
        let kind = match (method, arguments.len(), native) {
            (_, _, Some(index)) if is_native => Kind::Op(Op::Native(index), arguments),
            ("abs", 1, _) => Kind::Op(Op::Abs, arguments),
            ("sqrt", 1, _) => Kind::Op(Op::Sqrt, arguments),
            ("floor", 1, _) => Kind::Op(Op::Floor, arguments),
            ("mul_add", 3, _) => Kind::Op(Op::Mad, arguments),
            ("len", 1, _) => Kind::Len(Box::new(arguments.remove(0))),
            ("is_nan", 1, _) => {
                arguments.push(arguments[0].clone());
                Kind::Op(Op::Not, vec![Kind::Op(Op::Equal, arguments).at(span)])
            }
            _ if library::is_built_in(&shard) => Kind::Call(self.built_in_callee(shard), arguments),
            _ => {
                let advice = "use the arithmetic methods of `f64` (ln, ln_1p, exp, exp_m1, sqrt, \
                              powi, powf, abs, min, max, tanh, atan, ..) or `nmath`";
                let advice = usual_spelling(method).unwrap_or(advice);
                let count = arguments.len().saturating_sub(1);
                let message = format!("no supported method `{method}` takes {count} argument(s)");
                self.errors.at(span, format!("{message}: {advice}"));
                Kind::Invalid
            }
        };
        kind.at(span)
    }

    pub(super) fn built_in_callee(&mut self, name: String) -> usize {
        self.callees.push(Callee::BuiltIn(name));
        self.callees.len() - 1
    }

    pub(super) fn callee(&mut self, path: &syn::Path) -> Option<usize> {
        let (name, owner) = ending(path);
        if self.built_in {
            return Some(self.built_in_callee(name));
        }
        let is_generic = path.segments.iter().any(|segment| !segment.arguments.is_none());
        if is_generic || owner == "f64" || owner.starts_with(char::is_uppercase) {
            self.errors.on(path, "only free functions and constants marked `#[shard]` can be used");
            return None;
        }
        let callee = if name == self.name && ["", "self"].contains(&owner.as_str()) {
            if !self.in_options {
                let cycle = format!("`{name}` calls itself, and a device cannot recurse");
                self.errors.on(path, format!("{cycle}: break the cycle with a bounded `for` loop"));
                return None;
            }
            Callee::Itself
        } else {
            let is_same = |known: &Callee| matches!(known, Callee::Path(known) if path_text(known) == path_text(path));
            if let Some(index) = self.callees.iter().position(is_same) {
                return Some(index);
            }
            Callee::Path(path.clone())
        };
        self.callees.push(callee);
        Some(self.callees.len() - 1)
    }
}
