//! Markov chains on posteriors that are hard for them, and the choice between chains and exact draws.

use super::hard::{FrontierIdentity, LaplaceIdentity, frontier, laplace};
use super::{KOLMOGOROV_LIMIT, assert_refused, assert_stein, calibration_statistic, logit};
use envelope_rt::__private::Tuning;
use envelope_rt::families::{GaussianIdentity, InverseGaussianLog};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{
    Data, Density, Engine, ErrorKind, Method, Model, Posterior, Prior, Sampler, family,
};
use envelope_tests::posterior::{Problem, design};
use envelope_tests::{assert_none, back_ends, has_gpu, responses, vector};

fn by_chains(draws: usize) -> Sampler {
    Sampler::new(draws).seed(1).method(Method::Chains)
}

#[track_caller]
fn assert_converged(posterior: &Posterior) {
    let convergence = posterior.convergence().unwrap();
    assert!(convergence.shortfall().is_none() && !posterior.is_exact(), "{posterior}");
    let least = 0.5 * posterior.draws().nrows() as f64;
    for mixing in convergence.mixing() {
        assert!(mixing.rhat <= 1.01 && mixing.ess_bulk.min(mixing.ess_tail) >= least, "{mixing:?}");
    }
}

#[family(link = identity)]
fn cauchy(y: f64, mu: f64) -> f64 {
    -((y - mu) * (y - mu)).ln_1p()
}

#[test]
fn a_wall_a_kink_a_strong_skew_and_heavy_tails() {
    let mut random = fastrand::Rng::with_seed(5);
    let x = design(11, 2, &mut random);
    let y = x.column(1).map(|x| x - random.f64().ln());
    let levels = DMatrix::from_fn(6, 2, |i, k| f64::from(i % 2 == k));
    for (problem, ranges) in [
        (Problem::plain(FrontierIdentity, x.clone(), y.clone(), 10.0, frontier), [(-3.0, 3.0); 2]),
        (Problem::plain(LaplaceIdentity, x.clone(), y.clone(), 10.0, laplace), [(-3.0, 5.0); 2]),
        (
            Problem::poisson(levels, vector(&[4.0, 0.0].repeat(3)), 10.0),
            [(-1.0, 3.0), (-60.0, 2.0)],
        ),
        (Problem::plain(CauchyIdentity, x, y, 10.0, cauchy), [(-5.0, 7.0); 2]),
    ] {
        let reference = problem.quadrature(&ranges, 500);
        for engine in back_ends() {
            let posterior = by_chains(10_000).run(&engine, &problem.model).unwrap();
            assert_converged(&posterior);
            assert_none(&reference.disagreements(&posterior));
        }
    }
}

#[family(link = identity)]
fn squared(y: f64, mu: f64) -> f64 {
    -2.0 * (y - mu * mu) * (y - mu * mu)
}

#[test]
fn two_separate_modes_are_flagged_wherever_the_result_is_printed() {
    let problem =
        Problem::plain(SquaredIdentity, DMatrix::repeat(1, 1, 1.0), vector(&[25.0]), 10.0, squared);
    for engine in back_ends() {
        let posterior = by_chains(4000).run(&engine, &problem.model).unwrap();
        let convergence = posterior.convergence().unwrap();
        assert!(convergence.shortfall().unwrap().contains("2 separate modes"), "{posterior}");
        assert!(convergence.mixing()[0].rhat > 1.1);
        for text in [posterior.to_string(), posterior.report().to_string()] {
            assert!(text.contains("have not converged"), "{text}");
        }
    }
}

/// Each of these has 5% or more of its mass far from its mode. The means are from quadrature.
#[test]
fn a_far_mode_of_a_t_prior_or_a_plateau_is_flagged_or_right() {
    let normal = |width, sd: f64| {
        Prior::normal(DVector::zeros(width), DMatrix::identity(width, width) / (sd * sd)).unwrap()
    };
    let narrow = |prior: Prior, k, nu, scale| {
        prior.coefficient(k, Density::student_t(nu, 0.0, scale).unwrap()).unwrap()
    };
    let at_location = narrow(normal(1, 1.0), 0, 1.0, 1e-4);
    let among_others = narrow(normal(8, 10.0), 0, 3.0, 1e-3);
    let readings = Data::new(DMatrix::identity(8, 8) * 10.0, DVector::repeat(8, 6.4));
    let cases = [
        (
            Model::new(GaussianIdentity::new(2.0).unwrap(), responses(&[4.0, 6.0]), at_location),
            2.25,
        ),
        (Model::new(GaussianIdentity::new(1.0).unwrap(), readings, among_others), 0.474),
        (
            Model::new(
                InverseGaussianLog::new(0.12).unwrap(),
                responses(&[0.5, 1.0, 3.0]),
                normal(1, 100.0),
            ),
            3.98,
        ),
    ];
    for (model, mean) in cases {
        let model = model.unwrap();
        for seed in 1..=4 {
            let sampler = by_chains(4000).seed(seed).budget(3_000_000);
            let posterior = sampler.run(&Engine::cpu(), &model).unwrap();
            let own = posterior.summaries()[0];
            let is_right = (own.mean - mean).abs() < 0.1 * own.sd;
            assert!(
                is_right || posterior.convergence().unwrap().shortfall().is_some(),
                "{posterior}"
            );
        }
    }
}

