//! The sampler's cells and candidates on a device. The kernels are in `templates/tera/sampler.cl.tera`.

use super::Device;
use super::runner::{Argument, Buffer, ProgramSource};
use crate::Error;
use crate::layout::*;
use crate::sampler::back_end::*;
use Argument::{Count, Number};
use std::ops::Range;
use std::sync::Arc;

pub const KERNELS: &str = envelope_macros::sampler_kernels!();
/// One work item tallies this many candidates. Their ratios, in units of 2^-52, must sum within 64 bits.
const SEGMENT: usize = 64;

pub struct DeviceTable {
    device: Arc<Device>,
    program: ProgramSource,
    l2: usize,
    rows: u64,
    tolerance: f64,
    records: Buffer<Records>,
    scalars: Buffer<Scalars>,
    axes: Buffer<Axes>,
    pieces: Buffer<Pieces>,
    cells: Range<u64>,
    most_cells: usize,
    planes: Buffer<Planes>,
    weights: Buffer<Weights>,
    heavy_count: Buffer<Counter>,
    heavy: Buffer<HeavyCells>,
    totals: Buffer<Totals>,
    candidates: Candidates,
}

/// Room for a batch, which grows as needed.
struct Candidates {
    most: usize,
    runs: Buffer<Runs>,
    points: Buffer<Coordinates>,
    trials: Buffer<Trials>,
    tallies: Buffer<Tallies>,
    offsets: Buffer<Offsets>,
    accepted: Buffer<Accepted>,
}

impl Candidates {
    fn new(device: &Device, most: usize, l2: usize, blocks: usize) -> Result<Self, Error> {
        let (runner, segments) = (&device.0, most.div_ceil(SEGMENT));
        Ok(Candidates {
            most,
            runs: runner.buffer(3 * blocks)?,
            points: runner.buffer(most * l2)?,
            trials: runner.buffer(3 * most)?,
            tallies: runner.buffer(4 * segments)?,
            offsets: runner.buffer(segments)?,
            accepted: runner.buffer(most * l2)?,
        })
    }
}

impl Device {
    /// A table of at most `chunk` cells.
    pub(crate) fn table(
        self: &Arc<Self>,
        standard: &Standard,
        partition: &Partition,
        chunk: usize,
    ) -> Result<DeviceTable, Error> {
        let (runner, model, l2) = (&self.0, &standard.model, standard.model.l2);
        let (mut axes, mut pieces) = (Vec::new(), Vec::new());
        for axis in &partition.axes {
            axes.extend([
                axis.prior_slope,
                axis.precision,
                axis.pieces.len() as f64,
                (pieces.len() / 3) as f64,
            ]);
            pieces.extend(
                axis.pieces.iter().flat_map(|piece| [piece.low, piece.high, piece.tangent]),
            );
        }
        let options = format!(
            "-D L2={l2} -D BLOCK_CELLS={BLOCK_CELLS} -D SEGMENT={SEGMENT} -D MOST_TRIALS={MOST_TRIALS} \
             -D LARGEST_PLANE={LARGEST_PLANE:e}"
        );
        let most_cells = partition.cells.min(chunk as u64) as usize;
        let blocks = most_cells.div_ceil(BLOCK_CELLS);
        Ok(DeviceTable {
            device: self.clone(),
            program: ProgramSource { parts: [model.family.facts.program, KERNELS], options },
            l2,
            rows: model.active_rows() as u64,
            tolerance: standard.tolerance(),
            records: self.upload(&model.records)?,
            scalars: self.upload(&model.scalars)?,
            axes: self.upload(&Packed::new(axes))?,
            pieces: self.upload(&Packed::new(pieces))?,
            cells: 0..0,
            most_cells,
            planes: runner.buffer(most_cells * (l2 + 1))?,
            weights: runner.buffer(most_cells)?,
            heavy_count: runner.buffer(1)?,
            heavy: runner.buffer(2 * most_cells)?,
            totals: runner.buffer(blocks)?,
            candidates: Candidates::new(self, 0, l2, blocks)?,
        })
    }
}

impl DeviceTable {
    fn count(&self) -> usize {
        (self.cells.end - self.cells.start) as usize
    }

    /// # Safety
    ///
    /// As for [`Runner::launch`](super::runner::Runner::launch).
    unsafe fn launch(
        &self,
        kernel: &'static str,
        arguments: &[&[Argument]],
        items: usize,
    ) -> Result<(), Error> {
        // SAFETY: the caller vouches for it.
        unsafe { self.device.0.launch(&self.program, kernel, &arguments.concat(), items) }
    }

    fn model(&self) -> [Argument; 3] {
        [self.records.argument(), Count(self.rows), self.scalars.argument()]
    }

    fn grid(&self) -> [Argument; 4] {
        [
            self.axes.argument(),
            self.pieces.argument(),
            Count(self.cells.start),
            Count(self.count() as u64),
        ]
    }

