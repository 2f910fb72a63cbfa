//! Sizes at every edge, threads that share an engine, and devices that share a job.

use super::{assert_right, on_grid, problem, reference, scattered, square};
use envelope_rt::families::GaussianIdentity;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Engine, Envelope, Model, Sampler};
use envelope_tests::{assert_none, back_ends, engines, etas, likelihood, opencl, responses};
use std::panic::{RefUnwindSafe, UnwindSafe};

fn around(edges: &[usize]) -> impl Iterator<Item = usize> {
    [0, 1, 2].into_iter().chain(edges.iter().flat_map(|edge| [edge - 1, *edge, edge + 1]))
}

#[test]
fn points_and_rows_around_every_tile_edge() {
    for engine in engines() {
        // The numbers of points lie around the sizes of vectors, tiles and work groups. The numbers of
        // rows lie around one block on the CPU, and around one and two tiles on a device.
        let points = around(&[4, 8, 16, 32, 128, 256]).map(|points| (3, points));
        for (rows, count) in points.chain(around(&[4, 64, 170, 340]).skip(1).map(|rows| (rows, 33)))
        {
            let problem = problem(rows);
            let points = scattered(count);
            let out = engine.evaluate(&problem.model, &points).unwrap();
            assert_eq!(out.gradients().shape(), (count, 2));
            assert_right(&problem, &out, 1000, |j| [points[(j, 0)], points[(j, 1)]]);
        }
    }
}

#[test]
fn rows_around_the_edge_of_a_launch() {
    let Some(engine) = opencl() else { return };
    for rows in [65_535, 65_536, 65_537, 131_073] {
        let problem = problem(rows);
        let points = scattered(3);
        let out = engine.evaluate(&problem.model, &points).unwrap();
        assert_right(&problem, &out, 1, |j| [points[(j, 0)], points[(j, 1)]]);
    }
    let model = problem(65_600).model;
    let sampler = Sampler::new(20).seed(1);
    let [here, there] = [Engine::cpu(), engine].map(|engine| sampler.run(&engine, &model).unwrap());
    assert!(
        (here.draws() - there.draws()).amax() < 1e-9
            && (here.log_evidence() - there.log_evidence()).abs() < 1e-7
    );
}

#[test]
fn a_gradient_of_zero_is_no_failure() {
    let model = likelihood(GaussianIdentity::new(1.0).unwrap(), responses(&[-1.0, 1.0]));
    for engine in back_ends() {
        assert_eq!(
            *engine.evaluate(&model, &etas(&[0.0; 300])).unwrap().gradients(),
            DMatrix::zeros(300, 1)
        );
    }
}

#[test]
fn sixteen_threads_share_an_engine_and_a_model() {
    fn is_shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    fn is_sendable<T: Send + Sync>() {}
    let _ = (is_shareable::<Engine>, is_shareable::<Model>, is_sendable::<Envelope>);
    for engine in back_ends() {
        let shared = problem(30).model;
        let draws =
            |seed| Sampler::new(200).seed(seed).run(&engine, &shared).unwrap().draws().clone();
        let work = |thread: usize| {
            let own = problem(10 + thread);
            for call in 0..20 {
                let points = scattered(1 + 7 * thread + call);
                for (model, problem) in [(&own.model, &own), (&shared, &problem(30))] {
                    assert_right(problem, &engine.evaluate(model, &points).unwrap(), 3, |j| {
                        [points[(j, 0)], points[(j, 1)]]
                    });
                }
            }
            draws(thread as u64)
        };
        let together: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..16).map(|thread| scope.spawn(move || work(thread))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert!(together == (0..16).map(draws).collect::<Vec<_>>());
    }
}

#[test]
fn several_devices_share_a_job() {
    let Some(single) = opencl() else { return };
    let index = single.devices()[0].index();
    let several = Engine::builder()
        .device(format!("{index}, {index},{index}"))
        .fall_back(false)
        .cache(None)
        .build()
        .unwrap();
    let problem = problem(40);
    let grid = square(333);
    let out = several.evaluate(&problem.model, &grid).unwrap();
    assert_right(&problem, &out, 2000, on_grid(&grid));
    assert_eq!(out.report().device().matches(" + ").count(), 2);
    for tangents in [2, 40, 90] {
        let sampler = Sampler::new(20_000).seed(1).tangents(tangents);
        let [alone, shared] =
            [&single, &several].map(|engine| sampler.run(engine, &problem.model).unwrap());
        assert!(alone.draws() == shared.draws() && alone.log_evidence() == shared.log_evidence());
        assert_none(&reference(&problem).disagreements(&shared));
    }
}

#[test]
fn every_thread_of_rayon_may_wait_for_several_devices() {
    let Some(single) = opencl() else { return };
    let index = single.devices()[0].index();
    let builder = Engine::builder().device(format!("{index},{index}")).fall_back(false).cache(None);
    let engine = builder.build().unwrap().pilot_above(u64::MAX);
    let problem = problem(2);
    let points = scattered(300_000);
    for out in rayon::broadcast(|_| engine.evaluate(&problem.model, &points).unwrap()) {
        assert_right(&problem, &out, 20, |j| [points[(j, 0)], points[(j, 1)]]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_sound_device_takes_over_from_a_failed_one() {
    super::child::with_fault("start once", "", &[], || {
        let index = Engine::auto().devices()[0].index();
        let engine = Engine::builder()
            .device(format!("{index},{index}"))
            .build()
            .unwrap()
            .pilot_above(u64::MAX);
        let problem = problem(40);
        let grid = square(400);
        let out = engine.evaluate(&problem.model, &grid).unwrap();
        assert_right(&problem, &out, 200, on_grid(&grid));
        let posterior = Sampler::new(120_000).seed(1).run(&engine, &problem.model).unwrap();
        for report in [out.report(), posterior.report()] {
            assert!(
                report.device() == engine.devices()[0].name()
                    && report.reason().contains("failed to start"),
                "{report}"
            );
        }
    });
}
