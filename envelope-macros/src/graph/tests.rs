//! Equal nodes are stored once, so two expressions have the same `Id` exactly if they became the same.

use super::range::Range;
use super::{CallSite, Graph, Id, Input};
use crate::diagnostics::Diagnostics;
use crate::library::{Library, Shard};
use crate::syntax::{path_text, shard};
use proc_macro2::Span;

/// A graph in which `y` is any column, and `p` is a positive one.
fn graph(library: &Library) -> Graph<'_> {
    Graph::new(library, CallSite { span: Span::call_site(), name: "f".into() })
}

fn lower(graph: &mut Graph, body: &str) -> Id {
    let mut errors = Diagnostics::default();
    let item =
        syn::parse_str(&format!("fn f(eta: f64, y: f64, p: f64) -> f64 {{ {body} }}")).unwrap();
    let source = shard::parse(Default::default(), &item, false, &mut errors).unwrap();
    assert!(errors.is_empty(), "{body}");
    let found: Vec<_> = source.routine.paths().map(|path| Some(path_text(path).into())).collect();
    let shard = Shard::from_source(source, &"f#0".into(), &found);
    let arguments = [
        graph.input(Input::Eta(0), Range::FINITE),
        graph.input(Input::Observed(0), Range::FINITE),
        graph.input(Input::Observed(1), Range::POSITIVE),
    ];
    graph.instantiate(&shard, &shard.routine.body, &arguments)
}

fn are_same(first: &str, second: &str) -> bool {
    let library = Library::default();
    let mut graph = graph(&library);
    lower(&mut graph, first) == lower(&mut graph, second)
}

fn has_derivative(function: &str, expected: &str) -> bool {
    let library = Library::default();
    let mut graph = graph(&library);
    let function = lower(&mut graph, function);
    graph.derivative(function) == lower(&mut graph, expected)
}

/// Why the body cannot be lowered and differentiated.
fn failure(body: &str) -> String {
    let library = Library::default();
    let mut graph = graph(&library);
    let function = lower(&mut graph, body);
    graph.derivative(function);
    graph.failures[0].to_string()
}

mod lowering {
    use super::*;

    #[test]
    fn loops_unroll_and_constants_fold() {
        assert!(are_same(
            "let mut s = 0.0; for k in 1..5 { s += k as f64; } s * eta",
            "10.0 * eta"
        ));
    }

    #[test]
    fn early_returns_and_assignments_become_selections() {
        let selection = "if eta > 0.0 { y } else { p }";
        assert!(are_same("if eta > 0.0 { return y; } p", selection));
        assert!(are_same("let mut x = p; if eta > 0.0 { x = y; } x", selection));
    }

    #[test]
    fn an_index_past_the_end_is_nan() {
        assert!(are_same("[y, p][2]", "f64::NAN"));
    }

    #[test]
    fn a_loop_that_must_be_unrolled_needs_a_small_bound() {
        let body = "let mut s = eta; for _ in 0..300 { s += y; if s > p { return s; } } s";
        assert!(failure(body).contains("loop iterations"));
    }

    #[test]
    fn an_authors_name_replaces_one_from_a_built_in() {
        let library = Library::default();
        let mut graph = graph(&library);
        let larger = lower(&mut graph, "let capped = eta.max(y); let again = capped; again");
        assert_eq!(graph.name(larger), Some("capped"));
    }
}

mod rewrites {
    use super::*;

    #[test]
    fn exponentials_merge() {
        assert!(are_same("eta.exp() * eta.exp()", "(2.0 * eta).exp()"));
        assert!(are_same("y / eta.exp()", "y * (-eta).exp()"));
    }

    #[test]
    fn logarithms_stay_on_the_log_scale() {
        assert!(are_same("(p * eta.exp()).ln()", "p.ln() + eta"));
        assert!(are_same("(1.0 - logistic(eta)).ln()", "-log1pexp(eta)"));
        assert!(are_same("(1.0 + eta.exp()).ln()", "log1pexp(eta)"));
    }

    #[test]
    fn a_logarithm_is_not_split_over_factors_of_unknown_sign() {
        assert!(!are_same("(y * eta).ln()", "y.ln() + eta.ln()"));
    }

    #[test]
    fn ranges_decide_only_the_comparisons_that_they_prove() {
        assert!(are_same("if p > 0.0 { eta } else { y }", "eta"));
        assert!(!are_same("if y > 0.0 { eta } else { y }", "eta"));
    }

    #[test]
    fn exact_mode_keeps_what_is_written() {
        let library = Library::default();
        let mut graph = graph(&library);
        let written = graph.exactly(|graph| lower(graph, "eta.exp().ln()"));
        assert_ne!(written, lower(&mut graph, "eta"));
    }
}

mod differentiation {
    use super::*;

    #[test]
    fn sums_products_and_calls_follow_the_chain_rule() {
        assert!(has_derivative("y * eta * eta + p", "2.0 * y * eta"));
        assert!(has_derivative("(y * eta).exp()", "y * (y * eta).exp()"));
        assert!(has_derivative("log1pexp(eta)", "logistic(eta)"));
    }

    #[test]
    fn a_kink_has_the_slope_of_the_branch_taken() {
        assert!(has_derivative("eta.abs()", "if eta < 0.0 { -1.0 } else { 1.0 }"));
        assert!(has_derivative("eta.floor()", "0.0"));
    }

    #[test]
    fn a_missing_derivative_names_the_argument() {
        assert!(failure("lchoose(y, eta)").contains("`lchoose` has no derivative in `k`"));
    }
}
