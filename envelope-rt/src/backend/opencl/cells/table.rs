//! Launches the sampler's kernels.

use crate::Error;
use crate::backend::Pace;
use crate::backend::cells::{
    BLOCK_CELLS, CandidateBatch, CandidateRun, CellGrid, CellTable, LARGEST_PLANE, MOST_TRIALS,
    Outcomes, Repair, Tally,
};
use crate::backend::opencl::device::OpenClDevice;
use crate::backend::opencl::evaluator::{Evaluator, Input, Outputs, Target, Workload};
use crate::backend::opencl::launch::{
    AccumulateArguments, Buffer, GatherArguments, ProposeArguments, ReplaceArguments,
    TallyArguments, WeighArguments, layout,
};
use crate::backend::opencl::probe;
use crate::backend::opencl::runner::{Built, ProgramSource, UNWRITTEN, is_unwritten};
use std::ops::Range;
use std::sync::Arc;

#[doc(hidden)]
pub static KERNELS: &str = envelope_macros::program_text!(sampler);
/// One work item tallies this many candidates. Their ratios, in units of 2^-52, must sum within 64 bits.
pub const SEGMENT: usize = 64;
/// The usual and the largest number of candidates that one launch evaluates.
const USUAL_CANDIDATES: u64 = 1 << 20;
const MOST_CANDIDATES: usize = 1 << 22;
/// Each trial has a bound, the size of that bound's terms, a uniform variate and a value.
const TRIAL_COLUMNS: usize = 4;
/// Each tally has the number accepted, the excess, the sum of the ratios and the sum of their squares.
const TALLY_WORDS: usize = 4;

pub struct OpenClTable {
    pub(super) device: Arc<OpenClDevice>,
    pub(super) grid: Arc<CellGrid>,
    program: Arc<Built>,
    /// This gives the planes at the cells' tangents.
    at_tangents: Evaluator,
    at_candidates: Evaluator,
    axes: Buffer<layout::Axes>,
    pieces: Buffer<layout::Pieces>,
    pub(super) cells: Range<u64>,
    most_cells: usize,
    pub(super) planes: Buffer<layout::Planes>,
    pub(super) weights: Buffer<layout::Weights>,
    heavy_count: Buffer<layout::Counters>,
    heavy: Buffer<layout::HeavyCells>,
    totals: Buffer<layout::Totals>,
    runs: Buffer<layout::Runs>,
    pub(super) candidates: CandidateBuffers,
    cell_pace: Pace,
    candidate_pace: Pace,
}

/// The buffers for one batch of candidates. They are replaced when a batch is too large for them.
pub struct CandidateBuffers {
    most: usize,
    points: Buffer<layout::Coordinates>,
    pub trials: Buffer<layout::Trials>,
    tallies: Buffer<layout::Tallies>,
    starts: Buffer<layout::Starts>,
    accepted: Buffer<layout::AcceptedPoints>,
}

impl CandidateBuffers {
    fn new(device: &OpenClDevice, most: usize, coefficients: usize) -> Result<Self, Error> {
        let runner = device.runner()?;
        let segments = most.div_ceil(SEGMENT);
        Ok(CandidateBuffers {
            most,
            points: runner.buffer(most * coefficients)?,
            trials: runner.buffer(TRIAL_COLUMNS * most)?,
            tallies: runner.buffer(TALLY_WORDS * segments)?,
            starts: runner.buffer(segments)?,
            accepted: runner.buffer(most * coefficients)?,
        })
    }
}

