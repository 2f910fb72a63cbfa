//! Compares a few of a device's results with the CPU's.

use super::device::OpenClDevice;
use crate::backend::Monitor;
use crate::backend::results::{Order, triangle};
use crate::family::pair;
use crate::model::{ByRow, Joint, JointRows, Probes};
use crate::{Error, Model};

use nalgebra::{DMatrix, DVector};
use std::ops::Range;

/// The CPU evaluates this many points for the price of one.
const CHECKED: usize = 16;
/// The relative tolerance of a comparison. Rounding stays far below this share of a sum's terms, and a
/// faulty device's errors are far above it.
const AGREEMENT: f64 = 1e-10;
const SINGLE_AGREEMENT: f64 = 1e-4;
/// Single precision loses what is much smaller than this.
const NEGLIGIBLE: f64 = 1e-30;
/// Data with this many rows count as tall.
const TALL_ROWS: usize = 1 << 17;
const RAREST_CHECK: u64 = 64;
/// The fractional part of the golden ratio, in units of 2^-64.
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// Whether this call should be checked. At a few points of tall data, a check takes the CPU as long as the
/// whole job would. So a program's first such call is checked, and then ever fewer, down to one in
/// `RAREST_CHECK`.
pub fn is_due(model: &Model, points: u64, count_use: impl FnOnce() -> u64) -> bool {
    if points > 4 * CHECKED as u64 || model.active_rows() < TALL_ROWS {
        return true;
    }
    let earlier = count_use();
    earlier.is_power_of_two() || earlier.is_multiple_of(RAREST_CHECK)
}

/// Picks indices below `count`: the first, the last, and others between them that depend on `salt`.
pub fn sample(count: usize, salt: u64) -> Vec<usize> {
    // Multiples of the golden ratio spread evenly, and fall on no stride that a kernel has.
    let scattered = |step: u64| {
        (u128::from(salt.wrapping_add(step).wrapping_mul(GOLDEN_RATIO)) * count as u128) >> 64
    };
    if count <= CHECKED {
        return (0..count).collect();
    }
    (2..CHECKED as u64).map(|step| scattered(step) as usize).chain([0, count - 1]).collect()
}

/// Picks some of the points whose results are not finite, so that they are checked before the model is
/// blamed. If any point would cause an error, the first such point is included.
pub fn not_finite(coefficients: usize, columns: &[&mut [f64]]) -> Vec<usize> {
    let values = &columns[coefficients];
    let points = || 0..values.len();
    let infinite: Vec<usize> = points().filter(|&point| !values[point].is_finite()).collect();
    let mut chosen: Vec<usize> =
        sample(infinite.len(), 0).into_iter().map(|index| infinite[index]).collect();
    chosen.extend(points().find(|&point| values[point] == f64::NEG_INFINITY));
    for column in columns[..coefficients].iter().chain(&columns[coefficients + 1..]) {
        let at_finite = || points().filter(|&point| values[point].is_finite());
        chosen.extend(
            at_finite()
                .find(|&point| column[point].is_nan())
                .or_else(|| at_finite().find(|&point| column[point].is_infinite())),
        );
    }
    chosen.sort_unstable();
    chosen.dedup();
    chosen
}

/// Checks numbered points. For each, `got` has the gradient, the value, and perhaps the Hessian's triangle.
pub fn points(
    device: &OpenClDevice,
    model: &Model,
    points: &[(u64, Vec<f64>)],
    got: impl Iterator<Item = Vec<f64>>,
) -> Result<(), Error> {
    let agreement = if device.is_single() { SINGLE_AGREEMENT } else { AGREEMENT };
    let got: Vec<_> = got.collect();
    let coefficients = model.coefficients;
    let matrix = DMatrix::from_fn(points.len(), coefficients, |j, k| points[j].1[k]);
    let order = if got[0].len() > coefficients + 1 { Order::Second } else { Order::First };
    let expected = device.host.at_points(model, &matrix, order, &Monitor::default());
    let by_row = device.host.by_row();
    for (((index, point), got), expected) in points.iter().zip(&got).zip(expected.row_iter()) {
        let check = Comparison { by_row, model, point, agreement };
        let expected: Vec<f64> = expected.iter().copied().collect();
        let has_hessian = got.len() > coefficients + 1 && expected[coefficients].is_finite();
        check
            .first_order(&got[..=coefficients], &expected[..=coefficients])
            .and_then(|()| {
                if has_hessian {
                    check.hessian(&got[coefficients + 1..], &expected[coefficients + 1..])
                } else {
                    Ok(())
                }
            })
            .map_err(|what| device.disagreement(format!("at point {index}, {what}")))?;
    }
    Ok(())
}

