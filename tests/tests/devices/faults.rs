//! Each fault of a device: the right answer and the right reason under `auto`, an error under `opencl`.

use super::child::{calls, logged, with_fault};
use super::{assert_right, on_grid, problem, reference, square};
use envelope_rt::families::BinomialCloglog;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{
    Backend, Engine, Error, ErrorKind, Method, Report, ResultBuffer, Sampler, family,
};
use envelope_tests::posterior::Problem;
use envelope_tests::{
    TextbookIdentity, assert_close, assert_none, etas, likelihood, responses, vector,
};

/// Large enough for a device, which keeps it however slow it is.
fn evaluate(engine: Engine) -> Result<Report, Error> {
    let problem = problem(40);
    let grid = square(400);
    let out = engine.pilot_above(u64::MAX).evaluate(&problem.model, &grid)?;
    assert_right(&problem, &out, 2000, on_grid(&grid));
    Ok(out.report().clone())
}

fn sample(engine: Engine) -> Result<Report, Error> {
    draw(engine, Sampler::new(120_000).tangents(40))
}

fn draw(engine: Engine, sampler: Sampler) -> Result<Report, Error> {
    let problem = problem(40);
    let posterior = sampler.seed(1).run(&engine, &problem.model)?;
    assert_none(&reference(&problem).disagreements(&posterior));
    Ok(posterior.report().clone())
}

type Job = (&'static str, fn(Engine) -> Result<Report, Error>);
const EVALUATE: Job = ("evaluate", evaluate);
const SAMPLE: Job = ("sample", sample);
const BY_ROWS: Job = ("rows", |engine| draw(engine, Sampler::new(120_000).method(Method::Rowwise)));
const BY_CHAINS: Job =
    ("chains", |engine| draw(engine, Sampler::new(60_000).method(Method::Chains)));

fn survives(fault: &str, (name, job): Job, reason: &str) {
    with_fault(fault, &format!("auto {name}"), &[], || {
        logged();
        let report = job(Engine::auto()).unwrap();
        assert!(report.backend() == Backend::Cpu && report.reason().contains(reason), "{report}");
        assert!(logged().contains(reason));
        assert!(!fault.starts_with("lost") || report.device_points() > 0, "{report}");
    });
    with_fault(fault, &format!("strict {name}"), &[], || {
        let error = Engine::opencl().and_then(job).unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(reason), "{error}");
    });
}

#[test]
fn without_a_fault_the_device_does_the_work() {
    for fault in ["", "small", "unpinned"] {
        with_fault(fault, "", &[], || {
            assert_eq!(evaluate(Engine::auto()).unwrap().device_points(), 160_000);
            assert_eq!(sample(Engine::auto()).unwrap().backend(), Backend::OpenCl);
        });
    }
}

#[test]
fn results_that_go_straight_to_pinned_memory_are_searched_for_gaps() {
    fn pinned(engine: Engine) -> Result<Report, Error> {
        let mut results = ResultBuffer::pinned();
        let report = engine.pilot_above(u64::MAX).evaluate_into(
            &problem(40).model,
            &square(400),
            &mut results,
        )?;
        assert!(results.values().iter().all(|value| value.is_finite()));
        Ok(report)
    }
    survives("gap evaluate", ("pinned", pinned), "never written");
    with_fault("skip scan", "", &[], || {
        assert_eq!(pinned(Engine::auto()).unwrap().device_points(), 160_000)
    });
}

#[test]
fn wrong_or_missing_hessians() {
    fn assert_same(got: &DMatrix<f64>, on_cpu: &DMatrix<f64>) {
        assert!((got - on_cpu).amax() < 1e-11, "{got} for {on_cpu}");
    }
    fn whole(engine: Engine) -> Result<Report, Error> {
        let model = problem(40).model;
        let grid = square(400);
        let out = engine.pilot_above(u64::MAX).hessians(&model, &grid)?;
        assert_same(&out.matrix(130), &Engine::cpu().hessians(&model, &grid)?.matrix(130));
        Ok(out.report().clone())
    }
    fn in_a_batch(engine: Engine) -> Result<Report, Error> {
        let model = problem(40).model;
        let points = super::scattered(120_000);
        let out = engine
            .clone()
            .pilot_above(u64::MAX)
            .batch_hessians(&model, &engine.batch_of_rows(&points)?)?;
        assert_same(
            &out.matrices().to_matrices()?[130],
            &Engine::cpu().hessians(&model, &points)?.matrix(130),
        );
        Ok(out.report().clone())
    }
    for job in [("whole", whole as fn(_) -> _), ("batch", in_a_batch)] {
        survives(
            "rewrite = sums[i][j] + prior => = sums[i][j] * 1.000001 + prior",
            job,
            "a second derivative",
        );
        survives("gap hessians", job, "never written");
    }
}

