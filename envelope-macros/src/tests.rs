//! The stages from a declaration's text to its plan, which is then interpreted rather than compiled.

use crate::diagnostics::Diagnostics;
use crate::expand::family::conditions;
use crate::library::{Library, Shard, ShardId};
use crate::plan::{Condition, Plan, Source};
use crate::scan::Scan;
use crate::syntax::family::{self, Declaration};
use crate::syntax::path_text;
use envelope_tests_declarations::random::{ETAS, Setting, declarations};
use envelope_tests_declarations::tails;

/// A declaration that has been parsed, with `nmath` in scope.
pub struct Parsed<'a> {
    library: &'a Library,
    pub declaration: Declaration,
    body: Shard,
    link: ShardId,
    pub conditions: Vec<Condition>,
}

impl<'a> Parsed<'a> {
    pub fn new(library: &'a Library, link: &str, text: &str) -> Self {
        let mut errors = Diagnostics::default();
        let options = format!("link = {link}").parse().unwrap();
        let declaration = family::parse(options, syn::parse_str(text).unwrap(), &mut errors);
        let found: Vec<_> =
            declaration.routine.paths().map(|path| Some(path_text(path).into())).collect();
        let body = Shard::link(declaration.routine.clone(), None, &found);
        crate::check::check(&body, library, &mut errors);
        assert_eq!(errors.into_tokens().to_string(), "", "{text}");
        let conditions = conditions(&declaration, library);
        Parsed { library, declaration, body, link: format!("{link}_link").into(), conditions }
    }

    pub fn source(&self) -> Source<'_, 'a> {
        let Parsed { library, declaration, body, link, conditions } = self;
        Source { declaration, body, link, conditions, library }
    }

    pub fn plan(&self) -> Plan<'a> {
        self.source().plan().unwrap()
    }
}

#[test]
fn random_declarations_match_forward_differentiation() {
    let library = Library::default();
    let mut failures = Vec::new();
    let mut defined = 0;
    for declaration in declarations(400) {
        let parsed = Parsed::new(&library, declaration.link(), &declaration.text());
        let plans = [parsed.plan(), parsed.source().in_parameter(0).unwrap()];
        let [mut in_eta, mut in_k] = plans.each_ref().map(|plan| Scan::new(plan, 2));
        let mut fault_in = |setting @ Setting { y, k }| {
            let constants = [&mut in_eta, &mut in_k].map(|scan| scan.load(&[y, 1.0, k]));
            ETAS.into_iter().filter(|&eta| declaration.is_defined(setting, eta)).find_map(|eta| {
                defined += 1;
                let (value, slope) = in_eta.value_and_slope(eta);
                let got = [constants[0] + value, slope, in_eta.curvature(eta)].map(|x| -x);
                let got_in_k = -(constants[1] + in_k.value_and_slope(eta).0);
                let fault = declaration.fault(setting, eta, got);
                fault.or_else(|| declaration.fault_in_parameter(setting, eta, got_in_k))
            })
        };
        failures.extend(declaration.settings().find_map(&mut fault_in));
    }
    assert!(defined > 1000);
    failures.sort_by_key(String::len);
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn textbook_forms_keep_their_tails() {
    let library = Library::default();
    let mut failures = Vec::new();
    for case in tails::cases() {
        let plan = Parsed::new(&library, case.link, case.text).plan();
        let mut scan = Scan::new(&plan, 3);
        assert!(!case.points.is_empty(), "{}", case.name);
        for &point in &case.points {
            let constant = scan.load(&[point.y, 1.0, point.z, point.a]);
            let (value, slope) = scan.value_and_slope(point.eta);
            failures
                .extend(case.fault(point, [constant + value, slope, scan.curvature(point.eta)]));
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn a_difference_of_nested_choices_compiles() {
    let library = Library::default();
    let tail = |count: &str| {
        let known = format!(
            "if {count} > 9.0 {{ (-y).exp() }} else {{ pnorm5({count}, eta, 1.0, true, false) }}"
        );
        format!("(if {count}.is_nan() || eta > 50.0 {{ f64::NAN }} else {known})")
    };
    let body = format!("({} - {}).ln()", tail("(y + 1.0)"), tail("y"));
    let text = format!("fn f(y: f64, eta: f64) -> f64 {{ {body} }}");
    let plan = Parsed::new(&library, "identity", &text).plan();
    let mut scan = Scan::new(&plan, 2);
    let value = scan.load(&[0.0, 1.0]) + scan.value_and_slope(0.0).0;
    assert!((value + 0.3413447460685429_f64.ln()).abs() < 1e-14);
}
