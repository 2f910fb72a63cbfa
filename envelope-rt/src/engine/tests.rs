//! The engine against a back end that implements only what the traits require.

use super::handle::Engine;
use crate::backend::{Backend, Device, Host, Job, JobRequest, Monitor, Pace};
use crate::{Data, Error, ErrorKind, Grid, Model, Prior, Sampler, families};
use nalgebra::{DMatrix, DVector};
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

/// The points in each of a toy's rounds.
const ROUND: usize = 100;

/// It borrows the host's arithmetic, and fails for good after some rounds.
struct Toy {
    name: &'static str,
    host: Arc<dyn Host>,
    rounds_left: AtomicIsize,
}

struct ToyJob<'a>(Arc<Toy>, JobRequest<'a>);

impl Device for Toy {
    fn backend(&self) -> Backend {
        Backend::OpenCl
    }

    fn name(&self) -> String {
        self.name.to_owned()
    }

    fn chunk_numbers(&self) -> usize {
        1 << 16
    }

    fn job<'a>(self: Arc<Self>, request: JobRequest<'a>) -> Result<Box<dyn Job + 'a>, Error> {
        Ok(Box::new(ToyJob(self, request)))
    }
}

impl Job for ToyJob<'_> {
    fn pace(&self) -> Pace {
        Pace::on_threads(self.1.model).at_most(ROUND)
    }

    fn run(
        &mut self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let ToyJob(toy, JobRequest { model, source, order, .. }) = self;
        if toy.rounds_left.fetch_sub(1, Relaxed) <= 0 {
            columns.iter_mut().for_each(|column| column.fill(1.0));
            return Err(Error::new(ErrorKind::Device, format!("{} broke", toy.name)));
        }
        let coordinate = |j: usize, k: usize| source.point(first + j as u64)[k];
        let points = DMatrix::from_fn(columns[0].len(), model.coefficients, coordinate);
        let results = toy.host.at_points(model, &points, *order, monitor);
        for (column, results) in columns.iter_mut().zip(results.column_iter()) {
            column.copy_from_slice(results.as_slice());
        }
        Ok(false)
    }
}

/// An engine on toys of these names, each of which lasts for that many rounds.
fn engine(toys: &[(&'static str, isize)], falls_back: bool) -> Engine {
    let cpu = Engine::cpu();
    let toy = |&(name, rounds): &(_, isize)| {
        Arc::new(Toy { name, host: cpu.host.clone(), rounds_left: rounds.into() }) as _
    };
    Engine { devices: toys.iter().map(toy).collect(), falls_back, ..cpu }
}

/// One count of 3 under a standard normal prior, so `f(b) = b²/2 + exp(b) - 3b + ln 6`.
fn model() -> Model {
    let data = Data::new(DMatrix::identity(1, 1), DVector::repeat(1, 3.0));
    let prior = Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1)).unwrap();
    Model::new(families::PoissonLog, data, prior).unwrap()
}

fn grid() -> Grid {
    Grid::product(vec![(0..1000).map(|i| f64::from(i) / 500.0 - 1.0).collect()]).unwrap()
}

#[test]
fn a_job_goes_on_without_each_device_that_fails() {
    for (toys, device, reason, device_points) in [
        (&[("a", 99)][..], "a", "it was asked for", 1000),
        (&[("a", 3)], "threads", "a broke", 300),
        (&[("a", 1), ("b", 99)], "b", "a broke", 1000),
        (&[("a", 2), ("b", 2)], "threads", "b broke; and a broke", 400),
    ] {
        let grid = grid();
        let out = engine(toys, true).evaluate(&model(), &grid).unwrap();
        for (b, f) in grid.axes[0].iter().zip(out.values()) {
            let expected = 0.5 * b * b + b.exp() - 3.0 * b + 6_f64.ln();
            assert!((f - expected).abs() < 1e-13, "{toys:?} at {b}");
        }
        let report = out.report();
        assert!(report.device().ends_with(device), "{report}");
        assert_eq!((report.reason(), report.device_points()), (reason, device_points));
    }
}

#[test]
fn an_engine_that_may_not_fall_back_returns_the_failure() {
    let error = engine(&[("a", 3)], false).evaluate(&model(), &grid()).unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::Device, "a broke"));
    let error = engine(&[("a", 3)], false).array(&[1_u8]).unwrap_err();
    assert_eq!(error.to_string(), "a cannot hold arrays");
}

#[test]
fn the_host_takes_the_work_that_a_back_end_does_not_implement() {
    let engine = engine(&[("a", 99)], true);
    let draw = |engine: &Engine| Sampler::new(100).seed(1).run(engine, &model()).unwrap();
    let posterior = draw(&engine);
    assert_eq!(posterior.report().reason(), "a cannot hold an envelope's cells");
    assert_eq!(posterior.draws(), draw(&Engine::cpu()).draws());
    assert_eq!(engine.array(&[1_u8]).unwrap().backend(), Backend::Cpu);
}
