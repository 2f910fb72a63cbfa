//! Runs a family's kernels, from points on a device to results on it.

use super::Device;
use super::resident::Resident;
use super::runner::{Argument, Buffer, Built, Pending};
use super::shape::{BLOCK, Shape, Tiling};
use crate::engine::{Pace, Watch};
use crate::evaluation::triangle;
use crate::layout::{AxisLengths, Coordinates, Partials, Tables, Ticket};
use crate::points::Split;
use crate::{Error, Grid, Model};
use Argument::Count;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// One work item adds this many parts.
const FAN: usize = 64;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub grid: Option<&'a Grid>,
    /// About how many points come at a time. The order of summation depends on it.
    pub usual_points: u64,
    /// The most that ever do.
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
    Given { coordinates: Argument<'a>, first: usize, pitch: usize },
    /// The request's grid, from this point on.
    Grid(u64),
}

/// Each point has its outputs at `start + point * point_step + column * column_step`.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub buffer: Argument<'a>,
    pub start: usize,
    pub point_step: usize,
    pub column_step: usize,
}

impl<'a> Target<'a> {
    fn arguments(self) -> [Argument<'a>; 4] {
        let [start, point_step, column_step] =
            counts([self.start, self.point_step, self.column_step]);
        [self.buffer, start, point_step, column_step]
    }
}

fn counts<const N: usize>(numbers: [usize; N]) -> [Argument<'static>; N] {
    numbers.map(|number| Count(number as u64))
}

pub struct Evaluator {
    device: Arc<Device>,
    resident: Resident,
    tiling: Tiling,
    split: Option<Split>,
    options: String,
    is_quick: bool,
    kernel: &'static str,
    program: Arc<Built>,
    /// The results for each point.
    width: usize,
    /// The points for which the buffers below have room.
    most: usize,
    axes: Buffer<Coordinates>,
    lengths: Buffer<AxisLengths>,
    /// A grid's points, or its factors.
    coordinates: Buffer<Coordinates>,
    tables: Buffer<Tables>,
    partials: Buffer<Partials>,
    left: Buffer<Ticket>,
    tickets: AtomicU64,
}

/// The kernel's arguments from `coordinates` to `tiles`, and its work items for each part.
struct Located<'a>([Argument<'a>; 8], usize);

impl Evaluator {
    pub fn new(device: &Arc<Device>, model: &Model, request: Request) -> Result<Self, Error> {
        let (runner, shape, room) =
            (device.runner()?, Shape::new(device, model)?, device.chunk_numbers());
        let is_second = request.outputs == Outputs::Hessians;
        let split = request.grid.filter(|_| !is_second).and_then(|grid| shape.split(grid, room));
        let (kernel, tiling, width) = match request.outputs {
            Outputs::Values => ("evaluate", shape.tiling(request.usual_points), 1),
            Outputs::Gradients => ("evaluate", shape.tiling(request.usual_points), model.l2 + 1),
            Outputs::Hessians => {
                ("hessians", shape.hessian_tiling(request.usual_points), triangle(model.l2))
            }
        };
        let mut options = tiling.options();
        options += if split.is_some() { " -D FACTORED" } else { "" };
        options += if request.outputs == Outputs::Values { " -D VALUES_ONLY" } else { "" };
        let is_quick = model.is_quick() && !is_second && !device.is_single();
        let first_choice = if is_quick { tiling.quick_options() } else { "" };
        let program = device.program(model, &format!("{options}{first_choice}"))?;

        let partials = width * partial_sets(tiling.parts());
        let mut most = request.most_points.min(room / partials.max(1)).max(1);
        let factors = match (split, request.grid) {
            (Some(Split { lows, .. }), _) => {
                // A range may touch two more high factors than it fills.
                let (padded_lows, grain) = (lows.next_multiple_of(BLOCK), tiling.high_grain());
                most = most
                    .min(lows * (shape.factors_in(room) - padded_lows - grain - 2))
                    .min(1 << 26);
                padded_lows + (most / lows + 2).next_multiple_of(grain)
            }
            (None, Some(_)) => {
                most = most.min(room / model.l2).max(1);
                most
            }
            (None, None) => 0,
        };
        let axes = request.grid.map_or(&[][..], |grid| &grid.axes);
        let table_rows = split.map_or(0, |_| model.active_rows().next_multiple_of(BLOCK));
        let left = runner.buffer(1)?;
        runner.mark_unwritten(&left, 1)?;
        Ok(Evaluator {
            device: device.clone(),
            resident: Resident::new(device, model, shape)?,
            axes: runner.upload(&axes.concat())?,
            lengths: runner
                .upload(&axes.iter().map(|axis| axis.len() as u64).collect::<Vec<_>>())?,
            coordinates: runner.buffer(factors * model.l2)?,
            tables: runner.buffer(2 * factors * table_rows)?,
            partials: runner.buffer(most * partials)?,
            tickets: AtomicU64::new(1),
            is_quick,
            kernel,
            tiling,
            split,
            options,
            program,
            width,
            most,
            left,
        })
    }

    pub fn pace(&self, model: &Model) -> Pace {
        Pace::new(model, self.tiling.wave(), self.tiling.shape.slices().count())
    }

    /// Counts a use of the program, and returns the number before it.
    pub fn count_use(&self) -> u64 {
        self.program.uses.fetch_add(1, Relaxed)
    }

