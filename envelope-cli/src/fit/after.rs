//! Ratios, contrasts, predictions, checks and cross-validation: settled before the draws, and made after them.

use super::findings::{
    CheckRecord, ContrastRecord, Findings, LooRecord, PredictionRecord, RatioRecord, Ratios,
};
use super::prepared::Draws;
use super::result::Quantity;
use crate::failure::{Failure, Result};
use crate::options::FitOptions;
use crate::remarks::Remarks;
use crate::terminal;
use envelope_fit::__private::{counted, significant};
use envelope_fit::{Contrast, NewRows, Regression, Sheet};
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{Engine, Loo, Prediction, PredictiveCheck, Sample};

/// A warning names at most this many lines.
const MOST_LINES: usize = 20;
/// Fewer draws cannot show a share of 0.5%, or give a steady Pareto k.
const FEWEST_DRAWS: usize = 400;

pub struct AfterFit {
    ratios: Option<(&'static str, Vec<Contrast>)>,
    contrasts: Vec<Contrast>,
    new_rows: Option<NewRows>,
    wants_check: bool,
    wants_loo: bool,
}

impl AfterFit {
    /// Finds any mistake now, rather than after a long fit.
    pub fn new(
        options: &FitOptions,
        regression: &Regression,
        columns: &[(String, Option<usize>)],
        new_sheet: Option<Sheet>,
        remarks: &mut Remarks,
    ) -> Result<Self> {
        let names = Vec::from_iter(columns.iter().map(|(name, _)| name.clone()));
        let read = |sheet| remarks.collect_from(|remarks| regression.new_rows(sheet, remarks));
        Ok(AfterFit {
            ratios: options.ratios.then(|| regression.ratios()).transpose()?,
            contrasts: options
                .contrast
                .iter()
                .map(|text| Contrast::new(text, &names))
                .collect::<Result<_, _>>()?,
            new_rows: new_sheet.map(read).transpose()?,
            wants_check: options.check.is_some(),
            wants_loo: options.loo,
        })
    }

    /// Makes what needs the model's own draws.
    pub fn of_rows(
        &self,
        regression: &Regression,
        drawn: &Draws,
        seed: u64,
        remarks: &mut Remarks,
    ) -> Result<Findings> {
        let engine = Engine::cpu().on_progress(|progress| {
            terminal::advance(progress.done(), progress.total());
            terminal::continue_unless_interrupted()
        });
        let sample = Sample::from(&drawn.values);
        let sample = drawn
            .dispersions
            .as_ref()
            .map_or(sample, |dispersions| sample.dispersions(dispersions));
        if (self.wants_check || self.wants_loo) && drawn.values.nrows() < FEWEST_DRAWS {
            remarks.warnings.push(format!("with under {FEWEST_DRAWS} draws, a check or a cross-validation finds faults that are not there: raise `--draws`"));
        }
        let mut findings = Findings::default();
        if let Some(rows) = &self.new_rows {
            terminal::begin("Predicting");
            let found =
                keep(regression.predict(&engine, sample, rows, seed), &mut findings.failure);
            findings.predictions =
                found.map(|found| predictions(&found, rows.lines(), regression.levels(), remarks));
        }
        if self.wants_check {
            terminal::begin("Checking");
            let found = keep(regression.check(&engine, sample, seed), &mut findings.failure);
            findings.check = found.map(|found| check(found, regression));
        }
        if self.wants_loo {
            terminal::begin("Cross-validating");
            let found = keep(regression.loo(&engine, sample), &mut findings.failure);
            findings.loo = found.map(|found| loo(found, regression, remarks));
        }
        terminal::check_interruption().map(|()| findings)
    }

