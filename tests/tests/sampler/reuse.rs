//! Seeds, predicted costs, and envelopes that are inspected, reused and divided.

use super::logit;
use envelope_rt::__private::Tuning;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Backend, Data, Engine, Method, Model, Prior, Sampler, families, family};
use envelope_tests::posterior::Problem;
use envelope_tests::{assert_none, back_ends, engines, opencl, vector};

#[test]
fn a_seed_fixes_the_draws_whatever_the_threads_and_chunks() {
    let x = DMatrix::from_fn(9, 3, |i, k| if k == 0 { 1.0 } else { f64::from(i % 3 == k) });
    let needs_repairs = Problem::poisson(x, vector(&[5.0, 7.0, 0.0].repeat(3)), 100.0);
    for model in [logit(70, 3, 5.0).model, needs_repairs.model] {
        for engine in engines() {
            let run = |threads, chunk, seed| {
                let sampler = Tuning { chunk, ..Tuning::default() }
                    .apply(Sampler::new(6000).seed(seed).tangents(15));
                let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
                let posterior = pool.install(|| sampler.run(&engine, &model)).unwrap();
                (posterior.draws().clone(), posterior.log_evidence(), posterior.candidates())
            };
            let expected = run(1, None, 1);
            assert!(run(5, None, 1) == expected && run(3, Some(1024), 1) == expected, "{engine:?}");
            assert!(
                run(2, Some(3072), 1) == expected && run(2, None, 2).0 != expected.0,
                "{engine:?}"
            );
        }
    }
}

#[test]
fn without_a_seed_each_run_is_new_and_tells_its_own() {
    let model = logit(20, 2, 3.0).model;
    let [first, second] = [(); 2].map(|()| Sampler::new(5).run(&Engine::cpu(), &model).unwrap());
    assert_ne!(first.draws(), second.draws());
    assert_eq!(
        Sampler::new(5).seed(first.seed()).run(&Engine::cpu(), &model).unwrap().draws(),
        first.draws()
    );
}

#[test]
fn a_start_near_the_mode_saves_steps_and_a_poor_one_does_no_harm() {
    let counts = vector(&[4e5, 9e5, 7e5]);
    let model = Problem::poisson(DMatrix::repeat(3, 1, 1.0), counts, 100.0).model;
    let sampler = Sampler::new(1).seed(1);
    let run = |start: &[f64]| sampler.clone().mode_near(start).run(&Engine::cpu(), &model);
    let usual = sampler.run(&Engine::cpu(), &model).unwrap();
    let warm = run(usual.draws().as_slice()).unwrap();
    assert!(warm.evaluations() < usual.evaluations());
    assert!((warm.mode() - usual.mode()).amax() < 1e-9);
    for poor in [600.0, 1e300, -1e6] {
        assert_eq!(run(&[poor]).unwrap().draws(), usual.draws());
    }
    for bad in [&[1.0, 2.0][..], &[f64::NAN]] {
        assert_eq!(run(bad).unwrap_err().argument(), Some("start"));
    }
}

fn sorted_rows(parts: &[DMatrix<f64>]) -> Vec<Vec<u64>> {
    let rows = parts.iter().flat_map(|part| part.row_iter());
    let mut rows: Vec<Vec<u64>> =
        rows.map(|row| row.iter().map(|b| b.to_bits()).collect()).collect();
    rows.sort();
    rows
}

#[test]
fn any_range_of_cells_runs_by_itself() {
    let model = logit(30, 3, 3.0).model;
    let mut random = fastrand::Rng::with_seed(1);
    let sampler = Sampler::new(4000).seed(1).tangents(15);
    for engine in back_ends() {
        let part = |cells| sampler.build(&engine, &model).unwrap().draw_cells(cells).unwrap();
        let whole = sorted_rows(&[part(0..3375)]);
        assert!((3000..5000).contains(&whole.len()), "{}", whole.len());
        for _ in 0..3 {
            let a = random.u64(..1700);
            let b = random.u64(1700..3375);
            assert!(sorted_rows(&[part(b..3375), part(0..a), part(a..a), part(a..b)]) == whole);
        }
    }
}

#[test]
fn one_draw_at_a_time_costs_no_more_than_all_at_once() {
    let problem = logit(40, 3, 3.0);
    let reference = problem.quadrature(&[(-4.0, 5.0); 3], 40);
    for engine in back_ends() {
        let sampler = Sampler::new(3000).seed(1);
        let mut envelope = sampler.build(&engine, &problem.model).unwrap();
        let sum: DMatrix<f64> = (0..3000).map(|_| envelope.draw(1).unwrap().draws().clone()).sum();
        for k in 0..3 {
            assert!(
                (sum[k] / 3000.0 - reference.means[k]).abs()
                    < 4.5 * reference.sds[k] / 3000.0_f64.sqrt()
            );
        }
        let at_once = sampler.run(&engine, &problem.model).unwrap();
        assert!((envelope.evaluations() as f64) < 1.2 * at_once.evaluations() as f64);
    }
}