    /// Evaluates the model that it was made for at `count` points.
    ///
    /// # Safety
    ///
    /// The input must be of the request's kind and hold that many points, and the target must be a buffer
    /// of the device's numbers with room for their results. Calls must not overlap, since they share scratch buffers.
    pub unsafe fn run(
        &self,
        model: &Model,
        input: Input,
        count: usize,
        target: Target,
        watch: &Watch,
    ) -> Result<(), Error> {
        for done in (0..count).step_by(self.most) {
            let ticket = self.tickets.fetch_add(1, Relaxed);
            let (count, start) =
                (self.most.min(count - done), target.start + done * target.point_step);
            let mut pending = self.device.runner()?.pending();
            let (target, located) =
                (Target { start, ..target }, self.locate(input, done, count, &mut pending)?);
            let mut sum = |program: &Built, ticket| {
                // SAFETY: the caller vouches for the input and the target, and the count is within `most`.
                unsafe {
                    self.sum(program, (&located, count), target, ticket, (&mut pending, watch))
                }
            };
            sum(&self.program, if self.is_quick { ticket } else { 0 })?;
            if self.is_quick && self.device.runner()?.fetch(&self.left, 0..1)? == [ticket] {
                sum(&*self.device.program(model, &self.options)?, ticket)?;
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
        let located = |coordinates: Argument<'a>,
                       [origin, pitch, lows, skipped, covered]: [usize; 5]| {
            let (tiles, items) = self.tiling.launch(covered);
            let [origin, pitch, count, lows, skipped, tiles] =
                counts([origin, pitch, count, lows, skipped, tiles]);
            Located(
                [coordinates, origin, pitch, count, self.tables.argument(), lows, skipped, tiles],
                items,
            )
        };
        let first = match input {
            Input::Given { coordinates, first, pitch } => {
                return Ok(located(coordinates, [first + done, pitch, 0, 0, count]));
            }
            Input::Grid(first) => first + done as u64,
        };
        let Some(Split { axes, lows, .. }) = self.split else {
            self.expand([0, 0], first, count, pending)?;
            return Ok(located(self.coordinates.argument(), [0, count, 0, 0, count]));
        };
        let (padded_lows, skipped) = (lows.next_multiple_of(BLOCK), (first % lows as u64) as usize);
        let highs = (skipped + count).div_ceil(lows).next_multiple_of(self.tiling.high_grain());
        let (factors, rows) = (padded_lows + highs, self.tiling.shape.slices().sum::<usize>());
        self.expand([axes, padded_lows], first / lows as u64, factors, pending)?;
        let tail = [
            self.resident.scalars(),
            self.coordinates.argument(),
            Count(factors as u64),
            Count(padded_lows as u64),
            self.tables.argument(),
        ];
        let items = 0..factors * rows.next_multiple_of(BLOCK);
        // SAFETY: the lists follow the template's signature, and the buffers hold the factors of `most` points.
        unsafe {
            pending.launch(
                &self.program,
                "tabulate",
                &[&self.resident.slice(0, rows), &tail],
                items,
                None,
            )?
        };
        Ok(located(self.coordinates.argument(), [0, factors, lows, skipped, padded_lows * highs]))
    }

    fn expand(
        &self,
        lows: [usize; 2],
        first: u64,
        count: usize,
        pending: &mut Pending,
    ) -> Result<(), Error> {
        let (grid, rest) = (
            [self.axes.argument(), self.lengths.argument()],
            [Count(first), Count(count as u64), self.coordinates.argument()],
        );
        // SAFETY: the lists follow the template's signature, and `coordinates` has room for `most` points.
        unsafe {
            pending.launch(&self.program, "expand", &[&grid, &counts(lows), &rest], 0..count, None)
        }
    }

    /// Evaluates each part, and adds the parts in order.
    unsafe fn sum(
        &self,
        program: &Built,
        (Located(points, items), count): (&Located, usize),
        target: Target,
        ticket: u64,
        (pending, watch): (&mut Pending, &Watch),
    ) -> Result<(), Error> {
        let (tiling, size) = (self.tiling, self.width * count);
        let partials = |sets: usize| Target {
            buffer: self.partials.argument(),
            start: sets * size,
            point_step: 1,
            column_step: count,
        };
        // A second program only fills in what the first left.
        if tiling.parts() > 1 && std::ptr::eq(program, &*self.program) {
            pending.mark_unwritten(&self.partials, partial_sets(tiling.parts()) * size)?;
        }
        let (results, mut parts) =
            (if tiling.parts() > 1 { partials(0) } else { target }.arguments(), 0);
        for (index, rows) in tiling.shape.slices().enumerate() {
            if index > 0 {
                pending.wait()?;
            }
            watch.poll()?;
            let (slice, place) =
                (self.resident.slice(index, rows), counts([tiling.part_rows, parts]));
            let lists: [&[Argument]; 6] = [
                &slice,
                &place,
                &self.resident.whole(),
                points,
                &results,
                &[self.left.argument(), Count(ticket)],
            ];
            // SAFETY: the lists follow the template's signature, and surplus work items write nothing.
            unsafe {
                pending.launch(
                    program,
                    self.kernel,
                    &lists,
                    0..items * tiling.parts_in(rows),
                    tiling.group(),
                )?
            };
            parts += tiling.parts_in(rows);
        }
        let mut origin = 0;
        while parts > 1 {
            let runs = parts.div_ceil(FAN);
            let results = if runs > 1 { partials(origin + parts) } else { target }.arguments();
            let lists: [&[Argument]; 3] = [
                &[self.partials.argument()],
                &counts([origin * size, parts, FAN, count]),
                &results,
            ];
            // SAFETY: the lists follow the template's signature, and `partial_sets` counts every stage.
            unsafe { pending.launch(program, "combine", &lists, 0..runs * size, None)? };
            (origin, parts) = (origin + parts, runs);
        }
        Ok(())
    }
}

/// The sets of results that all stages but the last write.
fn partial_sets(parts: usize) -> usize {
    if parts > 1 { parts + partial_sets(parts.div_ceil(FAN)) } else { 0 }
}
