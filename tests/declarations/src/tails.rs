//! Textbook likelihoods far into their tails, with values from mpmath. `tails.py` and `distributions.py` in
//! `scripts/` write the tables.

/// For the value, the slope and the curvature, relative to 1 plus their size.
const TOLERANCES: [f64; 3] = [1e-10, 1e-8, 1e-5];

/// A family named `tail`, of the response `y`, the column `z` and the parameter `a`.
pub struct Case {
    /// What it stands for.
    pub name: &'static str,
    /// The name of its link.
    pub link: &'static str,
    /// The function, without its `#[family]`.
    pub text: &'static str,
    /// Whether it is among those that rustc compiles.
    pub is_compiled: bool,
    /// Where it is known.
    pub points: Vec<Point>,
}

/// One row, parameter and eta.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are the family's arguments")]
pub struct Point {
    pub y: f64,
    pub z: f64,
    pub a: f64,
    pub eta: f64,
    /// The negative log-likelihood and its two derivatives.
    expected: [f64; 3],
}

impl Case {
    /// What is wrong with this negative log-likelihood and its two derivatives, if anything.
    pub fn fault(&self, point: Point, got: [f64; 3]) -> Option<String> {
        let is_near = |order: usize| {
            let expected = point.expected[order];
            (got[order] - expected).abs() <= TOLERANCES[order] * (1.0 + expected.abs())
        };
        (!(0..3).all(is_near)).then(|| format!("{}: {got:?} at {point:?}", self.name))
    }
}

/// Every case. If `ENVELOPE_ALL_TAILS` is set, all of them are compiled.
pub fn cases() -> Vec<Case> {
    let compiles_all = std::env::var_os("ENVELOPE_ALL_TAILS").is_some();
    let mut cases: Vec<Case> = Vec::new();
    for line in concat!(include_str!("../tails.txt"), include_str!("../distributions.txt")).lines()
    {
        let numbers: Result<Vec<f64>, _> = line.split(' ').map(str::parse).collect();
        if let Ok(&[y, z, a, eta, value, slope, curvature]) = numbers.as_deref() {
            let case = cases.last_mut().expect("a case comes before its points");
            case.points.push(Point { y, z, a, eta, expected: [value, slope, curvature] });
        } else if let [role, name, link, text] = line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            let is_compiled = compiles_all || role == "compiled";
            cases.push(Case { name, link, text, is_compiled, points: Vec::new() });
        }
    }
    cases
}