    fn fetch<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        length: usize,
    ) -> Result<Vec<L::Element>, Error> {
        let mut elements = vec![L::Element::default(); length];
        self.device.0.read(buffer, 0, &mut elements).map(|()| elements)
    }

    fn send(&mut self, batch: &Batch) -> Result<(), Error> {
        let blocks = self.count().div_ceil(BLOCK_CELLS);
        let first = self.cells.start / BLOCK_CELLS as u64;
        let is_loaded = |run: &Run| (first..first + blocks as u64).contains(&u64::from(run.block));
        assert!(
            (1..=blocks).contains(&batch.runs.len()) && batch.runs.iter().all(is_loaded),
            "runs are of loaded blocks"
        );
        if batch.count > self.candidates.most {
            let (most, blocks) =
                (batch.count + batch.count / 8, self.most_cells.div_ceil(BLOCK_CELLS));
            self.candidates = Candidates::new(&self.device, most, self.l2, blocks)?;
        }
        let words =
            |run: &Run| [u64::from(run.block), u64::from(run.first_candidate), run.start as u64];
        let runs: Vec<u64> = batch.runs.iter().flat_map(words).collect();
        self.device.0.write(&mut self.candidates.runs, 0, &runs)
    }
}

impl Table for DeviceTable {
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.cells = cells;
        let count = self.count();
        assert!(count <= self.most_cells, "the cells must fit the table");
        self.device.0.write(&mut self.heavy_count, 0, &[0])?;
        let (planes, weights) = (self.planes.argument(), self.weights.argument());
        let results =
            [Number(limit), planes, weights, self.heavy_count.argument(), self.heavy.argument()];
        // SAFETY: the lists follow the template's signatures, and the buffers hold `most_cells`.
        unsafe {
            self.launch("touch", &[&self.model(), &self.grid(), &[planes]], count)?;
            self.launch("weigh", &[&self.grid(), &results], count)?;
        }
        let found = (self.fetch(&self.heavy_count, 1)?[0] as usize).min(count);
        let pairs = self.fetch(&self.heavy, 2 * found)?;
        let mut heavy: Vec<_> =
            pairs.chunks_exact(2).map(|pair| (pair[0] as usize, pair[1])).collect();
        heavy.sort_by_key(|(index, _)| *index);
        Ok(heavy)
    }

    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error> {
        let (count, weights) = (self.count(), self.weights.argument());
        if !repairs.is_empty() {
            let mut rows = Vec::new();
            for (index, Repair { log_weight, plane }) in repairs {
                assert!(
                    *index < count && plane.len() == self.l2 + 1,
                    "a repair is of a loaded cell"
                );
                rows.extend([*index as f64, *log_weight].iter().chain(plane));
            }
            let rows: Buffer<Repairs> = self.device.upload(&Packed::new(rows))?;
            let arguments =
                [rows.argument(), Count(repairs.len() as u64), self.planes.argument(), weights];
            // SAFETY: the list follows the template's signature, and each index was checked.
            unsafe { self.launch("replace", &[&arguments], repairs.len())? };
        }
        let blocks = count.div_ceil(BLOCK_CELLS);
        let arguments = [Count(count as u64), Number(log_unit), weights, self.totals.argument()];
        // SAFETY: the list follows the template's signature, and the buffers hold `most_cells`.
        unsafe { self.launch("accumulate", &[&arguments], blocks)? };
        self.fetch(&self.totals, blocks)
    }

    fn try_candidates(&mut self, batch: &Batch, harvest: &mut Harvest) -> Result<(), Error> {
        self.send(batch)?;
        let (room, segments) = (&self.candidates, batch.count.div_ceil(SEGMENT));
        let work = [Count(batch.count as u64), room.points.argument(), room.trials.argument()];
        let table = [self.planes.argument(), self.weights.argument()];
        let keys =
            [batch.seed, u64::from(batch.pass), batch.wanted.start, batch.wanted.end].map(Count);
        let runs = [room.runs.argument(), Count(batch.runs.len() as u64)];
        // SAFETY: the lists follow the template's signatures. `send` made room, and checked the runs.
        unsafe {
            self.launch("propose", &[&self.grid(), &table, &keys, &runs, &work], batch.count)?;
            self.launch("judge", &[&self.model(), &[Number(self.tolerance)], &work], batch.count)?;
            self.launch("tally", &[&[work[0], work[2], room.tallies.argument()]], segments)?;
        }
        let mut tally = Tally { candidates: batch.count as u64, ..Tally::default() };
        let mut offsets = Vec::with_capacity(segments);
        for words in self.fetch(&room.tallies, 4 * segments)?.chunks_exact(4) {
            offsets.push(tally.accepted);
            let (accepted, excess) = (words[0].min(SEGMENT as u64), f64::from_bits(words[1]));
            tally.add(Tally {
                candidates: 0,
                accepted,
                excess,
                ratios: words[2].into(),
                squares: words[3].into(),
            });
        }
        harvest.tally.add(tally);
        if tally.accepted == 0 {
            return Ok(());
        }
        self.device.0.write(&mut self.candidates.offsets, 0, &offsets)?;
        let room = &self.candidates;
        // SAFETY: the list follows the template's signature, and the offsets count what it accepts.
        unsafe {
            self.launch(
                "gather",
                &[&work, &[room.offsets.argument(), room.accepted.argument()]],
                segments,
            )?
        };
        let known = harvest.points.len();
        harvest.points.resize(known + tally.accepted as usize * self.l2, 0.0);
        self.device.0.read(&room.accepted, 0, &mut harvest.points[known..])
    }
}
