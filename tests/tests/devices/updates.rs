//! A model that is changed in place equals one that is built afresh.

use envelope_rt::families::NegativeBinomialLog;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Model, Prior};
use envelope_tests::{back_ends, vector};

fn build(theta: f64, y: &DVector<f64>, offset: &DVector<f64>, mean: &DVector<f64>) -> Model {
    let data = Data::new(super::scattered(4), y.clone())
        .offset(offset.clone())
        .weights(vector(&[1.0, 0.0, 2.0, 1.0]));
    let prior = Prior::normal(mean.clone(), DMatrix::identity(2, 2)).unwrap();
    Model::new(NegativeBinomialLog::new(theta).unwrap(), data, prior).unwrap()
}

fn results(engine: &Engine, model: &Model) -> (DVector<f64>, DMatrix<f64>) {
    let out = engine.evaluate(model, &super::scattered(3)).unwrap();
    (out.values().clone(), out.gradients().clone())
}

#[test]
fn random_changes_reach_every_back_end_and_leave_clones_alone() {
    let mut random = fastrand::Rng::with_seed(1);
    for engine in back_ends() {
        let mut theta = 1.0;
        let mut y = DVector::zeros(4);
        let mut offset = DVector::zeros(4);
        let mut mean = DVector::zeros(2);
        let mut model = build(theta, &y, &offset, &mean);
        for _ in 0..40 {
            let clone = model.clone();
            let before = results(&engine, &model);
            let choice = random.u8(..4);
            let mut counts = |length| DVector::from_fn(length, |_, _| f64::from(random.u8(..5)));
            match choice {
                0 => theta = 0.5 + counts(1)[0],
                1 => y = counts(4),
                2 => offset = counts(4),
                _ => mean = counts(2),
            }
            match choice {
                0 => model.set_parameter("theta", theta),
                1 => model.set_response(&y),
                2 => model.set_offset(&offset),
                _ => model.set_prior_mean(&mean),
            }
            .unwrap();
            assert_eq!(
                results(&engine, &model),
                results(&engine, &build(theta, &y, &offset, &mean))
            );
            assert_eq!(results(&engine, &clone), before);
        }
    }
}

#[test]
fn a_bad_change_names_its_cause_and_changes_nothing() {
    let mut model = build(1.0, &DVector::repeat(4, 2.0), &DVector::zeros(4), &DVector::zeros(2));
    let before = results(&Engine::cpu(), &model);
    let errors = [
        (model.set_parameter("size", 1.0), "size", None),
        (model.set_parameter("theta", -1.0), "theta", None),
        (model.set_response(&vector(&[1.0, 1.0, 1.5, 1.0])), "y", Some(2)),
        (model.set_response(&vector(&[1.0])), "y", None),
        (model.set_offset(&vector(&[1.0, f64::NAN, 1.0, 1.0])), "offset", Some(1)),
        (model.set_prior_mean(&vector(&[1.0])), "mean", None),
    ];
    for (outcome, argument, row) in errors {
        let error = outcome.unwrap_err();
        assert_eq!((error.argument(), error.row()), (Some(argument), row), "{error}");
    }
    assert_eq!(results(&Engine::cpu(), &model), before);
}
