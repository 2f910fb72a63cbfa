//! What a job is predicted to cost, and what it may cost.

use crate::mode::refusals::OTHER_SAMPLER;
use crate::{Error, ErrorKind, Model};
use std::fmt;

/// The default budgets, in rows evaluated. They take minutes on two cores and on a data-centre GPU
/// respectively.
const CPU_ROWS: f64 = 1e11;
const GPU_ROWS: f64 = 1e13;
/// Repairs take far longer per row, and a GPU does not help them.
const REPAIR_ROWS: f64 = 4e9;
/// Beside its rows, an evaluation costs about as much as this many more.
const OVERHEAD_ROWS: f64 = 100.0;

/// What a [`Sampler`](crate::Sampler) predicts for a job. Its `Display` is one line for people.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Cost {
    draws: usize,
    tangents: Vec<usize>,
    candidates_per_draw: f64,
    evaluations: f64,
}

impl Cost {
    pub(super) fn new(
        draws: usize,
        tangents: Vec<usize>,
        candidates_per_draw: f64,
        evaluations: f64,
    ) -> Self {
        Cost { draws, tangents, candidates_per_draw, evaluations }
    }

    /// The tangents on each axis, as in [`Envelope::tangents`](crate::Envelope::tangents).
    pub fn tangents(&self) -> &[usize] {
        &self.tangents
    }

    /// The number of cells, which is the product of the tangents and may exceed every integer type. A
    /// closed form has 0.
    pub fn cells(&self) -> f64 {
        if self.tangents.is_empty() {
            0.0
        } else {
            self.tangents.iter().map(|&count| count as f64).product()
        }
    }

    /// The candidates to expect for each draw.
    pub fn candidates_per_draw(&self) -> f64 {
        self.candidates_per_draw
    }

    /// The evaluations of `f` to expect in all: planning, cells, repairs and candidates.
    pub fn evaluations(&self) -> f64 {
        self.evaluations
    }
}

struct Rounded(f64);

impl fmt::Display for Rounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            small if small < 10.0 && small.fract() != 0.0 => write!(f, "{small:.2}"),
            middling if middling < 1e6 => write!(f, "{middling:.0}"),
            large if large.is_finite() => write!(f, "{large:.1e}"),
            _ => f.write_str("over 1e308"),
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [all, cells, each] =
            [self.evaluations, self.cells(), self.candidates_per_draw].map(Rounded);
        let draws = if self.draws == 1 { "draw takes" } else { "draws take" };
        write!(f, "{} {draws} about {all} evaluations of f ", self.draws)?;
        if self.tangents.is_empty() {
            return f.write_str("(in closed form)");
        }
        write!(
            f,
            "({cells} {}, and {each} candidates per draw)",
            if self.cells() == 1.0 { "cell" } else { "cells" }
        )
    }
}

/// The evaluations that one call may spend.
pub struct Budget {
    pub all: f64,
    on_repairs: f64,
    has_gpu: bool,
}

impl Budget {
    pub fn new(given: Option<u64>, has_gpu: bool, model: &Model) -> Self {
        let rows = model.active_rows() as f64 + OVERHEAD_ROWS;
        let limit = |default: f64| given.map_or((default / rows).floor(), |given| given as f64);
        Budget {
            all: limit(if has_gpu { GPU_ROWS } else { CPU_ROWS }),
            on_repairs: limit(REPAIR_ROWS),
            has_gpu,
        }
    }

    /// Checks that the cost is within the budget, and returns the evaluations that would be left.
    pub fn allow(&self, cost: &Cost) -> Result<f64, Error> {
        if cost.evaluations <= self.all {
            Ok(self.all - cost.evaluations)
        } else {
            Err(self.refusal(cost))
        }
    }

    pub fn refusal(&self, cost: &Cost) -> Error {
        if cost.evaluations <= self.all {
            return over_budget(format!(
                "{cost}, but an envelope has at most 2^42 cells. Use fewer"
            ));
        }
        let gpu = if self.has_gpu { "" } else { " use a GPU," };
        let gpu = if cost.candidates_per_draw > cost.cells() {
            format!("{gpu} fix more `tangents`,")
        } else {
            gpu.to_owned()
        };
        let all = Rounded(self.all);
        over_budget(format!(
            "{cost}, past the budget of {all}. Raise `Sampler::budget`,{gpu} ask for fewer draws, or use fewer"
        ))
    }

    pub fn allow_repairs(&self, evaluations: f64) -> Result<(), Error> {
        if evaluations <= self.on_repairs {
            return Ok(());
        }
        let needed = Rounded(evaluations);
        let allowed = Rounded(self.on_repairs);
        Err(over_budget(format!(
            "the posterior is so far from normal that repairing the envelope takes about {needed} \
             evaluations of f, past the budget of {allowed} for that. Set `Sampler::budget`, or use fewer"
        )))
    }
}

fn over_budget(start: String) -> Error {
    let message = format!("{start} coefficients or a tighter prior; otherwise use {OTHER_SAMPLER}");
    Error::new(ErrorKind::OverBudget, message).about("budget", None)
}
