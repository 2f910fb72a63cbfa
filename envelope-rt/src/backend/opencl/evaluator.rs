//! Runs a family's kernels, from points on a device to results on it.

use super::device::OpenClDevice;
use super::launch::layout::{
    AxisLengths, AxisValues, Coordinates, Counters, FactorTables, LaunchNumber, Partials, Results,
};
use super::launch::{
    Buffer, BufferRef, CombineArguments, EvaluateArguments, ExpandArguments, Launch, ScanArguments,
    TabulateArguments,
};
use super::resident::Resident;
use super::runner::{Built, Channel, Pending};
use super::shape::{BLOCK, Shape, Tiling};
use crate::backend::results::triangle;
use crate::backend::{Monitor, Pace, Split};
use crate::family::PRIOR_ROW_WIDTH;
use crate::{Error, Grid, Model};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One work item adds this many parts.
const FAN: usize = 64;
/// One work item searches this many numbers.
const SCANNED_BY_EACH: usize = 16;
/// The tensor kernel numbers a factored grid's points in 32 bits, padding included.
const MOST_FACTORED_POINTS: usize = 1 << 26;

/// What an evaluator will be asked for.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub grid: Option<&'a Grid>,
    /// About how many points come at a time. The order of summation depends on it.
    pub usual_points: u64,
    /// The most points that ever come at a time.
    pub most_points: usize,
    pub outputs: Outputs,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outputs {
    Values,
    /// A value, and then a gradient.
    Gradients,
    /// The lower triangle, row by row.
    Hessians,
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// The rows from `first` on of a column-major matrix that has `pitch` of them.
    Given { coordinates: BufferRef<'a, Coordinates>, first: usize, pitch: usize },
    /// The workload's grid, from this point on.
    Grid(u64),
}

/// Each point has its outputs at `start + point * point_step + column * column_step`.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub buffer: BufferRef<'a, Results>,
    pub start: usize,
    pub point_step: usize,
    pub column_step: usize,
}

pub struct Evaluator {
    device: Arc<OpenClDevice>,
    resident: Resident,
    tiling: Tiling,
    split: Option<Split>,
    options: String,
    is_quick: bool,
    kernel: &'static str,
    program: Arc<Built>,
    /// The program for the slices of the prior's rows, if there are any.
    prior_program: Option<Arc<Built>>,
    /// The number of results for each point.
    width: usize,
    /// The number of points that the buffers below can hold.
    most: usize,
    /// The numbers in those buffers.
    pub scratch: usize,
    axes: Buffer<AxisValues>,
    lengths: Buffer<AxisLengths>,
    /// A grid's points, or its factors.
    coordinates: Buffer<Coordinates>,
    tables: Buffer<FactorTables>,
    partials: Buffer<Partials>,
    last_unfinished: Buffer<LaunchNumber>,
    findings: Buffer<Counters>,
    launches: AtomicU64,
    channel: usize,
}

/// Where the kernel finds one launch's points. The fields mean what its arguments of the same names do.
struct Located<'a> {
    coordinates: BufferRef<'a, Coordinates>,
    origin: usize,
    pitch: usize,
    count: usize,
    lows: usize,
    skipped: usize,
    /// The points that the tiles must cover, padding included.
    covered: usize,
}

impl<'a> Located<'a> {
    fn given(
        coordinates: BufferRef<'a, Coordinates>,
        origin: usize,
        pitch: usize,
        count: usize,
    ) -> Self {
        Located { coordinates, origin, pitch, count, lows: 0, skipped: 0, covered: count }
    }
}

