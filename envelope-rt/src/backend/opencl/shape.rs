//! Which kernel a model gets on a device, and how its rows and a job's points are cut up for it.
//! Every choice depends on counts rather than on timings, so that results are reproducible.

use super::device::OpenClDevice;
use super::runner::WORK_GROUP;
use crate::backend::results::triangle;
use crate::backend::{Products, Split};
use crate::{Error, Grid, Model};
use std::ops::Range;

/// The kernels take rows, and the tensor kernel also coefficients, in blocks of this many.
pub const BLOCK: usize = 8;
const WARP: usize = 32;
/// One warp can hold two stacks of points with up to this many coefficients. Wider models take a team of
/// four warps.
const WARP_COEFFICIENTS: usize = 32;
const WIDEST_TENSOR: usize = 512;
/// One work item goes through a part's rows by itself, so their number bounds the shortest launch.
const MOST_PART_ROWS: usize = 1 << 16;
const FEWEST_PART_ROWS: usize = 256;
const MOST_SLICE_NUMBERS: usize = 1 << 25;
/// Rows are cut into parts until each compute unit has this many work items.
const ITEMS_PER_UNIT: usize = 4096;
/// A likelihood of more operations than this needs many registers.
const LONG_CODE: usize = 120;
/// A warp's registers hold the sums for this many entries of its points' Hessians.
const WARP_ENTRIES: usize = 14 * BLOCK;
/// A work item's registers hold a square of a Hessian's entries with at most this side.
const LONGEST_SIDE: usize = 7;
/// The registers for a joint model of up to so many coefficients, on the cards for which this was measured. Left to
/// itself, the compiler takes all that a rare branch could use, and too few work groups then fit.
const JOINT_REGISTERS: [(usize, usize); 2] = [(16, 96), (24, 128)];
const MOST_LOWS: usize = 4096;
/// With at most this many coefficients, a matrix product costs less than reading tables.
const FEW_COEFFICIENTS: usize = 4;
const FEWEST_FACTORS: usize = 32;

#[derive(Clone, Copy)]
pub struct Shape {
    pub products: Products,
    coefficients: usize,
    rows: usize,
    /// How many of those belong to the prior. They come first, in slices of their own.
    pub prior_rows: usize,
    units: usize,
    is_long: bool,
    /// The most registers that a joint model's kernel should have, if it should be limited.
    joint_registers: Option<usize>,
    /// The rows in one set of buffers, and so in one launch.
    pub slice_rows: usize,
}

impl Shape {
    pub fn new(device: &OpenClDevice, model: &Model) -> Result<Self, Error> {
        let products = if model.coefficients <= WIDEST_TENSOR && model.joint.is_none() {
            device.products()?
        } else {
            Products::Portable
        };
        let is_long = !model.is_quick() && model.family.code.operations > LONG_CODE;
        let units = device.properties().compute_units.clamp(1, 1024) as usize;
        let is_limited =
            model.joint.is_some() && device.properties().has_tensor_cores() && !device.is_single();
        let limit =
            JOINT_REGISTERS.iter().find(|&&(width, _)| is_limited && model.coefficients <= width);
        let mut shape = Shape {
            products,
            coefficients: model.coefficients,
            rows: model.active_rows(),
            prior_rows: model.prior_rows(),
            units,
            is_long,
            joint_registers: limit.map(|&(_, registers)| registers),
            slice_rows: 0,
        };
        let numbers = device.runner()?.most_numbers().min(MOST_SLICE_NUMBERS);
        let width = model.widest_record.max(shape.design_width());
        shape.slice_rows = ((numbers / width).saturating_sub(shape.padded(0)) / BLOCK * BLOCK)
            .clamp(BLOCK, MOST_PART_ROWS * units.div_ceil(2));
        Ok(shape)
    }

    pub fn is_tensor(self) -> bool {
        self.products != Products::Portable
    }

