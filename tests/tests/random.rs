//! Random declarations, which `build.rs` writes, against forward differentiation of the same text.

use envelope_rt::{Engine, Model};
use envelope_tests::{assert_none, by_both_routes, engines, etas, responses, vector};
use envelope_tests_declarations::random::{Declaration, ETAS, Setting, declarations};

include!(concat!(env!("OUT_DIR"), "/Random.rs"));

const WEIGHT: f64 = 1.25;

fn fault(
    declaration: &Declaration,
    model: &Model,
    setting: Setting,
    eta: f64,
    engine: &Engine,
) -> Option<String> {
    let in_k = engine.parameter_derivatives(model, &["k"], &etas(&[eta]));
    let in_k = in_k.map_or(f64::NAN, |out| out.derivatives()[0]);
    let in_eta = by_both_routes(engine, model, eta)
        .map(|got| declaration.fault(setting, eta, got.map(|x| -x / WEIGHT)));
    let fault = in_eta.into_iter().flatten().next();
    let fault = fault.or_else(|| declaration.fault_in_parameter(setting, eta, -in_k / WEIGHT))?;
    Some(format!("{engine:?}: {fault}"))
}

#[test]
fn value_and_derivatives_match_forward_differentiation() {
    let engines = engines();
    let mut failures = Vec::new();
    for (declaration, build) in declarations(BUILDS.len() as u64).iter().zip(BUILDS) {
        for setting in declaration.settings() {
            let model = build(setting.k, responses(&[setting.y]).weights(vector(&[WEIGHT])));
            for eta in ETAS.into_iter().filter(|&eta| declaration.is_smooth(setting, eta)) {
                let model = model
                    .as_ref()
                    .unwrap_or_else(|error| panic!("{error}: {}", declaration.text()));
                failures.extend(
                    engines
                        .iter()
                        .find_map(|engine| fault(declaration, model, setting, eta, engine)),
                );
            }
        }
    }
    assert_none(&failures);
}
