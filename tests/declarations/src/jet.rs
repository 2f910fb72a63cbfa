//! Numbers that carry two derivatives: a reference that shares nothing with the compiler.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// Two values that are nearer than this may change places by rounding.
const TIE: f64 = 1e-9;
/// A sum that is a smaller share of its terms has too few digits left.
const LEAST_REMAINDER: f64 = 1e-3;

/// A value with its first and second derivative.
#[derive(Clone, Copy, Debug)]
pub struct Jet {
    /// The value and the two derivatives.
    pub parts: [f64; 3],
    /// The largest finite magnitude met on the way, which sets the scale of rounding errors.
    pub scale: f64,
    /// Whether a kink was met, where either side's derivatives would be right.
    pub is_on_kink: bool,
    /// Whether an infinity was met, as in `1 / (1 + 1/0)`.
    pub met_infinity: bool,
    /// Whether a sum has lost so many digits that this is no reference.
    pub has_cancelled: bool,
}

impl From<f64> for Jet {
    fn from(value: f64) -> Jet {
        Jet {
            parts: [value, 0.0, 0.0],
            scale: 1.0,
            is_on_kink: false,
            met_infinity: false,
            has_cancelled: false,
        }
    }
}

impl Jet {
    /// The variable itself.
    pub fn variable(value: f64) -> Jet {
        Jet { parts: [value, 1.0, 0.0], ..value.into() }
    }

    /// A result of `self` and `other`. An infinity comes from a row's 0, so it is the same at any eta nearby.
    fn with(self, other: Jet, parts: [f64; 3]) -> Jet {
        let finite = parts.into_iter().filter(|part| part.is_finite());
        let is_infinite = parts[0].is_infinite();
        Jet {
            parts: if is_infinite { [parts[0], 0.0, 0.0] } else { parts },
            scale: finite.map(f64::abs).fold(self.scale.max(other.scale), f64::max),
            is_on_kink: self.is_on_kink || other.is_on_kink,
            met_infinity: self.met_infinity || other.met_infinity || is_infinite,
            has_cancelled: self.has_cancelled || other.has_cancelled,
        }
    }

    /// The same value, knowing that these were computed on the way to it. An undefined one leaves it
    /// undefined, even in a condition or in a branch that is not taken.
    pub fn after(self, steps: &[Jet]) -> Jet {
        steps.iter().fold(self, |result, &step| {
            result.with(step, if step.parts[0].is_nan() { step.parts } else { result.parts })
        })
    }

    fn chain(self, [value, first, second]: [f64; 3]) -> Jet {
        match self.parts {
            [_, 0.0, 0.0] => self.with(self, [value, 0.0, 0.0]),
            [_, d1, d2] => self.with(self, [value, first * d1, second * d1 * d1 + first * d2]),
        }
    }

    /// As [`f64::powi`].
    pub fn powi(self, n: i32) -> Jet {
        let x = self.parts[0];
        let m = f64::from(n);
        self.chain([x.powi(n), m * x.powi(n - 1), m * (m - 1.0) * x.powi(n - 2)])
    }

    /// As [`f64::powf`], for a base that is not negative.
    pub fn powf(self, power: impl Into<Jet>) -> Jet {
        let power = power.into();
        let result = (self.ln() * power).exp();
        if self.parts[0] != 0.0 {
            return result;
        }
        // The power of 0 jumps from infinity to 1 to 0.
        let is_on_kink = result.is_on_kink || power.parts[0].abs() < TIE;
        Jet { is_on_kink, ..result.with(result, [0_f64.powf(power.parts[0]), 0.0, 0.0]) }
    }

    fn choose(self, other: Jet, takes_self: bool) -> Jet {
        // A NaN is no choice of the author's, so it is passed on and the point is left out.
        let is_undefined = self.parts[0].is_nan() || other.parts[0].is_nan();
        let parts = if takes_self { self.parts } else { other.parts };
        let chosen = self.with(other, if is_undefined { [f64::NAN; 3] } else { parts });
        let is_tied = (self.parts[0] - other.parts[0]).abs() < TIE;
        Jet { is_on_kink: chosen.is_on_kink || is_tied, ..chosen }
    }

    /// As [`f64::max`].
    pub fn max(self, other: impl Into<Jet>) -> Jet {
        let other = other.into();
        self.choose(other, self > other)
    }

    /// As [`f64::min`].
    pub fn min(self, other: impl Into<Jet>) -> Jet {
        let other = other.into();
        self.choose(other, self < other)
    }

    /// As [`f64::ln_1p`].
    pub fn ln_1p(self) -> Jet {
        (1.0 + self).ln()
    }

    /// As [`f64::abs`].
    pub fn abs(self) -> Jet {
        self.max(-self)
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
    sqrt(x) => 0.5 / x.sqrt(), -0.25 * x.powf(-1.5);
    recip(x) => -x.powi(-2), 2.0 * x.powi(-3);
    tanh(x) => x.cosh().powi(-2), -2.0 * x.tanh() * x.cosh().powi(-2);
    atan(x) => 1.0 / (1.0 + x * x), -2.0 * x / (1.0 + x * x).powi(2);
    sin(x) => x.cos(), -x.sin();
    cosh(x) => x.sinh(), x.cosh();
    sinh(x) => x.cosh(), x.sinh();
}

/// Each operator, between two jets and with a plain number on either side.
macro_rules! operators {
    ($($operator:ident::$method:ident($a:ident, $b:ident) => $result:expr;)*) => {$(
        impl<T: Into<Jet>> $operator<T> for Jet {
            type Output = Jet;
            fn $method(self, other: T) -> Jet {
                let $a: Jet = self;
                let $b: Jet = other.into();
                $result
            }
        }

        impl $operator<Jet> for f64 {
            type Output = Jet;
            fn $method(self, other: Jet) -> Jet {
                Jet::from(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add::add(a, b) => {
        let sum = a.with(b, [0, 1, 2].map(|order| a.parts[order] + b.parts[order]));
        // A tie is exact only between numbers of few digits, such as the data and the ends of a range.
        let is_tie = sum.parts[0] == 0.0 && (1024.0 * a.parts[0]).fract() == 0.0;
        let is_lost = sum.parts[0].abs() < LEAST_REMAINDER * a.parts[0].abs() && !is_tie;
        Jet { has_cancelled: sum.has_cancelled || is_lost, ..sum }
    };
    Sub::sub(a, b) => a.add(b.neg());
    Div::div(a, b) => a.mul(b.recip());
    Mul::mul(a, b) => {
        let [x, x1, x2] = a.parts;
        let [y, y1, y2] = b.parts;
        a.with(b, [x * y, x1 * y + x * y1, x2 * y + 2.0 * x1 * y1 + x * y2])
    };
}

impl Neg for Jet {
    type Output = Jet;
    fn neg(self) -> Jet {
        Jet { parts: self.parts.map(|part| -part), ..self }
    }
}

impl<T: Into<Jet> + Copy> PartialEq<T> for Jet {
    fn eq(&self, other: &T) -> bool {
        self.parts[0] == (*other).into().parts[0]
    }
}

impl<T: Into<Jet> + Copy> PartialOrd<T> for Jet {
    fn partial_cmp(&self, other: &T) -> Option<Ordering> {
        self.parts[0].partial_cmp(&(*other).into().parts[0])
    }
}
