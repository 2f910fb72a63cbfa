//! From a declaration and one link to what each part of the generated code computes.

use crate::graph::quick::Exponential;
use crate::graph::range::Range;
use crate::graph::terms::{Term, Terms};
use crate::graph::{CallSite, Graph, Id, Input, Level, Mode, Value};
use crate::library::{Library, Shard, ShardId};
use crate::op::Op;
use crate::syntax::family::{Declaration, Role, WT};

/// A condition on the data or the parameters, where the compiler understands it.
pub type Condition = Option<Shard>;

/// What the rows in which `guard` holds add to the negative log-likelihood and its derivatives.
#[derive(Clone, Copy)]
pub struct Branch {
    pub guard: Id,
    pub value: Id,
    pub slope: Id,
    pub curvature: Id,
}

/// As a [`Branch`], with the new odds if it has the pooled term.
pub struct QuickBranch {
    pub guard: Id,
    pub value: Id,
    pub slope: Id,
    pub odds: Option<Id>,
}

/// A cheaper value and slope, which hold for some data and a bounded eta, or else are not finite.
pub struct QuickForm {
    pub branches: Vec<QuickBranch>,
    pub power: Option<Exponential>,
    /// The row's weight in the pooled term, and the logarithm that it multiplies.
    pub pool: Option<[Id; 2]>,
}

pub struct Plan<'a> {
    pub graph: Graph<'a>,
    /// A row's part that does not depend on eta.
    pub constant: Id,
    pub branches: Vec<Branch>,
    pub quick: Option<QuickForm>,
    /// What is computed ahead for each row.
    pub row: Vec<Id>,
    /// What is computed ahead from the parameters alone.
    pub shared: Vec<Id>,
    /// Whether the link rules out some values of eta.
    pub has_domain: bool,
    /// The negative log-likelihood by the plain function's own steps. A derivative has none.
    pub as_written: Option<Id>,
}

pub fn plan<'a>(
    declaration: &Declaration,
    body: &Shard,
    link: &ShardId,
    conditions: &[Condition],
    library: &'a Library,
) -> Result<Plan<'a>, Vec<syn::Error>> {
    let name = &declaration.function.sig.ident;
    let mut graph = empty_graph(declaration, library);
    let (nll, domain) = lower(&mut graph, declaration, body, link, conditions);
    let outside = graph.number(f64::INFINITY);
    let whole = graph.select(domain, nll, outside);
    let split = graph.terms(whole, true);
    let (constant, branches) = differentiate(&mut graph, &split);
    if graph.failures.is_empty() && !graph.varies(nll) {
        let message = "this likelihood ignores eta, so no coefficient would matter: use one of the \
                       arguments `eta`, `mu`, `log_mu` and `log1m_mu`";
        graph.failures.push(syn::Error::new_spanned(name, message));
    }
    if !graph.failures.is_empty() {
        return Err(graph.failures);
    }
    // Both forms must leave out the same constant.
    let quick = if constant == split.constant { quick_form(&mut graph, split.terms) } else { None };
    let (row, shared) = hoisted(&graph, &branches, quick.as_ref());
    let has_domain = graph.varies(domain);
    let (as_written, _) =
        graph.in_mode(Mode::AsWritten, |graph| lower(graph, declaration, body, link, conditions));
    let as_written = graph.failures.is_empty().then_some(as_written);
    Ok(Plan { graph, constant, branches, quick, row, shared, has_domain, as_written })
}

/// The derivative of the negative log-likelihood in one parameter, as a likelihood without slopes, or
/// why there is none. It means nothing outside the link's domain.
pub fn in_parameter<'a>(
    index: usize,
    declaration: &Declaration,
    body: &Shard,
    link: &ShardId,
    conditions: &[Condition],
    library: &'a Library,
) -> Result<Plan<'a>, String> {
    let mut graph = empty_graph(declaration, library).in_parameter(index);
    let (nll, _) = lower(&mut graph, declaration, body, link, conditions);
    let derivative = graph.derivative(nll);
    let split = graph.terms(derivative, true);
    let (constant, branches) = differentiate(&mut graph, &split);
    if let Some(failure) = graph.failures.first() {
        return Err(failure.to_string());
    }
    let (row, shared) = hoisted(&graph, &branches, None);
    Ok(Plan {
        graph,
        constant,
        branches,
        quick: None,
        row,
        shared,
        has_domain: false,
        as_written: None,
    })
}

