use super::family::{self, Declaration, Role, Y};
use super::{Kind, shard};
use crate::diagnostics::Diagnostics;
use crate::op::Op;

/// The declaration, and the text of its errors.
fn parse(options: &str, text: &str) -> (Declaration, String) {
    let mut errors = Diagnostics::default();
    let declaration =
        family::parse(options.parse().unwrap(), syn::parse_str(text).unwrap(), &mut errors);
    (declaration, errors.into_tokens().to_string())
}

#[test]
fn arguments_get_their_roles_from_names_and_marks() {
    let text = "fn f(#[param] k: f64, mu: f64, #[obs] z: f64, y: f64) -> f64 { mu }";
    let (declaration, errors) = parse("link = log", text);
    assert_eq!(errors, "");
    assert!(declaration.roles == [Role::Param(0), Role::Mu, Role::Observed(2), Role::Observed(Y)]);
}

#[test]
fn a_claim_of_concavity_covers_the_links_that_it_lists() {
    let options = "link = [logit, cauchit], log_concave = [logit]";
    let (declaration, _) = parse(options, "fn f(y: f64, mu: f64) -> f64 { mu }");
    assert!(declaration.links.iter().map(|link| link.log_concave.is_some()).eq([true, false]));
}

#[test]
fn a_subtraction_is_a_sum_with_a_negated_term() {
    let (declaration, _) = parse("link = log", "fn f(y: f64, mu: f64) -> f64 { y - mu }");
    let Kind::Op(Op::Add, terms) = &declaration.routine.body.kind else { panic!("not a sum") };
    assert!(matches!((&terms[0].kind, &terms[1].kind), (Kind::Local(0), Kind::Op(Op::Neg, _))));
}

#[test]
fn a_shadowing_variable_is_a_new_local() {
    let (declaration, _) =
        parse("link = log", "fn f(y: f64, mu: f64) -> f64 { let y = y * mu; y }");
    assert_eq!(declaration.routine.locals, ["y", "mu", "y"]);
    assert!(matches!(declaration.routine.body.children()[1].kind, Kind::Local(2)));
}

#[test]
fn independent_mistakes_are_all_reported() {
    let (_, errors) = parse("link = log, fast", "fn f(x: f64) -> f64 { while x > 0.0 {} x }");
    for part in ["unknown option", "unknown argument", "response is missing", "fixed bound"] {
        assert!(errors.contains(part), "{errors}");
    }
}

#[test]
fn a_shard_states_a_derivative_for_the_argument_that_it_names() {
    let item = syn::parse_str("fn g(a: f64, b: f64) -> f64 { a * b }").unwrap();
    let options = "derivative(b = a)".parse().unwrap();
    let source = shard::parse(options, &item, false, &mut Diagnostics::default()).unwrap();
    assert!(matches!(source.stated.derivatives.unwrap()[..], [None, Some(_)]));
}
