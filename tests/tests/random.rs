//! Random declarations, which `build.rs` writes, against forward differentiation of the same text.

use envelope_rt::{Data, Model, family};
use envelope_tests::jet::Jet;
use envelope_tests::{assert_none, engines, etas, is_within, likelihood, responses, vector};

struct Declaration {
    text: &'static str,
    model: fn(f64, Data) -> Model,
    on_jets: fn(Jet, Jet, Jet) -> Jet,
}

include!(concat!(env!("OUT_DIR"), "/random.rs"));

#[test]
fn value_and_derivatives_match_forward_differentiation() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (engines, mut failures) = (engines(), Vec::new());
    for declaration in DECLARATIONS {
        for y in [0.0, 0.37, 2.9] {
            let (k, weight) = (0.2 + 2.0 * rng.f64(), 0.5 + rng.f64());
            let model = (declaration.model)(k, responses(&[y]).weights(vector(&[weight])));
            let points = etas(&[(); 12].map(|()| 4.0 * rng.f64() - 2.0));
            for engine in &engines {
                let (out, hessians) =
                    match (engine.evaluate(&model, &points), engine.hessians(&model, &points)) {
                        (Ok(out), Ok(hessians)) => (out, hessians),
                        (Err(error), _) | (_, Err(error)) => {
                            failures.push(format!(
                                "{error} at y = {y}, {engine:?}: {}",
                                declaration.text
                            ));
                            continue;
                        }
                    };
                let in_k =
                    engine.parameter_derivatives(&model, &["k"], &points).expect(declaration.text);
                for (j, &eta) in points.iter().enumerate() {
                    let jet = (declaration.on_jets)(
                        Jet::constant(y),
                        Jet::constant(eta),
                        Jet::variable(k),
                    );
                    let got = -in_k.derivatives()[j] / weight;
                    if !is_within(got, jet.parts[1], 1e-11 * jet.scale) {
                        failures.push(format!("{got} in k for {jet:?} at y = {y}, k = {k}, eta = {eta}, {engine:?}: {}", declaration.text));
                        break;
                    }
                    let jet = (declaration.on_jets)(
                        Jet::constant(y),
                        Jet::variable(eta),
                        Jet::constant(k),
                    );
                    let got = [out.values()[j], out.gradients()[j], hessians.matrix(j)[0]]
                        .map(|x| -x / weight);
                    if !got.iter().zip(jet.parts).all(|(a, b)| (a - b).abs() <= 1e-11 * jet.scale) {
                        let place = format!("y = {y}, k = {k}, eta = {eta}, {engine:?}");
                        failures
                            .push(format!("{got:?} for {jet:?} at {place}: {}", declaration.text));
                        break;
                    }
                }
            }
        }
    }
    assert_none(&failures);
}
