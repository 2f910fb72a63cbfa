//! The primitive operations, shared by the syntax tree and the graph.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Neg,
    Add,
    Mul,
    Div,
    /// `a * b + c`, fused where the hardware allows.
    Mad,
    Power(i32),
    Abs,
    Sqrt,
    Floor,
    /// The intrinsic `scale_binary`.
    Scale,
    /// The intrinsic `binary_exponent`.
    Exponent,
    /// The intrinsic `power_of_two`.
    PowerOfTwo,
    /// The intrinsic `quick_quotient`.
    QuickQuotient,
    /// An index into [`NATIVE`].
    Native(usize),
    Less,
    LessEq,
    Equal,
    Not,
    And,
    Or,
    Select,
    /// What a kept loop leaves in its first carried value. The operands are the condition that ends the loop early,
    /// and then each carried value's input, its initial value and its next one.
    Final,
}

/// A routine of the platform's own library, which the CPU runs one lane at a time.
pub struct Native {
    pub method: &'static str,
    pub opencl: &'static str,
    apply: fn(&[f64]) -> f64,
}

const fn native(method: &'static str, opencl: &'static str, apply: fn(&[f64]) -> f64) -> Native {
    Native { method, opencl, apply }
}

pub const NATIVE: &[Native] = &[
    native("sin", "sin", |x| x[0].sin()),
    native("cos", "cos", |x| x[0].cos()),
    native("tan", "tan", |x| x[0].tan()),
    native("asin", "asin", |x| x[0].asin()),
    native("acos", "acos", |x| x[0].acos()),
    native("asinh", "asinh", |x| x[0].asinh()),
    native("acosh", "acosh", |x| x[0].acosh()),
    native("atanh", "atanh", |x| x[0].atanh()),
    native("cbrt", "cbrt", |x| x[0].cbrt()),
    native("hypot", "hypot", |x| x[0].hypot(x[1])),
    native("atan2", "atan2", |x| x[0].atan2(x[1])),
    native("powf", "pow", |x| x[0].powf(x[1])),
    native("rem", "fmod", |x| x[0] % x[1]),
];

impl Op {
    pub fn gives_flag(self) -> bool {
        matches!(self, Op::Less | Op::LessEq | Op::Equal | Op::Not | Op::And | Op::Or)
    }

    /// The result for these operands. Flags are 0 and 1.
    pub fn apply(self, x: &[f64]) -> f64 {
        match self {
            Op::Neg => -x[0],
            Op::Add => x[0] + x[1],
            Op::Mul => x[0] * x[1],
            Op::Div | Op::QuickQuotient => x[0] / x[1],
            Op::PowerOfTwo => envelope_shards::power_of_two(x[0]),
            Op::Mad => envelope_shards::mad(x[0], x[1], x[2]),
            Op::Power(n) => x[0].powi(n),
            Op::Abs => x[0].abs(),
            Op::Sqrt => x[0].sqrt(),
            Op::Floor => x[0].floor(),
            Op::Scale => envelope_shards::scale_binary(x[0], x[1]),
            Op::Exponent => envelope_shards::binary_exponent(x[0]),
            Op::Native(index) => (NATIVE[index].apply)(x),
            Op::Less => f64::from(x[0] < x[1]),
            Op::LessEq => f64::from(x[0] <= x[1]),
            Op::Equal => f64::from(x[0] == x[1]),
            Op::Not => f64::from(x[0] == 0.0),
            Op::And => f64::from(x[0] != 0.0 && x[1] != 0.0),
            Op::Or => f64::from(x[0] != 0.0 || x[1] != 0.0),
            Op::Select => x[if x[0] != 0.0 { 1 } else { 2 }],
            Op::Final => f64::NAN,
        }
    }
}
