//! `envelope fit`, from the options to the output.

mod diagnostics;
mod dispersion;
mod nuts;
mod parameters;
mod prior;
mod problem;
mod request;
pub mod result;

use crate::design::{Design, Remarks};
use crate::failure::{Failure, Outcome};
use crate::options::{Fit, Method};
use crate::output::{self, Targets};
use crate::sheet::{self, Conventions, Sheet};
use crate::{terminal, words};
use diagnostics::Mixing;
use envelope_rt::Summary;
use envelope_rt::nalgebra::DMatrix;
use prior::Normals;
use problem::{Drawn, Problem};
use rayon::prelude::*;
use request::Request;
use result::{Fitted, Priors, Quantity};
use std::hash::{BuildHasher, RandomState};

/// Under the weak default prior, exact draws of more coefficients than this need more cells than can be counted.
const MOST_EXACT: usize = 64;
/// Draws times coefficients: 2 GiB, which exist up to three times over.
const MOST_VALUES: usize = 1 << 28;

/// The text for standard output.
pub fn run(options: &Fit) -> Outcome<String> {
    let request = Request::new(options)?;
    let targets = Targets::new(options)?;
    let is_piped = options.data == *"-";
    let file = if is_piped {
        "standard input".to_owned()
    } else {
        words::plain(&options.data.to_string_lossy())
    };
    let text = sheet::read(&options.data, &file)?;
    terminal::begin("Reading");
    let conventions = Conventions { decimal: options.decimal, missing: options.na.clone() };
    let sheet = Sheet::new(&file, &text, &request.roles.names(), conventions)?;
    drop(text);

    sheet.notes().iter().for_each(|note| terminal::note(note));
    let mut remarks = Remarks::default();
    if options.family.starts_with("quasi") {
        let plain = request.family.name();
        remarks.warnings.push(format!(
            "{} is fitted as {plain}: its dispersion is 1, and is not estimated",
            options.family
        ));
    }
    let fitted = fit(options, &request, &sheet, &mut remarks);
    remarks.warnings.iter().for_each(|warning| terminal::warn(warning));
    let fitted = fitted?;
    terminal::begin("Saving");
    targets.save(&fitted)?;
    terminal::hide_progress();
    if options.json { output::json(&fitted) } else { Ok(output::table(&fitted)) }
}

fn fit(options: &Fit, request: &Request, sheet: &Sheet, remarks: &mut Remarks) -> Outcome<Fitted> {
    let design = Design::new(sheet, &request.roles, remarks)?;
    check_size(options, request, &design)?;
    output::check_names(&design.names)?;
    let normals = match options.prior_sd {
        Some(sd) => Normals::raw(sd, design.names.len()),
        None => Normals::scaled(&design, &request.family)?,
    };
    terminal::begin("Finding the mode");
    let problem = Problem::new(request, &design, &normals, remarks)?;
    // A fresh seed is short, so that every reader of JSON keeps its digits.
    let seed = options.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000_000);
    terminal::begin("Drawing");
    let Drawn { mode, mut values, dispersions, run } =
        problem.draw(options, request, seed, remarks)?;
    let swayed: Vec<_> = normals.swayed(&values).into_iter().map(|k| &design.names[k]).collect();
    match (words::listed(&swayed), options.prior_sd) {
        _ if swayed.is_empty() => {}
        (names, Some(_)) => remarks.notes.push(format!("The prior has a strong say in {names}.")),
        (names, None) => remarks.warnings.push(format!(
            "the default prior has a strong say in {names}: compare with a wider `--prior-sd`"
        )),
    }
    let mut mode = DMatrix::from_row_slice(1, mode.len(), mode.as_slice());
    normals.uncentre(&mut mode);
    normals.uncentre(&mut values);

    let (draws, mut names) = (values.nrows(), design.names.clone());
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
    let (precision, mut parameters) = (problem.precision, problem.parameters);
    let dispersion = coefficients.pop_if(|_| precision.is_some());
    if let Some((prior, drawn)) = precision.zip(dispersion.as_ref()) {
        parameters.clear();
        if prior.prevails(&design, drawn.q50) {
            let warning = "the model fits the data exactly, so the priors decide the dispersion and the intervals";
            remarks.warnings.push(warning.to_owned());
        }
    }
    let centred = normals.centres.iter().any(|&centre| centre != 0.0);
    Ok(Fitted {
        formula: options.formula.clone(),
        family: request.family.name(),
        link: request.family.link(),
        rows_used: design.y.len(),
        rows_dropped: sheet.rows() - design.y.len(),
        coefficients,
        dispersion,
        parameters,
        prior: Priors { centred, means: normals.means, sds: normals.sds, precision },
        method: options.method,
        draws,
        seed,
        run,
        notes: remarks.notes.clone(),
        warnings: remarks.warnings.clone(),
        values,
    })
}

fn check_size(options: &Fit, request: &Request, design: &Design) -> Outcome<()> {
    let width = design.names.len();
    if (options.draws as usize).saturating_mul(width) > MOST_VALUES {
        let most = MOST_VALUES / width;
        return Err(Failure::usage(format!(
            "with {width} coefficients, `--draws` may be at most {most}"
        )));
    }
    let needs_grid = options.method == Method::Exact && request.family.name() != "gaussian";
    if needs_grid && options.prior_sd.is_none() && design.rank() > MOST_EXACT {
        return Err(Failure::refused(format!(
            "{width} coefficients are too many for exact draws, whose cost doubles with each: use `--method nuts`"
        )));
    }
    Ok(())
}
