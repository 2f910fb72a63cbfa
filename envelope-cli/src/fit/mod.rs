//! `envelope fit`, from the options to the output.

mod after;
mod dispersion;
pub mod findings;
mod influence;
mod nuts;
mod parameters;
mod prepared;
mod request;
pub mod result;
mod size;
mod summary;

use crate::cluster::Cluster;
use crate::failure::{ExitStatus, Failure, Result};
use crate::options::{FitOptions, Method};
use crate::output::{self, OutputFiles};
use crate::remarks::Remarks;
use crate::{memory, terminal};
use after::AfterFit;
use encoding_rs::{Encoding, UTF_8};
use envelope_fit::__private::{
    coefficient_names, escaped, listed, open_part, shared_parameters, weighted_rows,
};
use envelope_fit::{Design, Regression, Sheet, SheetReader};
use envelope_rt::Ranks;
use influence::PriorInfluence;
use prepared::{Draws, PreparedModel};
use request::Request;
use result::{Fitted, Parameter, PearsonRecord};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use summary::{ReportedDraws, Summaries};

/// A fresh seed is below this, so that every reader of JSON keeps its digits.
const SEED_LIMIT: u64 = 1_000_000_000;

/// What the ranks make together, and the first goes on with.
struct Drawn {
    request: Request,
    prepared: PreparedModel,
    draws: Draws,
    influence: PriorInfluence,
    after: AfterFit,
    columns: Vec<(String, Option<usize>)>,
    encoding: &'static str,
    rows_used: usize,
    rows_with_weight: usize,
    seed: u64,
}

/// Fits the model, saves the files and prints the summary.
pub fn run(options: &FitOptions, cluster: &mut Cluster) -> Result<()> {
    memory::limit_to_available();
    let is_first = cluster.ranks.rank() == 0;
    let mut remarks = Remarks::default();
    let drawn = cluster.ranks.together(|| {
        // Left to start on its first use, the pool would panic if memory were short by then.
        rayon::ThreadPoolBuilder::new().num_threads(cluster.threads).build_global().map_err(
            |error| {
                Failure::refused(format!(
                    "out of memory, or of threads: none could be started: {error}"
                ))
            },
        )?;
        let request = Request::new(options, cluster)?;
        let outputs = is_first.then(|| OutputFiles::new(options)).transpose()?;
        let (sheet, file) = read(options, &options.data, options.encoding, &request.row_ranks)?;
        let new_rows = options.predict.as_ref().filter(|_| is_first);
        let new_sheet = new_rows.map(|path| read_new(options, path, &sheet)).transpose()?;
        terminal::begin("Reading");
        let encoding = sheet.encoding();
        let drawn = draw(options, request, &cluster.ranks, sheet, new_sheet, &mut remarks);
        // A wrong encoding may be the cause, and there will be no summary to name it.
        if drawn.is_err() && encoding != UTF_8.name() {
            terminal::note(&format!(
                "{file} was read as {encoding}; if that is wrong, give `--encoding`"
            ));
        }
        drawn.map(|drawn| outputs.map(|outputs| (drawn, outputs)))
    });
    // After a fault on one rank, the others may have gone on for a while with sums that lack its rows.
    if drawn.is_err() && !cluster.ranks.is_alone() {
        remarks.warnings.clear();
    }
    let fitted = drawn.and_then(|drawn| {
        // The other ranks would keep their cores busy while they waited.
        cluster.leave();
        drawn
            .map(|(drawn, outputs)| Ok((summarise(options, drawn, &mut remarks)?, outputs)))
            .transpose()
    });
    remarks.warnings.iter().for_each(|warning| terminal::warn(warning));
    let Some((fitted, outputs)) = fitted? else { return Ok(()) };

    terminal::begin("Saving");
    let summary = if options.json { output::json(&fitted)? } else { output::table(&fitted) };
    let saved = outputs.save(&fitted);
    terminal::check_interruption()?;
    terminal::hide_progress();
    // The summary is worth having even if a file could not be written.
    let printed = terminal::print(&summary);
    saved.and(printed).and(fitted.findings.failure.map_or(Ok(()), Err))
}

