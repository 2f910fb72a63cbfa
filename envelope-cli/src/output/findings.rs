//! Ratios, contrasts, predictions, checks and cross-validation as text for people.

use super::table::{aligned, rounding};
use crate::fit::findings::{CheckRecord, Findings, LooRecord, PredictionRecord};
use crate::fit::result::Quantity;
use envelope_fit::__private::{counted, escaped, significant};

/// The table shows at most this many predictions.
const MOST_PREDICTIONS: usize = 100;
/// A statistic is marked if fewer than this share of the replicates lie beyond it.
const RARE: f64 = 0.005;

pub fn sections(findings: &Findings) -> Vec<String> {
    let Findings { ratios, contrasts, .. } = findings;
    let ratios = ratios.as_ref().map(|own| {
        estimates(
            own.kind,
            "P(> 1)",
            own.coefficients.iter().map(|own| (&own.posterior, own.chance_above_one)),
        )
    });
    let contrasts = (!contrasts.is_empty()).then(|| {
        estimates(
            "contrast",
            "P(> 0)",
            contrasts.iter().map(|own| (&own.posterior, own.chance_positive)),
        )
    });
    let others = [
        findings.predictions.as_deref().map(predictions),
        findings.check.as_ref().map(check),
        findings.loo.as_ref().map(loo),
    ];
    [ratios, contrasts].into_iter().chain(others).flatten().collect()
}

fn under(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    aligned(
        &Vec::from_iter(
            [heading.iter().map(|&title| escaped(title)).collect()].into_iter().chain(rows),
        ),
        1,
    )
}

fn estimates<'a>(
    kind: &str,
    chance: &str,
    rows: impl Iterator<Item = (&'a Quantity, f64)>,
) -> String {
    let row = |(own, chance): (&Quantity, f64)| {
        let values = [own.mean, own.sd, own.q025, own.q50, own.q975];
        // A ratio may span several powers of ten, which no common rounding suits.
        let is_skewed = own.q025 > 0.0 && own.sd > own.q025;
        let numbers =
            if is_skewed { values.map(|x| significant(x, 3)) } else { values.map(rounding(own)) };
        [escaped(&own.name)].into_iter().chain(numbers).chain([format!("{chance:.3}")]).collect()
    };
    under(&[kind, "mean", "sd", "2.5%", "50%", "97.5%", chance], rows.map(row))
}

/// Prints a number to four digits, or to more if its range is narrow.
fn number(x: f64, range: f64) -> String {
    match x {
        _ if x.is_nan() => "NA".to_owned(),
        _ if x.is_infinite() => x.to_string(),
        _ if x.abs() > 10.0 * range && range > 0.0 => {
            significant(x, ((x.abs() / range).log10() as usize + 4).min(15))
        }
        _ => significant(x, 4),
    }
}

fn predictions(all: &[PredictionRecord]) -> String {
    let shown = &all[..all.len().min(MOST_PREDICTIONS)];
    let levels =
        all.iter().map(|own| &own.chances[..]).max_by_key(|own| own.len()).unwrap_or_default();
    let has_mu = all.iter().any(|own| own.mu.is_some());
    let mut text = if levels.is_empty() {
        let heading = ["line", "mean", "sd", "2.5%", "97.5%", "lower", "upper", "mu"];
        let row = |own: &PredictionRecord| {
            let mu = has_mu.then(|| own.mu.as_ref().map_or(own.mean, |mu| mu.mean));
            let values =
                [own.mean, own.sd, own.q025, own.q975, own.lower, own.upper].into_iter().chain(mu);
            [own.line.to_string()]
                .into_iter()
                .chain(values.map(|x| number(x, own.q975 - own.q025)))
                .collect()
        };
        let key = "Predictions: the expected response, and from lower to upper the central 95% of a new observation.";
        format!("{key}\n{}", under(&heading[..7 + usize::from(has_mu)], shown.iter().map(row)))
    } else {
        let heading = Vec::from_iter(
            ["line"].into_iter().chain(levels.iter().map(|level| level.name.as_str())),
        );
        let row = |own: &PredictionRecord| {
            let chance = |k| {
                own.chances.get(k).map_or("NA".to_owned(), |chance: &Quantity| {
                    format!("{:.3} [{:.3}, {:.3}]", chance.mean, chance.q025, chance.q975)
                })
            };
            [own.line.to_string()].into_iter().chain((0..levels.len()).map(chance)).collect()
        };
        format!(
            "Predictions: each level's chance, with its central 95%.\n{}",
            under(&heading, shown.iter().map(row))
        )
    };
    if shown.len() < all.len() {
        text += &format!("`--predict-out` or `--json` gives all {} rows.", all.len());
    }
    text
}

fn check(check: &CheckRecord) -> String {
    let is_rare = |chance: f64| chance.min(1.0 - chance) < RARE;
    let rows = check.statistics.iter().map(|own| {
        let numbers =
            [own.observed, own.q025, own.q50, own.q975].map(|x| number(x, own.q975 - own.q025));
        let mark = if is_rare(own.chance_above) { "misfit" } else { "" };
        [own.name.to_owned()]
            .into_iter()
            .chain(numbers)
            .chain([format!("{:.3}", own.chance_above), mark.to_owned()])
            .collect()
    });
    let mut text = format!(
        "Check: the response beside {} from the model.\n",
        counted(check.replicates, "replicate")
    );
    if !check.statistics.is_empty() {
        text += &under(&["", "real", "2.5%", "50%", "97.5%", "P(> real)"], rows);
    }
    if check.censored > 0 {
        text += &format!(
            "In {}, the response is censored, so its \"real\" value is a draw from the model.\n",
            counted(check.censored, "row")
        );
    }
    let count = check.residuals.len() as f64;
    let mean = check.residuals.iter().sum::<f64>() / count;
    let sd = (check.residuals.iter().map(|own| (own - mean).powi(2)).sum::<f64>() / count).sqrt();
    text + &format!(
        "The quantile residuals have mean {mean:.2} and sd {sd:.2}; a model that holds gives about 0 and 1."
    )
}

fn loo(loo: &LooRecord) -> String {
    let LooRecord { elpd, se, p_loo, unreliable_lines, .. } = loo;
    let threshold = significant(loo.k_threshold, 2);
    let verdict = match unreliable_lines.len() {
        0 => format!("No Pareto k is above {threshold}."),
        count => format!("WARNING: Pareto k is above {threshold} in {}.", counted(count, "row")),
    };
    format!("Leave-one-out: elpd {elpd:.1} (standard error {se:.1}), p_loo {p_loo:.1}. {verdict}")
}