    fn team(self) -> usize {
        if self.coefficients > WARP_COEFFICIENTS { WORK_GROUP / WARP } else { 1 }
    }

    /// The design's columns, padding included.
    pub fn design_width(self) -> usize {
        if self.is_tensor() {
            self.coefficients.next_multiple_of(BLOCK * self.team())
        } else {
            self.coefficients
        }
    }

    /// The rows that a slice has room for. A team's last round may start at the last block.
    pub fn padded(self, rows: usize) -> usize {
        rows.next_multiple_of(BLOCK) + if self.is_tensor() { (self.team() - 1) * BLOCK } else { 0 }
    }

    /// Where an entry of the design lies in its slice. The template's `IN_PANELS` and `IN_BLOCK` agree.
    pub fn place(self, row: usize, k: usize) -> usize {
        if !self.is_tensor() {
            return in_panels(row, k, self.coefficients);
        }
        let block = row / BLOCK * self.design_width() / BLOCK + k / BLOCK;
        let row = row % BLOCK;
        let k = k % BLOCK;
        block * BLOCK * BLOCK + row / 2 * 16 + ((row % 2 * 2 + k / 4) ^ (row / 2)) * 4 + k % 4
    }

    /// The rows of each slice. There is always at least one slice.
    pub fn slices(self) -> impl Iterator<Item = Range<usize>> + Clone {
        let cut = move |end: usize| move |first: usize| first..end.min(first + self.slice_rows);
        let of_prior = (0..self.prior_rows).step_by(self.slice_rows).map(cut(self.prior_rows));
        of_prior
            .chain((self.prior_rows..self.rows.max(1)).step_by(self.slice_rows).map(cut(self.rows)))
    }

    /// Chooses the tiling for launches of about this many points.
    pub fn tiling(self, points: u64) -> Tiling {
        // A second stack of points halves the loads of the design, if there are registers to spare.
        let is_light = !self.is_long && self.design_width() / self.team() <= WARP_COEFFICIENTS;
        let stacks = if is_light && points > 16 { 2 } else { 1 };
        self.cut(points, stacks, self.team(), None)
    }

    pub fn hessian_tiling(self, points: u64) -> Tiling {
        let passes = match self.is_tensor() {
            true => triangle(self.coefficients).div_ceil(WARP_ENTRIES),
            false => triangle(self.coefficients.div_ceil(self.side())),
        };
        self.cut(points, 1, 1, Some(passes))
    }

    /// The side of the squares into which the portable kernel cuts a Hessian.
    fn side(self) -> usize {
        self.coefficients.div_ceil(self.coefficients.div_ceil(LONGEST_SIDE))
    }

    fn cut(self, points: u64, stacks: usize, warps: usize, passes: Option<usize>) -> Tiling {
        let (tile_points, tile_items, warps) = match self.is_tensor() {
            true => (16 * stacks, WARP * warps, warps),
            false => (WORK_GROUP, WORK_GROUP, 1),
        };
        let items = points
            .max(1)
            .div_ceil(tile_points as u64)
            .saturating_mul((tile_items * passes.unwrap_or(1)) as u64);
        // Fewer teams than warps fit on a unit, and the partial sums of teams and Hessians are wide.
        let wanted = self.units * ITEMS_PER_UNIT / if passes.is_some() { 4 } else { warps };
        let parts = (wanted as u64).div_ceil(items) as usize;
        let longest = self.rows.clamp(1, self.slice_rows);
        let parts = parts.min(longest / FEWEST_PART_ROWS).max(longest.div_ceil(MOST_PART_ROWS));
        let part_rows = longest.div_ceil(parts).next_multiple_of(BLOCK);
        Tiling { shape: self, stacks, passes, tile_points, tile_items, part_rows }
    }

    /// How many of a grid's factors have tables that fit in this many numbers.
    pub fn factors_in(self, numbers: usize) -> usize {
        numbers / (2 * self.rows.max(1).next_multiple_of(BLOCK)).max(self.coefficients)
    }

