//! The sampler's cells and candidates on a device. The kernels are in `templates/tera/sampler.cl.tera`.

mod check;

use super::evaluator::{Evaluator, Input, Outputs, Request, Target};
use super::runner::{Argument, Buffer, Built, is_unwritten};
use super::{Device, probe};
use crate::Error;
use crate::engine::Pace;
use crate::layout::*;
use crate::sampler::back_end::*;
use Argument::{Count, Number};
use std::ops::Range;
use std::sync::Arc;

#[doc(hidden)]
pub const KERNELS: &str = envelope_macros::sampler_kernels!();
/// One work item tallies this many candidates. Their ratios, in units of 2^-52, must sum within 64 bits.
const SEGMENT: usize = 64;
/// About how many candidates, and at most how many, one launch evaluates.
const USUAL_CANDIDATES: u64 = 1 << 20;
const MOST_CANDIDATES: usize = 1 << 22;

pub(crate) struct DeviceTable {
    device: Arc<Device>,
    standard: Arc<Standard>,
    partition: Arc<Partition>,
    program: Arc<Built>,
    /// For the planes at the cells' tangents, and for the candidates' values.
    evaluators: [Evaluator; 2],
    axes: Buffer<Axes>,
    pieces: Buffer<Pieces>,
    cells: Range<u64>,
    most_cells: usize,
    planes: Buffer<Planes>,
    weights: Buffer<Weights>,
    heavy_count: Buffer<Counter>,
    heavy: Buffer<HeavyCells>,
    totals: Buffer<Totals>,
    runs: Buffer<Runs>,
    room: Room,
    /// For cells, and for candidates.
    paces: [Pace; 2],
}

/// Room for a batch of candidates, which grows as needed.
struct Room {
    most: usize,
    points: Buffer<Coordinates>,
    trials: Buffer<Trials>,
    tallies: Buffer<Tallies>,
    starts: Buffer<Starts>,
    accepted: Buffer<Accepted>,
}

impl Room {
    fn new(device: &Device, most: usize, l2: usize) -> Result<Self, Error> {
        let (runner, segments) = (device.runner()?, most.div_ceil(SEGMENT));
        Ok(Room {
            most,
            points: runner.buffer(most * l2)?,
            trials: runner.buffer(4 * most)?,
            tallies: runner.buffer(4 * segments)?,
            starts: runner.buffer(segments)?,
            accepted: runner.buffer(most * l2)?,
        })
    }
}

impl DeviceTable {
    /// A table of at most `chunk` cells.
    pub fn new(
        device: &Arc<Device>,
        standard: &Arc<Standard>,
        partition: &Arc<Partition>,
        chunk: usize,
    ) -> Result<Self, Error> {
        let (runner, model, l2) = (device.runner()?, &standard.model, standard.model.l2);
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
        let (blocks, grid) = (most_cells.div_ceil(BLOCK_CELLS), partition.tangents()?);
        // The chunk must not change the order of any sum.
        let requests = [
            Request {
                grid: Some(&grid),
                usual_points: partition.cells,
                most_points: most_cells,
                outputs: Outputs::Gradients,
            },
            Request {
                grid: None,
                usual_points: USUAL_CANDIDATES,
                most_points: MOST_CANDIDATES,
                outputs: Outputs::Values,
            },
        ];
        let evaluators = [
            Evaluator::new(device, model, requests[0])?,
            Evaluator::new(device, model, requests[1])?,
        ];
        Ok(DeviceTable {
            device: device.clone(),
            standard: standard.clone(),
            partition: partition.clone(),
            program: device.build(KERNELS, options, &probe::FUNCTIONS)?,
            paces: evaluators.each_ref().map(|evaluator| evaluator.pace(model)),
            evaluators,
            axes: runner.upload(&axes)?,
            pieces: runner.upload(&pieces)?,
            cells: 0..0,
            most_cells,
            planes: runner.buffer(most_cells * (l2 + 1))?,
            weights: runner.buffer(most_cells)?,
            heavy_count: runner.buffer(1)?,
            heavy: runner.buffer(2 * most_cells)?,
            totals: runner.buffer(blocks)?,
            runs: runner.buffer(3 * blocks)?,
            room: Room::new(device, 0, l2)?,
        })
    }

    fn count(&self) -> usize {
        (self.cells.end - self.cells.start) as usize
    }