#[test]
fn a_device_that_was_wrong_gets_no_more_algebra() {
    with_fault("rewrite = before + from_rows => = before + from_rows + 1", "", &[], || {
        let engine = Engine::auto();
        let batch = || engine.batch(&[DMatrix::repeat(1, 1, 2.0)]).unwrap();
        let earlier = batch();
        assert_eq!(evaluate(engine.clone()).unwrap().backend(), Backend::Cpu);
        assert!(earlier.inverse().unwrap_err().to_string().contains("gave a wrong result"));
        let inverse = batch().inverse().unwrap().into_result().unwrap().into_array();
        assert_eq!((inverse.backend(), inverse.to_vec().unwrap()), (Backend::Cpu, vec![0.5]));
    });
}

#[test]
fn a_device_that_cannot_start_build_or_allocate() {
    for job in [EVALUATE, SAMPLE] {
        survives("start", job, "failed to start");
        survives("rewrite static real prior_term => static dubble prior_term", job, "dubble");
        survives("memory", job, "failed to allocate");
    }
}

#[test]
fn a_device_that_is_lost_midway() {
    survives("lost 3", EVALUATE, "CL_OUT_OF_RESOURCES");
    survives("lost 9", SAMPLE, "CL_OUT_OF_RESOURCES");
}

#[test]
fn output_that_was_never_written() {
    survives("skip evaluate", EVALUATE, "never written");
    survives("gap evaluate", EVALUATE, "never written");
    for fault in
        ["gap evaluate", "gap weigh", "skip accumulate", "gap propose", "gap tally", "gap gather"]
    {
        survives(fault, SAMPLE, "never written");
    }
    // Only the candidates' values.
    let gap = "rewrite (!is_wanted) => (!is_wanted || (!HAS_GRADIENT && item / 128 == 1))";
    survives(gap, SAMPLE, "never written");
}

#[test]
fn a_result_that_is_slightly_wrong() {
    survives("rewrite = before + from_rows => = before + from_rows * 1.000001", EVALUATE, "f is");
    survives("rewrite lost[k], slope, => lost[k], slope * 1.000001,", EVALUATE, "a derivative is");
    survives(
        "rewrite log_mass - plane[0] => log_mass - plane[0] + 1e-5",
        SAMPLE,
        "a cell's weight",
    );
    survives("rewrite 0xD2511F53UL => 0xD2511F55UL", SAMPLE, "a candidate");
    // This one makes the family's claim look false.
    survives(
        "rewrite = before + from_rows => = before + from_rows - (HAS_GRADIENT ? 0.0 : 0.01)",
        SAMPLE,
        "at a candidate",
    );
}

#[test]
fn faults_under_the_row_wise_envelope() {
    survives("lost 4", BY_ROWS, "CL_OUT_OF_RESOURCES");
    for fault in ["gap screen", "skip examine", "gap locate"] {
        survives(fault, BY_ROWS, "gave a wrong result");
    }
    survives("rewrite 0xD2511F53UL => 0xD2511F55UL", BY_ROWS, "candidate");
}

#[test]
fn faults_under_chains() {
    survives("lost 300", BY_CHAINS, "CL_OUT_OF_RESOURCES");
    for fault in ["skip proceed", "gap record"] {
        survives(fault, BY_CHAINS, "gave a wrong result");
    }
    survives(
        "rewrite drawn - 0.5 * step => drawn - 0.6 * step",
        BY_CHAINS,
        "a transition of a chain",
    );
}

#[test]
fn one_point_that_is_falsely_infinite() {
    for value in ["NAN", "-INFINITY"] {
        survives(
            &format!(
                "rewrite = before + from_rows => = item == 777 ? {value} : before + from_rows"
            ),
            EVALUATE,
            "f is",
        );
    }
    survives(
        "rewrite k + 1) = gradient[k] => k + 1) = item == 777 ? NAN : gradient[k]",
        EVALUATE,
        "a derivative is",
    );
}

#[test]
fn the_first_call_at_one_point_of_tall_data_is_checked() {
    with_fault("rewrite size], (real)1) => size], 1.000001)", "", &[], || {
        let outcome =
            Engine::opencl().unwrap().evaluate(&problem(140_000).model, &super::scattered(1));
        assert!(outcome.unwrap_err().to_string().contains("f is"));
    });
}

