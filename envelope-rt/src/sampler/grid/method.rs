//! Plans a grid, and starts its Poisson process.

use super::choice::choose;
use super::plan::PlanRequest;
use super::process::Process;
use super::sizing;
use super::sweep::Sweeper;
use super::workspace::Workspace;
use crate::engine::Placement;
use crate::sampler::method::{DrawRequest, Offer, SamplingMethod};
use crate::{Cost, Error};

pub struct GridMethod {
    /// The tangents on each axis, if the user has fixed them.
    pub tangents: Option<Vec<usize>>,
}

impl GridMethod {
    /// The cost of the cheapest grid, if the posterior were normal.
    pub fn in_theory(request: &DrawRequest) -> Result<Cost, Error> {
        let precisions = &request.scaling()?.precisions;
        let draws = request.draws as f64;
        let tangents = sizing::cheapest(precisions, precisions.len(), draws);
        let each = sizing::log_ideal(precisions, &tangents).exp();
        let evaluations = sizing::cells(&tangents) + draws * each;
        Ok(Cost::of_grid(request.draws, tangents, each, evaluations))
    }
}

impl SamplingMethod for GridMethod {
    fn offer(&self, request: &DrawRequest, ceiling: f64) -> Result<Offer, Error> {
        let DrawRequest { draws, seed, .. } = *request;
        let mut workspace = Workspace::new(request.rows.clone());
        let planning = PlanRequest {
            draws,
            seed,
            tangents: self.tangents.as_deref(),
            budget: ceiling,
            rival_effort: f64::INFINITY,
        };
        let (cost, plan) = choose(&mut workspace, request.scaling()?, planning)?;
        let Some(mut plan) = plan else { return Ok(Offer::declined(cost)) };
        plan.mass.log += request.tuning.mass_factor.ln();
        let effort = plan.effort(draws as f64);
        let start = move |request: &DrawRequest, mut placement: Placement| {
            let standard = workspace.standard(&plan.scaling)?.clone();
            let sweeper = Sweeper::new(plan, standard, request, &mut placement)?;
            Ok(Box::new(Process::new(sweeper, placement, draws)?) as _)
        };
        Ok(Offer::new(cost, effort, start))
    }
}
