use super::{Generated, generate};
use crate::library::Library;
use crate::tests::Parsed;

fn emit(link: &str, text: &str) -> Generated {
    let library = Library::default();
    let parsed = Parsed::new(&library, link, text);
    generate(&parsed.plan(), &parsed.declaration, "a test", link).unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

const POISSON: &str = "fn f(y: f64, mu: f64) -> f64 { y * mu.ln() - mu }";

#[test]
fn hoisted_values_and_variables_keep_the_authors_names() {
    let text = "fn f(y: f64, wt: f64, eta: f64, #[param(half > 0.0)] half: f64) -> f64 {
        let local = y - eta;
        -wt * (local * local + half).sqrt()
    }";
    let generated = emit("identity", text);
    assert_has(&generated.likelihood, "const double v_local = row[AT_y] - eta;");
    assert_has(&generated.likelihood, "#define AT_half 0 // half");
    assert_has(&generated.rust, "let v_half = params[0];");
    assert_has(&generated.rust, "shared[AT_half] = v_half;");
}

#[test]
fn an_unnamed_value_is_named_after_its_formula() {
    assert_has(&emit("log", POISSON).likelihood, "#define AT_y_times_wt 1 // y * wt");
}

#[test]
fn constants_and_tables_keep_their_names() {
    let generated = emit("log", POISSON);
    assert_has(&generated.likelihood, "const double ROUNDING_SHIFT = 6755399441055744.0;");
    assert_has(&generated.single_program, "const float ROUNDING_SHIFT = 12582912.0f;");
    assert_has(&generated.rust, "const ROUNDING_SHIFT: f64 = 6755399441055744.0;");
    for text in [&generated.program, &generated.single_program, &generated.rust] {
        assert_has(text, "= polynomial_EXP_SERIES(v_r);");
        assert_eq!(text.matches("polynomial_EXP_SERIES").count(), 2);
    }
}

#[test]
fn an_authors_constant_cannot_meet_a_macro() {
    let text = "fn f(y: f64, eta: f64) -> f64 { const NAN: f64 = 3.5; y * (eta + NAN).sqrt() }";
    assert_has(&emit("identity", text).likelihood, "const double K_NAN = 3.5;");
}

#[test]
fn a_literal_does_not_borrow_the_name_of_an_equal_constant() {
    let text =
        "fn f(y: f64, eta: f64) -> f64 { const A: f64 = 3.5; y * (eta + A).sqrt().min(3.5) }";
    assert!(!emit("identity", text).likelihood.contains("K_A"));
}

#[test]
fn the_likelihood_quotes_its_declaration_and_has_no_kernel() {
    let generated = emit("log", "fn f(y: f64, eta: f64) -> f64 { let σ = y; σ * eta }");
    assert_has(&generated.likelihood, "// fn f(y : f64 , eta : f64) -> f64 { let <U+03C3> = y ;");
    assert!(generated.program.is_ascii() && generated.program.contains("__kernel"));
    assert!(!generated.likelihood.contains("__kernel"));
}

#[test]
fn the_rust_code_parses() {
    let text = "fn f(y: f64, mu: f64) -> f64 { if y > 0.0 { mu.ln() } else { (1.0 - mu).ln() } }";
    syn::parse_file(&emit("probit", text).rust).unwrap();
}

#[test]
fn single_precision_refuses_a_bound_that_it_would_round_to_one() {
    let text = "fn f(y: f64, eta: f64) -> f64 { y * eta.min(1.0 - 1e-10) }";
    assert!(emit("identity", text).single_program.starts_with("#error"));
}

#[test]
fn a_kept_result_is_not_computed_again_where_it_is_subtracted() {
    let text = "fn f(y: f64, mu: f64, #[param(p > 0.0 && p < 1.0)] p: f64) -> f64 {
        if y == 0.0 { (p + (1.0 - p) * (-mu).exp()).ln() } else { y * mu.ln() - mu }
    }";
    let library = Library::default();
    let parsed = Parsed::new(&library, "log", text);
    let plan = parsed.source().joint(&[None]).unwrap().0.unwrap();
    let rust = generate(&plan, &parsed.declaration, "a test", "log").unwrap().rust;
    let (_, after_memo) = rust.split_once("memo.results[0] = ").unwrap();
    let (slopes, _) = after_memo.split_once("place.store(slopes)").unwrap();
    assert!(!slopes.contains("shard_exp_of_negative::<V>(-etas[1]"), "{slopes}");
}
