//! `envelope fit`, from the options to the output.

mod diagnostics;
mod nuts;
mod parameters;
mod prior;
mod request;
pub mod result;

use crate::design::{Design, Remarks};
use crate::failure::{Failure, Outcome};
use crate::options::Fit;
use crate::output::{self, Targets};
use crate::sheet::{self, Conventions, Sheet};
use crate::{terminal, words};
use diagnostics::Mixing;
use envelope_rt::families::TABLE;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::{DispersionPrior, Engine, Mode, Model, Sampler, Summary};
use prior::{Normals, PrecisionPrior};
use rayon::prelude::*;
use request::Request;
use result::{Fitted, Parameter, Priors, Quantity, Run};
use std::hash::{BuildHasher, RandomState};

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

    let mut remarks = Remarks { notes: sheet.notes(), warnings: Vec::new() };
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
    let width = design.names.len();
    if (options.draws as usize).saturating_mul(width) > MOST_VALUES {
        return Err(Failure::usage(format!(
            "with {width} coefficients, `--draws` may be at most {}",
            MOST_VALUES / width
        )));
    }
    output::check_names(&design.names)?;
    let normals = match options.prior_sd {
        Some(sd) => Normals::raw(sd, width),
        None => Normals::scaled(&design, &request.family)?,
    };
    terminal::begin("Finding the mode");
    let problem = Problem::new(request, &design, &normals, remarks)?;
    // A fresh seed is short, so that every reader of JSON keeps its digits.
    let seed = options.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000_000);
    terminal::begin("Drawing");
    let Drawn { mut mode, mut values, dispersions, run } =
        problem.draw(options, request, seed, remarks)?;
    normals.uncentre(&mut mode);
    normals.uncentre(&mut values);

    let draws = values.nrows();
    let quantity = |(k, column): (usize, &[f64])| {
        let summary = Summary::of(column)?;
        let mixing = run.chain_length().map(|length| Mixing::of(column, length, &summary));
        Ok(Quantity::new(design.names[k].clone(), Some(mode[k]), summary, mixing))
    };
    let coefficients: Vec<_> =
        values.as_slice().par_chunks(draws).enumerate().map(quantity).collect::<Outcome<_>>()?;
    remarks.warnings.extend(run.doubts(&coefficients));
    let mut dispersion = None;
    if let Some(column) = dispersions {
        let name = if design.names.iter().any(|name| name == "dispersion") {
            "(dispersion)"
        } else {
            "dispersion"
        };
        dispersion = Some(Quantity::new(name.to_owned(), None, Summary::of(&column)?, None));
        values.extend(column);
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
        parameters: problem.parameters,
        prior: Priors {
            centred,
            means: normals.means,
            sds: normals.sds,
            precision: problem.precision,
        },
        method: options.method,
        draws,
        seed,
        run,
        notes: remarks.notes.clone(),
        warnings: remarks.warnings.clone(),
        values,
    })
}

/// A model whose parameters are settled.
struct Problem {
    model: Model,
    parameters: Vec<Parameter>,
    /// If the dispersion is drawn along with the coefficients.
    precision: Option<PrecisionPrior>,
    /// If estimating parameters has found it.
    mode: Option<Mode>,
}

struct Drawn {
    /// As one row.
    mode: DMatrix<f64>,
    values: DMatrix<f64>,
    dispersions: Option<Vec<f64>>,
    run: Run,
}

impl Problem {
    fn new(
        request: &Request,
        design: &Design,
        normals: &Normals,
        remarks: &mut Remarks,
    ) -> Outcome<Self> {
        let family = &request.family;
        let first_value = |&(name, given): &(&'static str, Option<f64>)| Parameter {
            name,
            value: given.unwrap_or_else(|| parameters::start(design, family, name)),
            estimated: given.is_none(),
        };
        let mut parameters: Vec<_> = request.parameters.iter().map(first_value).collect();
        let values: Vec<_> =
            parameters.iter().map(|parameter| (parameter.name, parameter.value)).collect();
        let model = TABLE.model(
            family.name(),
            family.link(),
            &values,
            design.data(&normals.centres),
            normals.prior()?,
        );
        let mut model = model.map_err(|error| {
            match parameters
                .iter()
                .any(|given| !given.estimated && error.argument() == Some(given.name))
            {
                true => Failure::usage(format!("for `--param`, {error}")),
                false => design.located(error),
            }
        })?;

        let mut open: Vec<_> =
            parameters.iter_mut().filter(|parameter| parameter.estimated).collect();
        if open.is_empty() {
            return Ok(Problem { model, parameters, precision: None, mode: None });
        }
        if family.name() == "gaussian" && request.chains.is_none() {
            return Ok(Problem {
                model,
                parameters: Vec::new(),
                precision: Some(PrecisionPrior::vague(design)),
                mode: None,
            });
        }
        let starts: Vec<_> =
            open.iter().map(|parameter| (parameter.name, parameter.value)).collect();
        let (estimates, mode) = parameters::estimate(
            &Engine::cpu().on_progress(|_| terminal::heed()),
            &mut model,
            &starts,
            remarks,
        )?;
        open.iter_mut().zip(estimates).for_each(|(parameter, estimate)| parameter.value = estimate);
        Ok(Problem { model, parameters, precision: None, mode: Some(mode) })
    }

    fn draw(
        &self,
        options: &Fit,
        request: &Request,
        seed: u64,
        remarks: &mut Remarks,
    ) -> Outcome<Drawn> {
        let as_row = |point: &[f64]| DMatrix::from_row_slice(1, point.len(), point);
        if let Some(plan) = request.chains {
            let mode = self.mode.clone().map_or_else(|| request.engine.mode(&self.model), Ok)?;
            if !mode.has_converged() {
                remarks.warnings.push(
                    "the search for the mode did not converge, so the modes are approximate"
                        .to_owned(),
                );
            }
            let (values, troubles) = nuts::run(&self.model, &mode, plan, seed, request.ask_above)?;
            return Ok(Drawn {
                mode: as_row(mode.point().as_slice()),
                values,
                dispersions: None,
                run: Run::Nuts { plan, troubles },
            });
        }
        let mut sampler = Sampler::new(options.draws as usize).seed(seed);
        if let Some(budget) = options.budget {
            sampler = sampler.budget(budget);
        }
        if let Some(PrecisionPrior { shape, rate }) = self.precision {
            sampler = sampler.unknown_dispersion(DispersionPrior::independent(shape, rate)?);
        }
        let posterior = sampler.run(&request.engine, &self.model)?;
        Ok(Drawn {
            mode: as_row(posterior.mode().as_slice()),
            values: posterior.draws().clone(),
            dispersions: posterior.dispersions().map(|column| column.as_slice().to_vec()),
            run: Run::of(&posterior),
        })
    }
}