    fn grid(&self) -> [Argument<'_>; 4] {
        [
            self.axes.argument(),
            self.pieces.argument(),
            Count(self.cells.start),
            Count(self.count() as u64),
        ]
    }

    fn send(&mut self, batch: &Batch) -> Result<(), Error> {
        let (l2, blocks) = (self.standard.model.l2, self.count().div_ceil(BLOCK_CELLS));
        let first = self.cells.start / BLOCK_CELLS as u64;
        let is_loaded = |run: &Run| (first..first + blocks as u64).contains(&u64::from(run.block));
        assert!(
            (1..=blocks).contains(&batch.runs.len()) && batch.runs.iter().all(is_loaded),
            "runs are of loaded blocks"
        );
        if batch.count > self.room.most {
            // The old room goes first, in case both do not fit.
            self.room = Room::new(&self.device, 0, l2)?;
            self.room = Room::new(&self.device, batch.count + batch.count / 8, l2)?;
        }
        let runner = self.device.runner()?;
        runner.mark_unwritten(&self.room.points, batch.count * l2)?;
        runner.mark_unwritten(&self.room.trials, 4 * batch.count)?;
        runner.mark_unwritten(&self.room.tallies, 4 * batch.count.div_ceil(SEGMENT))?;
        let words =
            |run: &Run| [u64::from(run.block), u64::from(run.first_candidate), run.start as u64];
        runner.write(&self.runs, 0, &batch.runs.iter().flat_map(words).collect::<Vec<_>>())
    }

    /// Returns each segment's tally.
    fn judge(&mut self, batch: &Batch) -> Result<Vec<Tally>, Error> {
        let (runner, watch, room, mut pace) =
            (self.device.runner()?, &self.standard.rows.watch, &self.room, self.paces[1]);
        let work = [Count(batch.count as u64), room.points.argument(), room.trials.argument()];
        let table = [self.planes.argument(), self.weights.argument()];
        let keys =
            [batch.seed, u64::from(batch.pass), batch.wanted.start, batch.wanted.end].map(Count);
        let runs = [self.runs.argument(), Count(batch.runs.len() as u64)];
        pace.each(batch.count, watch, |items| {
            // SAFETY: the lists follow the template's signatures. `send` made room, and checked the runs.
            unsafe {
                runner.launch(
                    &self.program,
                    "propose",
                    &[&self.grid(), &table, &keys, &runs, &work],
                    items.clone(),
                )?;
                let input = Input::Given {
                    coordinates: room.points.argument(),
                    first: items.start,
                    pitch: batch.count,
                };
                let values = Target {
                    buffer: work[2],
                    start: 3 * batch.count + items.start,
                    point_step: 1,
                    column_step: 0,
                };
                self.evaluators[1].run(&self.standard.model, input, items.len(), values, watch)
            }
        })?;
        let segments = batch.count.div_ceil(SEGMENT);
        let arguments =
            [work[0], work[2], Number(self.standard.tolerance()), room.tallies.argument()];
        // SAFETY: as above.
        unsafe { runner.launch(&self.program, "tally", &[&arguments], 0..segments)? };
        let words = runner.fetch(&room.tallies, 0..4 * segments)?;
        self.paces[1] = pace;
        if words.contains(&u64::MAX)
            || words.iter().step_by(4).any(|&accepted| accepted > SEGMENT as u64)
        {
            return Err(self.device.unwritten());
        }
        let tally = |(words, first): (&[u64], usize)| Tally {
            candidates: SEGMENT.min(batch.count - first) as u64,
            accepted: words[0],
            excess: f64::from_bits(words[1]),
            ratios: words[2].into(),
            squares: words[3].into(),
        };
        Ok(words.chunks_exact(4).zip((0..).step_by(SEGMENT)).map(tally).collect())
    }
}

