//! Launches the kernels of `templates/tera/algebra`. The engine has checked the operands' sizes.

use super::array::OpenClArray;
use super::device::OpenClDevice;
use super::launch::{
    AddScaledArguments, ClearArguments, InvertArguments, Launch, MultiplyArguments,
    TransposeArguments,
};
use super::runner::{Built, ProgramSource, UNWRITTEN, WORK_GROUP};
use crate::backend::arrays::{BatchShape, Extent, Inverses, Memory, Operand, Product};
use crate::backend::{Number, Regularity};
use crate::{Error, ErrorKind, Precision};
use envelope_macros::program_text;
use std::sync::Arc;

/// One work item takes a square of a product with this side.
const TILE_SIDE: usize = 4;
/// One work group of `multiply_large` takes a square with this side.
const LARGE_SIDE: usize = 72;
/// A launch has at most about this many multiply-adds, so that it ends long before a display's watchdog
/// would stop it.
const LAUNCH_WORK: usize = 1 << 33;
const MOST_ITEMS: usize = 1 << 26;
const WARP: usize = 32;

// A runner identifies a program by the address of its text, and only a static has a single address.
static PRODUCT: &str = program_text!(product);
static ENTRIES: &str = program_text!(entries);
static INVERSE: &str = program_text!(inverse);

/// How a kernel's work is divided.
struct Division {
    kernel: &'static str,
    items: usize,
    /// The approximate number of multiply-adds in each work item.
    work: usize,
    group: Option<usize>,
}

fn program(
    device: &OpenClDevice,
    precision: Precision,
    text: &'static str,
    options: String,
) -> Result<Arc<Built>, Error> {
    device.require_sound()?;
    let options = options + if precision == Precision::Single { " -D SINGLE" } else { "" };
    device.runner()?.program(&ProgramSource::new(text, options))
}

/// The kernels that take one entry for each work item.
pub fn entrywise(device: &OpenClDevice, precision: Precision) -> Result<Arc<Built>, Error> {
    program(device, precision, ENTRIES, String::new())
}

fn entry(precision: Precision, value: f64) -> Number {
    if precision == Precision::Single { Number::new(value as f32) } else { Number::new(value) }
}

/// # Safety
///
/// The kernel must take these arguments, and the arrays must be as large as they say.
unsafe fn run<'a>(
    device: &OpenClDevice,
    built: &Built,
    arguments: impl Launch<'a>,
    Division { kernel, items, work, group }: Division,
) -> Result<(), Error> {
    let arguments = arguments.arguments();
    let most =
        (LAUNCH_WORK / work).clamp(1, MOST_ITEMS).next_multiple_of(group.unwrap_or(WORK_GROUP));
    for first in (0..items).step_by(most) {
        let mut pending = device.runner()?.pending();
        let items = first..items.min(first + most);
        // SAFETY: the caller vouches for the arguments.
        unsafe { pending.launch_named(built, kernel, &arguments, items, group)? };
        pending.wait()?;
    }
    Ok(())
}

/// # Safety
///
/// The arrays must be as large as the arguments say.
unsafe fn run_entrywise<'a, A: Launch<'a>>(
    device: &OpenClDevice,
    arguments: A,
    shape: BatchShape,
) -> Result<(), Error> {
    let division =
        Division { kernel: A::KERNEL, items: shape.extent().length, work: 1, group: None };
    // SAFETY: the caller vouches for the arrays.
    unsafe { run(device, &*entrywise(device, shape.precision)?, arguments, division) }
}

pub fn multiply(
    device: &Arc<OpenClDevice>,
    Product { a, b, inner, sign, addend }: Product,
    shape: BatchShape,
) -> Result<OpenClArray, Error> {
    let BatchShape { precision, rows, columns, count } = shape;
    let results = OpenClArray::unset(device, shape.extent())?;
    let arguments = MultiplyArguments {
        a: OpenClArray::of(a.entries).argument(),
        a_step: a.step as u64,
        b: OpenClArray::of(b.entries).argument(),
        b_step: b.step as u64,
        addend: OpenClArray::of(addend.unwrap_or(a).entries).argument(),
        addend_step: addend.unwrap_or(a).step as u64,
        has_addend: addend.is_some().into(),
        sign: entry(precision, sign),
        rows: rows as u32,
        inner: inner as u32,
        columns: columns as u32,
        count: count as u64,
        results: results.argument(),
    };
    let options = format!("-D DOWN={TILE_SIDE} -D ACROSS={TILE_SIDE}");
    let built = program(device, precision, PRODUCT, options)?;
    let squares = |side: usize| rows.div_ceil(side) * columns.div_ceil(side);
    let is_large = 2 * shape.size() >= squares(LARGE_SIDE) * LARGE_SIDE * LARGE_SIDE
        && device.runner()?.widest_group(&built, "multiply_large")? >= WORK_GROUP;
    let division = if is_large {
        Division {
            kernel: "multiply_large",
            items: count * squares(LARGE_SIDE) * WORK_GROUP,
            work: inner * (LARGE_SIDE * LARGE_SIDE / WORK_GROUP),
            group: Some(WORK_GROUP),
        }
    } else {
        Division {
            kernel: MultiplyArguments::KERNEL,
            items: count * squares(TILE_SIDE),
            work: inner * TILE_SIDE * TILE_SIDE,
            group: None,
        }
    };
    // SAFETY: both kernels take these arguments, and the engine has checked the sizes.
    unsafe { run(device, &built, arguments, division)? };
    Ok(results)
}

