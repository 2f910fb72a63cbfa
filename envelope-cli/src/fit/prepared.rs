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
use envelope_fit::__private::{priors, weighted_rows};
use envelope_fit::{Design, Regression};
use envelope_rt::families::TABLE;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{DispersionPrior, Engine, Mixing, Mode, Sampler, Summary};

/// With fewer rows than this for each coefficient, an estimate of spread is more than a tenth too low.
const AMPLE_ROWS: usize = 10;

pub struct PreparedModel {
    pub regression: Regression,
    weights: WeightSummary,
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
        method: Method,
        design: Design,
        remarks: &mut Remarks,
    ) -> Result<Self> {
        let family = &request.family;
        let first_value = |&(name, given): &(&'static str, Option<f64>)| Parameter {
            name,
            value: given.unwrap_or_else(|| parameters::start(&design, family, name)),
            estimated: given.is_none(),
        };
        let mut parameters: Vec<_> = request.parameters.iter().map(first_value).collect();
        let values: Vec<_> =
            parameters.iter().map(|parameter| (parameter.name, parameter.value)).collect();
        let is_drawn = family.name() == "gaussian"
            && parameters.iter().any(|own| own.estimated)
            && method != Method::Chains;
        let precision = is_drawn.then(|| PrecisionPrior::vague(&design));
        let weights = WeightSummary::of(&design);
        let rows = weighted_rows(&design);

        let build = |data, prior| TABLE.model(family.name(), family.link(), &values, data, prior);
        let built = remarks.collect_from(|remarks| Regression::from_design(design, build, remarks));
        let mut regression = built.map_err(|error| {
            let argument = error.runtime().and_then(|error| error.argument());
            match parameters.iter().any(|given| !given.estimated && argument == Some(given.name)) {
                true => Failure::usage(format!("for `--param`, {error}")),
                false => error.into(),
            }
        })?;
        // The closed form, and the density that NUTS gets, hold only under a normal prior.
        let precision = precision.filter(|_| priors(&regression).is_normal());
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
            let (estimates, found) = parameters::estimate(&engine, model, &starts, remarks)?;
            open.iter_mut()
                .zip(estimates)
                .for_each(|(parameter, estimate)| parameter.value = estimate);
            mode = Some(found);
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
        let mut sampler = Sampler::new(options.draws as usize).seed(seed).method(method);
        if let Some(budget) = options.budget {
            sampler = sampler.budget(budget);
        }
        if let Some(PrecisionPrior { shape, rate }) = self.precision {
            sampler = sampler.unknown_dispersion(DispersionPrior::independent(shape, rate)?);
        }
        let posterior = sampler.run(&request.engine, model)?;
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
