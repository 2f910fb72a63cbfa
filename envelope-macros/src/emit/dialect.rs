//! How each target language spells numbers, operations and definitions.

use super::single;
use crate::op::{NATIVE, Op};
use crate::syntax::Type;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    OpenCl,
    /// OpenCL, in single precision.
    Single,
    /// Rust, on all lanes of a `V: Lanes` at once.
    Lanes,
    /// Rust, on one `f64`.
    Scalar,
}

/// Printed code, and whether it can be an operand without parentheses.
#[derive(Clone)]
pub struct Fragment {
    pub text: String,
    is_atom: bool,
}

impl Fragment {
    pub fn atom(text: impl Into<String>) -> Fragment {
        Fragment { text: text.into(), is_atom: true }
    }

    pub fn compound(text: String) -> Fragment {
        Fragment { text, is_atom: false }
    }

    pub fn operand(&self) -> String {
        if self.is_atom { self.text.clone() } else { format!("({})", self.text) }
    }
}

pub fn list(all: &[Fragment]) -> String {
    all.iter().map(|code| code.text.as_str()).collect::<Vec<_>>().join(", ")
}

impl Dialect {
    pub fn is_c(self) -> bool {
        matches!(self, Dialect::OpenCl | Dialect::Single)
    }

    /// OpenCL's name for the type of a number.
    pub fn real(self) -> &'static str {
        if self == Dialect::Single { "float" } else { "double" }
    }

    pub fn number(self, value: f64) -> Fragment {
        self.scalar(self.literal(value))
    }

    fn literal(self, value: f64) -> String {
        let owner = if self.is_c() { format!("({})", self.real()) } else { "f64::".to_owned() };
        let sign = if value.is_sign_negative() && !value.is_nan() { "-" } else { "" };
        match value.abs() {
            size if size.is_nan() => format!("{owner}NAN"),
            f64::INFINITY => format!("{sign}{owner}INFINITY"),
            _ if self == Dialect::Single => format!("{:?}f", single::counterpart(value)),
            // This is the shortest text that reads back as the same double.
            size => format!("{sign}{size:?}"),
        }
    }

    /// A literal or a constant's name, perhaps with a sign, as an operand on all lanes.
    pub fn scalar(self, text: String) -> Fragment {
        match self {
            Dialect::Lanes => Fragment::atom(format!("V::splat({text})")),
            _ => Fragment { is_atom: !text.starts_with('-'), text },
        }
    }

    pub fn define_constant(self, name: &str, value: f64) -> String {
        match self {
            Dialect::OpenCl | Dialect::Single => {
                self.define(name, Type::Number, &self.literal(value))
            }
            _ => format!("const {name}: f64 = {};", self.literal(value)),
        }
    }

    /// The last line of a function.
    pub fn result(self, value: &str) -> String {
        if self.is_c() { format!("return {value};") } else { value.to_owned() }
    }

    pub fn flag(self, value: bool) -> Fragment {
        Fragment::atom(if self == Dialect::Lanes {
            format!("V::flag({value})")
        } else {
            value.to_string()
        })
    }

    /// Reads one of the row's stored values. On the CPU, the lanes may hold different rows.
    pub fn load_from_row(self, index: &str, is_flag: bool) -> String {
        match (self, is_flag) {
            (Dialect::Lanes, true) => format!("row.flag({index})"),
            (Dialect::Lanes, false) => format!("row.get({index})"),
            _ => self.load(&format!("row[{index}]"), is_flag),
        }
    }

    /// Reads a stored value, in which a flag is 0 or 1.
    pub fn load(self, slot: &str, is_flag: bool) -> String {
        match (self, is_flag) {
            (Dialect::Lanes, true) => format!("V::flag({slot} != 0.0)"),
            (Dialect::Lanes, false) => format!("V::splat({slot})"),
            (_, true) => format!("({})", self.is_set(slot)),
            (_, false) => slot.to_owned(),
        }
    }

    /// Tests a stored flag.
    pub fn is_set(self, slot: &str) -> String {
        format!("{slot} != {}", if self == Dialect::Single { "0.0f" } else { "0.0" })
    }

    pub fn type_name(self, ty: Type) -> String {
        match (self, ty) {
            (Dialect::Lanes, Type::Flag) => "V::Mask".to_owned(),
            (Dialect::Lanes, _) => "V".to_owned(),
            (_, Type::Flag) => "bool".to_owned(),
            (Dialect::OpenCl | Dialect::Single, Type::Tuple(size)) => {
                format!("{}{size}", self.real())
            }
            (Dialect::OpenCl | Dialect::Single, _) => self.real().to_owned(),
            (Dialect::Scalar, Type::Tuple(size)) => format!("({})", vec!["f64"; size].join(", ")),
            (Dialect::Scalar, Type::Table) => "&[f64]".to_owned(),
            (Dialect::Scalar, _) => "f64".to_owned(),
        }
    }

    /// A parameter or a variable with its type.
    pub fn typed(self, name: &str, ty: Type) -> String {
        match self {
            Dialect::OpenCl | Dialect::Single => format!("{} {name}", self.type_name(ty)),
            _ => format!("{name}: {}", self.type_name(ty)),
        }
    }

    pub fn define(self, name: &str, ty: Type, value: &str) -> String {
        match self {
            Dialect::OpenCl | Dialect::Single => {
                format!("const {} = {value};", self.typed(name, ty))
            }
            _ => format!("let {name} = {value};"),
        }
    }

    pub fn open_if(self, condition: &str) -> String {
        match self {
            Dialect::OpenCl | Dialect::Single => format!("if ({condition}) {{"),
            _ => format!("if {condition} {{"),
        }
    }

    pub fn subtract(self, a: &Fragment, b: &Fragment) -> Fragment {
        Fragment::compound(format!("{} - {}", a.operand(), b.operand()))
    }

    pub fn op(self, op: Op, x: &[Fragment]) -> Fragment {
        use Dialect::{Lanes, OpenCl, Scalar, Single};
        let infix = |sign: &str| {
            Fragment::compound(format!("{} {sign} {}", x[0].operand(), x[1].operand()))
        };
        let call = |name: &str| Fragment::atom(format!("{name}({})", list(x)));
        let method =
            |name: &str| Fragment::atom(format!("{}.{name}({})", x[0].operand(), list(&x[1..])));
        let named = |opencl: &str, rust: &str| match self {
            OpenCl | Single => call(opencl),
            Lanes => method(rust),
            Scalar => call(&format!("f64::{rust}")),
        };
        let compare =
            |sign: &str, name: &str| if self == Lanes { method(name) } else { infix(sign) };
        match op {
            Op::Neg => Fragment::compound(format!("-{}", x[0].operand())),
            Op::Not => Fragment::compound(format!("!{}", x[0].operand())),
            Op::Add => infix("+"),
            Op::Mul => infix("*"),
            Op::Div => infix("/"),
            Op::Mad => named("fma", "mul_add"),
            Op::Abs => named("fabs", "abs"),
            Op::Sqrt => named("sqrt", "sqrt"),
            Op::Floor => named("floor", "floor"),
            Op::Scale => named("envelope_scale_binary", "scale_binary"),
            Op::Exponent => named("envelope_binary_exponent", "binary_exponent"),
            Op::PowerOfTwo => named("envelope_power_of_two", "power_of_two"),
            Op::QuickQuotient if self.is_c() => call("envelope_quick_quotient"),
            Op::QuickQuotient => infix("/"),
            // Only hoisted code keeps powers: elsewhere they have become products.
            Op::Power(n) => Fragment::atom(format!("f64::powi({}, {n})", x[0].text)),
            Op::Less => compare("<", "less"),
            Op::LessEq => compare("<=", "less_or_equal"),
            Op::Equal => compare("==", "equal"),
            Op::And => infix(if self == Lanes { "&" } else { "&&" }),
            Op::Or => infix(if self == Lanes { "|" } else { "||" }),
            Op::Native(index) if self.is_c() => call(NATIVE[index].opencl),
            Op::Native(index) => {
                let function = format!("rt::shards::f64_{}", NATIVE[index].method);
                self.each_lane(&function, x, &vec![Type::Number; x.len()], Type::Number)
            }
            Op::Final => self.number(f64::NAN),
            Op::Select => match self {
                OpenCl | Single => Fragment::compound(format!(
                    "{} ? {} : {}",
                    x[0].operand(),
                    x[1].operand(),
                    x[2].operand()
                )),
                Lanes => call("V::select"),
                Scalar => Fragment::compound(format!(
                    "if {} {{ {} }} else {{ {} }}",
                    x[0].text, x[1].text, x[2].text
                )),
            },
        }
    }

    /// Calls a scalar function, once for each lane if there are lanes.
    pub fn each_lane(
        self,
        function: &str,
        arguments: &[Fragment],
        types: &[Type],
        returns: Type,
    ) -> Fragment {
        if self != Dialect::Lanes {
            return Fragment::atom(format!("{function}({})", list(arguments)));
        }
        let mut packed = Vec::new();
        let mut unpacked = Vec::new();
        for (index, (argument, ty)) in arguments.iter().zip(types).enumerate() {
            let is_flag = *ty == Type::Flag;
            let indicator = || Fragment::atom(format!("V::indicator({})", argument.text));
            packed.push(if is_flag { indicator() } else { argument.clone() });
            unpacked.push(Fragment::atom(Dialect::Scalar.load(&format!("lane[{index}]"), is_flag)));
        }
        let packed = list(&packed);
        let call = format!("{function}({})", list(&unpacked));
        Fragment::atom(match returns {
            Type::Flag => {
                format!("V::each([{packed}], |lane| f64::from({call})).equal(V::splat(1.0))")
            }
            _ => format!("V::each([{packed}], |lane| {call})"),
        })
    }
}