/// Compares the results at one point. Each list has the gradient and then the value, or the value alone.
pub fn results(
    by_row: ByRow,
    model: &Model,
    point: &[f64],
    got: &[f64],
    expected: &[f64],
) -> Result<(), String> {
    Comparison { by_row, model, point, agreement: AGREEMENT }.first_order(got, expected)
}

#[derive(Clone, Copy)]
struct Comparison<'a> {
    by_row: ByRow,
    model: &'a Model,
    point: &'a [f64],
    agreement: f64,
}

fn compare(what: &str, got: f64, expected: f64, allowed: f64) -> Result<(), String> {
    let is_excused = !allowed.is_finite() || (got.is_nan() && expected.is_nan());
    match is_excused || got == expected || (got - expected).abs() <= allowed + NEGLIGIBLE {
        true => Ok(()),
        false => Err(format!("{what} is {got:e}, but the CPU has {expected:e}")),
    }
}

fn size(row: &[f64], of: &[f64]) -> f64 {
    row.iter().zip(of).map(|(x, b)| (x * b).abs()).sum()
}

impl Comparison<'_> {
    fn first_order(self, got: &[f64], expected: &[f64]) -> Result<(), String> {
        let settled = |results: &[f64]| {
            results.last().map_or(0.0, |&value| if value.is_nan() { f64::INFINITY } else { value })
        };
        let is_close = |(got, expected): (&f64, &f64)| {
            got == expected
                || (got - expected).abs() <= self.agreement * expected.abs().min(got.abs())
        };
        let are_infinite = settled(got).is_infinite() && settled(got) == settled(expected);
        if are_infinite || got.iter().zip(expected).all(is_close) {
            return Ok(());
        }
        let allowances = self.allowances();
        for (k, ((&got, &expected), &allowed)) in
            got.iter().zip(expected).rev().zip(allowances.iter().rev()).enumerate()
        {
            let is_f = k == 0 && !self.model.family.facts.is_derivative;
            compare(if is_f { "f" } else { "a derivative" }, got, expected, allowed)?;
        }
        Ok(())
    }

    fn hessian(self, got: &[f64], expected: &[f64]) -> Result<(), String> {
        let Comparison { by_row, model, agreement, .. } = self;
        let pairs = || (0..model.coefficients).flat_map(|k| (0..=k).map(move |other| (k, other)));
        let scale = |k: usize| expected[triangle(k) + k].abs().sqrt();
        let is_close = |((k, other), (got, expected)): (_, (&f64, &f64))| {
            (got - expected).abs() <= agreement * scale(k) * scale(other)
        };
        if pairs().zip(got.iter().zip(expected)).all(is_close) {
            return Ok(());
        }
        let mut allowances: Vec<f64> =
            expected.iter().map(|entry| agreement * entry.abs()).collect();
        let size = model.records.predictors();
        for block in model.records.blocks() {
            let slacks = self.slacks(&block, |etas| match &model.joint {
                Some(joint) => by_row.joint(model, joint, &block, etas, true).curvatures,
                None => {
                    let mut curvatures = etas.clone();
                    by_row.curvatures(
                        model,
                        block.start,
                        etas.as_slice(),
                        curvatures.as_mut_slice(),
                    );
                    curvatures
                }
            });
            let design = model.records.design(&block).abs();
            let layer = |j: usize| design.rows(j * block.len(), block.len());
            for (j, other) in (0..size).flat_map(|j| (0..size).map(move |other| (j, other))) {
                let own = slacks.rows(pair(size, j, other) * block.len(), block.len());
                let weighted = layer(j).map_with_location(|row, _, entry| entry * own[row]);
                let part = weighted.transpose() * layer(other);
                allowances
                    .iter_mut()
                    .zip(pairs())
                    .for_each(|(allowed, entry)| *allowed += part[entry]);
            }
        }
        let mut entries = got.iter().zip(expected).zip(allowances);
        entries.try_for_each(|((&got, &expected), allowed)| {
            compare("a second derivative", got, expected, allowed)
        })
    }

    /// The slack of each number that `results` gives for a block's predictors.
    fn slacks(
        self,
        block: &Range<usize>,
        results: impl Fn(&DVector<f64>) -> DVector<f64>,
    ) -> DVector<f64> {
        let point = DVector::from_column_slice(self.point);
        let etas = self.model.records.etas(block, &point);
        let shifts =
            self.model.records.eta_sizes(block, &point).add_scalar(1.0) * (0.01 * self.agreement);
        let [below, at, above] = [-1.0, 0.0, 1.0].map(|side| results(&(&etas + side * &shifts)));
        at.zip_zip_map(&below, &above, |at, below, above| self.slack(&[below, at, above]))
    }

    fn add_joint_allowances(self, joint: &Joint, allowances: &mut [f64]) {
        let Comparison { by_row, model, .. } = self;
        for block in model.records.blocks() {
            let slacks = self.slacks(&block, |etas| {
                let JointRows { mut slopes, values, .. } =
                    by_row.joint(model, joint, &block, etas, false);
                slopes.extend(values.iter().copied());
                slopes
            });
            let design = model.records.design(&block).abs();
            let (of_slopes, of_values) = slacks.rows_range_pair(..design.nrows(), design.nrows()..);
            allowances
                .iter_mut()
                .zip(&design.tr_mul(&of_slopes))
                .for_each(|(allowed, own)| *allowed += own);
            allowances[model.coefficients] += of_values.sum();
        }
    }

    /// A record's linear predictor, and how far rounding could move it.
    fn eta(self, record: &[f64]) -> (f64, f64) {
        let offset = record[self.model.coefficients];
        let eta = offset + record.iter().zip(self.point).map(|(x, b)| x * b).sum::<f64>();
        (eta, 0.01 * self.agreement * (1.0 + offset.abs() + size(record, self.point)))
    }

    /// A row's share of the error, from its results below, at and above its eta.
    fn slack(self, at: &[f64]) -> f64 {
        (at[0] - at[1]).abs() + (at[2] - at[1]).abs() + self.agreement * (1.0 + at[1].abs())
    }

    /// How far rounding could move each result. A sum may cancel, as the gradient does at the mode, and a
    /// row may sit on a kink or an edge, so each row is tried a little to either side.
    fn allowances(self) -> Vec<f64> {
        let Comparison { by_row, model, point, agreement } = self;
        let coefficients = self.model.coefficients;
        let (mean, precision) = model.prior.split_at(coefficients);
        let distances: Vec<f64> =
            point.iter().zip(mean).map(|(b, mean)| (b - mean).abs()).collect();
        let mut allowances: Vec<f64> =
            precision.chunks(coefficients).map(|row| agreement * size(row, &distances)).collect();
        allowances
            .push(size(&allowances, &distances) + agreement * model.constants.constant().abs());
        if let Some(joint) = &model.joint {
            self.add_joint_allowances(joint, &mut allowances);
            return allowances;
        }
        // A pooled term and its slope may cancel against others, which hides their size from the probes.
        let pooled = if model.is_quick() { model.constants.whole.weight.abs() } else { 0.0 };
        let mut record = Vec::new();
        for row in 0..model.active_rows() {
            record.clear();
            record.extend(model.records.row(row));
            let (eta, shift) = self.eta(&record);
            let etas: Probes =
                std::array::from_fn(|lane| eta + shift * (lane as f64 - 1.0).min(1.0));
            let (values, slopes) = by_row.probe(model, row, etas);
            let of_slope = self.slack(&slopes) + 1e-3 * agreement * pooled;
            allowances
                .iter_mut()
                .zip(&record[..coefficients])
                .for_each(|(allowed, x)| *allowed += of_slope * x.abs());
            allowances[coefficients] += self.slack(&values) + 0.01 * pooled * shift;
        }
        allowances
    }
}