/// Reads the file, or standard input for `-`, and returns it with its name. Each of these ranks reads its part.
fn read(
    options: &FitOptions,
    path: &Path,
    encoding: Option<&'static Encoding>,
    ranks: &Ranks,
) -> Result<(Sheet, String)> {
    let mut reader = options.na.iter().fold(SheetReader::new(), SheetReader::missing);
    if let Some(encoding) = encoding {
        reader = reader.encoding(encoding.name());
    }
    if let Some(decimal) = options.decimal {
        reader = reader.decimal_mark(decimal.into());
    }
    if path == "-" {
        let name = "standard input";
        return Ok((reader.read(name, std::io::stdin())?, name.to_owned()));
    }
    let sheet = if ranks.is_alone() { reader.open(path) } else { open_part(&reader, path, ranks) };
    Ok((sheet?, escaped(&path.to_string_lossy())))
}

/// Reads the rows to predict. A few words say little of their encoding, so unless it is Unicode it is the data's.
fn read_new(options: &FitOptions, path: &Path, data: &Sheet) -> Result<Sheet> {
    if path == "-" && options.data == *"-" {
        return Err(Failure::usage("the data and `--predict` cannot both be standard input"));
    }
    let read = |encoding| Ok(read(options, path, encoding, &Ranks::default())?.0);
    if !path.is_file() {
        return read(options.encoding);
    }
    let is_unicode = |sheet: &Sheet| sheet.encoding().starts_with("UTF-");
    let of_data = Encoding::for_label(data.encoding().as_bytes()).filter(|_| !is_unicode(data));
    match read(None) {
        Ok(sheet) if is_unicode(&sheet) => Ok(sheet),
        _ => read(of_data.or(options.encoding.filter(|&given| given != UTF_8))),
    }
}

fn draw(
    options: &FitOptions,
    mut request: Request,
    ranks: &Ranks,
    sheet: Sheet,
    new_sheet: Option<Sheet>,
    remarks: &mut Remarks,
) -> Result<Drawn> {
    let encoding = sheet.encoding();
    let mut design = remarks.collect_from(|remarks| {
        Design::new(sheet, &request.specification, request.family, remarks)
    })?;
    request.allow_rates(options, &mut design, remarks)?;
    let family = &request.family;
    let rows_used = request.row_ranks.total(design.y().len());
    let rows_with_weight = weighted_rows(&design);
    let names = coefficient_names(&design);
    size::check_draws(options.draws as usize, names.len())?;
    output::check_names(&names)?;
    if options.method == Method::Exact {
        size::check_exact(&design, family, options)?;
    }

    terminal::begin("Finding the mode");
    let mut prepared = PreparedModel::new(&request, options, design, remarks)?;
    let columns = summary::columns(&prepared.regression, prepared.precision.is_some());
    let after = AfterFit::new(options, &prepared.regression, &columns, new_sheet, remarks)?;
    let seed = options.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % SEED_LIMIT);
    let seed = ranks.gather(&[seed])[0][0];
    terminal::begin("Drawing");
    let is_sampled = !shared_parameters(&prepared.regression).is_empty();
    let draws = prepared.draw(options, &request, seed, remarks).map_err(|mut failure| {
        if is_sampled
            && failure.status == ExitStatus::Refused
            && !failure.message.contains("budget")
        {
            failure.message +=
                ". If the model fits the data exactly, give its parameters values with `--param`";
        }
        failure
    })?;
    let influence = prepared.influence(&draws)?;
    Ok(Drawn {
        request,
        prepared,
        draws,
        influence,
        after,
        columns,
        encoding,
        rows_used,
        rows_with_weight,
        seed,
    })
}

