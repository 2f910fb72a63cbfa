//! Long loops, which stay loops in the generated code.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::{dbinom, dpois, lgammafn};
use envelope_rt::{ErrorKind, Family, Method, Model, Prior, Sampler, check_family, family, shard};
use envelope_tests::{assert_close, by_both_routes, engines, likelihood, responses};

#[shard]
fn log_normaliser(rate: f64, nu: f64) -> f64 {
    let mut term = 1.0;
    let mut sum = 1.0;
    for j in 1..5000 {
        term *= rate / (j as f64).powf(nu);
        sum += term;
        if term < 1e-18 * sum {
            break;
        }
    }
    sum.ln()
}

/// Conway and Maxwell's counts, which are Poisson where `nu` is 1.
#[family(link = log, log_concave)]
fn com_poisson(#[obs(y >= 0.0)] y: f64, mu: f64, #[param(nu > 0.0)] nu: f64) -> f64 {
    y * mu.ln() - nu * lgammafn(y + 1.0) - log_normaliser(mu, nu)
}

/// A Poisson number of animals, each seen with the chance `seen`. The count is then Poisson too.
#[family(link = log)]
fn thinned(#[obs(y >= 0.0)] y: f64, mu: f64, #[param(seen > 0.0 && seen < 1.0)] seen: f64) -> f64 {
    let mut sum = 0.0;
    for present in (0..120).rev() {
        if y > present as f64 {
            continue;
        }
        sum += dpois(present as f64, mu, false) * dbinom(y, present as f64, seen, false);
    }
    sum.ln()
}

#[test]
fn a_series_has_the_derivatives_of_its_closed_form_far_into_the_tails() {
    assert!(ComPoissonLog::LIKELIHOOD_SOURCE.lines().count() < 600);
    let y = [0.0, 3.0, 11.0];
    // At eta = 7.5, the plain function's sum overflows.
    let cases = [
        (likelihood(ComPoissonLog::new(1.0).unwrap(), responses(&y)), 1.0, [-800.0, 0.5, 7.5]),
        (likelihood(ThinnedLog::new(0.25).unwrap(), responses(&y)), 0.25, [-800.0, 0.5, 3.0]),
    ];
    for (model, share, etas) in cases {
        for (engine, eta) in
            engines().into_iter().flat_map(|engine| etas.map(|eta| (engine.clone(), eta)))
        {
            let mu = share * f64::exp(eta);
            let value = y.iter().map(|y| mu - y * (eta + share.ln()) + lgammafn(y + 1.0)).sum();
            for got in by_both_routes(&engine, &model, eta) {
                assert_close(got[0], value, 1e-11, (&model, &engine, eta));
                assert_close(got[1], 3.0 * mu - 14.0, 1e-10, (&model, &engine, eta));
                assert!(
                    (got[2] - 3.0 * mu).abs() < 1e-7 * (1.0 + mu),
                    "{got:?} {model:?} {engine:?} {eta}"
                );
            }
        }
    }
}

#[test]
fn a_parameter_within_a_series_can_be_freed() {
    let data = responses(&[0.0, 4.0]);
    let ones = DMatrix::repeat(2, 1, 1.0);
    check_family(ComPoissonLog::new(1.3).unwrap(), &data.clone().predictor("nu", ones.clone()))
        .unwrap();
    check_family(ThinnedLog::new(0.6).unwrap(), &data.predictor("seen", ones)).unwrap();
}

#[test]
fn the_default_budget_counts_the_cost_of_a_row() {
    let prior = || Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1)).unwrap();
    let data = responses(&[2.0; 5000]);
    let model = Model::new(ThinnedLog::new(0.5).unwrap(), data, prior()).unwrap();
    // An ordinary model of this many rows may spend 2e7 evaluations, and these draws take 9e6.
    let refusal =
        Sampler::new(3_000_000).method(Method::Chains).run(&envelope_rt::Engine::cpu(), &model);
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::OverBudget);
}
