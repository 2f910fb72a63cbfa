//! Seeded random declarations, with the zeros, ends, negatives and ties at which rewrites go wrong.
//!
//! `ENVELOPE_SEED` and `ENVELOPE_DECLARATIONS` choose another or a longer search.

use crate::jet::Jet;
use crate::shapes::{Arguments, Kind, Shape};
use fastrand::Rng;

/// Rounding errors may be this share of the largest number met.
const TOLERANCE: f64 = 1e-11;
/// Beyond this, the reference's own terms may have cancelled to nothing.
const LARGEST_SCALE: f64 = 1e6;

type Link = (&'static str, fn(Jet) -> Jet);

const LINKS: [Link; 5] = [
    ("identity", |eta| eta),
    ("log", Jet::exp),
    ("logit", |eta| (1.0 + (-eta).exp()).recip()),
    ("cloglog", |eta| -(-eta.exp()).exp_m1()),
    ("loglog", |eta| (-(-eta).exp()).exp()),
];

/// A condition on `_`, and values that meet it: its ends, and some that tie with the other variable's.
type Condition = (&'static str, &'static [f64]);

/// With a condition the compiler knows signs. Without one, it must find them out row by row.
const CONDITIONS: [Condition; 7] = [
    ("", &[0.0, 1.0, 0.375, -0.375, 2.5, -2.0]),
    ("", &[0.0, 1.0, 0.375, -1.0]),
    ("_ >= 0.0", &[0.0, 1.0, 0.375, 2.5]),
    ("_ > 0.0", &[0.015625, 1.0, 0.375, 2.5]),
    ("_ >= 0.0 && _ <= 1.0", &[0.0, 1.0, 0.375]),
    ("_ >= -1.0 && _ < 1.0", &[-1.0, 0.0, 0.375]),
    ("_ <= 0.0", &[0.0, -0.375, -2.0]),
];

/// The first three tie with values of the data.
pub const ETAS: [f64; 7] = [0.0, 1.0, 0.375, -1.83, -0.59, 0.77, 1.91];

struct Expression {
    shape: Shape,
    parts: Vec<Expression>,
}

impl Expression {
    fn random(rng: &mut Rng, kind: Kind, depth: u32) -> Expression {
        let mut shapes = kind.shapes();
        let has_branches = shapes.iter().any(|shape| !shape.holes.is_empty());
        shapes.retain(|shape| shape.holes.is_empty() == (depth == 0 || !has_branches));
        let shape = shapes.swap_remove(rng.usize(..shapes.len()));
        let fill = |hole: &&str| {
            let kind = hole.chars().find_map(Kind::of_hole).expect("a hole is a known letter");
            let depth = rng.u32(depth.saturating_sub(2)..depth);
            Expression::random(rng, kind, depth)
        };
        Expression { shape, parts: shape.holes.iter().map(fill).collect() }
    }

    fn text(&self) -> String {
        let spell = |letter: char| match self
            .shape
            .holes
            .iter()
            .position(|hole| hole.starts_with(letter))
        {
            Some(hole) => format!("({})", self.parts[hole].text()),
            None => letter.to_string(),
        };
        self.shape.text.replace('\n', " ").chars().map(spell).collect()
    }

    fn on_jets(&self, arguments: Arguments) -> Jet {
        let parts: Vec<Jet> = self.parts.iter().map(|part| part.on_jets(arguments)).collect();
        (self.shape.on_jets)(arguments, &parts).after(&parts)
    }
}

/// A family named `random`, of the response `y` and the parameter `k`.
pub struct Declaration {
    link: Link,
    y: Condition,
    k: Condition,
    body: Expression,
}

/// One row and one value of the parameter.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The response.
    pub y: f64,
    /// The parameter.
    pub k: f64,
}

/// `count` declarations, unless the environment asks for others.
pub fn declarations(count: u64) -> Vec<Declaration> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut rng = Rng::with_seed(setting("ENVELOPE_SEED", 1));
    let declaration = |index: u64| Declaration {
        link: rng.choice(LINKS).unwrap(),
        y: rng.choice(CONDITIONS).unwrap(),
        k: rng.choice(CONDITIONS).unwrap(),
        body: Expression::random(&mut rng, Kind::Real, 2 + (index % 3) as u32),
    };
    let has_value = |declaration: &Declaration| {
        declaration.settings().any(|setting| declaration.is_smooth(setting, ETAS[ETAS.len() - 1]))
    };
    let count = setting("ENVELOPE_DECLARATIONS", count) as usize;
    (0..).map(declaration).filter(has_value).take(count).collect()
}

