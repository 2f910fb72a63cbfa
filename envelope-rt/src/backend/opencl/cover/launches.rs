//! Launches the row-wise kernels, and repeats a little of each launch on the CPU.

use super::upload::{self, CoverBuffers, WORD_FATES};
use crate::Error;
use crate::backend::cover::{CandidateTests, Cover, EXAMINED_ROWS, Fate, Finding};
use crate::backend::opencl::device::OpenClDevice;
use crate::backend::opencl::launch::{Buffer, Launch, ScreenArguments, layout};
use crate::backend::opencl::runner::{Built, WORK_GROUP, is_unwritten};
use crate::backend::opencl::staging::{self, STAGE_NUMBERS, Stage};
use crate::backend::opencl::verify;
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// The CPU repeats the screening of this many neighbouring candidates.
const WINDOW: u64 = 64;
/// Slacks and coefficients must agree with the CPU's to this share of their scale.
const AGREEMENT: f64 = 1e-8;
const FATES: [Fate; 4] = [Fate::Rejected, Fate::Accepted, Fate::Pending, Fate::Refuting];

pub struct OpenClCover {
    device: Arc<OpenClDevice>,
    cover: Arc<Cover>,
    twin: Box<dyn CandidateTests>,
    program: Arc<Built>,
    buffers: CoverBuffers,
    /// The elements that each of the buffers below has room for.
    room: usize,
    candidates: Buffer<layout::CandidateNumbers>,
    fates: Buffer<layout::Fates>,
    results: Buffer<layout::Results>,
}

impl OpenClCover {
    pub fn new(device: &Arc<OpenClDevice>, cover: Arc<Cover>) -> Result<Self, Error> {
        let runner = device.runner()?;
        let one_candidate = cover.centre.len().max(2 * parts(&cover));
        let room = STAGE_NUMBERS.min(device.chunk_numbers()).max(one_candidate);
        Ok(OpenClCover {
            device: device.clone(),
            twin: device.host.clone().candidate_tests(cover.clone())?,
            program: upload::program(device, &cover)?,
            buffers: CoverBuffers::new(device, &cover)?,
            room,
            candidates: runner.buffer(room)?,
            fates: runner.buffer(room)?,
            results: runner.buffer(room)?,
            cover,
        })
    }

    /// Runs a kernel to its end, on `count` candidates.
    ///
    /// # Safety
    ///
    /// The buffers must have room for the candidates' numbers and for all that the kernel stores.
    unsafe fn launch(
        &self,
        kernel: &'static str,
        (pass, first, count): (u32, u64, usize),
        items: usize,
    ) -> Result<(), Error> {
        let OpenClCover { cover, buffers, .. } = self;
        let arguments = ScreenArguments {
            records: buffers.records.argument(),
            rows: cover.table.rows as u64,
            constants: buffers.constants.argument(),
            slots: buffers.slots.argument(),
            slot_count: cover.slots.len() as u64,
            read_shares: buffers.read_shares.argument(),
            most_reads: cover.read_shares.len() as u64,
            regions: buffers.regions.argument(),
            region_count: cover.regions.len() as u64,
            half_spaces: buffers.half_spaces.argument(),
            precision: buffers.precision.argument(),
            frame: buffers.frame.argument(),
            quiet_radius: cover.quiet_radius,
            audit_period: cover.audit_period,
            tolerance: cover.tolerance,
            seed: cover.seed,
            pass: pass.into(),
            first,
            candidates: self.candidates.argument(),
            count: count as u64,
            fates: self.fates.argument(),
            results: self.results.argument(),
        };
        let mut pending = self.device.runner()?.pending();
        // SAFETY: all three kernels take these arguments, and the caller vouches for the buffers.
        unsafe {
            pending.launch_named(&self.program, kernel, &arguments.arguments(), 0..items, None)?
        };
        pending.wait()?;
        cover.monitor.poll()
    }