fn empty_graph<'a>(declaration: &Declaration, library: &'a Library) -> Graph<'a> {
    let name = &declaration.function.sig.ident;
    Graph::new(library, CallSite { span: name.span(), name: name.to_string().into() })
}

/// The range of each of the declaration's variables.
pub fn ranges(declaration: &Declaration, conditions: &[Condition]) -> Vec<Range> {
    let range = |slot| {
        // Rows of weight 0 never reach the generated code.
        let widest = if slot == WT { Range::POSITIVE } else { Range::FINITE };
        let known = conditions.iter().flatten();
        known.fold(widest, |range, condition| range.given(&condition.routine.body, slot))
    };
    (0..declaration.variables().count()).map(range).collect()
}

/// The row's negative log-likelihood, and the condition that eta is in the link's domain.
fn lower(
    graph: &mut Graph,
    declaration: &Declaration,
    body: &Shard,
    link: &ShardId,
    conditions: &[Condition],
) -> (Id, Id) {
    let mut eta = graph.input(Input::Eta, Range::FINITE);
    let mut domain = graph.flag(true);
    if let Some(link) = graph.library.get(link)
        && let Some(condition) = &link.stated.domain
    {
        domain = graph.instantiate(&link, condition, &[eta]);
        eta = graph.input(Input::EtaInDomain, Range::FINITE.given(condition, 0));
    }
    let mu = graph.call(link, vec![Value::One(eta)]);
    let mu = graph.single(&mu);
    let ranges = ranges(declaration, conditions);
    let mut argument = |role| match role {
        Role::Eta => eta,
        Role::Mu => mu,
        Role::LogMu => graph.ln(mu),
        Role::Log1mMu => {
            let negative = graph.neg(mu);
            graph.built_in("log1p", &[negative])
        }
        Role::Observed(index) => graph.input(Input::Observed(index), ranges[index]),
        Role::Param(index) => {
            graph.input(Input::Param(index), ranges[declaration.observed.len() + index])
        }
    };
    let arguments: Vec<Id> = declaration.roles.iter().map(|&role| argument(role)).collect();
    let weight = argument(Role::Observed(WT));
    graph.give_name(weight, "wt", false);
    for (&argument, name) in arguments.iter().zip(&body.routine.locals) {
        graph.give_name(argument, name, false);
    }
    let mut log_likelihood =
        graph.by_cases(&|graph| graph.instantiate(body, &body.routine.body, &arguments));
    if !declaration.roles.contains(&Role::Observed(WT)) {
        log_likelihood = graph.op(Op::Mul, &[weight, log_likelihood]);
    }
    (graph.neg(log_likelihood), domain)
}

/// The derivative in eta. A derivative in a parameter is wanted for its value alone, so it gets 0.
fn slope_in_eta(graph: &mut Graph, x: Id) -> Id {
    if graph.is_in_parameter() { graph.number(0.0) } else { graph.derivative(x) }
}

/// Each guard, with the value and the slope of its terms. One that always holds comes first.
fn sum_by_guard(graph: &mut Graph, terms: &[Term], further: Option<Id>) -> Vec<[Id; 3]> {
    let terms: Vec<Term> = terms.iter().flat_map(|&term| graph.guard_against_zero(term)).collect();
    let mut guards: Vec<Id> = terms.iter().map(|term| term.guard).chain(further).collect();
    guards.sort_by_key(|&guard| (graph.level(guard) != Level::Constant, guard));
    guards.dedup();
    guards.retain(|&guard| !graph.is(guard, 0.0));

    let zero = graph.number(0.0);
    let sums = |guard| {
        let mut value = zero;
        let mut slope = zero;
        for term in terms.iter().filter(|term| term.guard == guard) {
            let merged = graph.merge_primitives(term.atom);
            let derivative = slope_in_eta(graph, term.atom);
            let product = graph.raw(Op::Mul, &[term.coefficient, merged]);
            value = graph.raw(Op::Add, &[value, product]);
            let product = graph.mul(term.coefficient, derivative);
            slope = graph.add(slope, product);
        }
        [guard, value, slope]
    };
    guards.into_iter().map(sums).collect()
}