impl Evaluator {
    pub fn new(
        device: &Arc<OpenClDevice>,
        model: &Model,
        workload: Workload,
    ) -> Result<Self, Error> {
        let runner = device.runner()?;
        let shape = Shape::new(device, model)?;
        let numbers = device.chunk_numbers();
        let is_second = workload.outputs == Outputs::Hessians;
        let split =
            workload.grid.filter(|_| !is_second).and_then(|grid| shape.split(grid, numbers));
        let (kernel, tiling, width) = match workload.outputs {
            Outputs::Values => ("evaluate", shape.tiling(workload.usual_points), 1),
            Outputs::Gradients => {
                ("evaluate", shape.tiling(workload.usual_points), model.coefficients + 1)
            }
            Outputs::Hessians => (
                "hessians",
                shape.hessian_tiling(workload.usual_points),
                triangle(model.coefficients),
            ),
        };
        let mut options = tiling.options();
        options += if split.is_some() { " -D FACTORED" } else { "" };
        options += if workload.outputs == Outputs::Values { " -D VALUES_ONLY" } else { "" };
        let is_quick = model.is_quick() && !is_second && !device.is_single();
        let first_choice = if is_quick { tiling.quick_options() } else { "" };
        let program = device.program(model, &format!("{options}{first_choice}"))?;
        let for_prior =
            || device.program(model, &format!("{options} -D PRIOR_ROWS={PRIOR_ROW_WIDTH}"));
        let prior_program = (shape.prior_rows > 0).then(for_prior).transpose()?;

        let partials = width * partial_sets(tiling.parts());
        let mut most = workload.most_points.min(numbers / partials.max(1)).max(1);
        let factors = match (split, workload.grid) {
            (Some(Split { lows, .. }), _) => {
                // A range may touch two more high factors than it fills.
                let padded_lows = lows.next_multiple_of(BLOCK);
                let grain = tiling.high_grain();
                most = most
                    .min(lows * (shape.factors_in(numbers) - padded_lows - grain - 2))
                    .min(MOST_FACTORED_POINTS);
                padded_lows + (most / lows + 2).next_multiple_of(grain)
            }
            (None, Some(_)) => {
                most = most.min(numbers / model.coefficients).max(1);
                most
            }
            (None, None) => 0,
        };
        let axes = workload.grid.map_or(&[][..], |grid| &grid.axes);
        let table_rows = split.map_or(0, |_| model.active_rows().next_multiple_of(BLOCK));
        let last_unfinished = runner.buffer(1)?;
        runner.mark_unwritten(&last_unfinished, 1)?;
        Ok(Evaluator {
            device: device.clone(),
            resident: Resident::new(device, model, shape)?,
            axes: runner.upload(&axes.concat())?,
            lengths: runner
                .upload(&axes.iter().map(|axis| axis.len() as u64).collect::<Vec<_>>())?,
            coordinates: runner.buffer(factors * model.coefficients)?,
            tables: runner.buffer(2 * factors * table_rows)?,
            partials: runner.buffer(most * partials)?,
            findings: runner.buffer(2)?,
            scratch: factors * (model.coefficients + 2 * table_rows) + most * partials,
            launches: AtomicU64::new(1),
            channel: 0,
            is_quick,
            kernel,
            tiling,
            split,
            options,
            program,
            prior_program,
            width,
            most,
            last_unfinished,
        })
    }

    /// Moves its work to another of the runner's channels.
    pub fn on_channel(self, channel: usize) -> Self {
        Evaluator { channel, ..self }
    }

