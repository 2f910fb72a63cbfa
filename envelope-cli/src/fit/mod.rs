//! `envelope fit`, from the options to the output.

mod diagnostics;
mod dispersion;
mod nuts;
mod parameters;
mod pearson;
mod prior;
mod problem;
mod request;
pub mod result;
mod scoring;
mod size;
mod sway;

use crate::design::{Design, Remarks, Spreads};
use crate::failure::{Failure, Outcome};
use crate::options::{Fit, Method};
use crate::output::{self, Targets};
use crate::sheet::{self, Conventions, Mark, Sheet, Text};
use crate::{memory, terminal, words};
use diagnostics::Mixing;
use encoding_rs::{Encoding, UTF_8};
use envelope_rt::Summary;
use envelope_rt::nalgebra::DMatrix;
use prior::Normals;
use problem::{Drawn, Problem};
use rayon::prelude::*;
use request::Request;
use result::{Fitted, Parameter, Priors, Quantity};
use std::hash::{BuildHasher, RandomState};
use sway::Sway;

/// Fits the model, saves the files and prints the summary.
pub fn run(options: &Fit) -> Outcome<()> {
    memory::limit_to_available();
    // Left to start on its first use, the pool would panic if memory were short by then.
    rayon::ThreadPoolBuilder::new().build_global().map_err(|error| {
        Failure::refused(format!("out of memory, or of threads: none could be started: {error}"))
    })?;
    let request = Request::new(options)?;
    let targets = Targets::new(options)?;
    let is_piped = options.data == *"-";
    let file = if is_piped {
        "standard input".to_owned()
    } else {
        words::plain(&options.data.to_string_lossy())
    };
    let Text { content, encoding, doubt } = sheet::read(&options.data, &file, options.encoding)?;
    terminal::begin("Reading");
    let mut remarks = Remarks::default();
    remarks.warnings.extend(doubt);
    if encoding != UTF_8 {
        remarks.notes.push(format!("The file was read as {}.", encoding.name()));
    }
    let conventions =
        Conventions { decimal: options.decimal.map(Mark::from), missing: options.na.clone() };
    let fitted =
        Sheet::new(&file, content, &request.roles.names(), conventions).and_then(|sheet| {
            sheet.notes().iter().for_each(|note| terminal::note(note));
            fit(options, &request, sheet, encoding, &mut remarks)
        });
    // A wrong encoding may be the cause, and there will be no summary to name it.
    if fitted.is_err() && encoding != UTF_8 {
        terminal::note(&format!("{file} was read as {}", encoding.name()));
    }
    remarks.warnings.iter().for_each(|warning| terminal::warn(warning));
    let fitted = fitted?;

    terminal::begin("Saving");
    let summary = if options.json { output::json(&fitted)? } else { output::table(&fitted) };
    let saved = targets.save(&fitted);
    terminal::check_interruption()?;
    terminal::hide_progress();
    // The summary is worth having even if a file could not be written.
    let printed = terminal::print(&summary);
    saved.and(printed)
}