    /// Runs a kernel that has `items` work items for each candidate, and fetches its results.
    fn fill(
        &self,
        kernel: &'static str,
        (pass, candidates): (u32, &[u64]),
        items: usize,
        results: &mut [f64],
    ) -> Result<(), Error> {
        assert!(results.len() <= self.room && candidates.len() <= results.len());
        let runner = self.device.runner()?;
        runner.write(&self.candidates, 0, candidates)?;
        runner.mark_unwritten(&self.results, results.len())?;
        // SAFETY: the callers size `results` for all that their kernel stores.
        unsafe { self.launch(kernel, (pass, 0, candidates.len()), items * candidates.len())? };
        runner.read(&self.results, 0, results)
    }

    /// Repeats the screening around one survivor. A refuting one is chosen if there is any, so that a faulty
    /// device cannot refute a true claim of log-concavity.
    fn check_fates(
        &mut self,
        pass: u32,
        candidates: Range<u64>,
        survivors: &[(u64, Fate)],
    ) -> Result<(), Error> {
        let refuting = survivors.iter().find(|(_, fate)| *fate == Fate::Refuting);
        let scattered =
            verify::sample(survivors.len(), candidates.start).first().map(|&i| &survivors[i]);
        let middle = refuting.or(scattered).map_or(candidates.start, |(candidate, _)| *candidate);
        let start = middle.saturating_sub(WINDOW / 2).max(candidates.start);
        let window = start..candidates.end.min(start + WINDOW);
        let expected = self.twin.screen(pass, window.clone())?;
        let before = |end: u64| survivors.partition_point(|(candidate, _)| *candidate < end);
        let got = &survivors[before(window.start)..before(window.end)];
        let missing = |of: &[(u64, Fate)], from: &[(u64, Fate)]| {
            of.iter().filter(|survivor| !from.contains(survivor)).count()
        };
        // Where `f` has much rounding error, a read can go either way.
        let excused = (2.0 * WINDOW as f64 * self.cover.tolerance.sqrt()) as usize;
        let agrees = missing(got, &expected) + missing(&expected, got) <= excused
            && refuting.is_none_or(|refuting| expected.contains(refuting));
        self.device.require(agrees, "the fate of a candidate")
    }

    fn check_findings(
        &mut self,
        pass: u32,
        candidates: &[u64],
        findings: &[Finding],
    ) -> Result<(), Error> {
        let tolerance = self.cover.tolerance;
        let is_refuting = |finding: &Finding| {
            finding.holders.is_nan() || (finding.holders > 0.0 && finding.slack < -tolerance)
        };
        let mut chosen = verify::sample(candidates.len(), candidates[0]);
        chosen.extend(findings.iter().position(is_refuting));
        let repeated: Vec<u64> = chosen.iter().map(|&index| candidates[index]).collect();
        let agrees = |(&index, expected): (&usize, Finding)| {
            let Finding { slack, holders } = findings[index];
            let allowed = tolerance + AGREEMENT * slack.abs().min(expected.slack.abs());
            (slack == expected.slack || (slack - expected.slack).abs() <= allowed)
                && (holders == expected.holders || (holders.is_nan() && expected.holders.is_nan()))
        };
        let expected = self.twin.examine(pass, &repeated)?;
        self.device.require(chosen.iter().zip(expected).all(agrees), "the slack of a candidate")
    }

    fn check_points(&mut self, pass: u32, candidates: &[u64], got: &[f64]) -> Result<(), Error> {
        let chosen = verify::sample(candidates.len(), candidates[0]);
        let repeated: Vec<u64> = chosen.iter().map(|&index| candidates[index]).collect();
        let mut expected = vec![0.0; chosen.len() * self.cover.centre.len()];
        let mut columns: Vec<_> = expected.chunks_mut(chosen.len()).collect();
        self.twin.locate(pass, &repeated, &mut columns)?;
        let agrees = columns.iter().zip(got.chunks(candidates.len())).enumerate().all(
            |(k, (expected, got))| {
                let spread = self.cover.basis.row(k).abs().sum();
                chosen.iter().zip(&**expected).all(|(&index, expected)| {
                    (got[index] - expected).abs()
                        <= AGREEMENT * spread + 1e3 * f64::EPSILON * expected.abs()
                })
            },
        );
        self.device.require(agrees, "an accepted point")
    }
}

