//! For the benchmarks: the time of a device's kernels alone.

use super::{Engine, Site};
use crate::evaluation::{Order, Output};
use crate::opencl::job::Job;
use crate::points::Source;
use crate::{Error, ErrorKind, Evaluation, Hessians, Model, Points, Report};
use std::time::{Duration, Instant};

/// Times launches over all the points, with inputs and outputs left on the device.
#[doc(hidden)]
pub fn time_resident(
    engine: &Engine,
    model: &Model,
    Points(source): Points,
    runs: usize,
) -> Result<(Evaluation, Instant, Vec<Duration>), Error> {
    let (output, report, first, times) = time_launches(engine, model, source, Order::First, runs)?;
    Ok((output.into_evaluation(report), first, times))
}

/// The same with Hessians.
#[doc(hidden)]
pub fn time_resident_hessians(
    engine: &Engine,
    model: &Model,
    Points(source): Points,
    runs: usize,
) -> Result<(Hessians, Instant, Vec<Duration>), Error> {
    let (output, report, first, times) = time_launches(engine, model, source, Order::Second, runs)?;
    Ok((output.into_hessians(report), first, times))
}

fn time_launches(
    engine: &Engine,
    model: &Model,
    source: Source,
    order: Order,
    runs: usize,
) -> Result<(Output, Report, Instant, Vec<Duration>), Error> {
    let (site, count) = (Site::new(engine, model)?, source.checked_count(model.l2)?);
    let device =
        site.devices.first().ok_or_else(|| Error::new(ErrorKind::NoDevice, &engine.reason))?;
    let mut output = Output::new(count, model.l2, order)?;
    let mut job = Job::holding(device, model, source, order, count as usize)?;
    let (first, times) = job.time(engine.cpu, &mut output.part(0, count as usize), runs)?;
    Ok((output, site.report(model, count), first, times))
}