pub fn add_scaled(
    device: &Arc<OpenClDevice>,
    [a, b]: [Operand; 2],
    scale: f64,
    shape: BatchShape,
) -> Result<OpenClArray, Error> {
    let results = OpenClArray::unset(device, shape.extent())?;
    let arguments = AddScaledArguments {
        a: OpenClArray::of(a.entries).argument(),
        a_step: a.step as u64,
        b: OpenClArray::of(b.entries).argument(),
        b_step: b.step as u64,
        scale: entry(shape.precision, scale),
        size: shape.size() as u64,
        count: shape.count as u64,
        results: results.argument(),
    };
    // SAFETY: the engine has checked the sizes.
    unsafe { run_entrywise(device, arguments, shape)? };
    Ok(results)
}

pub fn clear(
    device: &Arc<OpenClDevice>,
    a: &OpenClArray,
    flags: &[u8],
    shape: BatchShape,
) -> Result<(), Error> {
    assert_eq!(flags.len(), shape.count, "each matrix needs a flag");
    let mut is_chosen = OpenClArray::unset(device, Extent::of::<u8>(shape.count))?;
    is_chosen.write(0, flags)?;
    let arguments = ClearArguments {
        is_chosen: is_chosen.argument().serving(),
        size: shape.size() as u64,
        count: shape.count as u64,
        a: a.argument(),
    };
    // SAFETY: the engine has checked the sizes, and there is a flag for each matrix.
    unsafe { run_entrywise(device, arguments, shape) }
}

/// Transposes the matrices from the entry `start` on. The shape is that of the result.
pub fn transpose(
    device: &Arc<OpenClDevice>,
    a: &OpenClArray,
    start: usize,
    shape: BatchShape,
) -> Result<OpenClArray, Error> {
    let results = OpenClArray::unset(device, shape.extent())?;
    let end = Extent::of_reals(shape.precision, start + shape.extent().length);
    assert!(end.bytes() <= a.bytes(), "the matrices must lie in their array");
    let arguments = TransposeArguments {
        a: a.argument(),
        start: start as u64,
        rows: shape.rows as u64,
        columns: shape.columns as u64,
        count: shape.count as u64,
        results: results.argument(),
    };
    // SAFETY: the assertion checked the source's size, and the results were allocated for this shape.
    unsafe { run_entrywise(device, arguments, shape)? };
    Ok(results)
}

/// Inverts matrices of up to [`WORK_GROUP`] rows.
pub fn invert(
    device: &Arc<OpenClDevice>,
    a: &OpenClArray,
    shape: BatchShape,
) -> Result<Inverses, Error> {
    let BatchShape { precision, rows, count, .. } = shape;
    // Sizes are rounded up a little, so that several of them share one built program.
    let grain = if rows <= 16 { 4 } else { 8 };
    let side = rows.next_multiple_of(grain);
    let options = format!("-D SIDE={side} -D MOST_MATRICES={}", WORK_GROUP / (side - grain + 1));
    let built = program(device, precision, INVERSE, options)?;
    let kernel = InvertArguments::KERNEL;
    let widest = device.runner()?.widest_group(&built, kernel)?.min(WORK_GROUP);
    if widest < rows {
        let name = &device.properties().name;
        let message =
            format!("{name} inverts matrices of at most {widest} rows, but these have {rows}");
        return Err(Error::new(ErrorKind::Device, message));
    }
    let group = (widest / rows * rows).next_multiple_of(WARP).min(widest);
    let inverses = OpenClArray::unset(device, shape.extent())?;
    let flags = OpenClArray::filled(device, Extent::of::<u8>(count), UNWRITTEN)?;
    let arguments = InvertArguments {
        matrices: a.argument(),
        n: rows as u32,
        count: count as u64,
        inverses: inverses.argument(),
        regularities: flags.argument().serving(),
    };
    let items = count.div_ceil(group / rows) * group;
    let division = Division { kernel, items, work: side * side, group: Some(group) };
    // SAFETY: the arrays hold `count` matrices, `count` inverses and `count` flags.
    unsafe { run(device, &built, arguments, division)? };
    let mut codes = vec![0; count];
    flags.read(0, &mut codes)?;
    let regularities: Option<_> = codes.into_iter().map(Regularity::from_code).collect();
    Ok((Box::new(inverses), regularities.ok_or_else(|| device.unwritten())?))
}
