//! The row-wise envelope. Each test of exactness is also shown to fail on a sampler that is slightly wrong.

use super::hard::{CountsSqrt, FrontierIdentity, LaplaceIdentity, frontier, laplace};
use super::{
    KOLMOGOROV_LIMIT, Margins, assert_refused, assert_stein, calibration_statistic, logit,
};
use envelope_rt::__private::Tuning;
use envelope_rt::families::{BinomialLogit, PoissonLog};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::lgammafn;
use envelope_rt::{Data, Engine, ErrorKind, Method, Sampler};
use envelope_tests::posterior::{Problem, design};
use envelope_tests::{assert_none, back_ends, engines, has_gpu, vector};

fn by_rows(draws: usize) -> Sampler {
    Sampler::new(draws).seed(1).method(Method::Rowwise)
}

/// The first region holds a few percent of the mass, and the tail begins as early as it can.
fn tiny() -> Tuning {
    Tuning { first_reach: Some(0.3), takes_first_tail: true, ..Tuning::default() }
}

/// The shells are far enough out for half-spaces to propose their candidates.
fn small() -> Tuning {
    Tuning { first_reach: Some(2.5), ..Tuning::default() }
}

#[test]
fn the_margins_follow_quadrature() {
    let margins = Margins::new();
    let thinned = Tuning { thins_wholly: true, ..Tuning::default() };
    for engine in back_ends() {
        for tuning in [Tuning::default(), tiny(), small(), thinned] {
            let statistic = margins.statistic(&engine, tuning.apply(by_rows(200_000)));
            assert!(statistic < KOLMOGOROV_LIMIT, "{engine:?}, {tuning:?}: {statistic}");
        }
    }
}

#[test]
fn the_margins_see_a_missing_shell_or_tail_or_division() {
    let margins = Margins::new();
    for tuning in [
        Tuning { dropped_region: Some(1), ..tiny() },
        Tuning { dropped_region: Some(2), ..tiny() },
        Tuning { dropped_region: Some(usize::MAX), ..tiny() },
        Tuning { divides_by_holders: false, ..small() },
    ] {
        let statistic = margins.statistic(&Engine::cpu(), tuning.apply(by_rows(200_000)));
        assert!(statistic > KOLMOGOROV_LIMIT, "{tuning:?}: {statistic}");
    }
}

#[test]
fn simulation_based_calibration() {
    for tuning in [Tuning::default(), tiny()] {
        let statistic = calibration_statistic(1000, 3.0, tuning.apply(by_rows(15)));
        assert!(statistic < KOLMOGOROV_LIMIT, "{tuning:?}: {statistic}");
    }
    let wrong = Tuning { dropped_region: Some(1), ..tiny() };
    let statistic = calibration_statistic(1000, 3.0, wrong.apply(by_rows(15)));
    assert!(statistic > KOLMOGOROV_LIMIT, "{statistic}");
}

/// Small random models with weights and offsets, under first regions of every size.
#[test]
fn random_models_and_reaches() {
    let mut random = fastrand::Rng::with_seed(6);
    for seed in 0..24 {
        let rows = random.usize(1..20);
        let x = design(rows, 2, &mut random) * 0.7;
        let y = DVector::from_fn(rows, |_, _| f64::from(random.u8(..6)));
        let weights = DVector::from_fn(rows, |_, _| f64::from(random.u8(..3)));
        let offset = DVector::from_fn(rows, |_, _| random.f64() - 0.5);
        let data = |x| Data::new(x, y.clone()).weights(weights.clone()).offset(offset.clone());
        let rows: Vec<_> = (0..rows).map(|i| [y[i], weights[i], offset[i]]).collect();
        let row = move |i: usize, eta: f64| {
            let [y, weight, offset] = rows[i];
            weight * (y * (eta + offset) - (eta + offset).exp() - lgammafn(y + 1.0))
        };
        let problem = Problem::new(PoissonLog, x, data, 1.0, row);
        let reference = problem.quadrature(&[(-6.0, 6.0); 2], 130);
        let tuning = Tuning {
            first_reach: Some(0.2 + 4.0 * random.f64()),
            takes_first_tail: random.bool(),
            thins_wholly: random.bool(),
            ..Tuning::default()
        };
        for engine in back_ends() {
            let posterior =
                tuning.apply(by_rows(10_000).seed(seed)).run(&engine, &problem.model).unwrap();
            assert_none(&reference.disagreements(&posterior));
        }
    }
}

#[test]
fn kinks_walls_domains_and_separation() {
    let mut random = fastrand::Rng::with_seed(5);
    let x = design(21, 2, &mut random);
    let y = x.column(1).map(|x| x - random.f64().ln());
    let ramp = DMatrix::from_fn(6, 2, |i, k| if k == 0 { 1.0 } else { i as f64 });
    let counts = |y: f64, eta: f64| {
        if eta > 0.0 { 2.0 * y * eta.ln() - eta * eta - lgammafn(y + 1.0) } else { f64::NAN }
    };
    for problem in [
        Problem::plain(LaplaceIdentity, x.clone(), y.clone(), 10.0, laplace),
        Problem::plain(FrontierIdentity, x.clone(), y, 10.0, frontier),
        Problem::plain(CountsSqrt, ramp, vector(&[0.0, 0.0, 0.0, 0.0, 2.0, 9.0]), 10.0, counts),
        Problem::bernoulli(x.clone(), x.column(1).map(|x| f64::from(x > 0.2)), 10.0),
    ] {
        for engine in back_ends() {
            let posterior = by_rows(4000).run(&engine, &problem.model).unwrap();
            assert_none(&problem.importance(posterior.draws(), 20_000).disagreements(&posterior));
        }
    }
}

