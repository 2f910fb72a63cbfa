//! Posteriors on which a plain grid collapses, or goes wrong in silence.

use envelope_rt::families::GammaInverse;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::lgammafn;
use envelope_rt::{Engine, Sampler, family};
use envelope_tests::cases::{numbers, simulated_and_real};
use envelope_tests::posterior::{Problem, design, normal, outcomes};
use envelope_tests::{assert_none, back_ends, has_gpu, vector};

const DRAWS: usize = 10_000;
const VAGUE: [f64; 3] = [10.0, 100.0, 1e6];

/// Compares with importance sampling, on both back ends.
#[track_caller]
fn check(problem: &Problem, sampler: Sampler, most_candidates: f64) {
    let mut reference = None;
    let mut engines = back_ends();
    engines.truncate(if problem.model.coefficients() <= 5 || has_gpu() { 2 } else { 1 });
    for engine in engines {
        let posterior = sampler.clone().seed(1).run(&engine, &problem.model).unwrap();
        let reference =
            reference.get_or_insert_with(|| problem.importance(posterior.draws(), 20_000));
        assert!(reference.size > 1500.0, "{reference:?}");
        assert_none(&reference.disagreements(&posterior));
        assert!(posterior.candidates() as f64 <= most_candidates * DRAWS as f64, "{posterior}");
        assert!(posterior.evaluations() <= 40 * DRAWS as u64, "{posterior}");
    }
}

#[test]
fn grouped_trials_under_vague_priors() {
    for case in simulated_and_real("doses-logit", "menarche-logit") {
        let [means, sds] = ["mean", "sd"].map(|key| numbers(&case.facts["posterior"][key]));
        let ranges = [0, 1].map(|k| (means[k] - 8.0 * sds[k], means[k] + 8.0 * sds[k]));
        for sd in [100.0, 1e6] {
            let problem = Problem::logit(case.design(), case.column("y"), case.column("wt"), sd);
            let reference = problem.quadrature(&ranges, 240);
            for engine in back_ends() {
                for sampler in [Sampler::new(50_000), Sampler::new(50_000).tangents(3)] {
                    assert_none(
                        &reference
                            .disagreements(&sampler.seed(1).run(&engine, &problem.model).unwrap()),
                    );
                }
            }
        }
    }
}

#[test]
fn a_prior_of_any_vagueness_gives_the_same_posterior() {
    for sd in [1e6, 1e40, 1e150] {
        let problem = super::logit(30, 2, sd);
        let reference = problem.quadrature(&[(-5.0, 6.0); 2], 80);
        for engine in back_ends() {
            let posterior = Sampler::new(DRAWS).seed(1).run(&engine, &problem.model).unwrap();
            assert_none(&reference.disagreements(&posterior));
        }
    }
}

#[test]
fn a_table_with_an_empty_level() {
    for case in simulated_and_real("table-poisson", "dobson-poisson") {
        let y = case.column("y").zip_map(&case.column("outcome3"), |y, third| y * (1.0 - third));
        for sd in VAGUE {
            let problem = Problem::poisson(case.design(), y.clone(), sd);
            check(&problem, Sampler::new(DRAWS), 4.0);
            check(&problem, Sampler::new(DRAWS).tangents(3), 4.0);
        }
    }
}

#[test]
fn two_separated_clusters() {
    for case in simulated_and_real("split-logit", "separated-logit") {
        for (sd, most) in VAGUE.into_iter().zip([4.0, 4.0, 10.0]) {
            check(
                &Problem::bernoulli(case.design(), case.column("y"), sd),
                Sampler::new(DRAWS),
                most,
            );
        }
        let problem = Problem::bernoulli(case.design(), case.column("y"), 100.0);
        check(&problem, Sampler::new(DRAWS).tangents(3), 6.0);
    }
}

#[test]
fn separation_and_empty_levels() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut x = design(40, 3, &mut random);
    let separated = x.column(1).map(|x| f64::from(x > 0.2));
    for sd in VAGUE {
        check(&Problem::bernoulli(x.clone(), separated.clone(), sd), Sampler::new(DRAWS), 10.0);
    }
    x.set_column(2, &DVector::from_fn(40, |i, _| f64::from(i < 8)));
    let counts = DVector::from_fn(40, |i, _| if i < 8 { 0.0 } else { f64::from(random.u8(..9)) });
    for sd in VAGUE {
        let problem = Problem::poisson(x.clone(), counts.clone(), sd);
        check(&problem, Sampler::new(DRAWS), 4.0);
        check(&problem, Sampler::new(DRAWS).tangents(2), 4.0);
    }
}

#[test]
fn a_collinear_design() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut x = design(40, 3, &mut random);
    x.set_column(2, &(x.column(0) + x.column(1)));
    let y = outcomes(&(x.column(1) * 0.5), &mut random);
    for sd in [10.0, 1e8] {
        check(&Problem::bernoulli(x.clone(), y.clone(), sd), Sampler::new(DRAWS), 2.0);
    }
}

