//! `envelope compare`, which ranks saved results by cross-validation.

use crate::failure::{ExitStatus, Failure, Result};
use crate::fit::findings::LooRecord;
use crate::options::CompareOptions;
use crate::output::{self, aligned};
use crate::terminal;
use envelope_fit::__private::{counted, escaped};
use envelope_rt::Ranking;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// A smaller difference in elpd says little, whatever its standard error (Sivula, Magnusson and Vehtari 2020).
const SMALL_DIFFERENCE: f64 = 4.0;

/// The part of `fit --json` that a comparison needs.
#[derive(Deserialize)]
#[serde(expecting = "the result of a fit")]
struct Saved {
    formula: String,
    #[serde(default)]
    further_formulas: Vec<String>,
    family: String,
    link: String,
    chains: Option<SavedChains>,
    loo: Option<LooRecord>,
}

#[derive(Deserialize)]
struct SavedChains {
    converged: bool,
}

struct Candidate {
    file: String,
    model: String,
    has_converged: bool,
    loo: LooRecord,
}

#[derive(Serialize)]
struct Comparison<'a> {
    models: Vec<Place<'a>>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Place<'a> {
    file: &'a str,
    model: &'a str,
    elpd_diff: f64,
    se_diff: f64,
    elpd: f64,
    se: f64,
    p_loo: f64,
}

pub fn run(options: &CompareOptions) -> Result<()> {
    let candidates = options.files.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
    candidates.iter().try_for_each(|other| require_same_rows(&candidates[0], other))?;
    let ranked = Ranking::of(
        &Vec::from_iter(candidates.iter().map(|own| &own.loo.pointwise[..])),
        &candidates[0].loo.frequencies,
    )?;
    let place = |&Ranking { model, elpd_diff, se_diff, .. }: &Ranking| {
        let Candidate { file, model, loo, .. } = &candidates[model];
        Place { file, model, elpd_diff, se_diff, elpd: loo.elpd, se: loo.se, p_loo: loo.p_loo }
    };
    let comparison = Comparison {
        models: ranked.iter().map(place).collect(),
        warnings: candidates.iter().flat_map(doubts).collect(),
    };
    comparison.warnings.iter().for_each(|warning| terminal::warn(warning));
    terminal::print(&if options.json {
        output::json(&comparison)?
    } else {
        table(&comparison.models, !comparison.warnings.is_empty())
    })
}

fn read(path: &Path) -> Result<Candidate> {
    let file = escaped(&path.to_string_lossy());
    let bytes = std::fs::read(path)
        .map_err(|error| Failure::new(ExitStatus::File, format!("cannot read {file}: {error}")))?;
    // Windows PowerShell saves what it redirects as UTF-16, with a mark that this call follows.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let Saved { formula, further_formulas, family, link, chains, loo } =
        serde_json::from_str(&text).map_err(|error| {
            Failure::data(format!(
                "{file} is not what `envelope fit --loo --json` prints: {}",
                escaped(&error.to_string())
            ))
        })?;
    let loo = loo.ok_or_else(|| {
        Failure::data(format!("{file} has no cross-validation: fit that model again with `--loo`"))
    })?;
    let model =
        format!("{family} ({link}): {}", [vec![formula], further_formulas].concat().join("; "));
    Ok(Candidate { file, model, has_converged: chains.is_none_or(|chains| chains.converged), loo })
}

fn require_same_rows(one: &Candidate, other: &Candidate) -> Result<()> {
    let rows = [one, other].map(|own| own.loo.pointwise.len());
    let difference = if rows[0] != rows[1] {
        format!("one has {} and the other {}", counted(rows[0], "row"), rows[1])
    } else if one.loo.response_digest != other.loo.response_digest {
        "their rows differ in position, response, censoring or weight".to_owned()
    } else {
        return Ok(());
    };
    Err(Failure::data(format!(
        "{} and {} are fits of different rows, so they cannot be compared: {difference}. Give both the same response and the same `--subset`, such as '!is.na(x)'",
        one.file, other.file
    )))
}

fn doubts(
    Candidate { file, has_converged, loo, .. }: &Candidate,
) -> impl Iterator<Item = String> + use<> {
    let count = loo.unreliable_lines.len();
    let unreliable = (count > 0).then(|| {
        format!(
            "{file} has a high Pareto k in {}, so its elpd may be too high",
            counted(count, "row")
        )
    });
    unreliable
        .into_iter()
        .chain((!has_converged).then(|| format!("the chains of {file} did not converge")))
}

fn table(places: &[Place], has_doubts: bool) -> String {
    let heading =
        ["", "model", "elpd_diff", "se_diff", "elpd", "se", "p_loo"].map(str::to_owned).to_vec();
    let row = |own: &Place| {
        let numbers =
            [own.elpd_diff, own.se_diff, own.elpd, own.se, own.p_loo].map(|x| format!("{x:.1}"));
        [own.file.to_owned(), escaped(own.model)].into_iter().chain(numbers).collect()
    };
    let rows = Vec::from_iter([heading].into_iter().chain(places.iter().map(row)));
    let is_close = |own: &&Place| -own.elpd_diff < SMALL_DIFFERENCE.max(2.0 * own.se_diff);
    let close = Vec::from_iter(places[1..].iter().filter(is_close).map(|own| own.file));
    let verdict = match &close[..] {
        [] if has_doubts => "but see the warnings".to_owned(),
        [] => "and clearly so".to_owned(),
        _ => format!("but not clearly better than {}", close.join(" or ")),
    };
    format!("{}\n{} predicts best, {verdict}.", aligned(&rows, 2), places[0].file)
}
