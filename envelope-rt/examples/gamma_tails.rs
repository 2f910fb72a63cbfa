//! Calls `pgamma` from a hand-written kernel, for chi-squared tests whose p-values underflow.

use envelope_rt::nmath::pgamma;
use envelope_rt::{Engine, Error, KernelRun, Program, program};

const PROGRAM: Program = program!("examples/kernels/gamma_tails.cl");

/// The logarithm of the chance that a chi-squared variable exceeds each statistic.
pub fn log_p_values(
    engine: &Engine,
    statistics: &[f64],
    degrees: f64,
) -> Result<(Vec<f64>, KernelRun), Error> {
    let halves: Vec<f64> = statistics.iter().map(|statistic| statistic / 2.0).collect();
    let x = engine.array(&halves)?;
    let mut tails = engine.zeros::<f64>(halves.len())?;
    let arguments = (&x, x.len() as u64, degrees / 2.0, &mut tails);
    // SAFETY: the kernel touches the first `count` entries of each array.
    let run = unsafe {
        PROGRAM.kernel("log_upper_tails", x.len()).run(
            engine,
            arguments,
            |(x, _, shape, tails)| {
                tails
                    .iter_mut()
                    .zip(x)
                    .for_each(|(tail, &x)| *tail = pgamma(x, shape, 1.0, false, true));
            },
        )?
    };
    Ok((tails.to_vec()?, run))
}

fn main() -> Result<(), Error> {
    let statistics = [1.0, 9.49, 100.0, 1e4, 1e6];
    let (tails, run) = log_p_values(&Engine::auto(), &statistics, 4.0)?;
    println!("{run}\n\nchi-squared on 4 degrees of freedom, and log10 of its p-value");
    for (statistic, tail) in statistics.iter().zip(tails) {
        println!("{statistic:>9} {:>12.3}", tail / std::f64::consts::LN_10);
    }
    Ok(())
}
