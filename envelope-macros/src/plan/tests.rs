//! Plans of small declarations, interpreted.

use super::{ParameterLink, Plan};
use crate::library::Library;
use crate::scan::Scan;
use crate::tests::Parsed;
use envelope_tests_declarations::random::{ETAS, Setting, declarations};

#[test]
fn what_is_free_of_eta_is_hoisted_as_far_as_it_can_go() {
    let library = Library::default();
    let text = "fn f(y: f64, wt: f64, eta: f64, #[param(k > 0.0)] k: f64) -> f64 {
            lgammafn(y) - (eta * eta + k.sqrt()).sqrt() * y.exp()
        }";
    let plan = Parsed::new(&library, "identity", text).plan();
    assert_eq!((plan.row.len(), plan.shared.len()), (1, 1));
    let constant = Scan::new(&plan, 2).load(&[3.0, 1.0, 4.0]);
    assert!((constant + 2.0_f64.ln()).abs() < 1e-14);
}

#[test]
fn a_condition_on_the_row_is_a_branch_and_one_on_eta_is_not() {
    let library = Library::default();
    let branches = |tested: &str| {
        let text = format!(
            "fn f(y: f64, eta: f64) -> f64 {{ if {tested} > 0.0 {{ eta }} else {{ eta.atan() }} }}"
        );
        Parsed::new(&library, "identity", &text).plan().branches.len()
    };
    assert_eq!(branches("y"), 2);
    assert_eq!(branches("eta"), 1);
}

#[test]
fn only_exponentials_and_pooled_logarithms_give_a_quick_form() {
    let library = Library::default();
    let quick = |link, body: &str| {
        let text = format!("fn f(y: f64, mu: f64) -> f64 {{ {body} }}");
        Parsed::new(&library, link, &text).plan().quick
    };
    assert!(quick("identity", "-(y - mu).powi(2)").is_none());
    assert!(quick("log", "y * mu.ln() - mu").is_some_and(|quick| quick.power.is_some()));
    assert!(quick("logit", "mu.ln()").is_some_and(|quick| quick.pool.is_some()));
}

#[test]
fn a_link_with_a_domain_is_infinite_outside_it() {
    let library = Library::default();
    let plan = Parsed::new(&library, "inverse", "fn f(y: f64, mu: f64) -> f64 { -y / mu }").plan();
    let mut scan = Scan::new(&plan, 2);
    scan.load(&[2.0, 1.0]);
    assert!(plan.has_domain);
    assert_eq!(scan.value_and_slope(3.0), (6.0, 2.0));
    assert_eq!(scan.value_and_slope(-3.0).0, f64::INFINITY);
}

/// A row's negative log-likelihood in a joint form, and then its slopes and curvatures.
fn joint_at(plan: &Plan, setting: &[f64], etas: &[f64]) -> Vec<f64> {
    let mut scan = Scan::new(plan, 2);
    let merged = scan.merged(setting);
    let constant = scan.load(&[setting, &merged].concat());
    let mut results = scan.joint(etas);
    results[0] += constant;
    results
}

