//! Lays a row-wise envelope out for the kernels, and builds them.

use crate::Error;
use crate::backend::cells::MOST_TRIALS;
use crate::backend::cover::{Cover, EXAMINED_ROWS, SLACK_ROUNDING, call, field};
use crate::backend::opencl::device::OpenClDevice;
use crate::backend::opencl::launch::{Buffer, layout};
use crate::backend::opencl::runner::{Built, ProgramSource};
use std::sync::Arc;

static KERNELS: &str = envelope_macros::program_text!(rowwise);
/// A word holds the fates of this many candidates, in two bits each.
pub const WORD_FATES: usize = 16;
/// The numbers in the kernel's `Region` before its mean, padding included.
const REGION_HEADING: usize = 12;

pub struct CoverBuffers {
    pub records: Buffer<layout::RowRecords>,
    pub constants: Buffer<layout::Constants>,
    pub slots: Buffer<layout::Slots>,
    pub read_shares: Buffer<layout::ReadShares>,
    pub regions: Buffer<layout::Regions>,
    pub half_spaces: Buffer<layout::HalfSpaces>,
    pub precision: Buffer<layout::FirstPrecision>,
    pub frame: Buffer<layout::FrameRows>,
}

impl CoverBuffers {
    pub fn new(device: &OpenClDevice, cover: &Cover) -> Result<Self, Error> {
        let runner = device.runner()?;
        let axes = cover.table.axes;
        let mut regions = Vec::new();
        let mut half_spaces = Vec::new();
        for (region, &share) in cover.regions.iter().zip(&cover.shares) {
            let start = regions.len();
            regions.extend([share, region.inner, region.outer, region.floor, region.rate]);
            let counts = [
                usize::from(region.is_screened),
                half_spaces.len(),
                region.half_spaces.len(),
                region.group_rows,
            ];
            regions.extend(counts.map(|count| count as f64));
            regions.resize(start + REGION_HEADING, 0.0);
            regions.extend(&region.mean);
            regions.extend(&region.root);
            regions.extend(&region.covariance);
            half_spaces.extend_from_slice(&region.half_spaces);
        }
        let basis = cover.basis.transpose().resize_vertically(axes, 0.0);
        Ok(CoverBuffers {
            records: runner.upload(&cover.table.numbers)?,
            constants: runner.upload(&cover.model.constants.packed())?,
            slots: runner.upload(&cover.slots)?,
            read_shares: runner.upload(&cover.read_shares)?,
            regions: runner.upload(&regions)?,
            half_spaces: runner.upload(half_spaces.as_flattened())?,
            precision: runner.upload(cover.precision.clone().resize(axes, axes, 0.0).as_slice())?,
            frame: runner.upload(&[basis.as_slice(), cover.centre.as_slice()].concat())?,
        })
    }
}

/// The family's program, followed by the row-wise kernels.
pub fn program(device: &OpenClDevice, cover: &Cover) -> Result<Arc<Built>, Error> {
    let counts = [
        ("COEFFICIENTS", cover.centre.len()),
        ("AXES", cover.table.axes),
        ("RECORD_WIDTH", cover.table.width),
        ("HOISTED_WIDTH", cover.model.records.width - cover.centre.len() - 1),
        ("LEADING_ROWS", cover.model.prior_rows()),
        ("WORD_FATES", WORD_FATES),
        ("EXAMINED_ROWS", EXAMINED_ROWS),
        ("MOST_TRIALS", MOST_TRIALS),
        ("FIELD_ETA", field::ETA),
        ("FIELD_SPREAD", field::SPREAD),
        ("FIELD_HEIGHT", field::HEIGHT),
        ("FIELD_SLOPE", field::SLOPE),
        ("FIELD_CURVATURE", field::CURVATURE),
        ("FIELD_CAP", field::CAP),
        ("FIELD_QUIET", field::QUIET),
        ("FIELD_HOISTED", field::HOISTED),
        ("CALL_REGION", call::REGION as usize),
        ("CALL_ACCEPTANCE", call::ACCEPTANCE as usize),
        ("CALL_ROW", call::ROW as usize),
        ("CALL_DEPTH", call::DEPTH as usize),
        ("CALL_NOISE", call::NOISE as usize),
        ("CALL_READ", call::READ as usize),
    ];
    let counts = counts.map(|(name, count)| format!(" -D {name}={count}")).concat();
    let options = format!("-D ROWWISE -D SLACK_ROUNDING={SLACK_ROUNDING:e}{counts}");
    let facts = &cover.model.family.facts;
    device.build(ProgramSource { text: facts.program, appendix: KERNELS, options }, facts.shards)
}