impl Declaration {
    /// The name of its link.
    pub fn link(&self) -> &'static str {
        self.link.0
    }

    /// The function, without its `#[family]`.
    pub fn text(&self) -> String {
        let mark = |role: &str, name: &str, condition: &str| match condition {
            "" => format!("#[{role}] {name}: f64"),
            _ => format!("#[{role}({})] {name}: f64", condition.replace('_', name)),
        };
        let y = mark("obs", "y", self.y.0);
        let k = mark("param", "k", self.k.0);
        format!(
            "fn random({y}, eta: f64, mu: f64, {k}) -> f64 {{ eta * eta + ({}) }}",
            self.body.text()
        )
    }

    /// Every pair of the values that its conditions allow.
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.y.1.iter().flat_map(|&y| self.k.1.iter().map(move |&k| Setting { y, k }))
    }

    fn on_jets(&self, y: f64, k: Jet, eta: Jet) -> Jet {
        let arguments = Arguments { y: y.into(), k, eta, mu: self.link.1(eta) };
        eta * eta + self.body.on_jets(arguments)
    }

    /// Whether the function has a value here, which the compiled family must then give.
    pub fn is_defined(&self, Setting { y, k }: Setting, eta: f64) -> bool {
        let jet = self.on_jets(y, k.into(), Jet::variable(eta));
        jet.parts[0].is_finite() && jet.scale < LARGEST_SCALE && !jet.has_cancelled
    }

    /// Whether it also has both derivatives here, so that an engine has no reason to refuse the point.
    pub fn is_smooth(&self, setting: Setting, eta: f64) -> bool {
        let jet = self.on_jets(setting.y, setting.k.into(), Jet::variable(eta));
        self.is_defined(setting, eta)
            && !jet.is_on_kink
            && !jet.met_infinity
            && jet.parts.iter().all(|part| part.is_finite())
    }

    /// What is wrong with this log-likelihood and its two derivatives in eta, if anything.
    pub fn fault(&self, setting: Setting, eta: f64, got: [f64; 3]) -> Option<String> {
        let jet = self.on_jets(setting.y, setting.k.into(), Jet::variable(eta));
        let orders = if jet.is_on_kink { 1 } else { 3 };
        // Past an exact infinity a derivative may be refused, but must not be finite and wrong.
        let is_refused = |order: usize| order > 0 && jet.met_infinity && got[order].is_nan();
        let is_wrong = |order: usize| {
            jet.parts[order].is_finite() && !is_refused(order) && !is_near(got[order], jet, order)
        };
        (self.is_defined(setting, eta) && (0..orders).any(is_wrong))
            .then(|| self.describe(setting, eta, format!("{got:?} for {:?}", jet.parts)))
    }

    /// The same for the derivative in the parameter. At a special value, where it may be refused, it
    /// must not be finite and wrong.
    pub fn fault_in_parameter(&self, setting: Setting, eta: f64, got: f64) -> Option<String> {
        let jet = self.on_jets(setting.y, Jet::variable(setting.k), eta.into());
        let is_smooth = !jet.is_on_kink && !jet.met_infinity && jet.parts[1].is_finite();
        let is_special =
            [0.0, 1.0, setting.y].contains(&setting.k) || [0.0, 1.0].contains(&setting.y);
        let is_refused = is_special && !got.is_finite();
        let is_comparable = self.is_defined(setting, eta) && jet.scale < LARGEST_SCALE && is_smooth;
        (is_comparable && !is_refused && !is_near(got, jet, 1))
            .then(|| self.describe(setting, eta, format!("{got} in k for {}", jet.parts[1])))
    }

    fn describe(&self, setting: Setting, eta: f64, finding: String) -> String {
        format!("{finding} at {setting:?}, eta = {eta}, link {}: {}", self.link(), self.text())
    }
}

fn is_near(got: f64, jet: Jet, order: usize) -> bool {
    (got - jet.parts[order]).abs() <= TOLERANCE * jet.scale
}