    pub fn channel(&self) -> Result<Channel<'_>, Error> {
        self.device.runner()?.channel(self.channel)
    }

    pub fn pace(&self, model: &Model) -> Pace {
        Pace::new(model, self.tiling.wave(), self.tiling.shape.slices().count())
    }

    /// Counts a use of the program, and returns the number of earlier uses.
    pub fn count_use(&self) -> u64 {
        self.program.uses.fetch_add(1, Relaxed)
    }

    /// Evaluates the model that it was made for at `count` points.
    ///
    /// # Safety
    ///
    /// The input must be of the workload's kind and hold that many points, and the target must be a buffer
    /// of the device's numbers with room for their results. Calls must not overlap, since they share
    /// scratch buffers.
    pub unsafe fn run(
        &self,
        model: &Model,
        input: Input,
        count: usize,
        target: Target,
        monitor: &Monitor,
    ) -> Result<(), Error> {
        let channel = self.channel()?;
        for done in (0..count).step_by(self.most) {
            let number = self.launches.fetch_add(1, Relaxed);
            let target = Target { start: target.start + done * target.point_step, ..target };
            let mut pending = channel.pending();
            let located = self.locate(input, done, self.most.min(count - done), &mut pending)?;
            let mut sum = |program: &Built, number| {
                // SAFETY: the caller vouches for the input and the target, and the count is within `most`.
                unsafe { self.sum(program, &located, target, number, &mut pending, monitor) }
            };
            sum(&self.program, if self.is_quick { number } else { 0 })?;
            // The careful form recomputes the points that the quick form could not finish.
            if self.is_quick && channel.fetch(&self.last_unfinished, 0..1)? == [number] {
                sum(&*self.device.program(model, &self.options)?, number)?;
            }
            pending.wait()?;
        }
        Ok(())
    }

    /// Generates what a grid needs for the points from `done` on.
    fn locate<'a>(
        &'a self,
        input: Input<'a>,
        done: usize,
        count: usize,
        pending: &mut Pending,
    ) -> Result<Located<'a>, Error> {
        let first = match input {
            Input::Given { coordinates, first, pitch } => {
                return Ok(Located::given(coordinates, first + done, pitch, count));
            }
            Input::Grid(first) => first + done as u64,
        };
        let coordinates = self.coordinates.argument();
        let whole = ExpandArguments {
            axes: self.axes.argument(),
            lengths: self.lengths.argument(),
            split: 0,
            padded_lows: 0,
            first,
            count: count as u64,
            coordinates,
        };
        let Some(Split { axes, lows, .. }) = self.split else {
            // SAFETY: `coordinates` has room for `most` points.
            unsafe { pending.launch(&self.program, whole, 0..count)? };
            return Ok(Located::given(coordinates, 0, count, count));
        };
        let padded_lows = lows.next_multiple_of(BLOCK);
        let skipped = (first % lows as u64) as usize;
        let highs = (skipped + count).div_ceil(lows).next_multiple_of(self.tiling.high_grain());
        let factors = padded_lows + highs;
        let rows: usize = self.tiling.shape.slices().map(|rows| rows.len()).sum();
        let expand = ExpandArguments {
            split: axes as u64,
            padded_lows: padded_lows as u64,
            first: first / lows as u64,
            count: factors as u64,
            ..whole
        };
        let tabulate = TabulateArguments {
            design: self.resident.design[0].argument(),
            offsets: self.resident.offsets[0].argument(),
            hoisted: self.resident.hoisted[0].argument(),
            rows: rows as u64,
            constants: self.resident.constants.argument(),
            coordinates,
            factors: factors as u64,
            padded_lows: padded_lows as u64,
            tables: self.tables.argument(),
        };
        // SAFETY: the buffers hold the factors of `most` points.
        unsafe {
            pending.launch(&self.program, expand, 0..factors)?;
            pending.launch(&self.program, tabulate, 0..factors * rows.next_multiple_of(BLOCK))?;
        }
        let covered = padded_lows * highs;
        Ok(Located { coordinates, origin: 0, pitch: factors, count, lows, skipped, covered })
    }

    /// Evaluates each part of the rows, and adds the parts in order.
    unsafe fn sum(
        &self,
        program: &Built,
        points: &Located,
        target: Target,
        launch_number: u64,
        pending: &mut Pending,
        monitor: &Monitor,
    ) -> Result<(), Error> {
        let Evaluator { tiling, ref resident, .. } = *self;
        let (tiles, items) = tiling.launch(points.covered);
        // A second program only fills in what the first left.
        if tiling.parts() > 1 && std::ptr::eq(program, &*self.program) {
            let numbers = partial_sets(tiling.parts()) * self.width * points.count;
            pending.mark_unwritten(&self.partials, numbers)?;
        }
        let results = if tiling.parts() > 1 { self.partials_from(0, points.count) } else { target };
        let mut parts = 0;
        for (slice, rows) in tiling.shape.slices().enumerate() {
            let for_prior =
                self.prior_program.as_deref().filter(|_| rows.start < tiling.shape.prior_rows);
            // The prior's rows have no quick form, and are so few that they need no wait of their own.
            let (program, launch_number) =
                for_prior.map_or((program, launch_number), |own| (own, 0));
            if rows.start > tiling.shape.prior_rows {
                pending.wait()?;
            }
            let rows = rows.len();
            monitor.poll()?;
            let arguments = EvaluateArguments {
                design: resident.design[slice].argument(),
                offsets: resident.offsets[slice].argument(),
                hoisted: resident.hoisted[slice].argument(),
                rows: rows as u64,
                part_rows: tiling.part_rows as u64,
                first_part: parts as u64,
                constants: resident.constants.argument(),
                spans: resident.spans.argument(),
                mean: resident.mean.argument(),
                precision: resident.precision.argument(),
                coordinates: points.coordinates,
                origin: points.origin as u64,
                pitch: points.pitch as u64,
                count: points.count as u64,
                tables: self.tables.argument(),
                lows: points.lows as u64,
                skipped: points.skipped as u64,
                tiles: tiles as u64,
                results: results.buffer,
                start: results.start as u64,
                point_step: results.point_step as u64,
                column_step: results.column_step as u64,
                last_unfinished: self.last_unfinished.argument(),
                launch_number,
            }
            .arguments();
            let items = 0..items * tiling.parts_in(rows);
            // SAFETY: both kernels take these arguments, and surplus work items write nothing.
            unsafe {
                pending.launch_named(program, self.kernel, &arguments, items, tiling.group())?
            };
            parts += tiling.parts_in(rows);
        }
        // SAFETY: the caller vouches for the target.
        unsafe { self.combine(program, parts, points.count, target, pending) }
    }

    /// Whether the first so many numbers of each buffer are known to be finite. The host's memory is too slow to
    /// search them there. `meanwhile` runs once the search has started, and must also return `true`.
    ///
    /// # Safety
    ///
    /// Each buffer must have that many numbers.
    pub unsafe fn are_finite(
        &self,
        buffers: &[(BufferRef<Results>, usize)],
        meanwhile: impl FnOnce() -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        if buffers.is_empty() {
            return meanwhile();
        }
        let channel = self.channel()?;
        let mut pending = channel.pending();
        pending.fill(&self.findings, 0, 2)?;
        for &(numbers, count) in buffers {
            let arguments =
                ScanArguments { numbers, count: count as u64, findings: self.findings.argument() };
            // SAFETY: the caller vouches for the buffer.
            unsafe {
                pending.launch(&self.program, arguments, 0..count.div_ceil(SCANNED_BY_EACH))?
            };
        }
        let are_others_finite = meanwhile()?;
        let found = channel.fetch(&self.findings, 0..2)?;
        pending.wait().map(|()| are_others_finite && found == [buffers.len() as u32, 0])
    }

    /// Adds the parts' results in stages, each of which leaves one sum for every `FAN` parts.
    unsafe fn combine(
        &self,
        program: &Built,
        mut parts: usize,
        count: usize,
        target: Target,
        pending: &mut Pending,
    ) -> Result<(), Error> {
        let size = self.width * count;
        let mut origin = 0;
        while parts > 1 {
            let sums = parts.div_ceil(FAN);
            let results = if sums > 1 { self.partials_from(origin + parts, count) } else { target };
            let arguments = CombineArguments {
                partials: self.partials.argument(),
                origin: (origin * size) as u64,
                parts: parts as u64,
                fan: FAN as u64,
                count: count as u64,
                results: results.buffer,
                start: results.start as u64,
                point_step: results.point_step as u64,
                column_step: results.column_step as u64,
            };
            // SAFETY: `partial_sets` counts every stage.
            unsafe { pending.launch(program, arguments, 0..sums * size)? };
            origin += parts;
            parts = sums;
        }
        Ok(())
    }

    /// The partial results from this set on, where each set has `count` points.
    fn partials_from(&self, set: usize, count: usize) -> Target<'_> {
        let buffer = self.partials.argument().serving();
        Target { buffer, start: set * self.width * count, point_step: 1, column_step: count }
    }
}

/// The number of sets of partial results that are written before the last stage.
fn partial_sets(parts: usize) -> usize {
    if parts > 1 { parts + partial_sets(parts.div_ceil(FAN)) } else { 0 }
}