#[test]
fn a_posterior_against_the_edge_of_the_inverse_link() {
    let mut random = fastrand::Rng::with_seed(4);
    let x = design(12, 3, &mut random);
    let y = x.column(1).map(|x| (x + normal(&mut random)).exp());
    // Shape 1/4 leaves much of the mass next to the edge.
    let row = |y: f64, eta: f64| {
        0.25 * (0.25 * y * eta).ln() - 0.25 * y * eta - y.ln() - 1.288022524698077
    };
    for sd in VAGUE {
        let problem =
            Problem::plain(GammaInverse::new(4.0).unwrap(), x.clone(), y.clone(), sd, row);
        check(&problem, Sampler::new(DRAWS), 4.0);
        check(&problem, Sampler::new(DRAWS).tangents(3), 8.0);
    }
}

#[family(link = sqrt, log_concave)]
pub fn counts(#[obs(y >= 0.0)] y: f64, mu: f64) -> f64 {
    y * mu.ln() - mu - lgammafn(y + 1.0)
}

#[family(link = identity, log_concave)]
pub fn uniform(y: f64, mu: f64) -> f64 {
    if (y - mu).abs() < 1.0 { 0.0 } else { f64::NEG_INFINITY }
}

#[family(link = identity, log_concave)]
pub fn laplace(y: f64, mu: f64) -> f64 {
    -(y - mu).abs()
}

#[test]
fn a_mode_on_the_edge_of_the_domain() {
    let x = DMatrix::from_fn(6, 2, |i, k| if k == 0 { 1.0 } else { i as f64 });
    let y = vector(&[0.0, 0.0, 0.0, 0.0, 2.0, 9.0]);
    let row = |y: f64, eta: f64| {
        if eta > 0.0 { 2.0 * y * eta.ln() - eta * eta - lgammafn(y + 1.0) } else { f64::NAN }
    };
    for sd in VAGUE {
        let problem = Problem::plain(CountsSqrt, x.clone(), y.clone(), sd, row);
        check(&problem, Sampler::new(DRAWS), 3.0);
        let mode =
            Sampler::new(1).seed(1).run(&Engine::cpu(), &problem.model).unwrap().mode().clone();
        assert!(mode[0].abs() < 1e-6 && (mode[1] - 0.2_f64.sqrt()).abs() < 1e-4, "{mode}");
    }
}

#[test]
fn an_authors_likelihood_with_kinks_or_ends() {
    let mut random = fastrand::Rng::with_seed(5);
    for rows in [4, 41] {
        let x = design(rows, 2, &mut random);
        let y = x.column(1).map(|x| 20.0 + x + 2.0 * random.f64() - 1.0);
        for sd in VAGUE {
            check(
                &Problem::plain(LaplaceIdentity, x.clone(), y.clone(), sd, laplace),
                Sampler::new(DRAWS),
                3.0,
            );
            check(
                &Problem::plain(UniformIdentity, x.clone(), y.clone(), sd, uniform),
                Sampler::new(DRAWS),
                4.0,
            );
        }
    }
    let y = vector(&[1.0, 2.0, 4.0, 8.0, 16.0]);
    let problem = Problem::plain(LaplaceIdentity, DMatrix::repeat(5, 1, 1.0), y, 1e3, laplace);
    let posterior = Sampler::new(1).seed(1).run(&Engine::cpu(), &problem.model).unwrap();
    assert!((posterior.mode()[0] - 4.0).abs() < 1e-2, "{}", posterior.mode());
}

/// The loss of quantile regression at 0.99.
#[family(link = identity, log_concave)]
fn lopsided(y: f64, mu: f64) -> f64 {
    if y < mu { y - mu } else { 99.0 * (mu - y) }
}

#[family(link = identity, log_concave)]
pub fn frontier(y: f64, mu: f64) -> f64 {
    if y >= mu { mu - y } else { f64::NEG_INFINITY }
}

#[test]
fn a_likelihood_that_is_steep_or_ends_on_one_side() {
    let mut random = fastrand::Rng::with_seed(7);
    for (rows, columns) in [(3, 1), (50, 1), (20, 2), (20, 2), (20, 2)] {
        let x = design(rows, columns, &mut random);
        let y = x.column(columns - 1).map(|x| x - random.f64().ln());
        check(
            &Problem::plain(LopsidedIdentity, x.clone(), y.clone(), 1e3, lopsided),
            Sampler::new(DRAWS),
            3.0,
        );
        check(&Problem::plain(FrontierIdentity, x, y, 10.0, frontier), Sampler::new(DRAWS), 3.0);
    }
}

/// Small random models of every shape of grid, each against quadrature.
#[test]
fn random_models_and_grids() {
    let mut random = fastrand::Rng::with_seed(6);
    for seed in 0..40 {
        let rows = random.usize(1..8);
        let sd = 0.3 + 2.0 * random.f64();
        let x = design(rows, 2, &mut random) * 0.7;
        let y = DVector::from_fn(rows, |_, _| f64::from(random.u8(..2 + seed % 2 * 4)));
        let problem =
            if seed % 2 == 0 { Problem::bernoulli(x, y, sd) } else { Problem::poisson(x, y, sd) };
        let reference = problem.quadrature(&[(-6.0 * sd - 1.0, 6.0 * sd + 1.0); 2], 130);
        let sampler =
            Sampler::new(5000).tangents_per_axis([random.usize(1..7), random.usize(1..7)]);
        for engine in back_ends() {
            let posterior = sampler.clone().seed(seed.into()).run(&engine, &problem.model).unwrap();
            assert_none(&reference.disagreements(&posterior));
        }
    }
}