impl Table for DeviceTable {
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.cells = cells;
        let (runner, watch, count, mut pace) =
            (self.device.runner()?, &self.standard.rows.watch, self.count(), self.paces[0]);
        assert!(count <= self.most_cells, "the cells must fit the table");
        runner.write(&self.heavy_count, 0, &[0])?;
        runner.mark_unwritten(&self.planes, count * (self.standard.model.l2 + 1))?;
        runner.mark_unwritten(&self.weights, count)?;
        let (planes, weights) = (self.planes.argument(), self.weights.argument());
        let results =
            [Number(limit), planes, weights, self.heavy_count.argument(), self.heavy.argument()];
        let (model, width) = (&self.standard.model, self.standard.model.l2 + 1);
        pace.each(count, watch, |items| {
            let input = Input::Grid(self.cells.start + items.start as u64);
            let target = Target {
                buffer: planes,
                start: items.start * width,
                point_step: width,
                column_step: 1,
            };
            // SAFETY: the lists follow the template's signatures, and the buffers hold `most_cells`.
            unsafe {
                self.evaluators[0].run(model, input, items.len(), target, watch)?;
                runner.launch(&self.program, "weigh", &[&self.grid(), &results], items.clone())?;
            }
            Ok(())
        })?;
        self.paces[0] = pace;
        self.check_cells()?;
        let found = (runner.fetch(&self.heavy_count, 0..1)?[0] as usize).min(count);
        let pairs = runner.fetch(&self.heavy, 0..2 * found)?;
        let mut heavy: Vec<_> =
            pairs.chunks_exact(2).map(|pair| (pair[0] as usize, pair[1])).collect();
        heavy.sort_by_key(|(index, _)| *index);
        match heavy.last() {
            Some((index, _)) if *index >= count => {
                Err(self.device.wrong_result("it names a cell that does not exist"))
            }
            _ => Ok(heavy),
        }
    }

    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error> {
        let (runner, count, weights) =
            (self.device.runner()?, self.count(), self.weights.argument());
        let width = self.standard.model.l2 + 1;
        for repairs in repairs.chunks((self.device.chunk_numbers() / (width + 2)).max(1)) {
            let mut rows = Vec::new();
            for (index, Repair { log_weight, plane }) in repairs {
                assert!(*index < count && plane.len() == width, "a repair is of a loaded cell");
                rows.extend([*index as f64, *log_weight].iter().chain(plane));
            }
            let rows: Buffer<Repairs> = runner.upload(&rows)?;
            let arguments =
                [rows.argument(), Count(repairs.len() as u64), self.planes.argument(), weights];
            // SAFETY: the list follows the template's signature, and each index was checked.
            unsafe { runner.launch(&self.program, "replace", &[&arguments], 0..repairs.len())? };
            self.check_repair(&repairs[repairs.len() - 1])?;
        }
        let (blocks, expected) = (count.div_ceil(BLOCK_CELLS), self.sum_one_block(log_unit)?);
        runner.mark_unwritten(&self.totals, blocks)?;
        let arguments = [Count(count as u64), Number(log_unit), weights, self.totals.argument()];
        // SAFETY: the list follows the template's signature, and the buffers hold `most_cells`.
        unsafe { runner.launch(&self.program, "accumulate", &[&arguments], 0..blocks)? };
        let totals = runner.fetch(&self.totals, 0..blocks)?;
        self.check_totals(&totals, expected).map(|()| totals)
    }

    fn try_candidates(&mut self, batch: &Batch, harvest: &mut Harvest) -> Result<(), Error> {
        self.send(batch)?;
        let tallies = self.judge(batch)?;
        let (mut sum, mut starts) = (Tally::default(), Vec::new());
        for tally in &tallies {
            starts.push(sum.accepted);
            sum.add(*tally);
        }
        let (runner, room, known) = (self.device.runner()?, &self.room, harvest.points.len());
        let numbers = sum.accepted as usize * self.standard.model.l2;
        if numbers > 0 {
            runner.write(&room.starts, 0, &starts)?;
            runner.mark_unwritten(&room.accepted, numbers)?;
            let work = [Count(batch.count as u64), room.points.argument(), room.trials.argument()];
            let results = [
                Number(self.standard.tolerance()),
                room.starts.argument(),
                room.accepted.argument(),
            ];
            // SAFETY: the lists follow the template's signature, and no segment starts past its candidates.
            unsafe {
                runner.launch(&self.program, "gather", &[&work, &results], 0..tallies.len())?
            };
            harvest.points.resize(known + numbers, 0.0);
            runner.read(&room.accepted, 0, &mut harvest.points[known..])?;
        }
        let points = &harvest.points[known..];
        if points.iter().fold(false, |gap, &z| gap | is_unwritten(z)) {
            return Err(self.device.unwritten());
        }
        self.check_candidates(batch, &tallies, &starts, points)?;
        harvest.tally.add(sum);
        Ok(())
    }
}