/// The quick form's quotient rounds like this on tensor cores.
#[test]
fn the_last_bit_of_a_term_that_cancels_is_no_fault() {
    with_fault("rewrite return a / b => return a * (1.0 / b)", "", &[], || {
        let data = responses(&[1.0 - 1e-9; 10]).weights(vector(&[1e7; 10]));
        let model = likelihood(TextbookIdentity, data);
        for first in [20.0, 25.0, 30.0] {
            let at: Vec<f64> = (0..16).map(|step| first + 0.3 * f64::from(step)).collect();
            let out = Engine::opencl().unwrap().evaluate(&model, &etas(&at)).unwrap();
            for (eta, slope) in at.iter().zip(out.gradients()) {
                assert!((slope - 1e8 * (1e-9 - 1.0 / (1.0 + eta.exp()))).abs() < 1e-7);
            }
        }
    });
}

#[test]
fn a_device_that_was_wrong_once_is_not_used_again() {
    with_fault("gap evaluate", "", &[], || {
        let engine = Engine::auto();
        evaluate(engine.clone()).unwrap();
        let launches = calls("launch").len();
        assert!(sample(engine).unwrap().reason().contains("never written"));
        assert_eq!(calls("launch").len(), launches);
    });
}

#[family(link = log, log_concave, max_l2 = 1)]
fn narrow(y: f64, eta: f64, mu: f64) -> f64 {
    y * eta - mu
}

#[test]
fn what_stays_on_the_cpu_and_why() {
    with_fault("", "", &[], || {
        let engine = Engine::auto();
        let small = problem(40).model;
        let wide =
            Problem::plain(NarrowLog, DMatrix::identity(2, 2), vector(&[3.0, 4.0]), 1.0, |_, _| {
                0.0
            })
            .model;
        for (model, reason) in [(&wide, "max_l2 = 1"), (&small, "too small")] {
            logged();
            assert!(
                engine.evaluate(model, &square(30)).unwrap().report().reason().contains(reason)
            );
            assert!(
                Sampler::new(100).run(&engine, model).unwrap().report().reason().contains(reason)
            );
            assert_eq!(logged().matches(reason).count(), 2);
        }
        assert!(calls("acquire").is_empty(), "no context is needed for those");
    });
}

#[test]
fn a_device_that_is_slower_than_the_cpu_gives_the_job_up() {
    with_fault("slow", "", &[], || {
        let problem = problem(40);
        let grid = square(400);
        let out = Engine::auto().evaluate(&problem.model, &grid).unwrap();
        assert_right(&problem, &out, 2000, on_grid(&grid));
        let posterior = Sampler::new(120_000).run(&Engine::auto(), &problem.model).unwrap();
        let seeded = Sampler::new(120_000).seed(1).time_devices(true);
        let seeded = seeded.run(&Engine::auto(), &problem.model).unwrap();
        let single = Engine::builder().precision(envelope_rt::Precision::Single).build().unwrap();
        let single = single.evaluate(&problem.model, &grid).unwrap();
        for report in [out.report(), posterior.report(), seeded.report(), single.report()] {
            assert!(
                report.reason().contains("times as long") && report.device_points() > 0,
                "{report}"
            );
        }
    });
}

#[family(link = identity)]
fn with_both(y: f64, mu: f64) -> f64 {
    y * mu.ln_1p() + mu.exp_m1()
}

#[test]
fn a_naive_expm1_gives_way_to_our_own() {
    let check = |engine: Engine, flags: &str| {
        let at = [1e-200, -3e-17, 1e-9, -0.3, 0.999, 30.0];
        let out =
            engine.evaluate(&likelihood(WithBothIdentity, responses(&[2.0])), &etas(&at)).unwrap();
        at.iter()
            .zip(out.values())
            .for_each(|(x, f)| assert_close(*f, -2.0 * x.ln_1p() - x.exp_m1(), 2e-15, x));
        assert_eq!(
            calls("build").last().unwrap(),
            format!("-w -D COEFFICIENTS=1 -D QUICK {flags}").trim()
        );
        Sampler::new(2000)
            .run(&engine, &likelihood(BinomialCloglog, responses(&[0.0, 0.0, 1.0, 1.0])))
            .unwrap();
    };
    let forced = |is_used| Engine::builder().fall_back(false).driver_math(is_used).build().unwrap();
    with_fault("", "", &[], || {
        check(Engine::opencl().unwrap(), "-DUSE_OPENCL_EXPM1 -DUSE_OPENCL_LOG1P");
        check(forced(false), "");
    });
    let naive =
        "rewrite fp64 : enable => fp64 : enable\n#undef expm1\n#define expm1(x) (exp(x) - 1.0)\n//";
    with_fault(naive, "", &[], || {
        check(Engine::opencl().unwrap(), "-DUSE_OPENCL_LOG1P");
        let out = forced(true)
            .evaluate(&likelihood(WithBothIdentity, responses(&[0.0])), &etas(&[1e-30]));
        assert_eq!(out.unwrap().values()[0], 0.0, "the flag did not reach the kernel");
    });
}