    /// Chooses the split of a grid that makes its tables smallest, if the tables are worthwhile and fit.
    pub fn split(self, grid: &Grid, numbers: usize) -> Option<Split> {
        let most = MOST_LOWS.min(self.factors_in(numbers).saturating_sub(4 * FEWEST_FACTORS));
        let pays = |split: &Split| {
            (FEWEST_FACTORS..=most).contains(&split.lows) && split.highs >= FEWEST_FACTORS as u64
        };
        let is_possible = self.is_tensor()
            && self.rows <= self.slice_rows
            && self.prior_rows == 0
            && self.coefficients > FEW_COEFFICIENTS;
        let splits = grid.splits().filter(|split| is_possible && pays(split));
        splits.min_by_key(|split| split.highs.saturating_add(split.lows as u64))
    }
}

pub fn in_panels(row: usize, column: usize, width: usize) -> usize {
    (row / BLOCK * width + column) * BLOCK + row % BLOCK
}

/// A tile of points and a part of the rows go to one work group, or to one team of warps.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub shape: Shape,
    stacks: usize,
    /// The number of passes that each tile makes over the rows, if it computes Hessians.
    passes: Option<usize>,
    tile_points: usize,
    tile_items: usize,
    pub part_rows: usize,
}

impl Tiling {
    pub fn parts_in(self, rows: usize) -> usize {
        rows.div_ceil(self.part_rows).max(1)
    }

    pub fn parts(self) -> usize {
        self.shape.slices().map(|rows| self.parts_in(rows.len())).sum()
    }

    /// The points that keep every compute unit busy once.
    pub fn wave(self) -> usize {
        let parts = self.parts_in(self.shape.rows.min(self.shape.slice_rows));
        self.shape.units * WORK_GROUP / parts / self.passes.unwrap_or(1)
    }

    /// The high factors of a launch are padded to a multiple of this.
    pub fn high_grain(self) -> usize {
        4 * self.tile_points / BLOCK
    }

    /// Returns the kernel's argument `tiles`, and the number of work items for one part of the rows.
    pub fn launch(self, points: usize) -> (usize, usize) {
        let tiles = points.div_ceil(self.tile_points);
        (
            if self.shape.is_tensor() { tiles } else { tiles * self.tile_items },
            tiles * self.tile_items * self.passes.unwrap_or(1),
        )
    }

    /// The size of work group that the kernel needs, if it needs a certain one.
    pub fn group(self) -> Option<usize> {
        match self.shape.products {
            Products::Portable => None,
            Products::TensorCores(_) => Some(WORK_GROUP),
            Products::Emulated => Some(self.tile_items),
        }
    }

    /// The further options of the quick form.
    pub fn quick_options(self) -> &'static str {
        // Limiting the kernel to 128 registers makes room for a fourth work group on each compute unit.
        let is_lean = matches!(self.shape.products, Products::TensorCores(_))
            && self.shape.coefficients <= 2 * BLOCK;
        if is_lean { " -D QUICK -cl-nv-maxrregcount=128" } else { " -D QUICK" }
    }

    pub fn options(self) -> String {
        let tensor = format!(" -D TEAM={} -D STACKS={}", self.shape.team(), self.stacks);
        let hessians = |passes| format!(" -D PASSES={passes} -D SIDE={}", self.shape.side());
        let options = match self.shape.products {
            Products::Portable => String::new(),
            Products::TensorCores(instruction) => tensor + &instruction.option(),
            // PoCL's optimiser takes minutes over so many barriers, or crashes.
            Products::Emulated => tensor + " -cl-opt-disable",
        };
        let limit =
            || self.shape.joint_registers.map(|most| format!(" -cl-nv-maxrregcount={most}"));
        options + &self.passes.map(hessians).or_else(limit).unwrap_or_default()
    }
}
