//! What the sampler must refuse rather than get wrong.

use super::{assert_refused, logit};
use envelope_rt::families::*;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{
    Data, DispersionPrior, Engine, ErrorKind, Method, Model, Prior, Sampler, family,
};
use envelope_tests::{back_ends, likelihood, responses, vector};

fn unit_prior(width: usize) -> Prior {
    Prior::normal(DVector::zeros(width), DMatrix::identity(width, width)).unwrap()
}

#[test]
fn a_family_that_is_not_declared_log_concave() {
    let model = likelihood(BinomialCauchit, responses(&[0.0, 1.0]));
    let sampler = Sampler::new(10);
    let words = ["binomial (cauchit)", "not declared", "Markov chain", "`nuts-rs`"];
    assert_refused(sampler.run(&Engine::cpu(), &model), ErrorKind::NotLogConcave, &words);
    assert_refused(sampler.cost(&Engine::cpu(), &model), ErrorKind::NotLogConcave, &words);
}

/// A step does not show in the derivatives, so no check at compile time or at the mode can find it.
#[family(link = identity, log_concave)]
fn stepped(y: f64, mu: f64, #[param] step: f64) -> f64 {
    -0.5 * (y - mu) * (y - mu) + if mu > step { 3.0 } else { 0.0 }
}

#[family(link = identity, log_concave)]
fn folded(y: f64, mu: f64) -> f64 {
    -0.5 * (y - mu.abs()) * (y - mu.abs())
}

#[test]
fn a_candidate_above_the_envelope() {
    for engine in back_ends() {
        let model =
            Model::new(SteppedIdentity::new(2.5).unwrap(), responses(&[0.0]), unit_prior(1))
                .unwrap();
        let mut envelope = Sampler::new(10).seed(1).tangents(3).build(&engine, &model).unwrap();
        let words = ["stepped (identity) is log-concave is false", "above the envelope"];
        assert_refused(envelope.draw(1_000_000), ErrorKind::NotLogConcave, &words);
        assert_refused(envelope.draw(1), ErrorKind::NotLogConcave, &words);
        let by_rows = Sampler::new(10_000).seed(1).method(Method::Rowwise).run(&engine, &model);
        assert_refused(by_rows, ErrorKind::NotLogConcave, &words[..1]);
    }
}

#[test]
fn a_row_that_curves_the_wrong_way() {
    let data = responses(&[9.0, 2.0]).weights(vector(&[0.0, 1.0]));
    let model = Model::new(FoldedIdentity, data, unit_prior(1)).unwrap();
    assert_refused(
        Sampler::new(1).run(&Engine::cpu(), &model),
        ErrorKind::NotLogConcave,
        &["is false", "row 1"],
    );
}

#[test]
fn a_job_past_its_budget() {
    let words =
        ["1000 draws take about", "candidates per draw", "Sampler::budget", "Method::Chains"];
    let plain = Sampler::new(1000);
    for (columns, sampler) in
        [(45, plain.clone().method(Method::Grid)), (120, plain.clone()), (60, plain.tangents(3))]
    {
        let model = logit(600, columns, 10.0).model;
        assert_refused(sampler.run(&Engine::cpu(), &model), ErrorKind::OverBudget, &words);
        assert!(sampler.cost(&Engine::cpu(), &model).unwrap().evaluations() > 1e10);
    }
    let sampler = Sampler::new(1).tangents(2).budget(u64::MAX);
    assert_refused(
        sampler.run(&Engine::cpu(), &logit(600, 50, 10.0).model),
        ErrorKind::OverBudget,
        &["2^42"],
    );
}

#[test]
fn a_budget_is_never_overspent() {
    let model = logit(100, 6, 10.0).model;
    let mut outcomes = [0, 0];
    for budget in (0..8000).step_by(250) {
        match Sampler::new(1000).seed(budget).budget(budget).run(&Engine::cpu(), &model) {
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
    assert!(outcomes[0] > 8 && outcomes[1] > 8, "{outcomes:?}");
    let mut envelope = Sampler::new(100).budget(10_000).build(&Engine::cpu(), &model).unwrap();
    assert_refused(envelope.draw(100_000), ErrorKind::OverBudget, &["100000 draws"]);
    assert_eq!(envelope.draw(100).unwrap().draws().nrows(), 100);
}

#[test]
fn a_design_that_cannot_stay_in_the_domain() {
    let data = Data::new(DMatrix::from_column_slice(2, 1, &[1.0, -1.0]), vector(&[1.0, 2.0]));
    let model = Model::new(GammaInverse::new(1.0).unwrap(), data, unit_prior(1)).unwrap();
    assert_refused(Sampler::new(10).run(&Engine::cpu(), &model), ErrorKind::Undefined, &["domain"]);
}

#[test]
fn a_posterior_that_rounding_would_spoil() {
    let huge_counts = likelihood(PoissonLog, responses(&[1e15, 1.00000001e15]));
    let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2) * 1e-40).unwrap();
    let data = Data::new(DMatrix::repeat(2, 2, 1.0), vector(&[3.0, 5.0]));
    for model in [huge_counts, Model::new(PoissonLog, data, prior).unwrap()] {
        assert_refused(
            Sampler::new(10).run(&Engine::cpu(), &model),
            ErrorKind::Imprecise,
            &["double precision"],
        );
    }
}

#[test]
fn settings_that_make_no_sense() {
    let model = logit(10, 2, 1.0).model;
    let engine = Engine::cpu();
    let dispersion = DispersionPrior::conjugate(1.0, 1.0).unwrap();
    for (sampler, argument) in [
        (Sampler::new(0), "draws"),
        (Sampler::new(1).tangents(0), "tangents"),
        (Sampler::new(1).tangents(257), "tangents"),
        (Sampler::new(1).tangents_per_axis([3]), "tangents"),
        (Sampler::new(1).tangents(3).method(Method::Rowwise), "tangents"),
        (Sampler::new(1).tangents(3).method(Method::Chains), "tangents"),
        (Sampler::new(1).unknown_dispersion(dispersion), "unknown_dispersion"),
    ] {
        assert_refused(sampler.run(&engine, &model), ErrorKind::InvalidInput, &[argument]);
    }
    assert_refused(
        Sampler::new(usize::MAX).run(&engine, &model),
        ErrorKind::TooLarge,
        &["in parts"],
    );
    let mut envelope = Sampler::new(1).tangents(2).build(&engine, &model).unwrap();
    assert_refused(envelope.draw(0), ErrorKind::InvalidInput, &["draws"]);
    assert_refused(envelope.draw_cells(0..5), ErrorKind::InvalidInput, &["4 cells"]);
    assert_refused(DispersionPrior::independent(0.0, 1.0), ErrorKind::InvalidInput, &["shape"]);
    assert_refused(DispersionPrior::conjugate(1.0, f64::NAN), ErrorKind::InvalidInput, &["rate"]);
}