fn differentiate(graph: &mut Graph, split: &Terms) -> (Id, Vec<Branch>) {
    let zero = graph.number(0.0);
    let mut constant = split.constant;
    let mut guards = Vec::new();
    let mut roots = Vec::new();
    for [guard, value, slope] in sum_by_guard(graph, &split.terms, None) {
        guards.push(guard);
        let curvature = slope_in_eta(graph, slope);
        // Merged primitives may have a part in common, as `ln mu` and `ln(1 - mu)` do.
        let regrouped = graph.terms(value, false);
        let extra = graph.select(guard, regrouped.constant, zero);
        constant = graph.raw(Op::Add, &[constant, extra]);
        let value = regrouped.terms.iter().fold(zero, |sum, term| {
            let product = graph.raw(Op::Mul, &[term.coefficient, term.atom]);
            graph.raw(Op::Add, &[sum, product])
        });
        roots.extend([value, graph.merge_primitives(slope), graph.merge_primitives(curvature)]);
    }
    let roots = graph.expand_products(&roots);
    // Value and slope are computed together, and the curvature by itself.
    let first = graph.fuse(&roots.chunks(3).flat_map(|all| [all[0], all[1]]).collect::<Vec<_>>());
    let second = graph.fuse(&roots.chunks(3).map(|all| all[2]).collect::<Vec<_>>());
    let branches = (guards.into_iter().zip(first.chunks(2)).zip(second))
        .map(|((guard, first), curvature)| Branch {
            guard,
            value: first[0],
            slope: first[1],
            curvature,
        })
        .collect();
    (constant, branches)
}

/// The quick form, if there is anything to gain.
fn quick_form(graph: &mut Graph, mut terms: Vec<Term>) -> Option<QuickForm> {
    let pool = graph.pool(&mut terms);
    let zero = graph.number(0.0);
    let sums = sum_by_guard(graph, &terms, pool.as_ref().map(|pool| pool.guard));
    let mut roots = Vec::new();
    for &[guard, value, slope] in &sums {
        let pool = pool.as_ref().filter(|pool| pool.guard == guard);
        let slope = graph.raw(Op::Add, &[slope, pool.map_or(zero, |pool| pool.slope)]);
        let odds = pool.map_or(zero, |pool| pool.odds);
        roots.extend([value, graph.merge_primitives(slope), graph.merge_primitives(odds)]);
    }
    let power = graph.factor_exponentials(&mut roots);
    let roots = graph.expand_products(&roots);
    let roots = graph.fuse(&roots);
    let branches = (sums.iter().zip(roots.chunks(3)))
        .map(|(&[guard, ..], parts)| QuickBranch {
            guard,
            value: parts[0],
            slope: parts[1],
            odds: Some(parts[2]).filter(|&odds| odds != zero),
        })
        .collect();
    let pool = pool.map(|pool| [pool.weight, graph.pooled_logarithm()]);
    (power.is_some() || pool.is_some()).then_some(QuickForm { branches, power, pool })
}

/// The fixed values that the code for each point reads, the careful form's first: those of a row, and
/// the shared ones. A sign costs nothing, so it is not stored.
fn hoisted(graph: &Graph, branches: &[Branch], quick: Option<&QuickForm>) -> (Vec<Id>, Vec<Id>) {
    let is_computed_late = |id| graph.varies(id) || graph.negated(id).is_some();
    let read_by = |roots: Vec<Id>| {
        let mut nodes = graph.reachable(&roots, is_computed_late);
        nodes.retain(|&id| !is_computed_late(id) && graph.level(id) != Level::Constant);
        nodes
    };
    let careful =
        read_by(branches.iter().flat_map(|b| [b.guard, b.value, b.slope, b.curvature]).collect());
    let roots = quick.into_iter().flat_map(|quick| {
        let parts = |b: &QuickBranch| [b.guard, b.value, b.slope].into_iter().chain(b.odds);
        quick.branches.iter().flat_map(parts).chain(quick.power.as_ref().map(|power| power.value))
    });
    let further = read_by(roots.collect());
    careful
        .iter()
        .chain(further.difference(&careful))
        .partition(|&&id| graph.level(id) == Level::Row)
}

#[cfg(test)]
mod tests {
    use crate::library::Library;
    use crate::scan::Scan;
    use crate::tests::Parsed;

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
        let plan =
            Parsed::new(&library, "inverse", "fn f(y: f64, mu: f64) -> f64 { -y / mu }").plan();
        let mut scan = Scan::new(&plan, 2);
        scan.load(&[2.0, 1.0]);
        assert!(plan.has_domain);
        assert_eq!(scan.value_and_slope(3.0), (6.0, 2.0));
        assert_eq!(scan.value_and_slope(-3.0).0, f64::INFINITY);
    }
}
