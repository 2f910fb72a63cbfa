//! A model whose parameters are settled, and its draws.

use super::dispersion::{PrecisionPrior, Rescaling, WeightSummary, misses_a_mode};
use super::influence::PriorInfluence;
use super::request::Request;
use super::result::{MethodRecord, Parameter};
use super::{nuts, parameters};
use crate::failure::{Failure, Result};
use crate::options::{FitOptions, Method};
use crate::remarks::Remarks;
use crate::terminal;
use envelope_fit::__private::{has_formula, has_normal_priors, priors, weighted_rows};
use envelope_fit::{Design, Regression};
use envelope_rt::families::TABLE;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{DispersionPrior, Engine, Mixing, Mode, Response, Sampler, Summary};

/// With fewer rows than this for each coefficient, an estimate of spread is more than a tenth too low.
const AMPLE_ROWS: usize = 10;
/// The shortest run of chains takes about this many evaluations, and the CPU's default budget has this many rows.
const LEAST_FOR_CHAINS: f64 = 6e4;
const DEFAULT_BUDGET_ROWS: f64 = 1e11;
/// Which quantile a regression is about is the user's choice, and no property of the data.
const DEFAULT_QUANTILE: f64 = 0.5;

/// What becomes of the parameters that have neither a value nor a formula.
#[derive(Clone, Copy, PartialEq)]
enum LeftOut {
    /// Chains sample them along with the coefficients.
    Sampled,
    /// It is a Gaussian dispersion, whose posterior has a closed form.
    InClosedForm,
    /// They are set to their estimates. That has this remedy.
    PluggedIn(&'static str),
}

impl LeftOut {
    fn choose(request: &Request, options: &FitOptions, rows: usize) -> Self {
        let family = &request.family;
        let has_one_predictor = options.formula.len() == 1 && family.response() == Response::Number;
        let is_normal = family.name() == "gaussian" && has_normal_priors(&request.specification);
        let budget = options.budget.map_or(DEFAULT_BUDGET_ROWS / rows as f64, |given| given as f64);
        match options.method {
            _ if !has_one_predictor => LeftOut::Sampled,
            Method::Auto | Method::Exact | Method::Nuts if is_normal => LeftOut::InClosedForm,
            Method::Exact => LeftOut::PluggedIn("leave out `--method exact`"),
            Method::Auto if budget < LEAST_FOR_CHAINS && family.is_log_concave() => {
                LeftOut::PluggedIn("give a `--budget` of 1e5 or more, which chains need")
            }
            _ => LeftOut::Sampled,
        }
    }
}

pub struct PreparedModel {
    pub regression: Regression,
    weights: WeightSummary,
    /// The parameters that are not free.
    pub parameters: Vec<Parameter>,
    /// The prior of the dispersion's inverse, if that is drawn along with the coefficients.
    pub precision: Option<PrecisionPrior>,
    /// The mode, if estimating parameters or starting chains has already found it.
    mode: Option<Mode>,
}

pub struct Draws {
    pub mode: DVector<f64>,
    /// One draw per row.
    pub values: DMatrix<f64>,
    pub dispersions: Option<Vec<f64>>,
    pub run: MethodRecord,
    /// The diagnostics of each coefficient, if the sampler has made them.
    pub mixing: Vec<Mixing>,
}

impl PreparedModel {
    /// Builds the model and estimates its parameters. The design is freed once the model has its
    /// copy.
    pub fn new(
        request: &Request,
        options: &FitOptions,
        mut design: Design,
        remarks: &mut Remarks,
    ) -> Result<Self> {
        let family = &request.family;
        let rows = weighted_rows(&design);
        let left_out = LeftOut::choose(request, options, rows);
        let mut values = Vec::new();
        let mut parameters = Vec::new();
        for &(name, mut given) in &request.parameters {
            let is_stated = has_formula(&request.specification, name);
            if name == "quantile" && given.is_none() && !is_stated {
                given = Some(DEFAULT_QUANTILE);
                remarks.notes.push(
                    "This is about the median; `--param quantile=0.9` would give another quantile."
                        .to_owned(),
                );
            }
            let value = given.unwrap_or_else(|| design.start(name));
            values.push((name, value));
            if is_stated {
                continue;
            } else if given.is_none() && left_out == LeftOut::Sampled {
                design.free(name)?;
            } else {
                parameters.push(Parameter::plugged_in(name, value, given.is_none()));
            }
        }
        let is_drawn =
            left_out == LeftOut::InClosedForm && parameters.iter().any(|own| own.estimated);
        let precision = is_drawn.then(|| PrecisionPrior::vague(&design));
        let weights = WeightSummary::of(&design);

        let build = |data, prior| TABLE.model(family.name(), family.link(), &values, data, prior);
        let built = remarks.collect_from(|remarks| Regression::from_design(design, build, remarks));
        let mut regression = built.map_err(|error| {
            let argument = error.runtime().and_then(|error| error.argument());
            match parameters.iter().any(|given| !given.estimated && argument == Some(given.name)) {
                true => Failure::usage(format!("for `--param`, {error}")),
                false => error.into(),
            }
        })?;
        let has_few_rows = rows < AMPLE_ROWS * regression.rank();

        let mut open: Vec<_> =
            parameters.iter_mut().filter(|parameter| parameter.estimated).collect();
        let mut mode = None;
        // NUTS starts from the estimate even of a dispersion that it draws.
        if !open.is_empty() && (precision.is_none() || request.chains.is_some()) {
            let starts: Vec<_> =
                open.iter().map(|parameter| (parameter.name, parameter.value)).collect();
            let engine = Engine::cpu().on_progress(|_| terminal::continue_unless_interrupted());
            let model = regression.centred_model_mut();
            let (estimates, found) =
                parameters::estimate(&engine, family, model, &starts, remarks)?;
            open.iter_mut()
                .zip(estimates)
                .for_each(|(parameter, estimate)| parameter.value = estimate);
            mode = Some(found);
            if let LeftOut::PluggedIn(remedy) = left_out {
                let names = Vec::from_iter(starts.iter().map(|(name, _)| *name)).join(" and ");
                remarks.warnings.push(format!(
                    "exact draws hold {names} at an estimate, so the intervals may be far too narrow. To sample it too, {remedy}"
                ));
            }
            if precision.is_none() && has_few_rows {
                remarks.warnings.push(format!(
                    "with so few rows for each coefficient, the estimate of {} tends to make the intervals too narrow",
                    starts[starts.len() - 1].0
                ));
            }
        }
        Ok(PreparedModel { regression, weights, parameters, precision, mode })
    }

