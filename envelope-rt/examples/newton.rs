//! Finds every mode of a robust regression by Newton's method from thousands of starts, with each mode's
//! Laplace approximation. Between the first step and the last, the points stay where the engine runs.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{
    Batch, Data, Engine, Error, Grid, Model, Prior, Program, Report, families, program,
};

const PROGRAM: Program = program!("examples/kernels/newton.cl");
const STEPS: usize = 60;

/// A local minimum of `f`.
pub struct Mode {
    /// The coefficients.
    pub point: DVector<f64>,
    /// The inverse of the Hessian there.
    pub covariance: DMatrix<f64>,
    /// The logarithm of the approximation's mass, less a constant.
    pub log_mass: f64,
    /// How many starts led to it.
    pub starts: usize,
}

/// Far from a mode the Hessian need not be positive definite, so each start damps its own (Levenberg).
fn descend(engine: &Engine, model: &Model, starts: &DMatrix<f64>) -> Result<Batch, Error> {
    let (count, width) = starts.shape();
    let size = width * width;
    let first_state = [vec![f64::INFINITY, 100.0], vec![0.0; 2 * width + size]].concat();
    let mut states = engine.array(&first_state.repeat(count))?;
    let mut points = engine.batch_of_rows(starts)?;
    let mut slopes = Batch::new(engine.zeros::<f64>(count * width)?, width, 1)?;
    let mut damped = Batch::new(engine.zeros::<f64>(count * size)?, width, width)?;
    for _ in 0..STEPS {
        let trial = engine.batch_hessians(model, &points)?;
        let arguments = (
            trial.values().array(),
            trial.gradients().array(),
            trial.matrices().array(),
            count as u64,
            width as u32,
            &mut states,
            points.array_mut(),
            slopes.array_mut(),
            damped.array_mut(),
        );
        // SAFETY: each work item below `count` touches only its own start's part of each array.
        unsafe {
            PROGRAM.kernel("choose", count).run(engine, arguments, |all| {
                let (values, gradients, hessians, _, _, states, points, slopes, damped) = all;
                for (start, state) in states.chunks_mut(first_state.len()).enumerate() {
                    let vector = start * width..(start + 1) * width;
                    let matrix = start * size..(start + 1) * size;
                    let is_lower = values[start] <= state[0] + 1e-14 * state[0].abs();
                    state[1] *= if is_lower { 0.25 } else { 8.0 };
                    if is_lower {
                        state[0] = values[start];
                        let trial = [
                            &points[vector.clone()],
                            &gradients[vector.clone()],
                            &hessians[matrix.clone()],
                        ];
                        state[2..].copy_from_slice(&trial.concat());
                    }
                    points[vector.clone()].copy_from_slice(&state[2..][..width]);
                    slopes[vector].copy_from_slice(&state[2 + width..][..width]);
                    damped[matrix.clone()].copy_from_slice(&state[2 + 2 * width..]);
                    damped[matrix]
                        .iter_mut()
                        .step_by(width + 1)
                        .for_each(|entry| *entry += state[1]);
                }
            })?
        };
        // A singular matrix gives a step of 0, and that start goes on with another damping.
        let (steps, _singular) = damped.solve(&slopes)?.into_parts();
        points = points.add_scaled(-1.0, &steps)?;
    }
    Ok(points)
}

/// The distinct modes that the starts lead to, the heaviest first.
pub fn modes(
    engine: &Engine,
    model: &Model,
    starts: &DMatrix<f64>,
) -> Result<(Vec<Mode>, Report), Error> {
    let points = descend(engine, model, starts)?;
    let last = engine.batch_hessians(model, &points)?;
    let (covariances, _singular) = last.matrices().inverse()?.into_parts();

    let values = last.values().array().to_vec()?;
    let gradients = last.gradients().to_matrices()?;
    let mut modes: Vec<Mode> = Vec::new();
    for (start, (point, covariance)) in
        points.to_matrices()?.iter().zip(covariances.to_matrices()?).enumerate()
    {
        // A singular Hessian's inverse is 0, so this leaves it out along with the saddles.
        let Some(factor) = covariance.clone().cholesky().filter(|_| gradients[start].amax() < 1e-7)
        else {
            continue;
        };
        match modes.iter_mut().find(|mode| (&mode.point - point).amax() < 1e-5) {
            Some(known) => known.starts += 1,
            None => {
                let log_mass = 0.5 * factor.ln_determinant() - values[start];
                modes.push(Mode { point: point.column(0).into(), covariance, log_mass, starts: 1 });
            }
        }
    }
    modes.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
    Ok((modes, last.report().clone()))
}

/// Half of the rows lie near `y = 1 + 2x` and the others near `y = -1 - x`. Heavy tails let either line fit.
pub fn two_lines() -> Result<(Model, DMatrix<f64>), Error> {
    let x = DMatrix::from_fn(200, 2, |row, k| if k == 0 { 1.0 } else { row as f64 / 50.0 - 2.0 });
    let y = DVector::from_fn(200, |row, _| {
        let line = if row % 2 == 0 { 1.0 + 2.0 * x[(row, 1)] } else { -1.0 - x[(row, 1)] };
        line + 0.2 * (row as f64 * 12.9898).sin()
    });
    let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2) / 25.0)?;
    let model = Model::new(families::StudentTIdentity::new(1.0, 0.2)?, Data::new(x, y), prior)?;
    let grid = Grid::product(vec![(0..64).map(|i| f64::from(i) / 8.0 - 4.0).collect(); 2])?;
    let starts: Vec<_> = (0..grid.count()).filter_map(|index| grid.point(index)).collect();
    Ok((model, DMatrix::from_columns(&starts).transpose()))
}

fn main() -> Result<(), Error> {
    let (model, starts) = two_lines()?;
    let (modes, report) = modes(&Engine::auto(), &model, &starts)?;
    println!("{report}\n\nstarts  log mass  intercept (sd)    slope (sd)");
    for Mode { point, covariance, log_mass, starts } in &modes {
        let [intercept, slope] =
            [0, 1].map(|k| format!("{:>7.3} ({:.3})", point[k], covariance[(k, k)].sqrt()));
        println!("{starts:>6} {log_mass:>9.2} {intercept} {slope}");
    }
    let converged: usize = modes.iter().map(|mode| mode.starts).sum();
    println!(
        "\n{converged} of {} starts reached a mode, and the others a saddle or nothing",
        starts.nrows()
    );
    Ok(())
}
