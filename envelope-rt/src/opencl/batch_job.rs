//! Evaluates a model and its Hessians at points on a device, and leaves the results there.

use super::algebra::{self, small};
use super::array::DeviceArray;
use super::evaluator::{Evaluator, Input, Outputs, Request, Target};
use super::runner::Argument::Count;
use super::verify;
use crate::cpu::Cpu;
use crate::engine::Watch;
use crate::evaluation::Order;
use crate::{Error, Model, Real};

/// The CPU checks this many neighbouring points, which one read of each array fetches.
const CHECKED: usize = 8;

/// Each slice costs several waits, so a GPU starts with this many multiply-adds: half a second on a slow one.
const FIRST_GPU_WORK: usize = 1 << 32;

pub struct Finished<T: Real> {
    /// The values, the gradients and the Hessians.
    pub arrays: [DeviceArray<T>; 3],
    pub infinite: usize,
}

/// The points lie one after another, in the device's precision. There is no result if the host must look at
/// them: at one that is not finite, or where `f` or a derivative is undefined or beyond single precision.
pub fn run<T: Real>(
    cpu: Cpu,
    model: &Model,
    points: &DeviceArray<T>,
    watch: &Watch,
) -> Result<Option<Finished<T>>, Error> {
    let (device, l2) = (&points.device, model.l2);
    assert_eq!(
        device.is_single(),
        size_of::<T>() == size_of::<f32>(),
        "the kernels read and write this type"
    );
    let (count, width) = (points.length / l2, Order::Second.width(l2));
    let most = count.min(device.chunk_numbers() / width).max(1);
    let evaluator = |outputs| {
        Evaluator::new(
            device,
            model,
            Request { grid: None, usual_points: most as u64, most_points: most, outputs },
        )
    };
    let (first_order, hessians) = (evaluator(Outputs::Gradients)?, evaluator(Outputs::Hessians)?);
    let array = |size: usize| DeviceArray::<T>::unset(device, count.saturating_mul(size));
    let arrays = [array(1)?, array(l2)?, array(l2 * l2)?];
    let (packed, tallies) =
        (DeviceArray::<T>::unset(device, most * width)?, DeviceArray::<u32>::filled(device, 2, 0)?);
    let unpacking = algebra::entrywise::<T>(device)?;
    watch.expect(count as u64);
    let mut pace = hessians.pace(model);
    if device.info().is_gpu {
        pace.size = pace.size.max(FIRST_GPU_WORK / width / model.active_rows().max(1));
    }
    pace.each(count, watch, |slice| {
        for first in slice.clone().step_by(most) {
            let count = most.min(slice.end - first);
            let coordinates = algebra::transpose(points, first * l2, [count, l2, 1])?;
            let input =
                Input::Given { coordinates: coordinates.argument(), first: 0, pitch: count };
            let target = |start| Target {
                buffer: packed.argument(),
                start,
                point_step: width,
                column_step: 1,
            };
            let head = [
                packed.argument(),
                points.argument(),
                small(l2),
                Count(first as u64),
                small(count),
            ];
            let outputs = arrays.each_ref().map(DeviceArray::argument);
            packed.fill(u64::MAX)?;
            // SAFETY: each array has room for these points, and the lists follow the kernel's signature.
            unsafe {
                first_order.run(model, input, count, target(0), watch)?;
                hessians.run(model, input, count, target(l2 + 1), watch)?;
                device.runner()?.launch(
                    &unpacking,
                    "unpack",
                    &[&head, &outputs, &[tallies.argument()]],
                    0..count * l2 * l2,
                )?;
            }
        }
        Ok(())
    })?;
    let mut tally = [0; 2];
    tallies.read(0, &mut tally)?;
    if tally[0] != 0 {
        return Ok(None);
    }
    if count > 0 {
        check(cpu, model, points, &arrays, hessians.count_use())?;
    }
    Ok(Some(Finished { arrays, infinite: tally[1] as usize }))
}

fn check<T: Real>(
    cpu: Cpu,
    model: &Model,
    points: &DeviceArray<T>,
    [values, gradients, hessians]: &[DeviceArray<T>; 3],
    salt: u64,
) -> Result<(), Error> {
    let (l2, length) = (model.l2, CHECKED.min(values.length));
    let starts = verify::sample(values.length - length + 1, salt);
    let first = starts[salt as usize % starts.len()];
    let fetch = |array: &DeviceArray<T>, size: usize| {
        let mut numbers = vec![T::default(); length * size];
        array.read(first * size, &mut numbers)?;
        Ok::<Vec<Vec<f64>>, Error>(
            numbers
                .chunks(size)
                .map(|own| own.iter().map(|&number| number.into()).collect())
                .collect(),
        )
    };
    let (values, gradients, hessians) =
        (fetch(values, 1)?, fetch(gradients, l2)?, fetch(hessians, l2 * l2)?);
    let got = (0..length).map(|j| {
        let triangle = hessians[j].chunks(l2).enumerate().flat_map(|(k, column)| &column[..=k]);
        gradients[j].iter().chain(&values[j]).chain(triangle).copied().collect()
    });
    verify::points(
        &points.device,
        cpu,
        model,
        &(first as u64..).zip(fetch(points, l2)?).collect::<Vec<_>>(),
        got,
    )
}
