//! Declares a family, evaluates its posterior over a grid of a million points, and draws from it.
//!
//! The data are 944 voters of the 1996 American National Election Studies (public domain, as
//! distributed by statsmodels): a vote for Dole, party identification (0-6) and ideology (1-7).

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Grid, Model, Prior, Sampler, family};
use std::error::Error;

/// A yes or a no, as the textbook has it. The compiler keeps the tails accurate.
#[family(link = logit, log_concave)]
fn bernoulli(#[obs(y == 0.0 || y == 1.0)] y: f64, mu: f64) -> f64 {
    y * mu.ln() + (1.0 - y) * (1.0 - mu).ln()
}

/// Each coefficient, and the range of its axis.
const COEFFICIENTS: [(&str, f64, f64); 3] =
    [("intercept", -11.0, -4.0), ("party", 0.6, 1.6), ("ideology", -0.1, 1.3)];

fn main() -> Result<(), Box<dyn Error>> {
    let prior = Prior::normal(DVector::zeros(3), DMatrix::identity(3, 3) / 100.0)?;
    let model = Model::new(BernoulliLogit, voters()?, prior)?;
    let axis =
        |(_, low, high)| (0..100).map(|i| low + (high - low) * f64::from(i) / 99.0).collect();
    let grid = Grid::product(COEFFICIENTS.map(axis).to_vec())?;

    let engine = Engine::auto();
    let out = engine.evaluate(&model, &grid)?;
    println!("{}", out.report());

    let (best, value) = out.values().argmin();
    let point = grid.point(best as u64).ok_or("the grid has no such point")?;
    println!("\nThe grid's most probable point, where f = {value:.3}:");
    for (k, (name, ..)) in COEFFICIENTS.iter().enumerate() {
        println!("  {name:10} {:7.3}   gradient {:7.3}", point[k], out.gradients()[(best, k)]);
    }

    let posterior = Sampler::new(10_000).seed(1).run(&engine, &model)?;
    println!("\nThe posterior, from exact and independent draws:\n");
    println!("{}", posterior.table(&COEFFICIENTS.map(|(name, ..)| name)));
    Ok(())
}

fn voters() -> Result<Data, Box<dyn Error>> {
    let cells = include_str!("anes96.csv").lines().skip(1).flat_map(|line| line.split(','));
    let cells = cells.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let mut x = DMatrix::from_row_slice(cells.len() / 3, 3, &cells);
    let y = x.column(0).into_owned();
    x.column_mut(0).fill(1.0);
    Ok(Data::new(x, y))
}
