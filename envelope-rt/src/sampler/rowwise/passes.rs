//! The passes over all rows that build a row-wise envelope. Each runs on all threads, in parts that depend on
//! the number of rows alone.

use super::bound::{NormalBound, Quadratic};
use super::parabola::{Knots, Parabola, ROUNDING, SIDE_KNOTS, Side, Tangents};
use crate::backend::cover::{AXIS_GROUP, RowTable, field};
use crate::mode::refusals::false_claim;
use crate::mode::{REAL_FALL, Rows, Scaling, View};
use crate::model::{BLOCK_ROWS, Probes, blocks, out_of_memory};
use crate::threads::try_in_parallel;
use crate::{Error, memory};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use std::ops::Range;

/// The knots on each side of a shell. With the centre, they fit in half a probe.
const SHELL_KNOTS: usize = 7;
/// In time, a knot with its share of the fitting is worth about this many evaluations.
const KNOT_COST: usize = 4;
/// A row's cap is at most this, since further reads of it would cost more than they reject.
const LARGEST_CAP: f64 = 1.0;
/// Caps are rounded up to whole slots, of which each row has about this many on average.
const SLOTS_PER_ROW: f64 = 4.0;

/// A model's rows in standard coordinates.
pub struct ScoredRows<'a> {
    rows: &'a Rows,
    pub table: RowTable,
    prior: Quadratic,
}

impl<'a> ScoredRows<'a> {
    pub fn new(rows: &'a Rows, scaling: &Scaling) -> Result<Self, Error> {
        let model = &rows.model;
        let coefficients = model.coefficients;
        let axes = coefficients.next_multiple_of(AXIS_GROUP);
        // An even width keeps each record aligned for a device's loads of two numbers.
        let width =
            (axes + field::HOISTED + model.records.width - coefficients - 1).next_multiple_of(2);
        let mut numbers =
            memory::zeros(model.active_rows() as u64, width).map_err(out_of_memory)?;
        let view = View::new(rows, &scaling.fit.frame);
        let fill = |(index, records): (usize, &mut [f64])| {
            let first = index * BLOCK_ROWS;
            let block = first..first + records.len() / width;
            let design = view.design(&block).transpose();
            let etas = view.offsets(&block);
            for (row, record) in block.zip(records.chunks_exact_mut(width)) {
                let (direction, fields) = record.split_at_mut(axes);
                let own = design.column(row - first);
                let spread = own.norm();
                if spread > 0.0 {
                    direction.iter_mut().zip(&own).for_each(|(slot, entry)| *slot = entry / spread);
                }
                fields[field::ETA] = etas[row - first];
                fields[field::SPREAD] = spread;
                let hoisted = model.records.row(row).skip(coefficients + 1);
                fields[field::HOISTED..]
                    .iter_mut()
                    .zip(hoisted)
                    .for_each(|(slot, value)| *slot = value);
            }
            rows.monitor.poll()
        };
        try_in_parallel(numbers.chunks_mut(BLOCK_ROWS * width).enumerate(), fill)?;
        rows.count(coefficients);
        let prior =
            Quadratic { constant: 0.0, slope: view.prior_slopes, precision: view.prior_precision };
        Ok(ScoredRows {
            rows,
            table: RowTable { numbers, rows: model.active_rows(), axes, width },
            prior,
        })
    }

    pub fn coefficients(&self) -> usize {
        self.prior.slope.len()
    }

    /// The rows of all ranks.
    pub fn count(&self) -> usize {
        self.rows.model.all_records()
    }

