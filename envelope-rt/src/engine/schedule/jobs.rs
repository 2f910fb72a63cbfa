//! One job for each device of a placement, and the sharing of points among them.

use crate::backend::{Device, Job, JobRequest, Monitor, Pace};
use crate::engine::placement::{Failures, Placement};
use crate::threads::at_once;
use std::sync::Arc;
use std::time::Instant;

#[derive(Default)]
pub struct Jobs<'a> {
    devices: Vec<Arc<dyn Device>>,
    jobs: Vec<(Box<dyn Job + 'a>, Pace)>,
}

impl<'a> Jobs<'a> {
    /// Prepares a job on each of the placement's devices, unless it already has jobs on exactly those. No
    /// round will have more than `most_points` or, unless the results have a place for all of them, than a chunk.
    pub fn follow(
        &mut self,
        placement: &Placement,
        request: JobRequest<'a>,
        most_points: u64,
        is_whole: bool,
    ) -> Result<(), Failures> {
        if placement.has_devices(&self.devices) {
            return Ok(());
        }
        // The old buffers are freed first, in case both sets do not fit.
        *self = Jobs::default();
        let most_points = usize::try_from(most_points).unwrap_or(usize::MAX);
        let open = |device: &Arc<dyn Device>| {
            let job = device.clone().job(request)?;
            let fitting = if is_whole {
                usize::MAX
            } else {
                device.chunk_numbers() / request.model.coefficients
            };
            let pace = job.pace().at_most(most_points.min(fitting));
            Ok((job, pace))
        };
        self.jobs = Failures::gather(placement.devices().iter().map(open))?;
        self.devices = placement.devices().to_vec();
        Ok(())
    }

    /// The points of a whole round.
    pub fn size(&self) -> usize {
        self.jobs.iter().map(|(_, pace)| pace.points()).sum()
    }

    /// The points that keep every core of every device busy once.
    pub fn wave(&self) -> usize {
        self.jobs.iter().map(|(_, pace)| pace.wave).sum()
    }

    /// Gives each device a part of the columns, in proportion to its pace. Returns `true` if the results
    /// are known to be finite.
    pub fn run(
        &mut self,
        request: JobRequest,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Failures> {
        let count = columns[0].len();
        let whole = self.size() as u128;
        let mut rest: Vec<&mut [f64]> = columns.iter_mut().map(|column| &mut **column).collect();
        let mut tasks = Vec::new();
        for (job, pace) in &mut self.jobs {
            let left = rest[0].len();
            if left == 0 {
                break;
            }
            let share = (count as u128 * pace.points() as u128).div_ceil(whole) as usize;
            let length = share.min(left);
            let mut part: Vec<_> =
                rest.iter_mut().filter_map(|column| column.split_off_mut(..length)).collect();
            let first = first + (count - left) as u64;
            if !request.is_checked && !job.checks_points() {
                request.source.require_finite_from(first, length)?;
            }
            tasks.push(move || {
                let start = Instant::now();
                let outcome = job.run(first, &mut part, monitor);
                pace.record(length, start.elapsed());
                outcome
            });
        }
        Ok(Failures::gather(at_once(tasks))?.into_iter().all(|are_finite| are_finite))
    }
}