fn fit(
    options: &Fit,
    request: &Request,
    sheet: Sheet,
    encoding: &'static Encoding,
    remarks: &mut Remarks,
) -> Outcome<Fitted> {
    let family = &request.family;
    let rows_read = sheet.rows();
    let mut design = Design::new(sheet, &request.roles, remarks)?;
    let rows_used = design.y.len();
    let mut names = design.names.clone();
    size::check_draws(options.draws as usize, names.len())?;
    output::check_names(&names)?;
    if options.method == Method::Exact {
        size::check_exact(&design, family, options)?;
    }

    terminal::begin("Finding the mode");
    let spreads = Spreads::of(&design, remarks);
    let rank = spreads.rank;
    let freedom = design.weighted_rows().saturating_sub(rank);
    let normals = match options.prior_sd {
        Some(sd) => Normals::raw(sd, names.len()),
        None => Normals::scaled(&design, spreads, family)?,
    };
    let pearson = match request.roles.is_quasi {
        true => pearson::rescale(&mut design, family, rank)?,
        false => pearson::check(&design, family, rank, remarks),
    };
    let mut problem = Problem::new(request, design, rank, &normals, remarks)?;
    // A fresh seed is short, so that every reader of JSON keeps its digits.
    let seed = options.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000_000);
    terminal::begin("Drawing");
    let drawn = problem.draw(options, request, seed, remarks)?;
    remark_on(problem.sway(&drawn)?, &names, options.prior_sd.is_some(), remarks);
    let Drawn { mode, mut values, dispersions, run } = drawn;
    let mut mode = DMatrix::from_row_slice(1, mode.len(), mode.as_slice());
    normals.uncentre(&mut mode);
    normals.uncentre(&mut values);

    let draws = values.nrows();
    if let Some(column) = dispersions {
        let is_taken = names.iter().any(|name| name == "dispersion");
        names.push(if is_taken { "(dispersion)" } else { "dispersion" }.to_owned());
        values.extend(column);
    }
    let quantity = |(k, column): (usize, &[f64])| {
        let summary = Summary::of(column)?;
        let mixing = run.chain_length().map(|length| Mixing::of(column, length, &summary));
        Ok(Quantity::new(names[k].clone(), mode.get(k).copied(), summary, mixing))
    };
    let mut coefficients: Vec<_> =
        values.as_slice().par_chunks(draws).enumerate().map(quantity).collect::<Outcome<_>>()?;
    remarks.warnings.extend(run.doubts(&coefficients));
    let Problem { precision, mut parameters, .. } = problem;
    let dispersion = coefficients.pop_if(|_| precision.is_some());
    if let Some((prior, drawn)) = precision.zip(dispersion.as_ref()) {
        parameters.clear();
        if prior.prevails(freedom, drawn.q50) {
            let warning = "the model fits the data exactly, so the priors decide the dispersion and the intervals";
            remarks.warnings.push(warning.to_owned());
        }
    }
    if let Some(pearson) = pearson.filter(|pearson| pearson.scales_likelihood) {
        parameters.push(Parameter {
            name: "dispersion",
            value: pearson.dispersion,
            estimated: true,
        });
        if options.method == Method::Exact {
            let note = "The log evidence is that of a quasi-likelihood, which is no probability of the data, so it cannot compare models.";
            remarks.notes.push(note.to_owned());
        }
    }
    let prior = Priors {
        centred: normals.centres.iter().any(|&centre| centre != 0.0),
        centred_by_level: !normals.imbalances.is_empty(),
        means: normals.means,
        sds: normals.sds,
        precision,
    };
    Ok(Fitted {
        formula: options.formula.clone(),
        family: family.name(),
        link: family.link(),
        encoding: encoding.name(),
        rows_used,
        rows_dropped: rows_read - rows_used,
        coefficients,
        dispersion,
        parameters,
        pearson,
        prior,
        method: options.method,
        draws,
        seed,
        run,
        notes: remarks.notes.clone(),
        warnings: remarks.warnings.clone(),
        values,
    })
}

fn remark_on(sway: Sway, names: &[String], is_prior_given: bool, remarks: &mut Remarks) {
    let listed = |mut coefficients: Vec<usize>| {
        coefficients.sort_unstable();
        let names: Vec<_> = coefficients.into_iter().map(|k| &names[k]).collect();
        (!names.is_empty()).then(|| words::listed(&names))
    };
    if !is_prior_given {
        remarks.warnings.extend(listed([sway.moved, sway.narrowed].concat()).map(|names| {
            format!(
                "the default prior has a strong say in {names}: compare with a wider `--prior-sd`"
            )
        }));
        return;
    }
    remarks.warnings.extend(listed(sway.moved).map(|names| {
        format!(
            "the prior moves {names} by over half a standard deviation. `--prior-sd` holds for the intercept too, with every column at 0: widen it, centre the columns, or leave it out"
        )
    }));
    let narrowed = listed(sway.narrowed);
    remarks.notes.extend(narrowed.map(|names| format!("The prior has a strong say in {names}.")));
}
