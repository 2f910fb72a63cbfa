//! Progress, cancellation, the pilot's question, and results in chunks.

use super::{assert_right, on_grid, problem, reference, square};
use envelope_rt::{Engine, Error, ErrorKind, Grid, Method, Progress, Sampler, ask_on_terminal};
use envelope_tests::{assert_none, back_ends};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

type Record = Arc<Mutex<Vec<Progress>>>;

fn recording<T>(answer: impl Fn(&Progress) -> T) -> (Record, impl Fn(&Progress) -> T) {
    let record = Record::default();
    (record.clone(), move |progress: &Progress| {
        record.lock().unwrap().push(*progress);
        answer(progress)
    })
}

#[track_caller]
fn assert_stopped<T>(outcome: Result<T, Error>, how: &str) {
    let error = outcome.err().unwrap();
    assert!(error.kind() == ErrorKind::Cancelled && error.to_string().contains(how), "{error}");
}

#[test]
fn progress_rises_to_the_total() {
    let problem = problem(40);
    let grid = square(400);
    for engine in back_ends() {
        let (record, hook) = recording(|_| Continue(()));
        let engine = engine.on_progress(hook);
        let check = |total: u64| {
            let all = std::mem::take(&mut *record.lock().unwrap());
            assert!(all.len() > 3 && all.is_sorted_by_key(Progress::done), "{all:?}");
            let last = all[all.len() - 1];
            assert!(
                (last.done(), last.total()) == (total, total) && last.estimate().is_some(),
                "{last}"
            );
        };
        // The pilot's slices are part of the result.
        assert_right(
            &problem,
            &engine.evaluate(&problem.model, &grid).unwrap(),
            2000,
            on_grid(&grid),
        );
        check(grid.count());
        for method in [Method::Grid, Method::Rowwise, Method::Chains] {
            let sampler = Sampler::new(200_000).seed(1).method(method);
            check(sampler.run(&engine, &problem.model).unwrap().evaluations());
        }
    }
}

#[test]
fn a_job_that_would_take_years_can_be_cancelled_or_declined() {
    let model = problem(40).model;
    let grid = square(1 << 22);
    for engine in back_ends() {
        let stream =
            |engine: &Engine| engine.evaluate_in_chunks(&model, &grid, |_, _| Continue(()));
        let (record, hook) =
            recording(|progress| if progress.done() > 1000 { Break(()) } else { Continue(()) });
        assert_stopped(stream(&engine.clone().on_progress(hook)), "cancelled");
        assert_eq!(
            record.lock().unwrap().iter().filter(|progress| progress.done() > 1000).count(),
            1
        );

        let (record, hook) = recording(|_| false);
        assert_stopped(stream(&engine.clone().confirm_with(hook)), "declined");
        assert!(record.lock().unwrap()[0].estimate().unwrap() > Duration::from_secs(300));
        assert_stopped(engine.evaluate_in_chunks(&model, &grid, |_, _| Break(())), "cancelled");
        assert_eq!(engine.evaluate(&model, &grid).unwrap_err().kind(), ErrorKind::TooLarge);
    }
}

#[test]
fn a_call_on_tall_data_stops_within_its_first_slice() {
    let (record, hook) = recording(|_| Break(()));
    assert_stopped(
        Engine::cpu().on_progress(hook).hessians(&problem(20_000).model, &square(4)),
        "cancelled",
    );
    assert_eq!(record.lock().unwrap()[0].done(), 0);
}

#[test]
fn only_a_long_job_with_a_pilot_is_asked_about() {
    let model = problem(10).model;
    let refusing = Engine::cpu().confirm_with(|_| false);
    let eager = refusing.clone().confirm_above(Duration::ZERO);
    let accepting = eager.clone().confirm_with(|_| true);
    for (engine, side, goes_on) in [
        (&refusing, 300, true),
        (&eager, 223, true),
        (&eager, 224, false),
        (&eager.clone().pilot_above(1000), 100, false),
        (&accepting, 300, true),
    ] {
        assert_eq!(engine.evaluate(&model, &square(side)).is_ok(), goes_on, "{side}");
        assert_eq!(engine.hessians(&model, &square(side)).is_ok(), goes_on, "{side}");
    }
    assert_stopped(Sampler::new(1_000_000).run(&eager, &model), "declined");
    assert!(Sampler::new(1000).run(&eager, &model).is_ok());
}

#[cfg(target_os = "linux")]
#[test]
fn the_prompt_proceeds_where_there_is_no_terminal() {
    super::child::in_child("", &[], || {
        let engine = Engine::cpu().confirm_with(ask_on_terminal).confirm_above(Duration::ZERO);
        assert!(engine.evaluate(&problem(10).model, &square(300)).is_ok());
    });
}

#[test]
fn an_envelope_outlives_a_cancelled_call() {
    let problem = problem(40);
    let plain = Sampler::new(100_000).seed(1);
    let samplers = [
        plain.clone().tangents(60),
        plain.clone().method(Method::Rowwise),
        plain.method(Method::Chains),
    ];
    for (engine, sampler) in
        back_ends().into_iter().flat_map(|engine| samplers.clone().map(|own| (engine.clone(), own)))
    {
        let is_armed = Arc::new(AtomicBool::new(false));
        assert_stopped(
            sampler.run(&engine.clone().on_progress(|_| Break(())), &problem.model),
            "cancelled",
        );
        let armed = is_armed.clone();
        let hook = move |progress: &Progress| {
            if progress.done() > 20_000 && armed.load(SeqCst) { Break(()) } else { Continue(()) }
        };
        let mut envelope = sampler.build(&engine.on_progress(hook), &problem.model).unwrap();
        is_armed.store(true, SeqCst);
        assert_stopped(envelope.draw(100_000), "cancelled");
        is_armed.store(false, SeqCst);
        assert_none(&reference(&problem).disagreements(&envelope.draw(30_000).unwrap()));
    }
}

#[test]
fn chunks_come_in_order_and_add_up_to_the_whole() {
    let model = problem(40).model;
    let grid = square(333);
    for engine in back_ends() {
        let whole = engine.evaluate(&model, &grid).unwrap();
        let mut next = 0;
        let report = engine.evaluate_in_chunks(&model, &grid, |first, chunk| {
            assert_eq!(first, next as u64);
            let count = chunk.values().len();
            assert!(
                *chunk.values() == whole.values().rows(next, count)
                    && *chunk.gradients() == whole.gradients().rows(next, count)
            );
            next += count;
            Continue(())
        });
        assert!(next as u64 == grid.count() && report.unwrap().estimate().is_some());
    }
}

#[test]
fn more_than_two_to_the_32_points_stream_from_a_gpu() {
    if !envelope_tests::has_gpu() {
        return envelope_tests::skip("all", "there is no GPU");
    }
    let problem = problem(5);
    let grid: Grid = square(66_000);
    let mut next = 0;
    let engine = envelope_tests::opencl().unwrap();
    let report = engine.evaluate_in_chunks(&problem.model, &grid, |first, chunk| {
        assert_eq!(first, next);
        assert_right(&problem, chunk, 5, |j| on_grid(&grid)(first as usize + j));
        next += chunk.values().len() as u64;
        Continue(())
    });
    assert!(report.unwrap().device_points() == next && next > 1 << 32);
}
