//! Plans a grid, decides where it runs, and starts its Poisson process.

use super::choice::choose;
use super::plan::PlanRequest;
use super::process::Process;
use super::sweep::Sweeper;
use super::workspace::Workspace;
use crate::Error;
use crate::engine::{Placement, race};
use crate::mode::Rows;
use crate::sampler::cost::{Budget, Cost};
use crate::sampler::method::{DrawRequest, DrawSource, SamplingMethod};
use crate::sampler::tuning::Tuning;

pub struct GridMethod {
    /// The tangents on each axis, if the user has fixed them.
    pub tangents: Option<Vec<usize>>,
    pub tuning: Tuning,
}

impl GridMethod {
    fn plan_request(&self, request: DrawRequest, budget: f64) -> PlanRequest<'_> {
        PlanRequest {
            draws: request.draws,
            seed: request.seed,
            tangents: self.tangents.as_deref(),
            budget,
        }
    }
}

impl SamplingMethod for GridMethod {
    fn predict(&self, request: DrawRequest) -> Result<Cost, Error> {
        let mut workspace = Workspace::new(Rows::new(request.engine, request.model)?);
        Ok(choose(&mut workspace, self.plan_request(request, f64::INFINITY))?.0)
    }

    fn build(&self, request: DrawRequest, will_draw: bool) -> Result<Box<dyn DrawSource>, Error> {
        let DrawRequest { engine, model, .. } = request;
        let mut placement = Placement::new(engine);
        placement.admit(model)?;
        let budget = Budget::new(request.budget, placement.has_gpu(), model);
        let mut workspace = Workspace::new(Rows::new(engine, model)?);
        let (cost, plan) = choose(&mut workspace, self.plan_request(request, budget.all))?;
        budget.allow(&cost)?;
        let mut plan = plan.ok_or_else(|| budget.refusal(&cost))?;
        plan.mass.log += self.tuning.mass_factor.ln();
        let standard = workspace.standard(&plan.scaling)?.clone();

        let monitor = &workspace.rows.monitor;
        let work = (cost.evaluations() as u64).saturating_sub(monitor.count());
        placement.keep_if_small(model, work as f64);
        // The back ends differ in the last digits, so no timing may choose between them under a seed.
        if !request.is_seeded && placement.may_move() && engine.hooks.wants_pilot(model, work) {
            race(&mut placement, monitor, &standard.model, work)?;
        }
        let weighing = if plan.is_kept() { plan.partition.cells } else { 0 };
        let sweeper = Sweeper::new(plan, standard, request, self.tuning, &mut placement)?;
        monitor.forecast(model, if will_draw { work } else { weighing });
        Ok(Box::new(Process::new(sweeper, placement, request.draws)?))
    }
}