impl OpenClTable {
    pub fn new(
        device: &Arc<OpenClDevice>,
        grid: Arc<CellGrid>,
        most_cells: usize,
    ) -> Result<Self, Error> {
        let runner = device.runner()?;
        let CellGrid { model, partition, .. } = &*grid;
        let coefficients = model.coefficients;
        let mut axes = Vec::new();
        let mut pieces = Vec::new();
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
            "-D COEFFICIENTS={coefficients} -D BLOCK_CELLS={BLOCK_CELLS} -D SEGMENT={SEGMENT} -D MOST_TRIALS={MOST_TRIALS} \
             -D LARGEST_PLANE={LARGEST_PLANE:e}"
        );
        let most_cells = partition.cells.min(most_cells as u64) as usize;
        let blocks = most_cells.div_ceil(BLOCK_CELLS);
        // The usual numbers of points set the order of each sum, so the table's size must not affect them.
        let cells = Workload {
            grid: Some(&partition.tangents()?),
            usual_points: partition.cells,
            most_points: most_cells,
            outputs: Outputs::Gradients,
        };
        let candidates = Workload {
            grid: None,
            usual_points: USUAL_CANDIDATES,
            most_points: MOST_CANDIDATES,
            outputs: Outputs::Values,
        };
        let at_tangents = Evaluator::new(device, model, cells)?;
        let at_candidates = Evaluator::new(device, model, candidates)?;
        Ok(OpenClTable {
            device: device.clone(),
            grid: grid.clone(),
            program: device.build(ProgramSource::new(KERNELS, options), &probe::FUNCTIONS)?,
            cell_pace: at_tangents.pace(model),
            candidate_pace: at_candidates.pace(model),
            at_tangents,
            at_candidates,
            axes: runner.upload(&axes)?,
            pieces: runner.upload(&pieces)?,
            cells: 0..0,
            most_cells,
            planes: runner.buffer(most_cells * (coefficients + 1))?,
            weights: runner.buffer(most_cells)?,
            heavy_count: runner.buffer(1)?,
            heavy: runner.buffer(2 * most_cells)?,
            totals: runner.buffer(blocks)?,
            runs: runner.buffer(3 * blocks)?,
            candidates: CandidateBuffers::new(device, 0, coefficients)?,
        })
    }

    pub(super) fn count(&self) -> usize {
        (self.cells.end - self.cells.start) as usize
    }

    fn send(&mut self, batch: &CandidateBatch) -> Result<(), Error> {
        let coefficients = self.grid.model.coefficients;
        let blocks = self.count().div_ceil(BLOCK_CELLS);
        let first = self.cells.start / BLOCK_CELLS as u64;
        let is_loaded =
            |run: &CandidateRun| (first..first + blocks as u64).contains(&u64::from(run.block));
        assert!(
            (1..=blocks).contains(&batch.runs.len()) && batch.runs.iter().all(is_loaded),
            "runs are of loaded blocks"
        );
        if batch.count > self.candidates.most {
            // The old buffers are freed first, in case both sets do not fit.
            self.candidates = CandidateBuffers::new(&self.device, 0, coefficients)?;
            self.candidates =
                CandidateBuffers::new(&self.device, batch.count + batch.count / 8, coefficients)?;
        }
        let runner = self.device.runner()?;
        runner.mark_unwritten(&self.candidates.points, batch.count * coefficients)?;
        runner.mark_unwritten(&self.candidates.trials, TRIAL_COLUMNS * batch.count)?;
        runner.mark_unwritten(
            &self.candidates.tallies,
            TALLY_WORDS * batch.count.div_ceil(SEGMENT),
        )?;
        let words = |run: &CandidateRun| {
            [u64::from(run.block), u64::from(run.first_candidate), run.start as u64]
        };
        runner.write(&self.runs, 0, &batch.runs.iter().flat_map(words).collect::<Vec<_>>())
    }

    /// Proposes and evaluates a batch's candidates, and returns each segment's tally.
    fn evaluate_candidates(&mut self, batch: &CandidateBatch) -> Result<Vec<Tally>, Error> {
        let runner = self.device.runner()?;
        let CellGrid { model, monitor, tolerance, .. } = &*self.grid;
        let points = self.candidates.points.argument();
        let trials = self.candidates.trials.argument();
        let count = batch.count as u64;
        let propose = ProposeArguments {
            axes: self.axes.argument(),
            pieces: self.pieces.argument(),
            first: self.cells.start,
            cells: self.count() as u64,
            planes: self.planes.argument(),
            weights: self.weights.argument(),
            seed: batch.seed,
            pass: batch.pass.into(),
            lowest: batch.wanted.start,
            highest: batch.wanted.end,
            runs: self.runs.argument(),
            run_count: batch.runs.len() as u64,
            count,
            points,
            trials,
        };
        self.candidate_pace.each(batch.count, monitor, |items| {
            let input =
                Input::Given { coordinates: points, first: items.start, pitch: batch.count };
            // The values are the last of the trials' four columns.
            let start = (TRIAL_COLUMNS - 1) * batch.count + items.start;
            let values = Target { buffer: trials.serving(), start, point_step: 1, column_step: 0 };
            // SAFETY: `send` sized the buffers for this batch, and checked the runs.
            unsafe {
                runner.launch(&self.program, propose, items.clone())?;
                self.at_candidates.run(model, input, items.len(), values, monitor)
            }
        })?;
        let segments = batch.count.div_ceil(SEGMENT);
        let tallies = self.candidates.tallies.argument();
        let tally = TallyArguments { count, trials, tolerance: *tolerance, tallies };
        // SAFETY: `send` sized the buffers for this batch.
        unsafe { runner.launch(&self.program, tally, 0..segments)? };
        let words = runner.fetch(&self.candidates.tallies, 0..TALLY_WORDS * segments)?;
        if words.contains(&UNWRITTEN)
            || words.iter().step_by(TALLY_WORDS).any(|&accepted| accepted > SEGMENT as u64)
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
        Ok(words.chunks_exact(TALLY_WORDS).zip((0..).step_by(SEGMENT)).map(tally).collect())
    }
}

