//! Compares a few of a device's results with the CPU's.

use crate::Model;
use crate::cpu::{Cpu, Probes};
use crate::points::Source;
use nalgebra::DMatrix;

/// The CPU evaluates this many points for the price of one.
const CHECKED: usize = 16;
/// Rounding is far below this share of a sum's terms, and what a faulty device gives is far above it.
const AGREEMENT: f64 = 1e-10;

/// At few points of tall data, a check takes the CPU as long as the whole job would. So a program's first
/// such call is checked, and then ever fewer, down to one in 64.
pub fn is_due(model: &Model, points: u64, count_use: impl FnOnce() -> u64) -> bool {
    if points > 4 * CHECKED as u64 || model.active_rows() < 1 << 17 {
        return true;
    }
    let earlier = count_use();
    earlier.is_power_of_two() || earlier.is_multiple_of(64)
}

/// The first and the last of `count`, and others that `salt` scatters between.
pub fn sample(count: usize, salt: u64) -> Vec<usize> {
    // Multiples of the golden ratio spread evenly, and fall on no stride that a kernel has.
    let scattered = |step: u64| {
        (u128::from(salt.wrapping_add(step).wrapping_mul(0x9E37_79B9_7F4A_7C15)) * count as u128)
            >> 64
    };
    if count <= CHECKED {
        return (0..count).collect();
    }
    (2..CHECKED as u64).map(|step| scattered(step) as usize).chain([0, count - 1]).collect()
}

/// Some of the points that would be blamed on the model: the first that would be an error, if any would.
pub fn not_finite(columns: &[&mut [f64]]) -> Vec<usize> {
    let Some((values, gradients)) = columns.split_last() else { return Vec::new() };
    let points = || 0..values.len();
    let infinite: Vec<usize> = points().filter(|&point| !values[point].is_finite()).collect();
    let mut chosen: Vec<usize> =
        sample(infinite.len(), 0).into_iter().map(|index| infinite[index]).collect();
    chosen.extend(points().find(|&point| values[point] == f64::NEG_INFINITY));
    for column in gradients {
        let at_finite = || points().filter(|&point| values[point].is_finite());
        chosen.extend(
            at_finite()
                .find(|&point| column[point].is_nan())
                .or_else(|| at_finite().find(|&point| column[point].is_infinite())),
        );
    }
    chosen
}

/// `columns` has the gradients and then the values, of the points from `first` on.
pub fn points(
    cpu: Cpu,
    model: &Model,
    source: Source,
    first: u64,
    columns: &[&mut [f64]],
    chosen: &[usize],
) -> Result<(), String> {
    let points: Vec<Vec<f64>> =
        chosen.iter().map(|&index| source.point(first + index as u64)).collect();
    let expected =
        cpu.at_points(model, &DMatrix::from_fn(chosen.len(), model.l2, |j, k| points[j][k]));
    for (j, (&index, point)) in chosen.iter().zip(&points).enumerate() {
        let got: Vec<f64> = columns.iter().map(|column| column[index]).collect();
        let expected: Vec<f64> = expected.row(j).iter().copied().collect();
        results(cpu, model, point, &got, &expected)
            .map_err(|what| format!("at point {}, {what}", first + index as u64))?;
    }
    Ok(())
}

/// Each list has the gradient and then the value, or the value alone.
pub fn results(
    cpu: Cpu,
    model: &Model,
    point: &[f64],
    got: &[f64],
    expected: &[f64],
) -> Result<(), String> {
    let settled = |results: &[f64]| {
        results.last().map_or(0.0, |&value| if value.is_nan() { f64::INFINITY } else { value })
    };
    let is_close = |(got, expected): (&f64, &f64)| {
        got == expected || (got - expected).abs() <= AGREEMENT * expected.abs().min(got.abs())
    };
    let are_infinite = settled(got).is_infinite() && settled(got) == settled(expected);
    if are_infinite || got.iter().zip(expected).all(is_close) {
        return Ok(());
    }
    let allowances = allowances(cpu, model, point);
    for (k, ((got, expected), allowed)) in
        got.iter().zip(expected).rev().zip(allowances.iter().rev()).enumerate()
    {
        let is_excused = !allowed.is_finite() || (got.is_nan() && expected.is_nan());
        if !(is_excused || got == expected || (got - expected).abs() <= *allowed) {
            let what = if k == 0 { "f" } else { "a derivative" };
            return Err(format!("{what} is {got:e}, but the CPU has {expected:e}"));
        }
    }
    Ok(())
}

/// How far rounding could move each result. A sum may cancel, as the gradient does at the mode, and a
/// row may sit on a kink or an edge, so each row is tried a little to either side.
fn allowances(cpu: Cpu, model: &Model, point: &[f64]) -> Vec<f64> {
    let l2 = model.l2;
    let (mean, precision) = model.prior.split_at(l2);
    let distances: Vec<f64> = point.iter().zip(mean).map(|(b, mean)| (b - mean).abs()).collect();
    let size =
        |row: &[f64], of: &[f64]| row.iter().zip(of).map(|(x, b)| (x * b).abs()).sum::<f64>();
    let mut allowances: Vec<f64> =
        precision.chunks(l2).map(|row| AGREEMENT * size(row, &distances)).collect();
    allowances.push(size(&allowances, &distances) + AGREEMENT * model.scalars.constant().abs());
    // A pooled term and its slope may cancel against others, which hides their size from the probes.
    let pooled = if model.is_quick() { model.scalars.whole.weight.abs() } else { 0.0 };
    let mut record = Vec::new();
    for row in 0..model.active_rows() {
        record.clear();
        record.extend(model.records.row(row));
        let eta = record[l2] + record.iter().zip(point).map(|(x, b)| x * b).sum::<f64>();
        let shift = 0.01 * AGREEMENT * (1.0 + record[l2].abs() + size(&record, point));
        let etas: Probes = std::array::from_fn(|lane| eta + shift * (lane as f64 - 1.0).min(1.0));
        let (values, slopes) = cpu.probe(model, row, etas);
        let [of_value, of_slope] = [values, slopes].map(|at| {
            (at[0] - at[1]).abs() + (at[2] - at[1]).abs() + AGREEMENT * (1.0 + at[1].abs())
        });
        allowances
            .iter_mut()
            .zip(&record[..l2])
            .for_each(|(allowed, x)| *allowed += (of_slope + 1e-3 * AGREEMENT * pooled) * x.abs());
        allowances[l2] += of_value + 0.01 * pooled * shift;
    }
    allowances
}
