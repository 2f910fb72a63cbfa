//! A model that is changed in place equals one that is built afresh.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Density, Engine, Model, Prior, Sampler, families, family};
use envelope_tests::{back_ends, vector};

/// Counts with a known exposure and an unknown background. The two parameters constrain each other.
#[family(link = log)]
fn counts(
    #[obs(y >= 0.0 && y == y.floor())] y: f64,
    #[obs(exposure > 0.0)] exposure: f64,
    mu: f64,
    #[param(theta > 0.0)] theta: f64,
    #[param(background < theta)] background: f64,
) -> f64 {
    families::negative_binomial(y, exposure * mu + background, theta)
}

#[derive(Clone, Debug, PartialEq)]
struct Parts {
    parameters: [f64; 2],
    y: DVector<f64>,
    weights: DVector<f64>,
    exposure: DVector<f64>,
    offset: DVector<f64>,
    mean: DVector<f64>,
    precision: DMatrix<f64>,
}

impl Parts {
    fn new() -> Parts {
        Parts {
            parameters: [1.0, 0.5],
            y: DVector::repeat(4, 2.0),
            weights: vector(&[1.0, 0.0, 2.0, 1.0]),
            exposure: DVector::repeat(4, 1.0),
            offset: DVector::zeros(4),
            mean: DVector::zeros(2),
            precision: DMatrix::identity(2, 2),
        }
    }

    fn of(model: &Model) -> Parts {
        Parts {
            parameters: ["theta", "background"].map(|name| model.parameter(name).unwrap()),
            y: model.response(),
            weights: model.weights(),
            exposure: model.column("exposure").unwrap(),
            offset: model.offset(),
            mean: model.prior_mean(),
            precision: model.prior_precision(),
        }
    }

    fn build(&self, is_bounded: bool) -> Model {
        let Parts {
            parameters: [theta, background],
            y,
            weights,
            exposure,
            offset,
            mean,
            precision,
        } = self.clone();
        let data = Data::new(super::scattered(4), y).offset(offset).weights(weights);
        let mut prior = Prior::normal(mean, precision).unwrap();
        if is_bounded {
            prior = prior.bounds(1, -50.0, 40.0).unwrap();
        }
        let family = CountsLog::new(theta, background).unwrap();
        Model::new(family, data.column("exposure", exposure), prior).unwrap()
    }

    /// Changes one part at random, both here and in the model.
    fn change(&mut self, model: &mut Model, is_bounded: bool, random: &mut fastrand::Rng) {
        let choice = random.u8(..8);
        let mut counts = |length| DVector::from_fn(length, |_, _| f64::from(random.u8(..3)));
        match choice {
            0 => {
                let theta = 0.5 + counts(1)[0];
                self.parameters = [theta, 0.9 * theta];
                model.set_parameters(&[("background", 0.9 * theta), ("theta", theta)])
            }
            1 => model.set_response(assign(&mut self.y, counts(4))),
            2 => model.set_offset(assign(&mut self.offset, counts(4))),
            3 => model.set_prior_mean(assign(&mut self.mean, counts(2))),
            4 => {
                model.set_column("exposure", assign(&mut self.exposure, counts(4).add_scalar(0.5)))
            }
            5 => {
                let tie = if is_bounded { 0.0 } else { 0.25 };
                let precision = DMatrix::from_diagonal(&counts(2).add_scalar(1.0)).add_scalar(tie);
                model.set_prior_precision(assign(&mut self.precision, precision))
            }
            _ => model.set_weights(assign(&mut self.weights, counts(4))),
        }
        .unwrap();
    }
}

fn assign<T>(place: &mut T, value: T) -> &T {
    *place = value;
    place
}

fn results(engine: &Engine, model: &Model) -> (DVector<f64>, DMatrix<f64>) {
    let out = engine.evaluate(model, &super::scattered(3)).unwrap();
    (out.values().clone(), out.gradients().clone())
}