impl CellTable for OpenClTable {
    fn weigh(&mut self, cells: Range<u64>, limit: f64) -> Result<Vec<(usize, f64)>, Error> {
        self.cells = cells;
        let runner = self.device.runner()?;
        let CellGrid { model, monitor, .. } = &*self.grid;
        let count = self.count();
        let width = model.coefficients + 1;
        assert!(count <= self.most_cells, "the cells must fit the table");
        runner.write(&self.heavy_count, 0, &[0])?;
        runner.mark_unwritten(&self.planes, count * width)?;
        runner.mark_unwritten(&self.weights, count)?;
        let weigh = WeighArguments {
            axes: self.axes.argument(),
            pieces: self.pieces.argument(),
            first: self.cells.start,
            count: count as u64,
            limit,
            planes: self.planes.argument(),
            weights: self.weights.argument(),
            heavy_count: self.heavy_count.argument(),
            heavy: self.heavy.argument(),
        };
        self.cell_pace.each(count, monitor, |items| {
            let input = Input::Grid(weigh.first + items.start as u64);
            let buffer = weigh.planes.serving();
            let target =
                Target { buffer, start: items.start * width, point_step: width, column_step: 1 };
            // SAFETY: the buffers hold `most_cells`.
            unsafe {
                self.at_tangents.run(model, input, items.len(), target, monitor)?;
                runner.launch(&self.program, weigh, items)
            }
        })?;
        self.check_cells()?;
        let found = (runner.fetch(&self.heavy_count, 0..1)?[0] as usize).min(count);
        let pairs = runner.fetch(&self.heavy, 0..2 * found)?;
        let mut heavy: Vec<_> =
            pairs.chunks_exact(2).map(|pair| (pair[0] as usize, pair[1])).collect();
        heavy.sort_by_key(|(index, _)| *index);
        match heavy.last() {
            Some((index, _)) if *index >= count => {
                Err(self.device.mark_failed("it names a cell that does not exist"))
            }
            _ => Ok(heavy),
        }
    }

    fn finish(&mut self, repairs: &[(usize, Repair)], log_unit: f64) -> Result<Vec<f64>, Error> {
        let runner = self.device.runner()?;
        let count = self.count();
        let weights = self.weights.argument();
        let width = self.grid.model.coefficients + 1;
        for repairs in repairs.chunks((self.device.chunk_numbers() / (width + 2)).max(1)) {
            let mut rows = Vec::new();
            for (index, Repair { log_weight, plane }) in repairs {
                assert!(*index < count && plane.len() == width, "a repair is of a loaded cell");
                rows.extend([*index as f64, *log_weight].iter().chain(plane));
            }
            let rows = runner.upload(&rows)?;
            let replace = ReplaceArguments {
                repairs: rows.argument(),
                count: repairs.len() as u64,
                planes: self.planes.argument(),
                weights,
            };
            // SAFETY: each index was checked.
            unsafe { runner.launch(&self.program, replace, 0..repairs.len())? };
            self.check_repair(&repairs[repairs.len() - 1])?;
        }
        let blocks = count.div_ceil(BLOCK_CELLS);
        let expected = self.sum_one_block(log_unit)?;
        runner.mark_unwritten(&self.totals, blocks)?;
        let totals = self.totals.argument();
        let accumulate = AccumulateArguments { count: count as u64, log_unit, weights, totals };
        // SAFETY: the buffers hold `most_cells`.
        unsafe { runner.launch(&self.program, accumulate, 0..blocks)? };
        let totals = runner.fetch(&self.totals, 0..blocks)?;
        self.check_totals(&totals, expected).map(|()| totals)
    }

    fn try_candidates(
        &mut self,
        batch: &CandidateBatch,
        outcomes: &mut Outcomes,
    ) -> Result<(), Error> {
        self.send(batch)?;
        let tallies = self.evaluate_candidates(batch)?;
        let mut sum = Tally::default();
        let mut starts = Vec::new();
        for tally in &tallies {
            starts.push(sum.accepted);
            sum.add(*tally);
        }
        let runner = self.device.runner()?;
        let candidates = &self.candidates;
        let known = outcomes.points.len();
        let numbers = sum.accepted as usize * self.grid.model.coefficients;
        if numbers > 0 {
            runner.write(&candidates.starts, 0, &starts)?;
            runner.mark_unwritten(&candidates.accepted, numbers)?;
            let gather = GatherArguments {
                count: batch.count as u64,
                points: candidates.points.argument(),
                trials: candidates.trials.argument(),
                tolerance: self.grid.tolerance,
                starts: candidates.starts.argument(),
                accepted: candidates.accepted.argument(),
            };
            // SAFETY: no segment starts past its candidates.
            unsafe { runner.launch(&self.program, gather, 0..tallies.len())? };
            outcomes.points.resize(known + numbers, 0.0);
            runner.read(&candidates.accepted, 0, &mut outcomes.points[known..])?;
        }
        let points = &outcomes.points[known..];
        if points.iter().fold(false, |gap, &z| gap | is_unwritten(z)) {
            return Err(self.device.unwritten());
        }
        self.check_candidates(batch, &tallies, &starts, points)?;
        outcomes.tally.add(sum);
        Ok(())
    }
}
