//! Numbers that carry two derivatives: a reference that shares nothing with the compiler.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A value with its first and second derivative.
#[derive(Clone, Copy, Debug)]
pub struct Jet {
    /// The value and the two derivatives.
    pub parts: [f64; 3],
    /// The largest magnitude met on the way, which sets the scale of rounding errors.
    pub scale: f64,
}

impl Jet {
    /// A value that does not vary.
    pub fn constant(value: f64) -> Jet {
        Jet::new([value, 0.0, 0.0], 1.0)
    }

    /// The variable itself.
    pub fn variable(value: f64) -> Jet {
        Jet::new([value, 1.0, 0.0], 1.0)
    }

    fn new(parts: [f64; 3], scale: f64) -> Jet {
        Jet { parts, scale: parts.iter().fold(scale, |scale, part| scale.max(part.abs())) }
    }

    fn chain(self, [value, first, second]: [f64; 3]) -> Jet {
        let [_, d1, d2] = self.parts;
        Jet::new([value, first * d1, second * d1 * d1 + first * d2], self.scale)
    }

    /// As [`f64::powi`].
    pub fn powi(self, n: i32) -> Jet {
        let (x, m) = (self.parts[0], f64::from(n));
        self.chain([x.powi(n), m * x.powi(n - 1), m * (m - 1.0) * x.powi(n - 2)])
    }

    /// As [`f64::powf`], for a positive base.
    pub fn powf(self, power: Jet) -> Jet {
        (self.ln() * power).exp()
    }

    /// As [`f64::max`].
    pub fn max(self, other: Jet) -> Jet {
        if self > other { self } else { other }
    }

    /// As [`f64::min`].
    pub fn min(self, other: Jet) -> Jet {
        if self < other { self } else { other }
    }
}

macro_rules! methods {
    ($($name:ident($x:ident) => $first:expr, $second:expr;)*) => {
        impl Jet {$(
            #[doc = concat!("As [`f64::", stringify!($name), "`].")]
            pub fn $name(self) -> Jet {
                let $x = self.parts[0];
                self.chain([$x.$name(), $first, $second])
            }
        )*}
    };
}

methods! {
    exp(x) => x.exp(), x.exp();
    exp_m1(x) => x.exp(), x.exp();
    ln(x) => 1.0 / x, -1.0 / (x * x);
    ln_1p(x) => 1.0 / (1.0 + x), -(1.0 + x).powi(-2);
    sqrt(x) => 0.5 / x.sqrt(), -0.25 * x.powf(-1.5);
    recip(x) => -x.powi(-2), 2.0 * x.powi(-3);
    abs(x) => x.signum(), 0.0;
    tanh(x) => x.cosh().powi(-2), -2.0 * x.tanh() * x.cosh().powi(-2);
    atan(x) => 1.0 / (1.0 + x * x), -2.0 * x / (1.0 + x * x).powi(2);
    sin(x) => x.cos(), -x.sin();
    cosh(x) => x.sinh(), x.cosh();
    sinh(x) => x.cosh(), x.sinh();
}

impl Add for Jet {
    type Output = Jet;
    fn add(self, other: Jet) -> Jet {
        Jet::new([0, 1, 2].map(|k| self.parts[k] + other.parts[k]), self.scale.max(other.scale))
    }
}

impl Mul for Jet {
    type Output = Jet;
    fn mul(self, other: Jet) -> Jet {
        let ([a, a1, a2], [b, b1, b2]) = (self.parts, other.parts);
        Jet::new(
            [a * b, a1 * b + a * b1, a2 * b + 2.0 * a1 * b1 + a * b2],
            self.scale.max(other.scale),
        )
    }
}

impl Neg for Jet {
    type Output = Jet;
    fn neg(self) -> Jet {
        Jet { parts: self.parts.map(|part| -part), ..self }
    }
}

impl Sub for Jet {
    type Output = Jet;
    fn sub(self, other: Jet) -> Jet {
        self.add(-other)
    }
}

impl Div for Jet {
    type Output = Jet;
    fn div(self, other: Jet) -> Jet {
        self.mul(other.recip())
    }
}

impl PartialEq for Jet {
    fn eq(&self, other: &Jet) -> bool {
        self.parts[0] == other.parts[0]
    }
}

impl PartialOrd for Jet {
    fn partial_cmp(&self, other: &Jet) -> Option<Ordering> {
        self.parts[0].partial_cmp(&other.parts[0])
    }
}