#[test]
fn wide_models_take_this_envelope_by_default() {
    for engine in back_ends() {
        let is_quick = has_gpu() || engine.devices().is_empty();
        let (rows, columns) = if is_quick { (12_000, 70) } else { (1500, 19) };
        assert_stein(rows, columns, |problem| {
            let sampler = Sampler::new(1000).seed(1);
            let cost = sampler.cost(&engine, &problem.model).unwrap();
            let posterior = sampler.run(&engine, &problem.model).unwrap();
            assert_eq!([cost.method(), posterior.method()], [Method::Rowwise; 2]);
            let ratio = cost.evaluations() / posterior.evaluations() as f64;
            assert!((0.5..2.0).contains(&ratio) && posterior.is_exact(), "{cost}\n{posterior}");
            posterior
        });
    }
}

#[test]
fn a_draw_from_tall_data_reads_few_rows() {
    const COPIES: usize = 12_500;
    let x = DMatrix::from_fn(8, 2, |i, k| if k == 0 { 1.0 } else { (i / 2) as f64 - 1.5 });
    let y = vector(&[0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 0.0]);
    let copies: Vec<usize> = (0..8 * COPIES).map(|i| i % 8).collect();
    let tall = Problem::bernoulli(x.select_rows(&copies), y.select_rows(&copies), 3.0);
    let outcomes = y.clone();
    let row = move |i: usize, eta: f64| COPIES as f64 * (outcomes[i] * eta - eta.exp().ln_1p());
    let grouped = Problem::new(BinomialLogit, x, |x| Data::new(x, y.clone()), 3.0, row);
    let reference = grouped.quadrature(&[(-0.8, -0.4), (0.4, 0.9)], 200);
    for engine in back_ends() {
        let posterior = Sampler::new(200_000).seed(1).run(&engine, &tall.model).unwrap();
        assert_none(&reference.disagreements(&posterior));
        assert!(posterior.evaluations() < 4000, "{posterior}");
    }
}

#[test]
fn a_seed_fixes_the_draws_whatever_the_threads_and_chunks_and_calls() {
    let model = logit(70, 3, 5.0).model;
    for engine in engines() {
        let run = |threads, chunk, seed| {
            let sampler = Tuning { chunk, ..Tuning::default() }.apply(by_rows(3000).seed(seed));
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let posterior = pool.install(|| sampler.run(&engine, &model)).unwrap();
            (posterior.draws().clone(), posterior.candidates())
        };
        let expected = run(1, None, 1);
        assert!(run(5, Some(1000), 1) == expected && run(2, None, 2).0 != expected.0, "{engine:?}");
        let mut envelope = by_rows(3000).build(&engine, &model).unwrap();
        for first in [0, 1000] {
            assert!(*envelope.draw(1000).unwrap().draws() == expected.0.rows(first, 1000));
        }
    }
}

#[test]
fn any_range_of_cells_runs_by_itself() {
    let problem = logit(30, 2, 3.0);
    let reference = problem.quadrature(&[(-5.0, 6.0); 2], 80);
    for engine in back_ends() {
        let build = || by_rows(8000).build(&engine, &problem.model).unwrap();
        let cells = build().cells();
        let whole = build().draw_cells(0..cells).unwrap();
        let start = build().draw_cells(0..30).unwrap();
        let end = build().draw_cells(30..cells).unwrap();
        assert!(whole.rows(0, start.nrows()) == start && whole.rows_range(start.nrows()..) == end);
        assert!((6000..10_000).contains(&whole.nrows()), "{}", whole.nrows());
        for k in 0..2 {
            let error = (whole.column(k).mean() - reference.means[k]) / reference.sds[k];
            assert!(error.abs() * (whole.nrows() as f64).sqrt() < 4.5, "{error}");
        }
    }
}

#[test]
fn the_evidence_errs_by_its_standard_error() {
    let problem = logit(12, 2, 3.0);
    let truth = problem.quadrature(&[(-14.0, 14.0); 2], 150).log_evidence;
    let score = |seed| {
        let posterior = by_rows(300).seed(seed).run(&Engine::cpu(), &problem.model).unwrap();
        (posterior.log_evidence() - truth) / posterior.log_evidence_se()
    };
    let scores = DVector::from_iterator(400, (0..400).map(score));
    assert!(scores.mean().abs() < 0.2 && (scores.variance().sqrt() - 1.0).abs() < 0.15, "{scores}");
}

#[test]
fn a_budget_is_never_overspent() {
    let model = logit(100, 6, 10.0).model;
    let mut outcomes = [0, 0];
    for budget in (0..40_000).step_by(2000) {
        match by_rows(3000).seed(budget).budget(budget).run(&Engine::cpu(), &model) {
            Ok(posterior) => {
                assert!(posterior.evaluations() <= budget);
                outcomes[0] += 1;
            }
            refusal => {
                assert_refused(refusal, ErrorKind::OverBudget, &[&format!("budget of {budget}")]);
                outcomes[1] += 1;
            }
        }
    }
    assert!(outcomes[0] > 2 && outcomes[1] > 2, "{outcomes:?}");
}
