//! Takes one range of points after another to a device, and brings their results back.

use super::device::OpenClDevice;
use super::evaluator::{Evaluator, Input, Outputs, Target, Workload};
use super::launch::Buffer;
use super::launch::layout::{Coordinates, Results};
use super::runner::CHANNELS;
use super::staging;
use crate::Error;
use crate::backend::results::Order;
use crate::backend::{JobRequest, Monitor, Pace, Source};
use std::sync::Arc;

/// It has a channel and all its buffers to itself, so several can work at once without waiting for each other.
pub struct Conveyor<'a> {
    device: Arc<OpenClDevice>,
    request: JobRequest<'a>,
    pub evaluator: Evaluator,
    hessians: Option<Evaluator>,
    coordinates: Buffer<Coordinates>,
    results: Buffer<Results>,
    /// The most points in a range.
    pub capacity: usize,
}

impl<'a> Conveyor<'a> {
    pub fn new(
        device: &Arc<OpenClDevice>,
        request: JobRequest<'a>,
        capacity: usize,
        channel: usize,
    ) -> Result<Self, Error> {
        let JobRequest { model, source, order, .. } = request;
        let runner = device.runner()?;
        let grid = if let Source::Grid(grid) = source { Some(grid) } else { None };
        let evaluator = |outputs| {
            let workload =
                Workload { grid, usual_points: capacity as u64, most_points: capacity, outputs };
            Evaluator::new(device, model, workload).map(|evaluator| evaluator.on_channel(channel))
        };
        Ok(Conveyor {
            device: device.clone(),
            request,
            evaluator: evaluator(Outputs::Gradients)?,
            hessians: (order == Order::Second).then(|| evaluator(Outputs::Hessians)).transpose()?,
            coordinates: runner.buffer(capacity * given_width(request))?,
            results: runner.buffer(capacity * request.width())?,
            capacity,
        })
    }

    pub fn pace(&self) -> Pace {
        self.hessians.as_ref().unwrap_or(&self.evaluator).pace(self.request.model)
    }

    /// How many conveyors like this one may exist at once. Their scratch buffers together are kept to a chunk.
    pub fn most_alike(&self) -> usize {
        let scratch = self.evaluator.scratch + self.hessians.as_ref().map_or(0, |own| own.scratch);
        (self.device.chunk_numbers() / scratch.max(1)).clamp(1, CHANNELS)
    }

    /// The numbers that each point needs on a stage.
    pub fn staged_width(&self) -> usize {
        given_width(self.request) + self.request.width()
    }

    /// Fills the columns for the points from `first` on, and returns whether the results are known to be finite.
    pub fn run(
        &mut self,
        stage: &mut [f64],
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let count = columns[0].len();
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let source = self.request.source;
        let (points, results) = stage.split_at_mut(count * given_width(self.request));
        let runner = self.device.runner()?;
        let pinned_points = match source {
            Source::Matrix(given) if runner.has_pinned(given.numbers) => Some(given),
            _ => None,
        };
        let has_pinned_results = runner.has_pinned(columns[0]);
        let channel = self.evaluator.channel()?;
        match pinned_points {
            Some(given) => channel.write(&self.coordinates, 0, given.columns(first, count))?,
            None => {
                staging::load(source, first, count, points)?;
                channel.write(&self.coordinates, 0, [&*points])?;
            }
        }
        self.launch(first, count, monitor, true)?;

        // Numbers that pass through the stage are searched as they are copied, and the others on the device.
        let results = &mut results[..count * self.request.width()];
        let unstaged = [
            pinned_points.map(|_| (self.coordinates.argument().serving(), points.len())),
            has_pinned_results.then(|| (self.results.argument(), results.len())),
        ];
        let unstaged = Vec::from_iter(unstaged.into_iter().flatten());
        let stage = (!has_pinned_results).then_some(results);
        let receive = || self.receive(stage, columns);
        // SAFETY: both buffers hold a whole range.
        let are_finite = unsafe { self.evaluator.are_finite(&unstaged, receive)? };
        if !are_finite && pinned_points.is_some() {
            source.require_finite_from(first, count)?;
        }
        Ok(are_finite)
    }

    /// Evaluates the range that was last sent. If its results will be read, they are first marked as unwritten.
    pub fn launch(
        &mut self,
        first: u64,
        count: usize,
        monitor: &Monitor,
        will_be_read: bool,
    ) -> Result<(), Error> {
        assert!((1..=self.capacity).contains(&count), "a range must fit its buffers");
        let model = self.request.model;
        let mut marking = self.evaluator.channel()?.pending();
        if will_be_read {
            marking.mark_unwritten(&self.results, count * self.request.width())?;
        }
        let input = match self.request.source {
            Source::Matrix(_) => {
                Input::Given { coordinates: self.coordinates.argument(), first: 0, pitch: count }
            }
            Source::Grid(_) => Input::Grid(first),
        };
        let target =
            Target { buffer: self.results.argument(), start: 0, point_step: 1, column_step: count };
        // SAFETY: the points fit both buffers, and this call has the conveyor to itself.
        unsafe {
            self.evaluator.run(model, input, count, target, monitor)?;
            if let Some(hessians) = &self.hessians {
                let target = Target { start: count * (model.coefficients + 1), ..target };
                hessians.run(model, input, count, target, monitor)?;
            }
        }
        marking.wait()
    }

    /// Fetches the results, directly if there is no stage. Returns `false` if a number on the stage is not finite.
    fn receive(
        &self,
        stage: Option<&mut [f64]>,
        columns: &mut [&mut [f64]],
    ) -> Result<bool, Error> {
        let channel = self.evaluator.channel()?;
        let count = columns[0].len();
        // The device has the values before the gradients, and the columns have them after.
        let (gradients, rest) = columns.split_at_mut(self.request.model.coefficients);
        let (values, triangles) = rest.split_at_mut(1);
        let targets = values.iter_mut().chain(gradients).chain(triangles);
        let Some(stage) = stage else {
            return channel
                .read(&self.results, 0, targets.map(|column| &mut **column))
                .map(|()| true);
        };
        channel.read(&self.results, 0, [&mut *stage])?;
        Ok(staging::unload_columns(stage, &(0..count), targets))
    }
}

/// The numbers that the host sends for each point.
fn given_width(request: JobRequest) -> usize {
    if let Source::Matrix(given) = request.source { given.width } else { 0 }
}
