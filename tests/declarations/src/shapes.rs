//! The pieces that random declarations are built from. Many are shapes that the compiler rewrites.
//!
//! Each is written once, and gives both its text and a function on [`Jet`]s. A capital letter is a hole
//! for a further expression, of the [`Kind`] that the letter stands for.

use crate::jet::Jet;

/// The arguments of a declaration.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub y: Jet,
    pub k: Jet,
    pub eta: Jet,
    pub mu: Jet,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Real,
    /// Free of eta, and 0 or negative in some rows.
    Fixed,
    /// An argument or a number as it is, so that comparisons can tie exactly.
    Plain,
    Positive,
    /// Positive, or else 0 or negative at every eta because of the row.
    Scaled,
    Probability,
}

impl Kind {
    pub fn of_hole(letter: char) -> Option<Kind> {
        Some(match letter {
            'R' | 'S' | 'T' | 'U' => Kind::Real,
            'C' | 'D' => Kind::Fixed,
            'L' | 'M' => Kind::Plain,
            'P' | 'Q' => Kind::Positive,
            'Z' | 'W' => Kind::Scaled,
            'F' | 'G' => Kind::Probability,
            _ => return None,
        })
    }

    pub fn shapes(self) -> Vec<Shape> {
        match self {
            Kind::Real => real(),
            Kind::Fixed => fixed(),
            Kind::Plain => plain(),
            Kind::Positive => positive(),
            Kind::Scaled => scaled(),
            Kind::Probability => probability(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub text: &'static str,
    pub holes: &'static [&'static str],
    pub on_jets: fn(Arguments, &[Jet]) -> Jet,
}

macro_rules! shapes {
    ($name:ident($y:ident, $k:ident, $eta:ident, $mu:ident): $([$($hole:ident)*] $body:expr;)*) => {
        #[allow(non_snake_case, unused_variables, clippy::useless_conversion)]
        fn $name() -> Vec<Shape> {
            vec![$(Shape {
                text: stringify!($body),
                holes: &[$(stringify!($hole)),*],
                on_jets: |Arguments { y: $y, k: $k, eta: $eta, mu: $mu }, parts| {
                    let &[$($hole),*] = parts else { unreachable!() };
                    Jet::from($body)
                },
            }),*]
        }
    };
}

shapes! { plain(y, k, eta, mu):
    [] y; [] k; [] eta; [] 0.0_f64; [] 1.0_f64;
}

shapes! { fixed(y, k, eta, mu):
    [] y; [] y; [] k; [] k; [] 0.75_f64; [] 1.0 - k; [] 1.0 - y; [] y * k; [] y - k;
}

shapes! { real(y, k, eta, mu):
    [] eta; [] mu; [] y - eta; [] 1.37_f64;
    [C] C; [P] P; [Z] Z; [F] F;
    [R S] R + S; [R S] R - S; [R S] R * S; [C R] C * R; [R] -R;
    [R P] R / P; [P Z] P / Z; [Z W] Z / W;
    [R] R.tanh(); [R] R.atan(); [R] R.sin(); [R] R.powi(3); [R] R.abs();
    [R] R.tanh().sinh(); [R] R.atan().exp_m1();
    [R S] R.max(S); [R S] R.min(S); [P Z] (P / Z).min(5.0); [P Z] (P / Z).atan();
    [P] 1.0 - P; [C P] C - C * P;
    [P] P.ln(); [P] P.ln_1p(); [Z] Z.ln(); [Z] Z.ln_1p(); [Z] Z.ln().max(-3.0); [C P] C * P.ln();
    [Z P] (Z + P).ln(); [Z W P] (Z + W + P).ln(); [C P] (C + P).ln(); [P Z] (P - Z).abs().ln();
    [F] F.ln(); [F] (1.0 - F).ln(); [F] (-F).ln_1p(); [C F] (1.0 - C * F).ln();
    [F G] (F - G).ln(); [F G] (F - G).abs().ln(); [F G] (-(F - G)).ln(); [F G] (1.0 - (F + G)).ln();
    [C F G] (C * (F - G)).ln(); [C D F G] (C * F - D * G).ln(); [F G] (1.0 + F - G).ln();
    [C F G] (C + 0.5 * (F - G)).ln(); [F G] ((F - G) / (1.0 - G)).ln();
    [C D R] (1.0 / (1.0 + (R - C).exp()) - 1.0 / (1.0 + (R - D).exp())).ln();
    [C D R] ((C - R).atan() - (D - R).atan()).ln();
    [C D P] ((-C * P).exp() - (-D * P).exp()).ln();
    [R S T U] if R < S + 0.0137 { T } else { U };
    [L M R S] if L < M { R } else { S };
    [L M R S] if L <= M { R } else { S };
    [Z R S] if Z > 0.0 { R } else { S };
    [R S] if y == 0.0 { R } else { S };
    [R] if y < 0.2 { 0.0 * y + 1.0 } else { R };
}

shapes! { positive(y, k, eta, mu):
    [] eta.exp(); [] eta.exp(); [] (-eta).exp(); [] 1.6_f64; [] 1.0 + y * y;
    [F] 0.1 + F * F; [P] 1.0 + P; [R] 0.5 + R.powi(2);
    [P Q] P + Q; [P Q] P * Q; [P Q] P / Q; [P Q] P / (P + Q);
    [P] P.sqrt(); [P] P.powi(2); [P] P.powi(-1); [P R] P.powf(R.tanh()); [P C] P.powf(C);
    [R] R.atan().exp(); [R] R.atan().cosh(); [P] 1.0 - (-P).exp();
    [C] (C - eta.exp()).powi(2) / eta.exp().powi(2) + 0.5;
    [R S P Q] if R < S + 0.0137 { P } else { Q };
}

shapes! { scaled(y, k, eta, mu):
    [] y * eta.exp(); [] k * eta.exp(); [] y / eta.exp();
    [P] P; [C P] C * P; [C P] C * P; [C P] P / C; [Z P] Z * P; [Z P] Z / P;
    [Z] Z.sqrt(); [Z] Z.powi(2); [Z] Z.powi(5); [Z] Z.powf(1.5); [Z C] Z.powf(C); [Z P] Z.powf(P);
    [Z] 1.0 - (-Z).exp(); [Z] Z / (1.0 + Z);
}

shapes! { probability(y, k, eta, mu):
    [] 1.0 / (1.0 + (-eta).exp()); [] 1.0 - (-eta.exp()).exp();
    [R] 1.0 / (1.0 + (-R).exp()); [R] 0.5 + R.atan() / 3.25; [R] 0.5 * (1.0 + R.tanh());
    [P] (-P).exp(); [Z] (-Z).exp(); [Z] 1.0 - (-Z).exp();
    [Z] 1.0 / (1.0 + Z); [C P] P / (1.0 + C * P); [C P] P / (C + P); [C P] C / (C + P); [C Z] Z / (C + Z);
    [F] 1.0 - F; [F G] F * G; [F] F.powi(2); [F C] F.powf(C);
    [C F] C + (1.0 - C) * F; [C D F] C + (D - C) * F; [C F] C * (1.0 - F) + F;
}
