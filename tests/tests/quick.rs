//! Compares the quick form with the careful form, which the reference values test, and tries the inputs
//! on which the quick form is fragile.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::log1pexp;
use envelope_rt::{__private, family};
use envelope_tests::{
    TextbookIdentity, assert_close, csv, engines, etas, is_within, likelihood, responses, row_model,
};

#[test]
fn the_bounded_exponential_is_within_two_units_in_the_last_place() {
    let mut random = fastrand::Rng::with_seed(1);
    for x in (0..200_000).map(|i| (2.0 * random.f64() - 1.0) * [708.0, 3.0][i % 2]) {
        let error = (__private::shards::bounded_exp(x) - x.exp()).abs();
        assert!(error <= 2.0 * (x.exp().next_up() - x.exp()), "{x}");
    }
}

#[test]
fn both_forms_agree_from_the_centre_to_beyond_the_reach() {
    let mut random = fastrand::Rng::with_seed(1);
    let size = |j: usize| [1.0, 6.0, 40.0, 760.0][j % 4];
    let etas = DMatrix::from_fn(4000, 1, |j, _| size(j) * (2.0 * random.f64() - 1.0));
    let rows = csv::read("data/families.csv");
    let mut tried = 0;
    for (index, row) in rows.iter().enumerate().step_by(15) {
        let y = if row.text("family") == "binomial" { (index % 2) as f64 } else { row.number("y") };
        let model = row_model(row, y);
        if !__private::is_quick(&model) {
            continue;
        }
        tried += 1;
        let exact =
            envelope_rt::Engine::cpu().hessians(&__private::careful(&model), &etas).unwrap();
        for engine in engines() {
            let quick = engine.evaluate(&model, &etas).unwrap();
            for (j, eta) in etas.iter().enumerate() {
                let value = exact.values()[j];
                let slope = exact.gradients()[j];
                // Rounding in eta, or in a term beside it, moves a result by this much of its derivative.
                let blur = 1e-15 * (8.0 + eta.abs());
                let curvature = exact.matrix(j)[0].abs();
                assert!(
                    is_within(
                        quick.values()[j],
                        value,
                        1e-13 * value.abs() + blur * slope.abs() + 1e-300
                    ) && is_within(
                        quick.gradients()[j],
                        slope,
                        1e-13 * slope.abs() + blur * curvature + 1e-300
                    ),
                    "{} at {eta} on {engine:?}: {:e} and {:e}, for {value:e} and {slope:e}",
                    row.line,
                    quick.values()[j],
                    quick.gradients()[j]
                );
            }
        }
    }
    assert!(tried >= 60, "{tried}");
}

#[test]
fn a_pooled_logarithm_does_not_cancel_against_eta() {
    let at: Vec<f64> = (0..64).map(|step| 5.0 + 0.5 * f64::from(step)).collect();
    let with = |y: f64| {
        likelihood(TextbookIdentity, responses(&[y; 10]).weights(DVector::repeat(10, 1e6)))
    };
    assert!(__private::is_quick(&with(1.0)));
    for engine in engines() {
        let out = engine.evaluate(&with(1.0), &etas(&at)).unwrap();
        for (j, eta) in at.iter().enumerate() {
            assert_close(out.values()[j], 1e7 * (-eta).exp().ln_1p(), 1e-14, (&engine, eta));
            assert_close(out.gradients()[j], -1e7 / (1.0 + eta.exp()), 1e-14, (&engine, eta));
        }
        // Here it must, and the device is not to blame.
        let y = 1.0 - 1e-9;
        let out = engine.evaluate(&with(1.0 - 1e-9), &etas(&at)).unwrap();
        for (eta, value) in at.iter().zip(out.values()) {
            assert!(is_within(*value, 1e7 * ((1.0 - y) * eta + (-eta).exp().ln_1p()), 1e-7 * eta));
        }
    }
}

#[family(link = identity)]
fn bowl(y: f64, eta: f64) -> f64 {
    -log1pexp(eta * eta - y)
}

#[test]
fn odds_just_short_of_overflow_keep_their_slope() {
    let at: Vec<f64> = (0..200).map(|step| (690.0 + 0.1 * f64::from(step)).sqrt()).collect();
    for engine in engines() {
        let out =
            engine.evaluate(&likelihood(BowlIdentity, responses(&[0.0])), &etas(&at)).unwrap();
        at.iter()
            .zip(out.gradients())
            .for_each(|(eta, slope)| assert_close(*slope, 2.0 * eta, 1e-14, &engine));
    }
}
