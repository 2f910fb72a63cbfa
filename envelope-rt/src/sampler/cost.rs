//! What a job is predicted to cost, and what it may cost.

use crate::mode::refusals::OTHER_SAMPLER;
use crate::{Error, ErrorKind, Method, Model};
use std::fmt;

/// The default budgets, in rows evaluated. They take minutes on two cores and on a data-centre GPU
/// respectively.
const CPU_ROWS: f64 = 1e11;
const GPU_ROWS: f64 = 1e13;
/// This share of a default budget takes a few seconds.
const FEW_SECONDS_SHARE: f64 = 0.04;
/// Repairs take far longer per row, and a GPU does not help them.
const REPAIR_ROWS: f64 = 4e9;
/// Beside its rows, an evaluation costs about as much as this many more.
pub const OVERHEAD_ROWS: f64 = 100.0;
/// With this many coefficients, a row takes twice as long as with none.
const DOUBLING_WIDTH: f64 = 32.0;
/// One coordinate of a grid's candidate takes as long as this many rows.
const VARIATE_ROWS: f64 = 32.0;
/// Chains make at least this many draws, since fewer could not be diagnosed.
pub const FEWEST_CHAIN_DRAWS: usize = 4000;
/// The candidates of a row-wise envelope come in this many equal shares, which serve as its cells.
pub const ROWWISE_CELLS: u64 = 256;

/// What a [`Sampler`](crate::Sampler) predicts for a job. Its `Display` is one line for people.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Cost {
    draws: usize,
    tangents: Vec<usize>,
    candidates_per_draw: f64,
    evaluations: f64,
    method: Method,
}

impl Cost {
    pub(super) fn of_grid(
        draws: usize,
        tangents: Vec<usize>,
        candidates_per_draw: f64,
        evaluations: f64,
    ) -> Self {
        Cost { draws, tangents, candidates_per_draw, evaluations, method: Method::Grid }
    }

    pub(super) fn of_rows(draws: usize, candidates_per_draw: f64, evaluations: f64) -> Self {
        Cost {
            method: Method::Rowwise,
            ..Cost::of_grid(draws, Vec::new(), candidates_per_draw, evaluations)
        }
    }

    pub(super) fn of_closed_form(draws: usize, candidates_per_draw: f64) -> Self {
        Cost { method: Method::Exact, ..Cost::of_rows(draws, candidates_per_draw, 0.0) }
    }

    pub(super) fn of_chains(draws: usize, evaluations: f64) -> Self {
        Cost { method: Method::Chains, ..Cost::of_rows(draws, 1.0, evaluations) }
    }

    pub(super) fn with_tangents(self, tangents: Vec<usize>) -> Self {
        Cost { tangents, ..self }
    }

    /// The same cost, with the evaluations that have been spent so far.
    pub(super) fn after(self, spent: u64) -> Self {
        Cost { evaluations: self.evaluations + spent as f64, ..self }
    }

    /// The method that would run: [`Method::Exact`] for a closed form, and otherwise the one that was chosen.
    pub fn method(&self) -> Method {
        self.method
    }

    /// The tangents on each axis, as in [`Envelope::tangents`](crate::Envelope::tangents).
    pub fn tangents(&self) -> &[usize] {
        &self.tangents
    }

    /// The number of cells, as in [`Envelope::cells`](crate::Envelope::cells). For a grid it is the product of
    /// the tangents, which may exceed every integer type.
    pub fn cells(&self) -> f64 {
        match self.method {
            Method::Grid => self.tangents.iter().map(|&count| count as f64).product(),
            Method::Rowwise => ROWWISE_CELLS as f64,
            _ => 0.0,
        }
    }

    /// The candidates to expect for each draw.
    pub fn candidates_per_draw(&self) -> f64 {
        self.candidates_per_draw
    }

    /// The evaluations of `f` to expect in all: planning, cells, repairs and candidates. A candidate
    /// that reads only a few rows counts as a fraction of one.
    pub fn evaluations(&self) -> f64 {
        self.evaluations
    }
}

pub struct Rounded(pub f64);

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
        let noun = if self.cells() == 1.0 { "cell" } else { "cells" };
        match self.method {
            Method::Grid => write!(f, "(a grid of {cells} {noun}, and {each} candidates per draw)"),
            Method::Rowwise => {
                write!(f, "(the row-wise envelope, with {each} candidates per draw)")
            }
            Method::Chains => f.write_str("(by Markov chains)"),
            _ => f.write_str("(in closed form)"),
        }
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
        let rows = model.all_records() as f64 * model.row_cost() + OVERHEAD_ROWS;
        let limit = |default: f64| given.map_or((default / rows).floor(), |given| given as f64);
        Budget {
            all: limit(if has_gpu { GPU_ROWS } else { CPU_ROWS }),
            on_repairs: limit(REPAIR_ROWS),
            has_gpu,
        }
    }

    /// The evaluations that take a few seconds. A row of a wide model takes longer, and so does making a candidate.
    pub fn few_seconds(has_gpu: bool, model: &Model) -> f64 {
        let width = model.coefficients as f64;
        let rows = (model.all_records() as f64 * model.row_cost() + OVERHEAD_ROWS)
            * (1.0 + width / DOUBLING_WIDTH);
        let all = if has_gpu { GPU_ROWS } else { CPU_ROWS };
        all * FEW_SECONDS_SHARE / (rows + VARIATE_ROWS * width)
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
        if cost.evaluations <= self.all && cost.method == Method::Grid {
            return over_budget(format!(
                "{cost}, but an envelope has at most 2^42 cells. Use fewer"
            ));
        }
        let gpu = if self.has_gpu { "" } else { " use a GPU," };
        let gpu = if cost.method == Method::Grid && cost.candidates_per_draw > cost.cells() {
            format!("{gpu} fix more `tangents`,")
        } else {
            gpu.to_owned()
        };
        let all = Rounded(self.all);
        if cost.method == Method::Chains {
            let fewer =
                if cost.draws > FEWEST_CHAIN_DRAWS { ", or ask for fewer draws" } else { "" };
            let message =
                format!("{cost}, past the budget of {all}. Raise `Sampler::budget`{fewer}");
            return Error::new(ErrorKind::OverBudget, message).about("budget", None);
        }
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
