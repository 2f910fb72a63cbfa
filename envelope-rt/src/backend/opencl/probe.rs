//! Tests the features that cannot be taken on trust: a driver's tensor instruction, and its `expm1` and
//! `log1p`, which some drivers implement as `exp(x) - 1` and `log(1 + x)`.

use super::launch::{ProbeArguments, ProbeTensorCoresArguments};
use super::runner::{ProgramSource, Runner, WORK_GROUP};
use crate::Error;
use crate::backend::Instruction;
use envelope_macros::program_text;

pub const FUNCTIONS: [&str; 2] = ["expm1", "log1p"];
const REFERENCES: [fn(f64) -> f64; 2] = [envelope_shards::expm1, envelope_shards::log1p];
/// OpenCL allows 3 units in the last place, and our shards take up to one more.
const MOST_ERROR: f64 = 4.0;
/// The probe's inputs, each tried with both signs. They lie where the naive forms cancel, where argument
/// reductions change, and at the ends of the range.
const HARD: [f64; 22] = [
    0.0,
    1e-310,
    1e-300,
    1e-30,
    1e-17,
    3e-16,
    1e-12,
    1e-8,
    1e-5,
    0.003,
    0.2929,
    0.3466,
    0.4143,
    0.7,
    0.999999999999,
    1.0,
    1.5,
    37.5,
    709.7,
    745.0,
    1e300,
    f64::INFINITY,
];

/// The worst error of each function, in units in the last place.
#[derive(Clone, Copy)]
pub struct MathErrors(pub [f64; 2]);

impl MathErrors {
    pub fn is_accurate(self, function: usize) -> bool {
        self.0[function] <= MOST_ERROR
    }
}

pub fn run(runner: &Runner) -> Result<MathErrors, Error> {
    let inputs: Vec<f64> = HARD.iter().flat_map(|&x| [x, -x]).chain([f64::NAN]).collect();
    let count = inputs.len();
    let source = ProgramSource::new(program_text!(probe), String::new());
    let program = runner.program(&source)?;
    let from = runner.upload(&inputs)?;
    let to = runner.buffer(2 * count)?;
    let arguments =
        ProbeArguments { inputs: from.argument(), count: count as u64, results: to.argument() };
    runner.mark_unwritten(&to, 2 * count)?;
    // SAFETY: the buffers were sized for `count`.
    unsafe { runner.launch(&program, arguments, 0..count)? };
    let results = runner.fetch(&to, 0..2 * count)?;
    Ok(MathErrors([0, 1].map(|function| {
        let pairs = inputs.iter().zip(&results[function * count..]);
        pairs.map(|(&x, &got)| error(got, REFERENCES[function](x))).fold(0.0, f64::max)
    })))
}

/// Whether the instruction puts each product where the tensor kernel expects it.
pub fn tensor_cores(runner: &Runner, instruction: Instruction) -> Result<bool, Error> {
    let source = ProgramSource::new(program_text!(tensor_probe), instruction.option());
    let program = runner.program(&source)?;
    let results = runner.buffer(4 * WORK_GROUP)?;
    let arguments = ProbeTensorCoresArguments { results: results.argument() };
    runner.mark_unwritten(&results, 4 * WORK_GROUP)?;
    // SAFETY: each work item has its four numbers.
    unsafe { runner.launch(&program, arguments, 0..WORK_GROUP)? };
    let expected = |index: usize| {
        let lane = index / 4 % 32;
        let entry = index % 4;
        (4 * (lane / 4 + entry / 2 * 8) * (lane % 4 * 2 + entry % 2)) as f64
    };
    Ok(runner.fetch(&results, 0..4 * WORK_GROUP)?.into_iter().eq((0..4 * WORK_GROUP).map(expected)))
}

fn error(got: f64, expected: f64) -> f64 {
    match got == expected || (got.is_nan() && expected.is_nan()) {
        true => 0.0,
        false if !(got - expected).is_finite() => f64::INFINITY,
        false => (got - expected).abs() / (expected.abs().next_up() - expected.abs()),
    }
}