#[test]
fn simulation_based_calibration() {
    let statistic = calibration_statistic(600, 12.0, by_chains(15));
    assert!(statistic < KOLMOGOROV_LIMIT, "{statistic}");
}

#[test]
fn simulation_based_calibration_fails_without_the_metropolis_step() {
    let wrong = Tuning { has_metropolis_step: false, ..Tuning::default() };
    let statistic = calibration_statistic(600, 12.0, wrong.apply(by_chains(15).budget(100_000)));
    assert!(statistic > KOLMOGOROV_LIMIT, "{statistic}");
}

#[test]
fn the_evidence_and_the_means_err_by_their_standard_errors() {
    let problem = logit(12, 2, 3.0);
    let truth = problem.quadrature(&[(-14.0, 14.0); 2], 150);
    let scores = |seed| {
        let posterior = by_chains(4000).seed(seed).run(&Engine::cpu(), &problem.model).unwrap();
        let size = posterior.convergence().unwrap().mixing()[1].ess_bulk;
        [
            (posterior.log_evidence() - truth.log_evidence) / posterior.log_evidence_se(),
            (posterior.summaries()[1].mean - truth.means[1]) / truth.sds[1] * size.sqrt(),
        ]
    };
    for scores in DMatrix::from_iterator(2, 200, (0..200).flat_map(scores)).row_iter() {
        assert!(
            scores.mean().abs() < 0.3 && (scores.variance().sqrt() - 1.0).abs() < 0.2,
            "{scores}"
        );
    }
}

#[test]
fn auto_takes_chains_only_where_exact_draws_cannot_be_had() {
    let auto = Sampler::new(4000).seed(1).method(Method::Auto);
    let easy = auto.run(&Engine::cpu(), &logit(600, 20, 2.5).model).unwrap();
    assert!(easy.is_exact() && easy.convergence().is_none(), "{easy}");
    // With so few rows, the time goes into making the candidates.
    assert_eq!(
        auto.cost(&Engine::cpu(), &logit(25, 50, 1.0).model).unwrap().method(),
        Method::Chains
    );
    let heavy =
        Problem::plain(CauchyIdentity, DMatrix::repeat(5, 1, 1.0), DVector::zeros(5), 3.0, cauchy);
    let posterior = auto.run(&Engine::cpu(), &heavy.model).unwrap();
    assert!(posterior.to_string().contains("not declared `log_concave`"), "{posterior}");
    for engine in back_ends().into_iter().take(if has_gpu() { 2 } else { 1 }) {
        assert_stein(80, 40, |problem| {
            assert_eq!(auto.cost(&engine, &problem.model).unwrap().method(), Method::Chains);
            let posterior = auto.run(&engine, &problem.model).unwrap();
            assert_converged(&posterior);
            assert!(posterior.to_string().contains("exact draws would take"), "{posterior}");
            posterior
        });
    }
}

#[test]
fn a_seed_fixes_the_draws_whatever_the_threads() {
    let model = logit(70, 3, 5.0).model;
    for engine in back_ends() {
        let run = |threads, seed| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let posterior =
                pool.install(|| by_chains(4001).seed(seed).run(&engine, &model)).unwrap();
            (posterior.draws().clone(), posterior.log_evidence())
        };
        let expected = run(1, 1);
        assert_eq!(expected.0.shape(), (4001, 3));
        assert!(run(5, 1) == expected && run(2, 2).0 != expected.0, "{engine:?}");
    }
}

#[test]
fn warmed_chains_go_on_from_call_to_call() {
    let problem = logit(30, 2, 3.0);
    let reference = problem.quadrature(&[(-5.0, 6.0); 2], 80);
    for engine in back_ends() {
        let mut envelope = by_chains(5000).build(&engine, &problem.model).unwrap();
        let [first, second] = [(); 2].map(|()| envelope.draw(5000).unwrap());
        assert!(first.draws() != second.draws());
        assert_none(&reference.disagreements(&second));
        assert_refused(envelope.draw_cells(0..1), ErrorKind::InvalidInput, &["cells"]);
    }
}

#[test]
fn a_small_budget_gives_a_refusal_or_a_shortfall_and_is_never_overspent() {
    let levels = DMatrix::from_fn(6, 2, |i, k| f64::from(i % 2 == k));
    let model = Problem::poisson(levels, vector(&[4.0, 0.0].repeat(3)), 100.0).model;
    let mut outcomes = [0; 3];
    for budget in (0..24).map(|step| (5000.0 * 1.4_f64.powi(step)) as u64) {
        match by_chains(4000).seed(budget).budget(budget).run(&Engine::cpu(), &model) {
            Ok(posterior) => {
                assert!(posterior.evaluations() <= budget, "{budget}: {posterior}");
                let shortfall = posterior.convergence().unwrap().shortfall();
                assert!(shortfall.is_none_or(|text| text.contains("budget")), "{posterior}");
                outcomes[1 + usize::from(shortfall.is_none())] += 1;
            }
            refusal => {
                assert_refused(refusal, ErrorKind::OverBudget, &[&format!("budget of {budget}")]);
                outcomes[0] += 1;
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 0), "{outcomes:?}");
}
