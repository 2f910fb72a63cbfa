//! Finds the slack that screening could not see, and whether a candidate is in its region.
//!
//! Only rows whose scores are past their quiet range can add either, so the others need no likelihood.

use super::proposals::Proposals;
use super::reads::Reads;
use crate::Error;
use crate::backend::cover::{Cover, EXAMINED_ROWS, Finding, field};
use crate::backend::cpu::tile::{Transform, sums_at_once};
use crate::simd::{Column, Lanes, PANEL_ROWS, Quad, TILE_POINTS, Task, vectors};
use crate::threads::try_in_parallel;
use std::ops::Range;

/// Examines at most a tile of candidates.
pub fn examine(proposals: &mut Proposals, candidates: &[u64]) -> Result<Vec<Finding>, Error> {
    proposals.make(candidates.iter().copied());
    let proposals = &*proposals;
    let Cover { table, monitor, regions, audit_period, .. } = proposals.cover;
    let reads_all = |&lane: &usize| {
        candidates[lane].is_multiple_of(*audit_period)
            || !regions[proposals.regions[lane]].is_screened
    };
    let thorough = (0..candidates.len()).filter(reads_all).fold(0, |lanes, lane| lanes | 1 << lane);
    let part = |first: usize| {
        let mut examination = Examination {
            proposals,
            count: candidates.len(),
            thorough,
            reads: Reads::new(proposals.streams.isa, proposals.cover),
            owners: [0; _],
            findings: [Finding::default(); _],
        };
        let rows = first..table.rows.min(first + EXAMINED_ROWS);
        proposals.streams.isa.run(RowPass(&mut examination, rows));
        monitor.poll().map(|()| examination.findings)
    };
    let parts = try_in_parallel((0..table.rows).step_by(EXAMINED_ROWS), part)?;
    let gaps = if proposals.cover.model.is_first_part() { gaps(proposals) } else { Column::ZERO };
    let finding = |lane: usize| {
        let start = Finding { slack: gaps.0[lane], holders: 0.0 };
        parts.iter().fold(start, |sum, part| sum.plus(part[lane]))
    };
    Ok((0..candidates.len()).map(finding).collect())
}

/// How far the first region's bound is above each candidate's own.
fn gaps(proposals: &Proposals) -> Column {
    let Cover { regions, precision, .. } = proposals.cover;
    let first = &regions[0];
    let offset = |(point, mean): (&Column, &f64)| Column(point.0.map(|z| z - mean));
    let offsets: Vec<Column> = proposals.points.iter().zip(&first.mean).map(offset).collect();
    let mut slopes = offsets.clone();
    proposals.streams.isa.run(Transform {
        shift: &vec![0.0; offsets.len()],
        matrix: precision,
        is_upper: false,
        points: &offsets,
        images: &mut slopes,
    });
    let twice =
        |lane: usize| offsets.iter().zip(&slopes).map(|(a, b)| a.0[lane] * b.0[lane]).sum::<f64>();
    Column(std::array::from_fn(|lane| match proposals.regions[lane] {
        0 => 0.0,
        _ => first.floor + 0.5 * twice(lane) - proposals.bounds.0[lane],
    }))
}

struct Examination<'a> {
    proposals: &'a Proposals<'a>,
    count: usize,
    /// The lanes that read every row, as bits.
    thorough: u32,
    reads: Reads<'a>,
    /// The lane that each of the reads belongs to.
    owners: [usize; PANEL_ROWS],
    findings: [Finding; TILE_POINTS],
}

/// One examination's pass over some rows.
struct RowPass<'a, 'b>(&'a mut Examination<'b>, Range<usize>);

impl Task for RowPass<'_, '_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let RowPass(examination, rows) = self;
        let mut scores = [Column::ZERO; PANEL_ROWS];
        for first in rows.clone().step_by(PANEL_ROWS) {
            let count = PANEL_ROWS.min(rows.end - first);
            let mut loud = [0; PANEL_ROWS];
            for part in 0..vectors::<Quad<R>>(examination.count) {
                let mut done = 0;
                while done < count {
                    let places = (first + done, &mut scores[done..], &mut loud[done..]);
                    done += match (count - done).min(sums_at_once::<R>()) {
                        4 => examination.score::<Quad<R>, 4>(part, places),
                        2 | 3 => examination.score::<Quad<R>, 2>(part, places),
                        _ => examination.score::<Quad<R>, 1>(part, places),
                    };
                }
            }
            examination.read(first, &scores[..count], &loud);
        }
        examination.settle();
    }
}

impl Examination<'_> {
    /// Computes the scores of `N` rows, and marks the lanes in which they are past their quiet range.
    #[inline(always)]
    fn score<V: Lanes, const N: usize>(
        &self,
        part: usize,
        (first, scores, loud): (usize, &mut [Column], &mut [u32]),
    ) -> usize {
        let table = &self.proposals.cover.table;
        let points = &self.proposals.points[..];
        let mut directions = [&[][..]; N];
        for (i, direction) in directions.iter_mut().enumerate() {
            *direction = &table.record(first + i).0[..points.len()];
        }
        let mut sums = [V::splat(0.0); N];
        for (k, point) in points.iter().enumerate() {
            let z = point.get::<V>(part);
            for i in 0..N {
                sums[i] = V::splat(directions[i][k]).mul_add(z, sums[i]);
            }
        }
        for i in 0..N {
            let quiet = V::splat(table.record(first + i).1[field::QUIET]);
            scores[i].set(part, sums[i]);
            loud[i] |= V::bits(quiet.less(sums[i].abs())) << (part * V::LANES);
        }
        N
    }

    #[inline(always)]
    fn read(&mut self, first: usize, scores: &[Column], loud: &[u32; PANEL_ROWS]) {
        let used = u32::MAX >> (TILE_POINTS - self.count);
        // Two rows' marks are taken together, which halves the loops whose ends cannot be predicted.
        for row in (0..scores.len()).step_by(2) {
            let lanes = |row: usize| match row < scores.len() {
                true => u64::from((loud[row] | self.thorough) & used),
                false => 0,
            };
            let mut marks = lanes(row) | lanes(row + 1) << TILE_POINTS;
            while marks != 0 {
                let mark = marks.trailing_zeros() as usize;
                marks &= marks - 1;
                let own = row + mark / TILE_POINTS;
                let lane = mark % TILE_POINTS;
                self.owners[self.reads.count] = lane;
                self.reads.push(
                    first + own,
                    self.proposals.cover.table.record(first + own).1,
                    scores[own].0[lane],
                );
                if self.reads.is_full() {
                    self.settle();
                }
            }
        }
    }

    /// Adds the waiting reads to their candidates' findings.
    #[inline(always)]
    fn settle(&mut self) {
        let count = self.reads.evaluate();
        for (read, &lane) in self.owners[..count].iter().enumerate() {
            let region = &self.proposals.cover.regions[self.proposals.regions[lane]];
            let size = self.reads.scores.0[read].abs();
            let screened = self.reads.screened.0[read];
            let finding = &mut self.findings[lane];
            if screened.is_nan() {
                finding.holders = f64::NAN;
            } else if size > region.outer {
                finding.slack = f64::INFINITY;
            } else {
                let is_loud = size > self.reads.field(field::QUIET).0[read];
                let slack = self.reads.slacks.0[read];
                finding.slack += match (region.is_screened, is_loud) {
                    (false, _) => slack,
                    (true, true) => slack - screened,
                    (true, false) => 0.0,
                };
                finding.holders += f64::from(size > region.inner);
            }
        }
    }
}