    pub fn draw(
        &mut self,
        options: &FitOptions,
        request: &Request,
        seed: u64,
        remarks: &mut Remarks,
    ) -> Result<Draws> {
        let model = self.regression.centred_model();
        if let Some(plan) = request.chains {
            let mode = self.mode.clone().map_or_else(|| request.engine.mode(model), Ok)?;
            let mode = &*self.mode.insert(mode);
            if !mode.has_converged() {
                remarks.warnings.push(
                    "the search for the mode did not converge, so the modes are approximate"
                        .to_owned(),
                );
            }
            let normals = priors(&self.regression);
            let rescaling =
                |prior| Rescaling::new(self.weights, normals, prior, self.parameters[0].value);
            let target =
                nuts::NutsTarget { model, mode, dispersion: self.precision.map(rescaling) };
            let drawn = nuts::run(&target, plan, seed, request.ask_above)?;
            if let Some((prior, dispersions)) = self.precision.zip(drawn.dispersions.as_ref())
                && misses_a_mode(model, prior, dispersions, seed)
            {
                let warning = "the prior conflicts with the data, so the posterior has a second mode, which the chains missed: use `--method exact`";
                remarks.warnings.push(warning.to_owned());
            }
            return Ok(drawn);
        }
        let method = match options.method {
            Method::Exact => envelope_rt::Method::Exact,
            Method::Chains => envelope_rt::Method::Chains,
            _ => envelope_rt::Method::Auto,
        };
        let mut sampler = Sampler::new(options.draws as usize)
            .seed(seed)
            .time_devices(options.seed.is_none())
            .method(method);
        if let Some(budget) = options.budget {
            sampler = sampler.budget(budget);
        }
        if let Some(PrecisionPrior { shape, rate }) = self.precision {
            sampler = sampler.unknown_dispersion(DispersionPrior::independent(shape, rate)?);
        }
        let posterior = sampler.run_split(&request.engine, model, &request.draw_ranks)?;
        Ok(Draws {
            mode: posterior.mode().clone(),
            values: posterior.draws().clone(),
            dispersions: posterior.dispersions().map(|column| column.as_slice().to_vec()),
            run: MethodRecord::of(&posterior, options.method),
            mixing: posterior
                .convergence()
                .map_or_else(Vec::new, |chains| chains.mixing().to_vec()),
        })
    }

    pub fn influence(&mut self, drawn: &Draws) -> Result<PriorInfluence> {
        let normals = priors(&self.regression).without_own();
        let model = self.regression.centred_model_mut();
        PriorInfluence::of(&normals, &drawn.values, || {
            if let Some(dispersions) = &drawn.dispersions {
                model.set_parameter("dispersion", Summary::of(dispersions)?.q50)?;
            } else if let Some(mode) = self.mode.take() {
                return Ok(mode);
            }
            let engine = Engine::cpu().on_progress(|_| terminal::continue_unless_interrupted());
            Ok(engine.mode_near(model, drawn.mode.as_slice())?)
        })
    }
}
