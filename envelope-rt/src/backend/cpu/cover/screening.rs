//! Rejects most candidates after reading a few of their rows.
//!
//! A candidate reads each row a Poisson number of times, with the row's cap as the mean. Each read rejects it
//! with a chance of the slack over the cap. So it survives with a chance of `exp(-slack)` for each row.

use super::proposals::{Proposals, dot};
use super::reads::Reads;
use crate::backend::cover::{Fate, RowTable, call, field};
use crate::simd::{Lanes, TILE_POINTS, Task, prefetch};
use std::ops::Range;

/// This many candidates take their reads in step. More would fill the vectors better, but outgrow the cache.
pub const SCREENED_AT_ONCE: usize = 8 * TILE_POINTS;
/// The numbers in a line of the cache.
const CACHE_LINE: usize = 8;

/// A candidate that has rows left to read.
#[derive(Clone, Copy, Default)]
struct Reader {
    index: usize,
    reads: u32,
}

pub struct Screening<'a> {
    proposals: Proposals<'a>,
    reads: Reads<'a>,
    /// The candidates' padded points, one after another.
    points: Vec<f64>,
    fates: [Fate; SCREENED_AT_ONCE],
    readers: Vec<Reader>,
}

impl<'a> Screening<'a> {
    pub fn new(proposals: Proposals<'a>) -> Self {
        Screening {
            reads: Reads::new(proposals.streams.isa, proposals.cover),
            points: vec![0.0; SCREENED_AT_ONCE * proposals.cover.table.axes],
            fates: [Fate::Rejected; _],
            readers: Vec::with_capacity(SCREENED_AT_ONCE),
            proposals,
        }
    }

    pub fn run(&mut self, candidates: Range<u64>, survivors: &mut Vec<(u64, Fate)>) {
        let isa = self.proposals.streams.isa;
        for first in candidates.clone().step_by(TILE_POINTS) {
            let tile = first..candidates.end.min(first + TILE_POINTS as u64);
            self.proposals.make(tile.clone());
            self.admit((first - candidates.start) as usize, tile.count());
        }
        isa.run(ReadAll(self, candidates.start));
        let cover = self.proposals.cover;
        let points = self.points.chunks_exact(cover.table.axes);
        for ((candidate, fate), point) in candidates.zip(self.fates).zip(points) {
            let is_settled = || {
                dot::<f64>(point, point).sqrt() <= cover.quiet_radius
                    && candidate % cover.audit_period != 0
            };
            match fate {
                Fate::Rejected => {}
                Fate::Accepted if !is_settled() => survivors.push((candidate, Fate::Pending)),
                _ => survivors.push((candidate, fate)),
            }
        }
    }

    /// Takes over the proposals' tile, and gives each candidate the fate that it has if no read rejects it.
    fn admit(&mut self, first: usize, count: usize) {
        let Proposals { cover, points, regions, bounds, read_choices, .. } = &self.proposals;
        let own = self.points[first * cover.table.axes..].chunks_exact_mut(cover.table.axes);
        for (lane, point) in (0..count.min(TILE_POINTS)).zip(own) {
            point.iter_mut().zip(points).for_each(|(z, column)| *z = column.0[lane]);
            let fate = match regions[lane] {
                0 => Fate::Accepted,
                _ if bounds.0[lane].is_nan() => Fate::Rejected,
                _ => Fate::Pending,
            };
            self.fates[first + lane] = fate;
            let reads = cover.read_shares.partition_point(|&share| share <= read_choices.0[lane]);
            if reads > 0 && fate != Fate::Rejected && cover.regions[regions[lane]].is_screened {
                self.readers.push(Reader { index: first + lane, reads: reads as u32 });
            }
        }
    }

    /// Each reader reads one row.
    #[inline(always)]
    fn read<R: Lanes>(&mut self, first: u64, round: u32) {
        let cover = self.proposals.cover;
        let RowTable { axes, width, .. } = cover.table;
        let mut streams = self.proposals.read_streams();
        let mut kept = 0;
        for start in (0..self.readers.len()).step_by(TILE_POINTS) {
            let readers = start..self.readers.len().min(start + TILE_POINTS);
            for (address, reader) in
                streams.addresses.iter_mut().zip(&self.readers[readers.clone()])
            {
                *address = first + reader.index as u64;
            }
            let [choices, uniforms] = streams.uniforms(call::READ + round);
            // The records are fetched first, so that their cache misses overlap.
            let mut rows = [0; TILE_POINTS];
            for (row, choice) in rows.iter_mut().zip(&choices.0[..readers.len()]) {
                *row = cover.slots[(choice * cover.slots.len() as f64) as i64 as usize];
                cover.table.numbers[*row as usize * width..][..width]
                    .iter()
                    .step_by(CACHE_LINE)
                    .for_each(prefetch);
            }
            for (reader, row) in self.readers[readers.clone()].iter().zip(rows) {
                let (direction, fields) = cover.table.record(row as usize);
                self.reads.push(
                    row as usize,
                    fields,
                    dot::<R>(direction, &self.points[reader.index * axes..][..axes]),
                );
            }
            self.reads.evaluate();
            for (lane, place) in (0..TILE_POINTS).zip(readers) {
                let reader = self.readers[place];
                let screened = self.reads.screened.0[lane];
                let survives = uniforms.0[lane] * self.reads.field(field::CAP).0[lane] >= screened;
                // There is no branch on `survives`, since it cannot be predicted.
                let fate = &mut self.fates[reader.index % SCREENED_AT_ONCE];
                let end = if screened.is_nan() { Fate::Refuting } else { Fate::Rejected };
                *fate = std::hint::select_unpredictable(survives, *fate, end);
                self.readers[kept] = reader;
                kept += usize::from(survives & (reader.reads > round + 1));
            }
        }
        self.readers.truncate(kept);
    }
}

/// Takes rounds of reads until no reader is left. It holds the number of the first candidate.
struct ReadAll<'a, 'b>(&'a mut Screening<'b>, u64);

impl Task for ReadAll<'_, '_> {
    #[inline(always)]
    fn run<R: Lanes>(self) {
        let ReadAll(screening, first) = self;
        let mut round = 0;
        while !screening.readers.is_empty() {
            screening.read::<R>(first, round);
            round += 1;
        }
    }
}