    /// Adds what needs the draws of the reported quantities.
    pub fn of_coefficients(&self, values: &DMatrix<f64>, findings: &mut Findings) {
        let mut estimate = |contrast: &Contrast| {
            let estimate = keep(contrast.estimate(values), &mut findings.failure)?;
            Some((
                Quantity::new(contrast.name().to_owned(), None, estimate.summary, None),
                estimate.chance_above,
            ))
        };
        let contrasts = self.contrasts.iter().filter_map(&mut estimate);
        findings.contrasts = contrasts
            .map(|(posterior, chance_positive)| ContrastRecord { posterior, chance_positive })
            .collect();
        findings.ratios = self.ratios.as_ref().map(|(kind, ratios)| {
            let ratios = ratios.iter().filter_map(estimate);
            let coefficients = ratios
                .map(|(posterior, chance_above_one)| RatioRecord { posterior, chance_above_one });
            Ratios { kind, coefficients: coefficients.collect() }
        });
    }
}

/// Sets the first error aside, so that the rest of the output still appears.
fn keep<T>(outcome: Result<T, envelope_fit::Error>, failure: &mut Option<Failure>) -> Option<T> {
    outcome.map_err(|error| failure.get_or_insert(error.into())).ok()
}

fn predictions(
    found: &[Option<Prediction>],
    lines: &[usize],
    levels: &[String],
    remarks: &mut Remarks,
) -> Vec<PredictionRecord> {
    let lines_where = |holds: fn(Option<&Prediction>) -> bool| {
        named_lines(&Vec::from_iter(
            lines.iter().zip(found).filter(|(_, own)| holds(own.as_ref())).map(|(&line, _)| line),
        ))
    };
    if let Some(lines) = lines_where(|own| own.is_none()) {
        remarks.notes.push(format!("Of the rows to predict, a value is missing on {lines}."));
    }
    if let Some(lines) = lines_where(|own| own.is_some_and(|own| own.undefined > 0)) {
        remarks.warnings.push(format!(
            "for the rows to predict on {lines}, the link gives an impossible mean at some draws, which are left out"
        ));
    }
    if let Some(lines) =
        lines_where(|own| own.and_then(|own| own.mean).is_some_and(|mean| mean.mean.is_infinite()))
    {
        remarks.warnings.push(format!(
            "for the rows to predict on {lines}, the expected response is infinite at some draws, so only its quantiles mean anything"
        ));
    }
    lines
        .iter()
        .zip(found)
        .map(|(&line, own)| PredictionRecord::new(line, own.as_ref(), levels))
        .collect()
}

fn check(found: PredictiveCheck, regression: &Regression) -> CheckRecord {
    let PredictiveCheck { replicates, censored, statistics, bins, residuals, .. } = found;
    CheckRecord {
        replicates,
        censored,
        statistics,
        bins,
        levels: regression.levels().to_vec(),
        lines: residuals.iter().map(|own| regression.lines()[own.row]).collect(),
        predictors: residuals.iter().map(|own| own.predictor).collect(),
        residuals: residuals.iter().map(|own| own.value).collect(),
    }
}

fn loo(found: Loo, regression: &Regression, remarks: &mut Remarks) -> LooRecord {
    let lines_of = |rows: &[usize]| Vec::from_iter(rows.iter().map(|&row| regression.lines()[row]));
    let unreliable_lines = lines_of(&found.unreliable_rows());
    if let Some(lines) = named_lines(&unreliable_lines) {
        remarks.warnings.push(format!(
            "Pareto k is above {} on {lines}. The fit leans so much on such a row that elpd may be too high: check its values",
            significant(found.k_threshold, 2)
        ));
    }
    LooRecord {
        elpd: found.elpd,
        se: found.se,
        p_loo: found.p_loo,
        k_threshold: found.k_threshold,
        unreliable_lines,
        response_digest: format!("{:016x}", regression.response_digest()),
        lines: lines_of(&found.rows),
        frequencies: found.frequencies,
        pointwise: found.pointwise,
        pareto_k: found.pareto_k.into_iter().map(Some).collect(),
    }
}

fn named_lines(lines: &[usize]) -> Option<String> {
    let shown = Vec::from_iter(lines.iter().take(MOST_LINES).map(usize::to_string)).join(", ");
    Some(match lines.len() {
        0 => return None,
        1 => format!("line {shown}"),
        2..=MOST_LINES => format!("lines {shown}"),
        count => format!("lines {shown} and {}", counted(count - MOST_LINES, "other")),
    })
}