    fn blocks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        blocks(0..self.table.rows)
    }

    /// One column for each of these rows.
    fn directions(&self, block: &Range<usize>) -> DMatrix<f64> {
        let width = self.coefficients();
        let mut numbers = Vec::with_capacity(width * block.len());
        block.clone().for_each(|row| numbers.extend_from_slice(&self.table.record(row).0[..width]));
        DMatrix::from_vec(width, block.len(), numbers)
    }

    /// A row's tangents at these scores, of which the first must be 0.
    #[inline(always)]
    fn probe<const KNOTS: usize>(&self, row: usize, scores: &[f64; KNOTS]) -> Tangents<KNOTS> {
        let fields = self.table.record(row).1;
        let centre = fields[field::ETA];
        let spread = fields[field::SPREAD];
        let mut etas: Probes = [centre; _];
        etas.iter_mut().zip(scores).for_each(|(eta, score)| *eta += spread * score);
        let (values, slopes) = self.rows.by_row.probe_first(&self.rows.model, row, etas, KNOTS);
        let mut tangents = Tangents { values: [0.0; _], slopes: [0.0; _], errors: [0.0; _] };
        for k in 0..KNOTS {
            tangents.values[k] = values[k] - values[0];
            tangents.slopes[k] = slopes[k] * spread;
            let eta_size = centre.abs() + spread * (1.0 + 2.0 * scores[k].abs());
            tangents.errors[k] =
                ROUNDING * (values[k].abs() + values[0].abs() + slopes[k].abs() * eta_size);
        }
        tangents
    }

    /// For each reach, estimates the mean slack of all rows together, from the curvature that their ends allow.
    pub fn rough_slacks(&self, reaches: [f64; 2]) -> Result<[f64; 2], Error> {
        let scores = [0.0, reaches[0], -reaches[0], reaches[1], -reaches[1]];
        let of_block = |block: Range<usize>| {
            let mut traces = [0.0; 2];
            for row in block {
                let Tangents { values, slopes, .. } = self.probe(row, &scores);
                let curvature =
                    |k: usize| 2.0 * (values[k] - slopes[0] * scores[k]) / scores[k].powi(2);
                traces[0] += curvature(1).min(curvature(2)).min(1.0);
                traces[1] += curvature(3).min(curvature(4)).min(1.0);
            }
            self.rows.monitor.poll().map(|()| traces)
        };
        let traces = try_in_parallel(self.blocks(), of_block)?;
        self.rows.count(KNOT_COST * scores.len());
        let width = self.coefficients() as f64;
        Ok([0, 1].map(|k| {
            let trace = self.prior.precision.trace()
                + self.rows.ranks().sum(traces.iter().map(|own| own[k]).sum());
            -0.5 * width * (trace / width).clamp(f64::MIN_POSITIVE, 1.0).ln()
        }))
    }

    /// The mean and the variance of each of these rows' scores under a normal.
    fn marginals(&self, block: &Range<usize>, normal: &NormalBound) -> Vec<[f64; 2]> {
        let directions = self.directions(block);
        let means = directions.tr_mul(&normal.mean);
        let whitened = normal.root.transpose() * directions;
        whitened.column_iter().zip(&means).map(|(own, &mean)| [mean, own.norm_squared()]).collect()
    }

    /// Fits a parabola under each row up to this reach, for scores that have the guide's distribution, or else
    /// this variance. If there is a `quiet` range, the rows are also checked for convexity.
    pub fn fit(
        &self,
        reach: f64,
        quiet: Option<f64>,
        guide: Result<&NormalBound, f64>,
    ) -> Result<Vec<Parabola>, Error> {
        let knots = Knots::new(reach);
        let mut parabolas: Vec<Parabola> = Vec::new();
        memory::check(self.table.rows as u64, size_of::<Parabola>() / 8).map_err(out_of_memory)?;
        parabolas.resize(self.table.rows, Parabola::default());
        let fit_block = |(block, parabolas): (Range<usize>, &mut [Parabola])| {
            let targets = match guide {
                Ok(normal) => self.marginals(&block, normal),
                Err(variance) => vec![[0.0, variance]; block.len()],
            };
            let mut dent = None;
            self.rows.by_row.0.widely(
                #[inline(always)]
                || {
                    for ((row, parabola), [mean, variance]) in block.zip(parabolas).zip(targets) {
                        let [above, below] = &knots.sides;
                        let tangents =
                            [self.probe(row, &above.knots), self.probe(row, &below.knots)];
                        *parabola = knots.fit(&tangents, mean, variance, quiet.unwrap_or(0.0));
                        for (side, own) in
                            knots.sides.iter().zip(&tangents).filter(|_| quiet.is_some())
                        {
                            dent =
                                dent.or(side.dent(own, dent_limit(own)).map(|score| (row, score)));
                        }
                    }
                },
            );
            self.rows.monitor.poll().map(|()| dent)
        };
        let blocks = self.blocks().zip(parabolas.chunks_mut(BLOCK_ROWS));
        let dents = try_in_parallel(blocks, fit_block)?;
        self.rows.count(KNOT_COST * 2 * SIDE_KNOTS);
        self.rows.ranks().agree(match dents.into_iter().flatten().next() {
            Some((row, score)) => Err(self.dented(row, score)),
            None => Ok(parabolas),
        })
    }

    fn dented(&self, row: usize, score: f64) -> Error {
        let fields = self.table.record(row).1;
        let eta = fields[field::ETA] + fields[field::SPREAD] * score;
        let row = self.rows.model.data_row(row);
        let evidence =
            format!("the log-likelihood of row {row} is not concave near eta = {eta:.4}");
        false_claim(&self.rows.model, &evidence).about("y", Some(row))
    }

    /// Lowers parabolas that hold up to `inner`, so that they hold up to `outer`.
    pub fn flatten(&self, parabolas: &mut [Parabola], inner: f64, outer: f64) -> Result<(), Error> {
        const LANES: usize = 1 + 2 * SHELL_KNOTS;
        let sides = Side::<SHELL_KNOTS>::both(inner, outer);
        let cuts = [&sides[0].cuts[..], &sides[1].cuts[..]].concat();
        let mut scores = [0.0; LANES];
        scores[1..].copy_from_slice([sides[0].knots, sides[1].knots].as_flattened());
        let flatten_block = |(block, parabolas): (Range<usize>, &mut [Parabola])| {
            self.rows.by_row.0.widely(
                #[inline(always)]
                || {
                    for (row, parabola) in block.zip(parabolas) {
                        let all = self.probe(row, &scores);
                        let mut floors = [[0.0; SHELL_KNOTS + 1]; 2];
                        for (index, floors) in floors.iter_mut().enumerate() {
                            let own = |of: &[f64; LANES]| {
                                std::array::from_fn(|k| of[1 + index * SHELL_KNOTS + k])
                            };
                            let tangents = Tangents {
                                values: own(&all.values),
                                slopes: own(&all.slopes),
                                errors: own(&all.errors),
                            };
                            sides[index].floors(&tangents, all.slopes[0], floors);
                        }
                        parabola.flatten(&cuts[..2 * (SHELL_KNOTS + 1)], floors.as_flattened());
                    }
                },
            );
            self.rows.monitor.poll()
        };
        self.rows.count(KNOT_COST * LANES);
        try_in_parallel(self.blocks().zip(parabolas.chunks_mut(BLOCK_ROWS)), flatten_block)
            .map(drop)
    }

    /// The sum of the parabolas and the prior.
    pub fn sum(&self, parabolas: &[Parabola]) -> Result<Quadratic, Error> {
        let sum_part = |part: Range<usize>| {
            let mut sum = Quadratic::zero(self.coefficients());
            for block in blocks(part) {
                self.rows.monitor.poll()?;
                let own = &parabolas[block.clone()];
                let mut directions = self.directions(&block);
                let slopes = DVector::from_iterator(own.len(), own.iter().map(|own| own.slope));
                sum.constant += own.iter().map(|own| own.height).sum::<f64>();
                sum.slope.gemv(1.0, &directions, &slopes, 1.0);
                directions
                    .column_iter_mut()
                    .zip(own)
                    .for_each(|(mut column, own)| column *= own.curvature.sqrt());
                sum.precision.gemm(1.0, &directions, &directions.transpose(), 1.0);
            }
            Ok(sum)
        };
        let parts = self.rows.model.records.by_parts(sum_part);
        let parts: Vec<_> = parts.into_iter().collect::<Result<_, Error>>()?;
        self.rows.count(self.coefficients());
        let prior = if self.rows.model.is_first_part() {
            self.prior.clone()
        } else {
            Quadratic::zero(self.coefficients())
        };
        let mut sum = parts.iter().fold(prior, |sum, part| sum.combined(1.0, part, 1.0));
        let ranks = self.rows.ranks();
        sum.constant = ranks.sum(sum.constant);
        ranks.add_up(sum.slope.as_mut_slice());
        ranks.add_up(sum.precision.as_mut_slice());
        Ok(sum)
    }

    /// For each group of rows and each sign: the fewest standard deviations of the normal at which a score of
    /// that sign passes `inner`.
    pub fn edges(
        &self,
        normal: &NormalBound,
        inner: f64,
        group_rows: usize,
    ) -> Result<Vec<f64>, Error> {
        let group = |row: usize| (self.rows.model.peers.earlier_records + row) / group_rows;
        let of_block = |block: Range<usize>| {
            let first = group(block.start);
            let mut edges = vec![[f64::INFINITY; 2]; group(block.end - 1) + 1 - first];
            for (row, [mean, variance]) in block.clone().zip(self.marginals(&block, normal)) {
                for (edge, distance) in
                    edges[group(row) - first].iter_mut().zip([inner - mean, inner + mean])
                {
                    *edge = edge.min(distance / variance.sqrt());
                }
            }
            self.rows.monitor.poll().map(|()| (first, edges.into_flattened()))
        };
        self.rows.count(self.coefficients());
        let mut edges = vec![f64::INFINITY; 2 * self.count().div_ceil(group_rows)];
        for (first, own) in try_in_parallel(self.blocks(), of_block)? {
            edges[2 * first..].iter_mut().zip(own).for_each(|(edge, own)| *edge = edge.min(own));
        }
        self.rows.ranks().reduce(&mut edges, f64::min);
        Ok(edges)
    }

    /// Writes the first region's parabolas and their caps into the table. Returns the slots, the sum of the
    /// caps, and whether every row is proved to be under its cap on the quiet range.
    pub fn seal(&mut self, parabolas: &[Parabola], quiet: f64) -> (Vec<u32>, f64, bool) {
        let caps = || parabolas.iter().map(|parabola| parabola.cap.min(LARGEST_CAP));
        let slot =
            (caps().sum::<f64>() / (SLOTS_PER_ROW * parabolas.len() as f64)).max(f64::MIN_POSITIVE);
        let counts = || caps().map(|cap| (cap / slot).ceil() as usize);
        let mut slots = Vec::with_capacity(counts().sum());
        (0..).zip(counts()).for_each(|(row, count)| slots.extend(std::iter::repeat_n(row, count)));

        let Rows { by_row, model, .. } = self.rows;
        let RowTable { numbers, axes, width, .. } = &mut self.table;
        let records =
            numbers.par_chunks_mut(*width).zip(parabolas).enumerate().with_min_len(BLOCK_ROWS);
        records.for_each(|(row, (record, parabola))| {
            let fields = &mut record[*axes..];
            let at_centre = by_row.probe_first(model, row, [fields[field::ETA]; _], 1).0[0];
            fields[field::HEIGHT] = at_centre + parabola.height;
            fields[field::SLOPE] = parabola.slope;
            fields[field::CURVATURE] = parabola.curvature;
            fields[field::CAP] = (parabola.cap.min(LARGEST_CAP) / slot).ceil() * slot;
            fields[field::QUIET] = if parabola.cap <= LARGEST_CAP { quiet } else { -1.0 };
        });
        let total = slots.len() as f64 * slot;
        (slots, total, parabolas.iter().all(|parabola| parabola.cap <= LARGEST_CAP))
    }
}

/// How far a knot may seem to be under a neighbour's tangent. It is NaN, which nothing exceeds, at a knot
/// outside the domain.
#[inline(always)]
fn dent_limit(row: &Tangents<SIDE_KNOTS>) -> impl Fn(usize) -> f64 {
    |k| REAL_FALL + 1e-9 / ROUNDING * row.errors[k]
}
