//! Hamiltonian chains on a device. The kernels are in `templates/tera/chains.cl.tera`.

use super::device::OpenClDevice;
use super::evaluator::{Evaluator, Input, Outputs, Target, Workload};
use super::launch::{AdoptArguments, Buffer, Launch, RecordArguments, layout};
use super::runner::{Built, Pending, ProgramSource};
use super::staging::{self, STAGE_NUMBERS, Stage};
use crate::Error;
use crate::backend::chains::{
    CAUTION_RANGE, ChainSet, ChainTarget, DIVERGENCE, Events, Motion, Snapshot, call,
};
use nalgebra::{DMatrix, DVector};
use std::ops::Range;
use std::sync::Arc;

static KERNELS: &str = envelope_macros::program_text!(chains);
const COURSE_COLUMNS: usize = 4;
const EVENT_COLUMNS: usize = 5;
/// One work item of `record` stores this many coefficients.
const RECORDED_AT_ONCE: usize = 4;
/// The CPU repeats the work of this many chains.
const CHECKED: usize = 32;
/// Their points must agree with the CPU's to this many standard deviations.
const AGREEMENT: f64 = 1e-6;

pub struct OpenClChains {
    device: Arc<OpenClDevice>,
    target: Arc<ChainTarget>,
    count: usize,
    program: Arc<Built>,
    evaluator: Evaluator,
    prior: Buffer<layout::PriorAxes>,
    frame: Buffer<layout::FrameRows>,
    points: Buffer<layout::Coordinates>,
    results: Buffer<layout::Results>,
    momenta: Buffer<layout::Momenta>,
    states: Buffer<layout::ChainStates>,
    courses: Buffer<layout::CourseColumns>,
    events: Buffer<layout::EventColumns>,
    calls: u32,
}

