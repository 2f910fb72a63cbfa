//! Launches the kernels of this folder.

use super::Device;
use super::array::DeviceArray;
use super::runner::{Argument, Built, ProgramSource, WORK_GROUP};
use crate::arrays::{Operand, Sealed, Sizes, Verdict};
use crate::{Error, ErrorKind, Real};
use Argument::Count;
use std::sync::Arc;

/// The rows and columns of a product that one work item takes.
const TILE: (usize, usize) = (4, 4);
/// A launch has at most about this many multiply-adds, to stay far under a display's watchdog.
const LAUNCH_WORK: usize = 1 << 33;
const MOST_ITEMS: usize = 1 << 26;
const WARP: usize = 32;
/// The side of a product's blocks in `multiply_large`.
const LARGE_SIDE: usize = 72;

static PRODUCT: &str = concat!(include_str!("common.cl"), include_str!("product.cl"));
static ENTRIES: &str = concat!(include_str!("common.cl"), include_str!("entries.cl"));
static INVERSE: &str = concat!(include_str!("common.cl"), include_str!("inverse.cl"));

type OnDevice<'a, T> = Operand<&'a DeviceArray<T>>;

pub(super) fn small(number: usize) -> Argument<'static> {
    (number as u32).by_value()
}

fn program<T: Real>(
    device: &Device,
    text: &'static str,
    options: String,
) -> Result<Arc<Built>, Error> {
    device.require_trust()?;
    let options = options + if size_of::<T>() == size_of::<f32>() { " -D SINGLE" } else { "" };
    device.runner()?.program(&ProgramSource { text, options })
}

/// The kernels that take one entry for each work item.
pub(super) fn entrywise<T: Real>(device: &Device) -> Result<Arc<Built>, Error> {
    program::<T>(device, ENTRIES, String::new())
}