/// The parts into which an examination cuts the rows.
fn parts(cover: &Cover) -> usize {
    cover.table.rows.div_ceil(EXAMINED_ROWS).max(1)
}

impl CandidateTests for OpenClCover {
    fn wave(&self) -> usize {
        self.device.properties().compute_units.clamp(1, 1024) as usize * WORK_GROUP * WORD_FATES
    }

    fn screen(&mut self, pass: u32, candidates: Range<u64>) -> Result<Vec<(u64, Fate)>, Error> {
        let mut survivors = Vec::new();
        for first in candidates.clone().step_by(self.room * WORD_FATES) {
            let count = (self.room * WORD_FATES).min((candidates.end - first) as usize);
            let length = count.div_ceil(WORD_FATES);
            let runner = self.device.runner()?;
            runner.mark_unwritten(&self.fates, length)?;
            // SAFETY: there is room for a word for each work item.
            unsafe { self.launch("screen", (pass, first, count), length)? };
            let words = runner.fetch(&self.fates, 0..length)?;
            let unpacked = words.par_iter().enumerate().flat_map_iter(|(index, &word)| {
                let start = first + (index * WORD_FATES) as u64;
                let mut rest = word;
                std::iter::from_fn(move || {
                    let place = (rest != 0).then(|| rest.trailing_zeros() / 2)?;
                    rest &= !(3 << (2 * place));
                    Some((start + u64::from(place), FATES[(word >> (2 * place)) as usize % 4]))
                })
            });
            survivors.par_extend(unpacked);
        }
        // A word that was never written reads as refuting candidates, which the CPU does not confirm.
        self.check_fates(pass, candidates, &survivors).map(|()| survivors)
    }

    fn examine(&mut self, pass: u32, candidates: &[u64]) -> Result<Vec<Finding>, Error> {
        let parts = parts(&self.cover);
        let mut findings = Vec::with_capacity(candidates.len());
        let device = self.device.clone();
        for candidates in candidates.chunks(self.room / (2 * parts)) {
            let numbers = 2 * parts * candidates.len();
            let mut stage = Stage::new(&device, numbers)?;
            self.fill("examine", (pass, candidates), parts, &mut stage[..numbers])?;
            if stage[..numbers].iter().any(|&number| is_unwritten(number)) {
                return Err(device.unwritten());
            }
            let pairs = stage[..numbers].as_chunks().0;
            findings.extend((0..candidates.len()).map(|index| {
                let own = pairs[index..].iter().step_by(candidates.len());
                own.fold(Finding::default(), |sum, &[slack, holders]| {
                    sum.plus(Finding { slack, holders })
                })
            }));
        }
        if !candidates.is_empty() {
            self.check_findings(pass, candidates, &findings)?;
        }
        Ok(findings)
    }

    fn locate(
        &mut self,
        pass: u32,
        candidates: &[u64],
        columns: &mut [&mut [f64]],
    ) -> Result<(), Error> {
        let most = self.room / columns.len();
        let device = self.device.clone();
        staging::touch_pages(columns);
        for (first, candidates) in (0..).step_by(most).zip(candidates.chunks(most)) {
            let numbers = candidates.len() * columns.len();
            let mut stage = Stage::new(&device, numbers)?;
            let stage = &mut stage[..numbers];
            self.fill("locate", (pass, candidates), 1, stage)?;
            if !staging::unload_columns(
                stage,
                &(first..first + candidates.len()),
                columns.iter_mut(),
            ) {
                return Err(device.unwritten());
            }
            self.check_points(pass, candidates, stage)?;
        }
        Ok(())
    }
}
