//! Writes seeded random declarations for `tests/random.rs`, each with a twin on `Jet`s.
//!
//! `ENVELOPE_SEED` and `ENVELOPE_DECLARATIONS` choose another or a longer search.

use fastrand::Rng;
use std::fmt::Write;

/// Each link, and its inverse in words that serve both versions.
const LINKS: [(&str, &str); 5] = [
    ("identity", "eta"),
    ("log", "eta.exp()"),
    ("logit", "(<1.0> + (-eta).exp()).recip()"),
    ("cloglog", "-(-eta.exp()).exp_m1()"),
    ("loglog", "(-(-eta).exp()).exp()"),
];

/// `R` stands for any expression, `P` for a positive one, and `<..>` for a constant. Many of these
/// are the shapes that the compiler rewrites. An odd margin keeps comparisons clear of exact ties.
const REAL: &[&str] = &[
    "(R + R)",
    "(R - R)",
    "(R * R)",
    "(R / P)",
    "(-R)",
    "P.ln()",
    "P.ln()",
    "P.ln_1p()",
    "R.tanh()",
    "R.atan()",
    "R.sin()",
    "R.powi(3)",
    "R.max(R)",
    "R.min(R)",
    "R.abs()",
    "R.tanh().sinh()",
    "R.atan().exp_m1()",
    "(<1.0> - P)",
    "(k - k * P)",
    "(y * P.ln())",
    "P",
    "(y * P + P).ln()",
    "(if R <LESS> R + <0.0137> { R } else { R })",
    "(if y <LESS> <1.0> { R } else { R })",
    "(if y <LESS> <0.2> { <1.0> } else { R })",
    "(y * P + y * P + P).ln()",
];
const POSITIVE: &[&str] = &[
    "(P + P)",
    "(P * P)",
    "(P / P)",
    "R.atan().exp()",
    "eta.exp()",
    "(-eta).exp()",
    "P.sqrt()",
    "P.powi(2)",
    "P.powi(-1)",
    "P.powf(R.tanh())",
    "(k + R.powi(2))",
    "R.atan().cosh()",
    "(<1.0> + P)",
    "(k / (k + P))",
    "(eta.exp() / (k + eta.exp()))",
    "(<1.0> - (-P).exp())",
    "((k - eta.exp()).powi(2) / eta.exp().powi(2) + k)",
    "(if R <LESS> R + <0.0137> { P } else { P })",
];

fn expression(rng: &mut Rng, is_positive: bool, depth: u32, locals: &[&str]) -> String {
    if depth == 0 {
        let number = format!("<{:.2}>", 0.3 + 2.0 * rng.f64());
        let positive = ["k", "eta.exp()", "(<1.0> + y)", &number];
        let real = [&["eta", "mu", "mu", "y", &number], locals].concat();
        return rng.choice(if is_positive { &positive } else { &real[..] }).unwrap().to_string();
    }
    let shape = rng.choice(if is_positive { POSITIVE } else { REAL }).unwrap();
    let fill = |letter| {
        let depth = rng.u32(depth.saturating_sub(2)..depth);
        match letter {
            'R' | 'P' => expression(rng, letter == 'P', depth, locals),
            other => other.to_string(),
        }
    };
    shape.chars().map(fill).collect()
}

fn spell(text: &str, before: &str, after: &str) -> String {
    text.replace("<LESS>", "#").replace('<', before).replace('>', after).replace('#', "<")
}

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn main() {
    let mut rng = Rng::with_seed(setting("ENVELOPE_SEED", 1));
    let (mut modules, mut list) = (String::new(), String::new());
    for index in 0..setting("ENVELOPE_DECLARATIONS", 24) {
        let (link, inverse) = rng.choice(LINKS).unwrap();
        let (first, second) =
            (expression(&mut rng, false, 3, &[]), expression(&mut rng, false, 3, &["a"]));
        let last = expression(&mut rng, false, 4, &["a", "b"]);
        let body = format!("let a = {first}; let b = {second}; eta * eta * y + a + b + {last}");
        let (plain, jets) = (spell(&body, "", "_f64"), spell(&body, "Jet::constant(", ")"));
        let inverse = spell(inverse, "Jet::constant(", ")");
        // With conditions the compiler knows signs; without, it must find them out row by row.
        let (y, k) = if rng.bool() { ("#[obs(y >= 0.0)]", "(k > 0.0)") } else { ("", "") };
        let name = format!("Random{}{}", link[..1].to_uppercase(), &link[1..]);
        writeln!(
            modules,
            "#[allow(unused, clippy::all)] mod d{index} {{
                use super::*;
                #[family(link = {link})]
                fn random({y} y: f64, eta: f64, mu: f64, #[param{k}] k: f64) -> f64 {{ {plain} }}
                pub const DECLARATION: Declaration = Declaration {{
                    text: {plain:?},
                    model: |k, data| likelihood({name}::new(k).unwrap(), data),
                    on_jets: |y, eta, k| {{ let mu = {inverse}; {jets} }},
                }};
            }}"
        )
        .unwrap();
        write!(list, "d{index}::DECLARATION, ").unwrap();
    }
    let target = std::path::Path::new(&std::env::var("OUT_DIR").unwrap()).join("random.rs");
    std::fs::write(target, format!("{modules}const DECLARATIONS: &[Declaration] = &[{list}];"))
        .unwrap();
}
