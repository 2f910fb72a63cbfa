//! What the options ask for, checked before any data are read.

use super::nuts::ChainPlan;
use crate::catalogue;
use crate::cluster::Cluster;
use crate::failure::{Failure, Result};
use crate::options::{FitOptions, Method};
use crate::remarks::Remarks;
use crate::terminal;
use envelope_fit::__private::{has_formula, quoted, set_family, suggestion};
use envelope_fit::{Design, Specification};
use envelope_rt::{Engine, FamilyInfo, Ranks, Response};
use indicatif::HumanDuration;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const DEFAULT_CHAINS: u32 = 4;
const DEFAULT_WARMUP: u32 = 1000;
/// Diagnostics need this many draws in a chain.
const SHORTEST_CHAIN: usize = 12;
/// A longer run is announced.
const LONG_RUN: Duration = Duration::from_secs(20);

pub struct Request {
    pub family: FamilyInfo,
    pub is_quasi: bool,
    pub specification: Specification,
    /// Each of the family's parameters, with its value if that was given.
    pub parameters: Vec<(&'static str, Option<f64>)>,
    /// The plan for NUTS, if that is the method.
    pub chains: Option<ChainPlan>,
    pub ask_above: Duration,
    pub engine: Engine,
    /// The ranks that split the rows, and those that split the draws.
    pub row_ranks: Ranks,
    pub draw_ranks: Ranks,
}

impl Request {
    pub fn new(options: &FitOptions, cluster: &Cluster) -> Result<Request> {
        let [row_ranks, draw_ranks] = cluster.roles(options)?;
        let (name, link) = catalogue::family_and_link(&options.family, options.link.as_deref())?;
        let family = catalogue::find(name, link)?;
        let is_quasi = name.starts_with("quasi");
        if is_quasi && (options.loo || options.check.is_some()) {
            return Err(Failure::usage(format!(
                "{name} is no distribution of the data, which `--loo` and `--check` need: use negative_binomial or beta_binomial"
            )));
        }
        let specification = specification(options, &family)?.quasi(is_quasi);
        let ask_above =
            if options.yes { Duration::MAX } else { Duration::from_secs(options.ask_above) };
        let parameters =
            by_name(&family, "--param", family.parameters().collect(), &options.param)?;
        if let Some((name, _)) = parameters
            .iter()
            .find(|(name, value)| value.is_some() && has_formula(&specification, name))
        {
            return Err(Failure::usage(format!(
                "{name} is both fixed by `--param` and freed by a `--formula`: drop one"
            )));
        }
        Ok(Request {
            parameters,
            chains: chains(options, &family)?,
            engine: engine(options, &family, ask_above)?,
            family,
            is_quasi,
            specification,
            ask_above,
            row_ranks,
            draw_ranks,
        })
    }