#[test]
fn the_cost_is_known_before_it_is_paid() {
    for (columns, draws) in [(2, 50_000), (6, 5000), (12, 2000)] {
        let model = logit(200, columns, 10.0).model;
        let sampler = Sampler::new(draws).method(Method::Grid).seed(1);
        let cost = sampler.cost(&Engine::cpu(), &model).unwrap();
        let mut envelope = sampler.build(&Engine::cpu(), &model).unwrap();
        let posterior = envelope.draw(draws).unwrap();
        assert_eq!((cost.tangents(), cost.cells()), (envelope.tangents(), envelope.cells() as f64));
        let each = posterior.candidates() as f64 / draws as f64;
        for ratio in
            [cost.evaluations() / posterior.evaluations() as f64, cost.candidates_per_draw() / each]
        {
            assert!((0.75..1.33).contains(&ratio), "{cost}\n{posterior}");
        }
        assert!((envelope.candidates_per_draw() / each - 1.0).abs() < 0.1);
    }
}

#[test]
fn the_cost_of_a_small_grid_is_known_under_separation_too() {
    let x = envelope_tests::posterior::design(60, 3, &mut fastrand::Rng::with_seed(1));
    let separated = Problem::bernoulli(x.clone(), x.column(1).map(|x| f64::from(x > 0.0)), 1e4);
    for (seed, problem) in (1..).zip([separated, Problem::poisson(x, DVector::zeros(60), 1e3)]) {
        let sampler = Sampler::new(4000).seed(seed);
        let engine = Engine::cpu();
        let predicted = sampler.cost(&engine, &problem.model).unwrap().evaluations();
        let spent = sampler.run(&engine, &problem.model).unwrap().evaluations() as f64;
        let mut envelope = sampler.build(&engine, &problem.model).unwrap();
        let from_all_cells = envelope.draw_cells(0..envelope.cells()).unwrap().nrows() as f64;
        for ratio in [predicted / spent, from_all_cells / 4000.0] {
            assert!((0.75..1.33).contains(&ratio), "{ratio}");
        }
    }
}

#[test]
fn more_draws_buy_more_tangents_and_the_data_decide_where() {
    let x = DMatrix::from_fn(400, 2, |i, k| f64::from(k == 0) + 1e-3 * (k * (i % 2)) as f64);
    let model = Problem::poisson(x, DVector::repeat(400, 3.0), 1.0).model;
    let tangents =
        |draws| Sampler::new(draws).cost(&Engine::cpu(), &model).unwrap().tangents().to_vec();
    assert_eq!(tangents(1), [2, 1]);
    assert!(tangents(10_000)[0] > 10 && tangents(10_000)[1] == 1);
}

#[test]
fn with_no_data_the_draws_are_the_priors() {
    let precision = DMatrix::from_row_slice(2, 2, &[2.0, 1.0, 1.0, 2.0]);
    let prior = Prior::normal(vector(&[3.0, -1.0]), precision).unwrap();
    let reference = envelope_tests::posterior::Reference {
        means: vec![3.0, -1.0],
        sds: vec![(2.0_f64 / 3.0).sqrt(); 2],
        log_evidence: 0.0,
        size: f64::INFINITY,
    };
    let weightless =
        Data::new(DMatrix::repeat(2, 2, 1.0), DVector::zeros(2)).weights(DVector::zeros(2));
    for data in [Data::new(DMatrix::zeros(0, 2), DVector::zeros(0)), weightless] {
        let model = Model::new(families::PoissonLog, data, prior.clone()).unwrap();
        for engine in back_ends() {
            assert_none(
                &reference.disagreements(&Sampler::new(5000).seed(1).run(&engine, &model).unwrap()),
            );
        }
    }
}

#[family(link = log, log_concave, max_l2 = 1)]
fn narrow(y: f64, eta: f64, mu: f64) -> f64 {
    y * eta - mu
}

#[test]
fn a_model_too_wide_for_the_device_runs_on_the_cpu_only_if_that_is_allowed() {
    let model =
        Problem::plain(NarrowLog, DMatrix::identity(2, 2), vector(&[3.0, 4.0]), 1.0, |_, _| 0.0)
            .model;
    assert_eq!(
        Sampler::new(10).run(&Engine::auto(), &model).unwrap().report().backend(),
        Backend::Cpu
    );
    if let Some(engine) = opencl() {
        assert!(
            Sampler::new(10).run(&engine, &model).unwrap_err().to_string().contains("max_l2 = 1")
        );
        let posterior = Sampler::new(10).run(&engine, &logit(9, 2, 1.0).model).unwrap();
        assert_eq!(posterior.report().backend(), Backend::OpenCl);
    }
}