impl OpenClChains {
    pub fn new(
        device: &Arc<OpenClDevice>,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Self, Error> {
        let runner = device.runner()?;
        let (count, width) = points.shape();
        let options = format!(
            "-D DIVERGENCE={DIVERGENCE:e} -D CAUTION_RANGE={CAUTION_RANGE:e} -D CALL_PATH={} -D CALL_ACCEPTANCE={} \
             -D CALL_MOMENTUM={}",
            call::PATH,
            call::ACCEPTANCE,
            call::MOMENTUM
        );
        let workload = Workload {
            grid: None,
            usual_points: count as u64,
            most_points: count,
            outputs: Outputs::Gradients,
        };
        let prior = target
            .prior_slopes
            .iter()
            .zip(&target.precisions)
            .flat_map(|(&slope, &precision)| [slope, precision]);
        let chains = OpenClChains {
            device: device.clone(),
            count,
            program: device.build(ProgramSource::new(KERNELS, options), &[])?,
            evaluator: Evaluator::new(device, &target.model, workload)?,
            prior: runner.upload(&prior.collect::<Vec<_>>())?,
            frame: runner.upload(
                &[target.basis.transpose().as_slice(), target.centre.as_slice()].concat(),
            )?,
            points: runner.upload(points.as_slice())?,
            results: runner.buffer(count * (width + 1))?,
            momenta: runner.buffer(count * width)?,
            states: runner.buffer(count * (2 * width + 1))?,
            courses: runner.buffer(count * COURSE_COLUMNS)?,
            events: runner.buffer(count * EVENT_COLUMNS)?,
            calls: 0,
            target,
        };
        let mut pending = runner.pending();
        pending.fill(&chains.events, 0, count * EVENT_COLUMNS)?;
        chains.evaluate(&mut pending)?;
        let motion = Motion { steps: 1, angles: [0.0; 2], caution: 0.0, is_corrected: true };
        chains.launch(&mut pending, "adopt", (motion, 0), false)?;
        pending.wait()?;
        drop(pending);
        chains.take_events(1)?;
        chains.twin()?;
        Ok(chains)
    }

    fn width(&self) -> usize {
        self.target.centre.len()
    }

    fn launch(
        &self,
        pending: &mut Pending,
        kernel: &'static str,
        (motion, number): (Motion, u32),
        is_last: bool,
    ) -> Result<(), Error> {
        let arguments = AdoptArguments {
            count: self.count as u64,
            width: self.width() as u64,
            prior: self.prior.argument(),
            results: self.results.argument(),
            points: self.points.argument(),
            momenta: self.momenta.argument(),
            states: self.states.argument(),
            courses: self.courses.argument(),
            events: self.events.argument(),
            seed: self.target.seed,
            number,
            steps: motion.steps,
            least_angle: motion.angles[0],
            most_angle: motion.angles[1],
            caution: motion.caution,
            is_corrected: motion.is_corrected.into(),
            is_last: is_last.into(),
        };
        // SAFETY: all three kernels take these arguments, and `new` sized each buffer for all chains.
        unsafe {
            pending.launch_named(&self.program, kernel, &arguments.arguments(), 0..self.count, None)
        }
    }

    fn evaluate(&self, pending: &mut Pending) -> Result<(), Error> {
        let ChainTarget { model, monitor, .. } = &*self.target;
        let count = self.count;
        pending.mark_unwritten(&self.results, count * (self.width() + 1))?;
        let input = Input::Given { coordinates: self.points.argument(), first: 0, pitch: count };
        let target =
            Target { buffer: self.results.argument(), start: 0, point_step: 1, column_step: count };
        // SAFETY: `new` sized both buffers for all chains.
        unsafe { self.evaluator.run(model, input, count, target, monitor)? };
        pending.wait()
    }

    fn transition(&self, pending: &mut Pending, motion: Motion, number: u32) -> Result<(), Error> {
        self.launch(pending, "depart", (motion, number), false)?;
        (1..=motion.steps).try_for_each(|step| {
            self.evaluate(pending)?;
            self.launch(pending, "proceed", (motion, number), step == motion.steps)
        })
    }

    /// Sums and clears the counts, and checks that every chain took this many steps.
    fn take_events(&self, steps: u32) -> Result<Events, Error> {
        let runner = self.device.runner()?;
        let counts = runner.fetch(&self.events, 0..self.count * EVENT_COLUMNS)?;
        let mut pending = runner.pending();
        pending.fill(&self.events, 0, counts.len())?;
        pending.wait()?;
        if counts[..self.count].iter().any(|&taken| taken != steps) {
            return Err(self.device.unwritten());
        }
        let sum = |column: usize| {
            counts[column * self.count..][..self.count].iter().map(|&own| u64::from(own)).sum()
        };
        Ok(Events { usual: sum(1), accepted: sum(2), walls: sum(3), divergences: sum(4) })
    }

    /// Starts the first few chains on the CPU too, from their present points.
    fn twin(&self) -> Result<Box<dyn ChainSet>, Error> {
        let points = self.snapshot(CHECKED.min(self.count))?.points;
        let twin = self.device.host.clone().chain_set(self.target.clone(), &points)?;
        self.compare(&*twin, "the state of a chain").map(|()| twin)
    }

    /// A chain on a kink, or at the limit of its acceptance, may differ from its twin. So a few are excused.
    fn compare(&self, twin: &dyn ChainSet, what: &str) -> Result<(), Error> {
        let count = CHECKED.min(self.count);
        let got = self.snapshot(count)?;
        let expected = twin.snapshot(count)?;
        let is_near = |got: f64, expected: f64, allowed: f64| {
            (got - expected).abs() <= allowed * (1.0 + expected.abs())
        };
        let allowed = AGREEMENT + self.target.tolerance;
        let agrees = |&chain: &usize| {
            let rows = |of: &Snapshot| {
                of.points.row(chain).iter().chain(&of.kicks.row(chain)).copied().collect::<Vec<_>>()
            };
            let are_infinite =
                !got.values[chain].is_finite() && !expected.values[chain].is_finite();
            are_infinite
                || (is_near(got.values[chain], expected.values[chain], self.target.tolerance)
                    && rows(&got)
                        .into_iter()
                        .zip(rows(&expected))
                        .all(|(got, expected)| is_near(got, expected, allowed)))
        };
        self.device.require(4 * (0..count).filter(agrees).count() >= 3 * count, what)
    }

    /// Compares the first chain's last draw with its state.
    fn check_draw(&self, columns: &[&mut [f64]]) -> Result<(), Error> {
        let ChainTarget { centre, basis, .. } = &*self.target;
        let point = self.snapshot(1)?.points.transpose();
        let got = DVector::from_iterator(
            columns.len(),
            columns.iter().map(|column| column[column.len() - self.count]),
        );
        let errors = (got - centre - basis * &point).abs();
        let sizes = centre.abs() + basis.abs() * point.abs();
        self.device.require(
            errors.iter().zip(&sizes).all(|(error, size)| *error <= 1e-12 * size),
            "a chain's draw",
        )
    }
}

impl ChainSet for OpenClChains {
    /// While the device fills one stage with draws, the host empties the other.
    fn advance(
        &mut self,
        motion: Motion,
        first: u32,
        keeps: &[bool],
        columns: &mut [&mut [f64]],
    ) -> Result<Events, Error> {
        let runner = self.device.runner()?;
        let count = self.count;
        let width = self.width();
        let kept = keeps.iter().filter(|&&keeps| keeps).count();
        self.calls += 1;
        // The warm-up's many short calls are checked ever more rarely.
        let mut twin =
            (kept > 0 || self.calls.is_power_of_two()).then(|| self.twin()).transpose()?;
        let per_stage =
            (STAGE_NUMBERS.min(self.device.chunk_numbers()) / (count * width)).max(1).min(kept);
        let draws: Buffer<layout::KeptDraws> = runner.buffer(per_stage * count * width)?;
        let stage = || Stage::new(&self.device, per_stage * count * width);
        let [mut busy, mut idle] = [stage()?, stage()?];
        let mut waiting: Range<usize> = 0..0;
        let mut transitions = (first..).zip(keeps).peekable();
        let mut pending = runner.pending();
        while transitions.peek().is_some() || !waiting.is_empty() {
            let places = waiting.end..(waiting.end + per_stage * count).min(kept * count);
            let mut are_finite = true;
            rayon::in_place_scope(|scope| {
                if !waiting.is_empty() {
                    scope.spawn(|_| {
                        are_finite = staging::unload_columns(&idle, &waiting, columns.iter_mut())
                    });
                }
                pending.mark_unwritten(&draws, places.len() * width)?;
                let mut start = 0;
                for (number, &keeps) in transitions.by_ref() {
                    self.transition(&mut pending, motion, number)?;
                    if let Some(mut twin) = twin.take() {
                        twin.advance(motion, number, &[false], &mut [])?;
                        self.compare(&*twin, "a transition of a chain")?;
                    }
                    if !keeps {
                        continue;
                    }
                    let record = RecordArguments {
                        count: count as u64,
                        width: width as u64,
                        states: self.states.argument(),
                        frame: self.frame.argument(),
                        start: start as u64,
                        pitch: places.len() as u64,
                        draws: draws.argument(),
                    };
                    // SAFETY: `draws` has room for a whole stage.
                    unsafe {
                        pending.launch(
                            &self.program,
                            record,
                            0..count * width.div_ceil(RECORDED_AT_ONCE),
                        )?
                    };
                    start += count;
                    if start == places.len() {
                        break;
                    }
                }
                pending.wait()?;
                runner.read(&draws, 0, &mut busy[..places.len() * width])
            })?;
            if !are_finite {
                return Err(self.device.unwritten());
            }
            std::mem::swap(&mut busy, &mut idle);
            waiting = places;
        }
        let events = self.take_events(keeps.len() as u32 * (motion.steps + 1))?;
        if keeps.last() == Some(&true) {
            self.check_draw(columns)?;
        }
        Ok(events)
    }

    fn snapshot(&self, count: usize) -> Result<Snapshot, Error> {
        let runner = self.device.runner()?;
        let fetch = |columns: Range<usize>| -> Result<Vec<f64>, Error> {
            if count == self.count {
                return runner.fetch(&self.states, columns.start * count..columns.end * count);
            }
            let pieces = columns.map(|column| {
                runner.fetch(&self.states, column * self.count..column * self.count + count)
            });
            Ok(pieces.collect::<Result<Vec<_>, _>>()?.concat())
        };
        let width = self.width();
        Ok(Snapshot {
            points: DMatrix::from_vec(count, width, fetch(0..width)?),
            kicks: DMatrix::from_vec(count, width, fetch(width..2 * width)?),
            values: fetch(2 * width..2 * width + 1)?,
        })
    }
}