#[test]
fn joint_forms_of_random_declarations_match_forward_differentiation() {
    let library = Library::default();
    let mut failures = Vec::new();
    let mut compared = 0;
    for (index, declaration) in declarations(150).into_iter().enumerate() {
        let parsed = Parsed::new(&library, declaration.link(), &declaration.text());
        let named = (index % 3 == 0).then_some(ParameterLink::Identity);
        let (Some(plan), freed) = parsed.source().joint(&[named]).unwrap() else { continue };
        // The parameter's predictor, and the parameter's slope in it.
        let predictor = |k: f64| match freed[0].as_ref().unwrap().link {
            ParameterLink::Exponential { bound, sign } => ((sign * (k - bound)).ln(), k - bound),
            ParameterLink::Logistic([low, high]) => {
                (((k - low) / (high - k)).ln(), (k - low) * (high - k) / (high - low))
            }
            _ => (k, 1.0),
        };
        let mut fault_in = |setting @ Setting { y, k }| {
            let (own, rate) = predictor(k);
            // Only the identity, and a predictor of 0, give the very value that a tie needs.
            let is_exact = own == k || own == 0.0;
            let is_clear = |eta: f64| is_exact || ![y.abs(), eta].contains(&k.abs());
            let etas = ETAS.into_iter().filter(|&eta| {
                own.is_finite() && is_clear(eta) && declaration.is_smooth(setting, eta)
            });
            etas.into_iter().find_map(|eta| {
                compared += 1;
                let at = |shift: f64| joint_at(&plan, &[y, 1.0, 1.0], &[eta, own + shift]);
                let got = at(0.0);
                // A point without a slope in the parameter is refused as a whole.
                if got[2].is_nan() {
                    return declaration.fault_in_parameter(setting, eta, f64::NAN);
                }
                let fault = declaration.fault(setting, eta, [got[0], got[1], got[3]].map(|x| -x));
                let fault =
                    fault.or_else(|| declaration.fault_in_parameter(setting, eta, -got[2] / rate));
                let [below, above] = [-1e-6, 1e-6].map(at);
                let is_wrong = |&(slope, curvature): &(usize, usize)| {
                    let sides = [got[slope] - below[slope], above[slope] - got[slope]]
                        .map(|rise| 1e6 * rise);
                    let allowed = 1e-4 * (1.0 + got[curvature].abs() + got[slope].abs());
                    (sides[0] - sides[1]).abs() < allowed
                        && (got[curvature] - sides[0]).abs() > 2.0 * allowed
                };
                let wrong = [(2, 4), (1, 5)].into_iter().find(is_wrong);
                fault.or_else(|| {
                    wrong.map(|_| {
                        format!("{got:?} at {setting:?}, eta = {eta}: {}", declaration.text())
                    })
                })
            })
        };
        failures.extend(
            declaration.settings().find_map(&mut fault_in).map(|fault| format!("{index}: {fault}")),
        );
    }
    assert!(compared > 1000);
    failures.sort_by_key(String::len);
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn a_parameters_link_follows_from_its_condition() {
    let library = Library::default();
    let link = |condition: &str| {
        let text =
            format!("fn f(y: f64, eta: f64, #[param({condition})] k: f64) -> f64 {{ k * eta }}");
        let (_, freed) = Parsed::new(&library, "identity", &text).source().joint(&[None]).unwrap();
        match freed[0].clone().map(|freed| freed.link) {
            Ok(ParameterLink::Exponential { bound, sign }) => format!("{bound} {sign:+}"),
            Ok(ParameterLink::Logistic(ends)) => format!("{ends:?}"),
            Ok(_) => "identity".to_owned(),
            Err(cause) => cause,
        }
    };
    for (condition, expected) in [
        ("k > 0.0", "0 +1"),
        ("0.0 <= k", "0 +1"),
        ("k > 2.0", "2 +1"),
        ("k < 0.0", "0 -1"),
        ("k >= 0.0 && k < 1.0", "[0.0, 1.0]"),
        ("(0.0..=1.0).contains(&k)", "[0.0, 1.0]"),
        ("-1.0 < k && k < 1.0", "[-1.0, 1.0]"),
        ("k != 0.0", "identity"),
        ("k >= 1.0 && k == k.floor()", "separate values"),
        ("k == 1.0 || k == 2.0", "separate values"),
        ("is_fine(k)", "cannot read"),
    ] {
        assert!(link(condition).contains(expected), "{condition}: {}", link(condition));
    }
}

#[test]
fn a_term_without_eta_is_merged_over_the_rows_that_agree_in_what_it_reads() {
    let library = Library::default();
    let text = "fn f(y: f64, mu: f64, #[param(k > 0.0)] k: f64) -> f64 { dnbinom_mu(y, k, mu, true) + y * k.atan() }";
    let plan = Parsed::new(&library, "log", text).source().joint(&[None]).unwrap().0.unwrap();
    let mut columns =
        Vec::from_iter(plan.joint.unwrap().merged.iter().map(|term| term.columns.len()));
    columns.sort_unstable();
    assert_eq!(columns, [0, 1]);
}

/// `ln Σ mu^j / j!` is `mu`, by each way of writing the series.
#[test]
fn a_long_series_stays_a_loop_and_keeps_its_tails() {
    let library = Library::default();
    let by_terms = "sum += (j as f64 * mu.ln() - k * lgammafn(j as f64 + 1.0)).exp();";
    let by_ratios =
        "term *= mu / (j as f64).powf(k); sum += term; if term < 1e-18 * sum { break; }";
    for (step, steps, eta) in
        [(by_terms, 200, 3.0), (by_ratios, 200, 3.0), (by_terms, 3000, 7.0), (by_ratios, 3000, 7.0)]
    {
        let text = format!(
            "fn f(y: f64, mu: f64, #[param(k > 0.0)] k: f64) -> f64 {{
                let mut term = 1.0; let mut sum = 1.0; for j in 1..{steps} {{ {step} }} -sum.ln()
            }}"
        );
        let parsed = Parsed::new(&library, "log", &text);
        let plan = parsed.plan();
        let roots = Vec::from_iter(plan.branches.iter().flat_map(|branch| branch.roots()));
        assert!(plan.graph.reachable(&roots, |_| true).len() < 300, "{step}");
        let mut scan = Scan::new(&plan, 2);
        let constant = scan.load(&[0.0, 1.0, 1.0]);
        let (value, slope) = scan.value_and_slope(eta);
        let joint = joint_at(
            &parsed.source().joint(&[None]).unwrap().0.unwrap(),
            &[0.0, 1.0, 1.0],
            &[eta, 0.0],
        );
        for got in [constant + value, slope, scan.curvature(eta), joint[0], joint[1], joint[3]] {
            assert!((got / f64::exp(eta) - 1.0).abs() < 1e-9, "{got} for {steps} of {step}");
        }
        let in_k = parsed.source().in_parameter(0).unwrap();
        let mut scan = Scan::new(&in_k, 2);
        let slope = scan.load(&[0.0, 1.0, 1.0]) + scan.value_and_slope(eta).0;
        assert!(slope < -1.0 && (slope / joint[2] - 1.0).abs() < 1e-9, "{slope} and {joint:?}");
    }
}
