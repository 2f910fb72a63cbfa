//! From the centred model's draws to the quantities that are reported.

use super::dispersion::PrecisionPrior;
use super::prepared::Draws;
use super::result::{MethodRecord, OwnRecord, Parameter, PriorRecord, Quantity};
use crate::failure::Result;
use crate::remarks::Remarks;
use envelope_fit::__private::{priors, shared_parameters};
use envelope_fit::Regression;
use envelope_rt::__private::split_mixing;
use envelope_rt::Summary;
use envelope_rt::nalgebra::DMatrix;
use rayon::prelude::*;

pub struct Summaries {
    pub coefficients: Vec<Quantity>,
    pub dispersion: Option<Quantity>,
    /// The free parameters that have one value for all rows, on their own scales.
    pub sampled: Vec<Parameter>,
    pub prior: PriorRecord,
    /// The draws of all those, in that order.
    pub values: DMatrix<f64>,
    pub run: MethodRecord,
}

/// Lists each reported quantity's name, and the coefficient whose diagnostics it has.
pub fn columns(regression: &Regression, has_dispersion: bool) -> Vec<(String, Option<usize>)> {
    let names = regression.names();
    let label = |name: &str| {
        if names.iter().any(|taken| taken == name) { format!("({name})") } else { name.to_owned() }
    };
    let coefficients = names.iter().cloned().zip((0..).map(Some));
    let shared =
        shared_parameters(regression).iter().map(|own| (label(own.name), Some(own.coefficient)));
    coefficients.chain(has_dispersion.then(|| (label("dispersion"), None))).chain(shared).collect()
}

/// Draws whose values are those of the [`columns`].
pub struct ReportedDraws(pub Draws);

impl ReportedDraws {
    pub fn of(regression: &Regression, mut drawn: Draws) -> Result<Self> {
        let mut values = regression.uncentre(drawn.values)?;
        values.extend(drawn.dispersions.take().unwrap_or_default());
        for own in shared_parameters(regression) {
            let column = Vec::from_iter(
                values.column(own.coefficient).iter().map(|&predictor| own.link.value(predictor)),
            );
            values.extend(column);
        }
        Ok(ReportedDraws(Draws { values, ..drawn }))
    }
}

impl Summaries {
    pub fn of(
        regression: &Regression,
        ReportedDraws(Draws { mode, mut values, run, mixing, .. }): ReportedDraws,
        columns: &[(String, Option<usize>)],
        precision: Option<PrecisionPrior>,
        remarks: &mut Remarks,
    ) -> Result<Self> {
        let mode = regression.uncentre(DMatrix::from_row_slice(1, mode.len(), mode.as_slice()))?;
        let names = regression.names();
        let shared = shared_parameters(regression);
        let quantity = |(k, column): (usize, &[f64])| {
            let (name, source) = &columns[k];
            let of_nuts = run.nuts.map(|nuts| split_mixing(column, nuts.plan.draws_per_chain));
            let mixing = of_nuts.or(source.and_then(|source| mixing.get(source).copied()));
            Ok(Quantity::new(name.clone(), mode.get(k).copied(), Summary::of(column)?, mixing))
        };
        let mut coefficients: Vec<_> = values
            .as_slice()
            .par_chunks(values.nrows())
            .enumerate()
            .map(quantity)
            .collect::<Result<_>>()?;
        remarks.warnings.extend(run.convergence_warnings(&coefficients));

        let mut prior = prior_record(regression, precision);
        let on_own_scales = coefficients.split_off(coefficients.len() - shared.len());
        let sampled = shared.iter().zip(on_own_scales).map(|(own, posterior)| {
            let density = prior.describe(own.coefficient, &names[own.coefficient]);
            Parameter::sampled(
                own.name,
                posterior,
                format!("{} ~ {density}", own.link.applied_to(own.name)),
            )
        });
        let sampled = sampled.collect();
        let dispersion = coefficients.pop_if(|_| precision.is_some());
        // A coefficient that no formula asked for is reported only as its parameter.
        for own in shared.iter().rev().filter(|own| !own.has_formula) {
            coefficients.remove(own.coefficient);
            prior.means.remove(own.coefficient);
            prior.sds.remove(own.coefficient);
            values = values.remove_column(own.coefficient);
        }
        Ok(Summaries { coefficients, dispersion, sampled, prior, values, run })
    }
}

fn prior_record(regression: &Regression, precision: Option<PrecisionPrior>) -> PriorRecord {
    let normals = priors(regression);
    let named = regression.names().iter().zip(&normals.own);
    PriorRecord {
        centred: normals.centrings.iter().any(|own| own.is_centred()),
        centred_by_level: normals.centrings.iter().any(|own| !own.imbalances.is_empty()),
        means: regression.prior_locations().to_vec(),
        sds: regression.prior_scales().to_vec(),
        own: named.filter_map(|(name, own)| own.map(|own| OwnRecord::new(name, own))).collect(),
        precision,
    }
}