#[test]
fn random_changes_reach_every_back_end_and_leave_clones_alone() {
    let mut random = fastrand::Rng::with_seed(1);
    for (engine, is_bounded) in
        back_ends().iter().flat_map(|engine| [(engine, false), (engine, true)])
    {
        let mut parts = Parts::new();
        let mut model = parts.build(is_bounded);
        for _ in 0..60 {
            let clone = model.clone();
            let before = (results(engine, &model), Parts::of(&model));
            parts.change(&mut model, is_bounded, &mut random);
            let fresh = parts.build(is_bounded);
            assert_eq!(results(engine, &model), results(engine, &fresh));
            assert_eq!(Parts::of(&model), parts);
            assert_eq!((results(engine, &clone), Parts::of(&clone)), before);
        }
    }
}

#[test]
fn a_bad_change_names_its_cause_and_changes_nothing() {
    let mut model = Parts::new().build(true);
    let before = (results(&Engine::cpu(), &model), Parts::of(&model));
    let tied = DMatrix::from_row_slice(2, 2, &[1.0, 1e-9, 1e-9, 1.0]);
    let errors = [
        (model.set_parameter("size", 1.0), "size", None),
        (model.set_parameter("theta", -1.0), "theta", None),
        (model.set_parameters(&[("theta", 3.0), ("background", 4.0)]), "background", None),
        (model.set_parameters(&[("theta", 3.0), ("theta", 4.0)]), "theta", None),
        (model.set_response(&vector(&[1.0, 1.0, 1.5, 1.0])), "y", Some(2)),
        (model.set_response(&vector(&[1.0])), "y", None),
        (model.set_weights(&vector(&[0.0, 1.0, -1.0, 1.0])), "weights", Some(2)),
        (model.set_column("exposure", &vector(&[1.0, 1.0, 1.0, 0.0])), "exposure", Some(3)),
        (model.set_column("y", &DVector::zeros(4)), "y", None),
        (model.set_offset(&vector(&[1.0, f64::NAN, 1.0, 1.0])), "offset", Some(1)),
        (model.set_prior_mean(&vector(&[1.0])), "mean", None),
        (model.set_prior_precision(&DMatrix::identity(3, 3)), "precision", None),
        (model.set_prior_precision(&-DMatrix::identity(2, 2)), "precision", Some(0)),
        (model.set_prior_precision(&tied), "precision", None),
    ];
    for (outcome, argument, row) in errors {
        let error = outcome.unwrap_err();
        assert_eq!((error.argument(), error.row()), (Some(argument), row), "{error}");
    }
    assert_eq!((results(&Engine::cpu(), &model), Parts::of(&model)), before);
}

#[test]
fn a_bounded_normal_takes_a_new_prior_and_another_density_refuses_one() {
    let build = |mean: f64, precision: f64| {
        let prior = Prior::normal(DVector::repeat(2, mean), DMatrix::identity(2, 2) * precision)?
            .bounds(0, 0.0, f64::INFINITY)?
            .coefficient(1, Density::laplace(0.0, 0.5)?)?;
        Model::new(families::PoissonLog, Data::new(super::scattered(4), DVector::zeros(4)), prior)
    };
    let [mut model, fresh] = [build(0.0, 1.0), build(3.0, 100.0)].map(Result::unwrap);
    let refusals = [
        model.set_prior_mean(&DVector::repeat(2, 3.0)),
        model.set_prior_precision(&DMatrix::identity(2, 2)),
    ];
    for refusal in refusals {
        assert!(refusal.unwrap_err().to_string().contains("laplace(0, 0.5)"));
    }
    model.set_prior_mean(&fresh.prior_mean()).unwrap();
    model.set_prior_precision(&fresh.prior_precision()).unwrap();
    let [got, expected] =
        [model, fresh].map(|model| Sampler::new(100).seed(1).run(&Engine::cpu(), &model).unwrap());
    assert_eq!((got.draws(), got.log_evidence()), (expected.draws(), expected.log_evidence()));
}
