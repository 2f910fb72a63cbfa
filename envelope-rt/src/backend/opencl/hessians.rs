//! Evaluates a model and its Hessians at points on a device, and leaves the results there.

use super::array::OpenClArray;
use super::device::OpenClDevice;
use super::evaluator::{Evaluator, Input, Outputs, Target, Workload};
use super::launch::UnpackArguments;
use super::runner::UNWRITTEN;
use super::{algebra, verify};
use crate::backend::arrays::{BatchShape, Extent, Memory, ResidentHessians};
use crate::backend::results::Order;
use crate::backend::{Monitor, Real};
use crate::{Error, Model};
use std::sync::Arc;

/// The host checks this many neighbouring points, which one read of each array fetches.
const CHECKED: usize = 8;

/// Each slice costs several waits, so a GPU starts with this many multiply-adds. A slow GPU takes half a
/// second for them.
const FIRST_GPU_WORK: usize = 1 << 32;

/// Returns `None` if the host must evaluate the points instead. That happens if a point is not finite, or
/// if `f` or a derivative is undefined or overflows single precision there.
pub fn run(
    device: &Arc<OpenClDevice>,
    model: &Model,
    points: &OpenClArray,
    count: usize,
    monitor: &Monitor,
) -> Result<Option<ResidentHessians>, Error> {
    let coefficients = model.coefficients;
    let precision = device.precision();
    let reals = |length| Extent::of_reals(precision, length);
    assert_eq!(reals(count * coefficients).bytes(), points.bytes(), "the kernels read this type");
    let width = Order::Second.width(coefficients);
    let most = count.min(device.chunk_numbers() / width).max(1);
    let evaluator = |outputs| {
        let workload =
            Workload { grid: None, usual_points: most as u64, most_points: most, outputs };
        Evaluator::new(device, model, workload)
    };
    let first_order = evaluator(Outputs::Gradients)?;
    let second_order = evaluator(Outputs::Hessians)?;
    let array = |size: usize| OpenClArray::unset(device, reals(count.saturating_mul(size)));
    let arrays = [array(1)?, array(coefficients)?, array(coefficients * coefficients)?];
    let packed = OpenClArray::unset(device, reals(most * width))?;
    let tallies = OpenClArray::filled(device, Extent::of::<u32>(2), 0)?;
    let unpacking = algebra::entrywise(device, precision)?;

    let evaluate = |first: usize, count: usize| {
        let shape = BatchShape { precision, rows: count, columns: coefficients, count: 1 };
        let transposed = algebra::transpose(device, points, first * coefficients, shape)?;
        let coordinates = transposed.argument().serving();
        let input = Input::Given { coordinates, first: 0, pitch: count };
        let buffer = packed.argument().serving();
        let target = |start| Target { buffer, start, point_step: width, column_step: 1 };
        let [values, gradients, hessians] = arrays.each_ref().map(OpenClArray::argument);
        let unpack = UnpackArguments {
            packed: buffer,
            points: points.argument(),
            coefficients: coefficients as u32,
            first: first as u64,
            count: count as u32,
            values,
            gradients,
            hessians,
            tallies: tallies.argument().serving(),
        };
        packed.fill(UNWRITTEN)?;
        // SAFETY: each array has room for these points.
        unsafe {
            first_order.run(model, input, count, target(0), monitor)?;
            second_order.run(model, input, count, target(coefficients + 1), monitor)?;
            device.runner()?.launch(&unpacking, unpack, 0..count * coefficients * coefficients)
        }
    };
    monitor.expect(count as u64);
    let mut pace = second_order.pace(model);
    if device.properties().is_gpu {
        pace.size = pace.size.max(FIRST_GPU_WORK / width / model.active_rows().max(1));
    }
    pace.each(count, monitor, |slice| {
        slice
            .clone()
            .step_by(most)
            .try_for_each(|first| evaluate(first, most.min(slice.end - first)))
    })?;

    let mut tally = [0_u32; 2];
    tallies.read(0, bytemuck::cast_slice_mut(&mut tally))?;
    let [needs_host, infinite_points] = tally;
    if needs_host != 0 {
        log::info!("copying a batch to the host, since some of its results are not finite");
        return Ok(None);
    }
    if count > 0 {
        let check = if device.is_single() { check::<f32> } else { check::<f64> };
        check(device, model, points, count, &arrays, second_order.count_use())?;
    }
    let arrays = arrays.map(|array| Box::new(array) as _);
    Ok(Some(ResidentHessians { arrays, infinite_points: infinite_points as usize }))
}

fn check<T: Real>(
    device: &OpenClDevice,
    model: &Model,
    points: &OpenClArray,
    count: usize,
    [values, gradients, hessians]: &[OpenClArray; 3],
    salt: u64,
) -> Result<(), Error> {
    let coefficients = model.coefficients;
    let length = CHECKED.min(count);
    let starts = verify::sample(count - length + 1, salt);
    let first = starts[salt as usize % starts.len()];
    let fetch = |array: &OpenClArray, size: usize| -> Result<Vec<Vec<f64>>, Error> {
        let mut numbers = vec![T::default(); length * size];
        array.read(first * size * size_of::<T>(), bytemuck::cast_slice_mut(&mut numbers))?;
        Ok(numbers
            .chunks(size)
            .map(|own| own.iter().map(|&number| number.into()).collect())
            .collect())
    };
    let values = fetch(values, 1)?;
    let gradients = fetch(gradients, coefficients)?;
    let hessians = fetch(hessians, coefficients * coefficients)?;
    let got = (0..length).map(|j| {
        let columns = hessians[j].chunks(coefficients).enumerate();
        let triangle = columns.flat_map(|(k, column)| &column[..=k]);
        gradients[j].iter().chain(&values[j]).chain(triangle).copied().collect()
    });
    let numbered: Vec<_> = (first as u64..).zip(fetch(points, coefficients)?).collect();
    verify::points(device, model, &numbered, got)
}