fn summarise(options: &FitOptions, drawn: Drawn, remarks: &mut Remarks) -> Result<Fitted> {
    let Drawn {
        request,
        prepared,
        draws,
        influence,
        after,
        columns,
        encoding,
        rows_used,
        rows_with_weight,
        seed,
    } = drawn;
    let family = &request.family;
    let PreparedModel { regression, precision, mut parameters, .. } = prepared;
    report_influence(influence, &regression, options.prior_sd.is_some(), remarks);
    let mut findings = after.of_rows(&regression, &draws, seed, remarks)?;
    let reported = ReportedDraws::of(&regression, draws)?;
    after.of_coefficients(&reported.0.values, &mut findings);
    let Summaries { coefficients, dispersion, sampled, prior, values, run } =
        Summaries::of(&regression, reported, &columns, precision, remarks)?;
    if let Some((prior, drawn)) = precision.zip(dispersion.as_ref()) {
        parameters.clear();
        let freedom = rows_with_weight.saturating_sub(regression.rank());
        if prior.outweighs_data(freedom, drawn.q50) {
            let warning = "the model fits the data exactly, so the priors decide the dispersion and the intervals";
            remarks.warnings.push(warning.to_owned());
        }
    }
    let pearson = regression.pearson().map(PearsonRecord::from);
    if let Some(pearson) = pearson.filter(|pearson| pearson.scales_likelihood) {
        parameters.push(Parameter::plugged_in("dispersion", pearson.dispersion, true));
        if run.log_evidence.is_some() {
            let note = "The log evidence is that of a quasi-likelihood, which is no probability of the data, so it cannot compare models.";
            remarks.notes.push(note.to_owned());
        }
    }
    parameters.extend(sampled);
    parameters.sort_by_key(|own| family.parameters().position(|name| name == own.name));
    Ok(Fitted {
        formula: options.formula[0].clone(),
        further_formulas: options.formula[1..].to_vec(),
        subset: options.subset.clone(),
        family: family.name(),
        link: family.link(),
        encoding,
        rows_used,
        rows_dropped: regression.rows_dropped(),
        coefficients,
        dispersion,
        parameters,
        pearson,
        prior,
        draws: values.nrows(),
        seed,
        run,
        findings,
        notes: remarks.notes.clone(),
        warnings: remarks.warnings.clone(),
        values,
    })
}

fn report_influence(
    mut influence: PriorInfluence,
    regression: &Regression,
    is_prior_given: bool,
    remarks: &mut Remarks,
) {
    let names = regression.names();
    // `--prior-sd` does not reach a parameter without a formula, so that needs other advice.
    for own in shared_parameters(regression).iter().filter(|own| !own.has_formula) {
        let count = influence.moved.len() + influence.narrowed.len();
        influence.moved.retain(|&k| k != own.coefficient);
        influence.narrowed.retain(|&k| k != own.coefficient);
        if influence.moved.len() + influence.narrowed.len() < count {
            remarks.notes.push(format!(
                "The prior has a strong say in {}; `--prior` can give {} another.",
                own.name, names[own.coefficient]
            ));
        }
    }
    let named = |mut coefficients: Vec<usize>| {
        coefficients.sort_unstable();
        let names: Vec<_> = coefficients.into_iter().map(|k| &names[k]).collect();
        (!names.is_empty()).then(|| listed(&names))
    };
    if let Some(causes) = named(influence.uncentred) {
        remarks.warnings.extend(named(std::mem::take(&mut influence.moved)).map(|names| {
            format!("the prior moves {names} by over half a standard deviation. A `--prior` on {causes} holds with the other columns at 0: widen it, or centre the columns")
        }));
    }
    if !is_prior_given {
        remarks
            .warnings
            .extend(named([influence.moved, influence.narrowed].concat()).map(|names| {
            format!(
                "the default prior has a strong say in {names}: compare with a wider `--prior-sd`"
            )
        }));
        return;
    }
    remarks.warnings.extend(named(influence.moved).map(|names| {
        format!(
            "the prior moves {names} by over half a standard deviation. `--prior-sd` holds for the intercept too, with every column at 0: widen it, centre the columns, or leave it out"
        )
    }));
    let narrowed = named(influence.narrowed);
    remarks.notes.extend(narrowed.map(|names| format!("The prior has a strong say in {names}.")));
}
