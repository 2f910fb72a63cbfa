//! Single precision on the usual device. `devices/absent.rs` runs the same checks on one without doubles.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{
    Backend, Data, Engine, ErrorKind, Grid, Model, Precision, Prior, Sampler, families, family,
};
use envelope_tests::{assert_close, etas, likelihood, opencl, responses, single};

fn engine() -> Option<Engine> {
    opencl().and_then(|_| single::engine())
}

#[test]
fn every_row_of_the_families_table() {
    engine().inspect(single::check_rows);
}

#[test]
fn real_data_long_sums_and_batches() {
    engine()
        .inspect(single::check_cases)
        .inspect(single::check_long_sums)
        .inspect(single::check_batches);
}

#[test]
fn what_overflows_there_is_done_again_on_the_cpu() {
    let Some(engine) = engine() else { return };
    let model = likelihood(families::PoissonLog, responses(&[0.0]));
    let points = [0.5, 100.0, 700.0, 800.0, -1e60];
    let out = engine.evaluate(&model, &Grid::product(vec![points.to_vec()]).unwrap()).unwrap();
    for (&got, eta) in out.values().iter().zip(&points[..4]) {
        assert_close(got, eta.exp(), 3e-7, eta);
    }
    assert!(out.report().infinite_points() == 1 && out.values()[4] < 1e-100);

    let batch = engine
        .batch_hessians(&model, &engine.batch_of_rows(&etas(&[0.0, 100.0]).cast::<f32>()).unwrap())
        .unwrap();
    let [values, matrices] =
        [batch.values(), batch.matrices()].map(|own| own.array().to_vec().unwrap());
    assert_eq!(
        (values, matrices, batch.report().infinite_points()),
        (vec![1.0, f32::INFINITY], vec![1.0, 0.0], 1)
    );
}

#[family(link = log)]
fn survivor(y: f64, mu: f64) -> f64 {
    envelope_rt::nmath::pgamma(y, 3.0, mu, false, true)
}

#[test]
fn shards_with_loops_run_too() {
    let Some(engine) = engine() else { return };
    let points = etas(&[-4.0, -1.0, 0.0, 1.0]);
    let out = engine.evaluate(&likelihood(SurvivorLog, responses(&[2.0])), &points).unwrap();
    for (&got, x) in out.values().iter().zip(&points.map(|eta| 2.0 / eta.exp())) {
        assert_close(got, x - (1.0 + x + 0.5 * x * x).ln(), 1e-5, x);
    }
}

#[family(link = identity)]
fn cancelling(y: f64, eta: f64) -> f64 {
    -((eta + 1e7).sin() * y)
}

#[family(link = logit)]
fn clamped(y: f64, mu: f64) -> f64 {
    (1.0 - y) * (1.0 - mu.clamp(1e-10, 1.0 - 1e-10)).ln()
}

#[test]
fn a_model_that_needs_more_digits_is_not_answered_wrongly() {
    let Some(strict) = engine() else { return };
    let named = Engine::builder().device(strict.devices()[0].index()).cpu_below(0).cache(None);
    let lenient = named.precision(Precision::Single).build().unwrap();
    let models = [
        (likelihood(ClampedLogit, responses(&[0.0])), 30.0, -1e-10_f64.ln(), "bound 0.9999999999"),
        (
            likelihood(CancellingIdentity, responses(&[1.0])),
            0.3,
            (0.3_f64 + 1e7).sin(),
            "too coarse",
        ),
        (
            likelihood(families::GammaLog::new(1.0).unwrap(), responses(&[1e-50])),
            -115.0,
            1e-50 * 115_f64.exp() - 115.0,
            "below 1e-38",
        ),
    ];
    for (model, eta, value, cause) in models {
        let error = strict.evaluate(&model, &etas(&[eta])).unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(cause), "{error}");
        let out = lenient.evaluate(&model, &etas(&[eta])).unwrap();
        assert_eq!(
            (out.report().backend(), out.report().precision()),
            (Backend::Cpu, Precision::Double)
        );
        assert!(out.report().reason().contains(cause));
        assert_close(out.values()[0], value, 1e-8, cause);
    }
    // Those errors did not mark the device as failed, so it still takes work.
    strict.evaluate(&likelihood(families::PoissonLog, responses(&[1.0])), &etas(&[0.3])).unwrap();
}

#[test]
fn it_is_never_chosen_unasked_and_the_sampler_refuses_it() {
    let prior = || Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1)).unwrap();
    let data = || Data::new(DMatrix::identity(1, 1), DVector::zeros(1));
    let models = [
        Model::new(families::PoissonLog, data(), prior()),
        Model::new(families::GaussianIdentity::new(1.0).unwrap(), data(), prior()),
    ];
    let single = Engine::builder().precision(Precision::Single).build().unwrap();
    let sampler = Sampler::new(5);
    for model in models.map(Result::unwrap) {
        for outcome in [
            sampler.run(&single, &model).map(drop),
            sampler.build(&single, &model).map(drop),
            sampler.cost(&single, &model).map(drop),
        ] {
            let error = outcome.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Imprecise
                    && error.to_string().contains("double precision"),
                "{error}"
            );
        }
        for engine in [Engine::auto()].into_iter().chain(opencl()) {
            assert_eq!(
                engine.evaluate(&model, &etas(&[0.1])).unwrap().report().precision(),
                Precision::Double
            );
        }
    }
}
