//! Looks for a counterexample to a claim of log-concavity.

use crate::graph::range::Range;
use crate::interpret;
use crate::plan::{Condition, Plan, ranges};
use crate::scan::Scan;
use crate::syntax::family::Declaration;

/// Ordinary values of data and parameters. Each variable tries those that its conditions allow.
const CANDIDATES: [f64; 14] =
    [1.0, 0.0, 2.0, 0.5, 3.0, 0.1, 10.0, 0.9, -1.0, 1.5, 50.0, 0.01, -4.0, 5.0];
/// The values of eta that are tried, on both sides of 0.
const DISTANCES: [f64; 12] = [0.0, 0.2, 0.5, 0.9, 1.4, 2.0, 3.0, 4.5, 7.0, 12.0, 20.0, 35.0];
/// The scan ends once this many combinations of values have met the conditions.
const SETTINGS: usize = 32;
/// A long likelihood gets only as many combinations as take this many nodes for one curvature of each.
const MOST_EFFORT: usize = SETTINGS * 300;
/// It also ends after this many combinations have been drawn.
const ATTEMPTS: u64 = 1500;
/// A curvature smaller than this may be rounding error, which must not refute a true claim.
const NOISE: f64 = 1e-9;
/// How far to either side of an eta the slopes are compared.
const STEP: f64 = 1e-3;
/// A range with fewer candidates than this also tries values near its ends and its middle.
const FEWEST_CANDIDATES: usize = 3;
/// An end beyond this only says that the range is unbounded.
const LARGEST_CANDIDATE: f64 = 1e15;
/// Knuth's linear congruential generator makes the scan the same in every build.
const LCG_MULTIPLIER: u64 = 6364136223846793005;
const LCG_INCREMENT: u64 = 1442695040888963407;

/// A description of a point at which the log-likelihood curves upwards.
pub fn counterexample(
    plan: &Plan,
    declaration: &Declaration,
    conditions: &[Condition],
) -> Option<String> {
    let mut scan = Scan::new(plan, declaration.observed.len());
    let affordable = (MOST_EFFORT / scan.effort().max(1)).max(1);
    for setting in settings(plan, declaration, conditions).into_iter().take(affordable) {
        // A model would refuse such a row.
        if !scan.load(&setting).is_finite() {
            continue;
        }
        let offsets = DISTANCES.iter().flat_map(|&distance| [distance, -distance]).skip(1);
        // A location family has its features near the response.
        let near_response = [-1.0, -0.1, 0.1, 1.0].map(|offset| setting[0] + offset);
        for eta in offsets.chain(near_response) {
            if let Some(curvature) = refutation(&mut scan, eta + 0.0) {
                let values = declaration.variables().zip(&setting);
                let values: Vec<_> =
                    values.map(|(v, value)| format!("{} = {value}", v.name)).collect();
                let place = format!("{}, eta = {}", values.join(", "), eta + 0.0);
                return Some(format!("at {place} its second derivative is {:+.3e}", -curvature));
            }
        }
    }
    None
}

/// Values of all variables that meet every condition. The list is empty if the compiler cannot read
/// one of the conditions.
fn settings(plan: &Plan, declaration: &Declaration, conditions: &[Condition]) -> Vec<Vec<f64>> {
    let allowed: Vec<Vec<f64>> =
        ranges(declaration, conditions).into_iter().map(candidates).collect();
    let holds = |condition: &Condition, setting: &[f64]| {
        let result =
            condition.as_ref().and_then(|c| interpret::run(plan.graph.library, c, setting));
        result.is_some_and(|result| result.numbers() == [1.0])
    };
    let mut settings = Vec::new();
    let mut state = 0_u64;
    for attempt in 0..ATTEMPTS {
        let mut pick = |candidates: &Vec<f64>| {
            state = state.wrapping_mul(LCG_MULTIPLIER).wrapping_add(LCG_INCREMENT);
            // The generator's low bits repeat soon, so only the high ones are used.
            candidates[if attempt == 0 { 0 } else { (state >> 33) as usize % candidates.len() }]
        };
        let setting: Vec<f64> = allowed.iter().map(&mut pick).collect();
        if !settings.contains(&setting) && conditions.iter().all(|c| holds(c, &setting)) {
            settings.push(setting);
        }
        if settings.len() == SETTINGS {
            break;
        }
    }
    settings
}

fn candidates(range: Range) -> Vec<f64> {
    let is_inside = |value: &f64| (range.low..=range.high).contains(value);
    let mut candidates: Vec<f64> = CANDIDATES.into_iter().filter(is_inside).collect();
    if candidates.len() < FEWEST_CANDIDATES {
        let middle = 0.5 * range.low + 0.5 * range.high;
        let others = [range.low.ceil() + 1.0, range.high.floor() - 1.0, middle];
        candidates.extend(
            others.into_iter().filter(|value| value.abs() < LARGEST_CANDIDATE).filter(is_inside),
        );
    }
    if candidates.is_empty() { vec![range.low] } else { candidates }
}

/// The negative log-likelihood's curvature, if it is negative and the slopes nearby agree.
fn refutation(scan: &mut Scan, eta: f64) -> Option<f64> {
    let curvature = Some(scan.curvature(eta)).filter(|&curvature| curvature < -NOISE)?;
    let mut slope = |eta| {
        let (value, slope) = scan.value_and_slope(eta);
        value.is_finite().then_some(slope)
    };
    let measured = (slope(eta + STEP)? - slope(eta - STEP)?) / (2.0 * STEP);
    (measured < 0.5 * curvature && measured > 2.0 * curvature).then_some(curvature)
}

#[cfg(test)]
mod tests {
    use crate::library::Library;
    use crate::tests::Parsed;

    fn is_refuted(condition: &str) -> bool {
        let library = Library::default();
        let text =
            format!("fn f(#[obs({condition})] y: f64, eta: f64) -> f64 {{ -y * eta * eta }}");
        let parsed = Parsed::new(&library, "identity", &text);
        super::counterexample(&parsed.plan(), &parsed.declaration, &parsed.conditions).is_some()
    }

    #[test]
    fn only_values_that_meet_the_conditions_refute_a_claim() {
        assert!(is_refuted("y < 10.0"));
        assert!(!is_refuted("y >= 0.0"));
    }
}