    /// R's `poisson` also takes rates, with their exposures as the weights. Ours is only for counts.
    pub fn allow_rates(
        &mut self,
        options: &FitOptions,
        design: &mut Design,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let are_rates = options.weights.is_some()
            && self.row_ranks.any(design.y().iter().any(|y| y.fract() != 0.0));
        if self.family.name() == "poisson" && !self.is_quasi && are_rates {
            self.family = catalogue::find("poisson_rate", Some(self.family.link()))?;
            set_family(design, self.family);
            let warning = "the response is not whole, so it is taken for a rate, with the weights as its exposure. `--family poisson_rate` says so";
            remarks.warnings.push(warning.to_owned());
        }
        Ok(())
    }
}

fn specification(options: &FitOptions, family: &FamilyInfo) -> Result<Specification> {
    let observed = by_name(family, "--obs", family.columns().collect(), &options.obs)?;
    let mut specification = Specification::new(&options.formula[0])?;
    for formula in &options.formula[1..] {
        specification = specification.predictor(formula)?;
    }
    for (name, source) in observed {
        specification = specification.column(name, source.as_deref().unwrap_or(name));
    }
    if let Some(condition) = &options.subset {
        specification = specification.subset(condition)?;
    }
    if let Some(source) = &options.weights {
        specification = specification.weights(source);
    }
    if let Some(sd) = options.prior_sd {
        specification = specification.prior_sd(sd);
    }
    Ok(options
        .prior
        .iter()
        .try_fold(specification, |specification, statement| specification.prior(statement))?)
}

/// Pairs each of the family's names with the value that an option gives it, if there is one.
fn by_name<T: Clone>(
    family: &FamilyInfo,
    option: &str,
    names: Vec<&'static str>,
    given: &[(String, T)],
) -> Result<Vec<(&'static str, Option<T>)>> {
    for (index, (name, _)) in given.iter().enumerate() {
        if !names.contains(&name.as_str()) {
            let advice = suggestion(name, &names);
            return Err(Failure::usage(format!(
                "the family {} has no `{option}` named {}: {advice}",
                family.name(),
                quoted(name)
            )));
        }
        if given[..index].iter().any(|(earlier, _)| earlier == name) {
            return Err(Failure::usage(format!("`{option} {name}` is given twice")));
        }
    }
    let value =
        |name| given.iter().find(|(other, _)| other == name).map(|(_, value)| value.clone());
    Ok(names.into_iter().map(|name| (name, value(name))).collect())
}

fn chains(options: &FitOptions, family: &FamilyInfo) -> Result<Option<ChainPlan>> {
    if options.method != Method::Nuts {
        return if options.chains.or(options.warmup).is_some() {
            Err(Failure::usage(
                "`--chains` and `--warmup` need `--method nuts`: the other methods have no settings",
            ))
        } else if options.method != Method::Exact {
            Ok(None)
        } else if options.formula.len() > 1 || family.response() != Response::Number {
            let cause = if options.formula.len() > 1 {
                "a further `--formula`"
            } else {
                "a response with levels"
            };
            Err(Failure::refused(format!(
                "{cause} gives each row several predictors, and exact draws need one: use `--method chains`"
            )))
        } else if family.is_log_concave() {
            Ok(None)
        } else {
            let name = family.name();
            let link = family.link();
            Err(Failure::refused(format!(
                "the family {name} ({link}) is not log-concave, which exact draws need: use `--method chains`"
            )))
        };
    }
    if options.budget.is_some()
        || options.device.as_deref().is_some_and(|device| !["auto", "cpu"].contains(&device))
    {
        return Err(Failure::usage(
            "`--budget` and `--device` are for the other methods: NUTS runs on the CPU",
        ));
    }
    let chains = options.chains.unwrap_or(DEFAULT_CHAINS) as usize;
    let warmup = options.warmup.unwrap_or(DEFAULT_WARMUP) as usize;
    let draws_per_chain = (options.draws as usize).div_ceil(chains);
    if draws_per_chain < SHORTEST_CHAIN {
        return Err(Failure::usage(format!(
            "NUTS needs `--draws` of at least {SHORTEST_CHAIN} for each of its {chains} chains"
        )));
    }
    Ok(Some(ChainPlan { chains, warmup, draws_per_chain }))
}

fn engine(options: &FitOptions, family: &FamilyInfo, ask_above: Duration) -> Result<Engine> {
    let engine = match options.device.as_deref().map(str::to_lowercase).as_deref() {
        _ if options.method == Method::Nuts => Engine::cpu(),
        // A closed form uses no device, and merely looking for one loads every driver into memory.
        None if family.name() == "gaussian"
            && options.method != Method::Chains
            && options.formula.len() == 1
            && options.prior.is_empty() =>
        {
            Engine::cpu()
        }
        None => Engine::auto(),
        Some("auto") => Engine::builder().device("auto").build()?,
        Some("opencl") => Engine::builder().device("auto").fall_back(false).build()?,
        Some(device) => Engine::builder().device(device).fall_back(false).build()?,
    };
    let advice =
        if options.method == Method::Exact { "; `--method chains` may be much faster" } else { "" };
    let was_announced = Arc::new(AtomicBool::new(false));
    let announced = was_announced.clone();
    let engine = engine.confirm_above(ask_above.min(LONG_RUN)).confirm_with(move |progress| {
        let estimate = progress.estimate().unwrap_or_default();
        if estimate > LONG_RUN {
            announced.store(true, Ordering::Relaxed);
            let time = HumanDuration(estimate);
            terminal::note(&format!("the draws will take about {time}{advice}"));
        }
        estimate <= ask_above || terminal::confirm(estimate)
    });
    Ok(engine.on_progress(move |progress| {
        // Chains that mix badly run on far past their estimate.
        if progress.elapsed() > LONG_RUN && !was_announced.swap(true, Ordering::Relaxed) {
            terminal::note(
                "the draws are taking longer than predicted; `--budget` would limit the run",
            );
        }
        // The work done equals the total for as long as the total is unknown.
        if progress.done() < progress.total() {
            terminal::advance(progress.done(), progress.total());
        }
        terminal::continue_unless_interrupted()
    }))
}
