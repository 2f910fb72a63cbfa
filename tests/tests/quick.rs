//! The quick form of each built-in family against the careful one, which the reference values vouch for.

use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{__private, families};
use envelope_tests::{csv, engines, flat_prior, is_within, responses, vector};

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
    let (rows, mut tried) = (csv::read("data/families.csv"), 0);
    for (index, row) in rows.iter().enumerate().step_by(15) {
        let y = if row.text("family") == "binomial" { (index % 2) as f64 } else { row.number("y") };
        let data = responses(&[y]).weights(vector(&[row.number("wt")]));
        let data = row
            .pairs("extra")
            .into_iter()
            .fold(data, |data, (name, value)| data.column(name, vector(&[value])));
        let model = families::TABLE
            .model(row.text("family"), row.text("link"), &row.pairs("params"), data, flat_prior())
            .unwrap();
        if !__private::is_quick(&model) {
            continue;
        }
        tried += 1;
        let exact =
            envelope_rt::Engine::cpu().hessians(&__private::careful(&model), &etas).unwrap();
        for engine in engines() {
            let quick = engine.evaluate(&model, &etas).unwrap();
            for (j, eta) in etas.iter().enumerate() {
                let (value, slope) = (exact.values()[j], exact.gradients()[j]);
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