/// Runs `items` work items of about `work` multiply-adds each.
///
/// # Safety
///
/// As for [`Runner::launch`](super::runner::Runner::launch).
unsafe fn run(
    device: &Device,
    (built, name): (&Built, &'static str),
    arguments: &[Argument],
    [items, work]: [usize; 2],
    group: Option<usize>,
) -> Result<(), Error> {
    let most =
        (LAUNCH_WORK / work).clamp(1, MOST_ITEMS).next_multiple_of(group.unwrap_or(WORK_GROUP));
    for first in (0..items).step_by(most) {
        let mut pending = device.runner()?.pending();
        // SAFETY: the caller vouches for the arguments.
        unsafe {
            pending.launch(built, name, &[arguments], first..items.min(first + most), group)?
        };
        pending.wait()?;
    }
    Ok(())
}

/// `sign * a b + addend`. Each operand must hold matrices of these sizes, one or `count` as its step says.
pub fn multiply<T: Real>(
    [a, b]: [OnDevice<T>; 2],
    sign: T,
    addend: Option<OnDevice<T>>,
    Sizes { rows, inner, columns, count }: Sizes,
) -> Result<DeviceArray<T>, Error> {
    let device = &a.entries.device;
    let results = DeviceArray::unset(device, count.saturating_mul(rows * columns))?;
    let mut arguments: Vec<_> = [a, b, addend.unwrap_or(a)]
        .iter()
        .flat_map(|operand| [operand.entries.argument(), Count(operand.step as u64)])
        .collect();
    arguments.extend([small(usize::from(addend.is_some())), sign.by_value()]);
    arguments.extend([rows, inner, columns].map(small));
    arguments.extend([Count(count as u64), results.argument()]);
    let built = program::<T>(device, PRODUCT, format!("-D DOWN={} -D ACROSS={}", TILE.0, TILE.1))?;
    let blocks = rows.div_ceil(LARGE_SIDE) * columns.div_ceil(LARGE_SIDE);
    let is_large = 2 * rows * columns >= blocks * LARGE_SIDE * LARGE_SIDE
        && device.runner()?.widest_group(&built, "multiply_large")? >= WORK_GROUP;
    let (name, items, entries, group) = match is_large {
        true => (
            "multiply_large",
            blocks * WORK_GROUP,
            LARGE_SIDE * LARGE_SIDE / WORK_GROUP,
            Some(WORK_GROUP),
        ),
        false => {
            ("multiply", rows.div_ceil(TILE.0) * columns.div_ceil(TILE.1), TILE.0 * TILE.1, None)
        }
    };
    // SAFETY: the list follows the kernels' signature, and a `Batch` has checked the sizes.
    unsafe { run(device, (&built, name), &arguments, [count * items, inner * entries], group)? };
    Ok(results)
}

pub fn add_scaled<T: Real>(
    [a, b]: [OnDevice<T>; 2],
    scale: T,
    size: usize,
    count: usize,
) -> Result<DeviceArray<T>, Error> {
    let device = &a.entries.device;
    let results = DeviceArray::unset(device, count * size)?;
    let [a_step, b_step, size, count] =
        [a.step, b.step, size, count].map(|number| Count(number as u64));
    let arguments = [
        a.entries.argument(),
        a_step,
        b.entries.argument(),
        b_step,
        scale.by_value(),
        size,
        count,
        results.argument(),
    ];
    // SAFETY: the list follows the kernel's signature, and a `Batch` has checked the sizes.
    unsafe {
        run(
            device,
            (&*entrywise::<T>(device)?, "add_scaled"),
            &arguments,
            [results.length, 1],
            None,
        )?
    };
    Ok(results)
}

/// Sets the chosen matrices to 0.
pub fn clear<T: Real>(a: &mut DeviceArray<T>, size: usize, is_chosen: &[u8]) -> Result<(), Error> {
    assert_eq!(is_chosen.len() * size, a.length, "each matrix needs a flag");
    let mut flags = DeviceArray::unset(&a.device, is_chosen.len())?;
    flags.write(0, is_chosen)?;
    let arguments =
        [flags.argument(), Count(size as u64), Count(flags.length as u64), a.argument()];
    // SAFETY: the list follows the kernel's signature, and the lengths agree.
    unsafe {
        run(&a.device, (&*entrywise::<T>(&a.device)?, "clear"), &arguments, [a.length, 1], None)
    }
}

/// Of the matrices from the entry `start` on. The rows and columns are those of the result.
pub fn transpose<T: Real>(
    a: &DeviceArray<T>,
    start: usize,
    [rows, columns, count]: [usize; 3],
) -> Result<DeviceArray<T>, Error> {
    let results = DeviceArray::unset(&a.device, count * rows * columns)?;
    assert!(start + results.length <= a.length, "the matrices must lie in their array");
    let [start, rows, columns, count] =
        [start, rows, columns, count].map(|number| Count(number as u64));
    let arguments = [a.argument(), start, rows, columns, count, results.argument()];
    // SAFETY: the list follows the kernel's signature, and both arrays have room.
    unsafe {
        run(
            &a.device,
            (&*entrywise::<T>(&a.device)?, "transpose"),
            &arguments,
            [results.length, 1],
            None,
        )?
    };
    Ok(results)
}

/// The inverses of matrices with up to [`WORK_GROUP`] rows, and the verdict on each.
pub fn invert<T: Real>(
    a: &DeviceArray<T>,
    rows: usize,
) -> Result<(DeviceArray<T>, Vec<Verdict>), Error> {
    let (device, count) = (&a.device, a.length / (rows * rows));
    // Sizes share a build, as long as that wastes little.
    let grain = if rows <= 16 { 4 } else { 8 };
    let side = rows.next_multiple_of(grain);
    let built = program::<T>(
        device,
        INVERSE,
        format!("-D SIDE={side} -D MOST_MATRICES={}", WORK_GROUP / (side - grain + 1)),
    )?;
    let widest = device.runner()?.widest_group(&built, "invert")?.min(WORK_GROUP);
    if widest < rows {
        let message = format!(
            "{} inverts matrices of at most {widest} rows, but these have {rows}",
            device.info().name
        );
        return Err(Error::new(ErrorKind::Device, message));
    }
    let group = (widest / rows * rows).next_multiple_of(WARP).min(widest);
    let (inverses, verdicts) = (
        DeviceArray::unset(device, count * rows * rows)?,
        DeviceArray::filled(device, count, u64::MAX)?,
    );
    let arguments =
        [a.argument(), small(rows), Count(count as u64), inverses.argument(), verdicts.argument()];
    // SAFETY: the list follows the kernel's signature, and each array holds `count` of its kind.
    unsafe {
        run(
            device,
            (&built, "invert"),
            &arguments,
            [count.div_ceil(group / rows) * group, side * side],
            Some(group),
        )?
    };
    let mut codes = vec![0; count];
    verdicts.read(0, &mut codes)?;
    let verdicts: Option<_> = codes.into_iter().map(Verdict::from_code).collect();
    Ok((inverses, verdicts.ok_or_else(|| device.unwritten())?))
}
