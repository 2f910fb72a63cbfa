//! The time of a device's kernels alone, for the benchmarks.

use super::evaluation::{Evaluation, Hessians};
use super::handle::Engine;
use super::placement::Placement;
use super::report::Report;
use super::sinks::Output;
use crate::backend::results::Order;
use crate::backend::{JobRequest, Timing};
use crate::{Error, Model, Points};
use std::time::{Duration, Instant};

/// Times launches over all the points, with inputs and outputs left on the device.
#[doc(hidden)]
pub fn time_resident(
    engine: &Engine,
    model: &Model,
    points: Points,
    runs: usize,
) -> Result<(Evaluation, Instant, Vec<Duration>), Error> {
    let (output, report, (first, times)) =
        time(engine, JobRequest::new(model, points, Order::First)?, runs)?;
    Ok((output.into_evaluation(report), first, times))
}

/// Works like [`time_resident`], but computes Hessians too.
#[doc(hidden)]
pub fn time_resident_hessians(
    engine: &Engine,
    model: &Model,
    points: Points,
    runs: usize,
) -> Result<(Hessians, Instant, Vec<Duration>), Error> {
    let (output, report, (first, times)) =
        time(engine, JobRequest::new(model, points, Order::Second)?, runs)?;
    Ok((output.into_hessians(report), first, times))
}

fn time(
    engine: &Engine,
    request: JobRequest,
    runs: usize,
) -> Result<(Output, Report, Timing), Error> {
    let count = request.source.count();
    let mut placement = Placement::new(engine);
    placement.admit(request.model)?;
    let mut output = Output::new(request)?;
    let device = placement.devices()[0].clone();
    let timing = device.time(request, &mut output.part(0, count as usize), runs)?;
    Ok((output, placement.report(request.model, count), timing))
}
