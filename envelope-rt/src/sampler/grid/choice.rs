//! Chooses a fit and a grid. It starts with those that suit a normal posterior, and tries refinements if
//! they prove poor.

use super::plan::{Plan, PlanRequest};
use super::sizing::{self, MOST_CELLS};
use super::workspace::Workspace;
use crate::mode::{Fit, Scaling};
use crate::sampler::cost::Budget;
use crate::{Cost, Error, ErrorKind};
use std::sync::Arc;

/// A plan that costs this many times what a normal posterior would is worth trying to beat.
const POOR: f64 = 3.0;
/// An axis on which the prior has more than this share of the curvature may end in a wall, with the
/// prior alone beyond. One tangent suits that better than several.
const PRIOR_LED: f64 = 0.01;
/// The search for the mass of a posterior that no plan suits takes at most this many candidates at a time.
const MOST_PILOT: f64 = 1e7;

/// Returns the cost and the plan. There is no plan if even a normal posterior of this shape would be out of
/// reach.
pub fn choose(
    workspace: &mut Workspace,
    scaling: Arc<Scaling>,
    request: PlanRequest,
) -> Result<(Cost, Option<Plan>), Error> {
    let rows = workspace.rows.clone();
    let precisions = &scaling.precisions;
    let draws = request.draws as f64;
    let cheapest = || sizing::cheapest(precisions, precisions.len(), draws);
    let tangents = request.tangents.map_or_else(cheapest, <[usize]>::to_vec);
    let cells = sizing::cells(&tangents);
    let ideal = sizing::log_ideal(precisions, &tangents).exp();
    let in_theory = cells + draws * ideal;
    if cells > MOST_CELLS as f64 || in_theory > 2.0 * request.budget {
        return Ok((Cost::of_grid(request.draws, tangents, ideal, in_theory), None));
    }
    let mut plans = vec![Plan::new(workspace.standard(&scaling)?, &tangents, request)?];
    for refinement in REFINEMENTS {
        sort(&mut plans, draws);
        let is_poor = |plan: &Plan| {
            let spent = rows.evaluations() as f64;
            plan.effort(draws) > POOR * in_theory + 2.0 * spent && 4.0 * spent < request.budget
        };
        if !plans.last().is_some_and(is_poor)
            && !is_poor(confirm_cheapest(&mut plans, workspace, request)?)
        {
            break;
        }
        // Smoothing is expensive and only finds a scale, so it is skipped if some plan already fits well.
        if matches!(refinement, Refinement::Smooth) && plans.iter().any(Plan::fits_well) {
            continue;
        }
        let rival_effort = plans[plans.len() - 1].effort(draws);
        match refinement.plans(&plans, workspace, PlanRequest { rival_effort, ..request }) {
            Ok(more) => plans.extend(more),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotLogConcave | ErrorKind::Cancelled) =>
            {
                return Err(error);
            }
            // A refinement that fails can be ignored, since the existing plans give exact draws too.
            Err(_) => {}
        }
    }
    confirm_cheapest(&mut plans, workspace, request)?;
    let mut plan = plans.swap_remove(plans.len() - 1);
    let most = Budget::few_seconds(false, &rows.model).min(request.budget / 8.0).min(MOST_PILOT);
    plan.find_mass(workspace, request.seed, most)?;
    Ok((plan.cost(request.draws), Some(plan)))
}

/// Puts the cheapest plan last.
fn sort(plans: &mut [Plan], draws: f64) {
    Plan::share_mass(plans);
    plans.sort_by(|a, b| b.effort(draws).total_cmp(&a.effort(draws)));
}

/// Surveys the cheapest plan closely, and then the next if that one turns out more expensive. The best plan
/// ends up last.
fn confirm_cheapest<'a>(
    plans: &'a mut [Plan],
    workspace: &mut Workspace,
    request: PlanRequest,
) -> Result<&'a Plan, Error> {
    let draws = request.draws as f64;
    let last = plans.len() - 1;
    loop {
        sort(plans, draws);
        if std::mem::replace(&mut plans[last].is_confirmed, true) {
            return Ok(&plans[last]);
        }
        plans[last].confirm(workspace, request)?;
    }
}

#[derive(Clone, Copy)]
enum Refinement {
    /// A grid for as many more draws as the best plan has excess candidates, up to this factor.
    Resize(f64),
    Edges,
    Moments,
    Smooth,
}

/// The last two let a job of few draws reach the grids that one of many would.
const REFINEMENTS: [Refinement; 6] = [
    Refinement::Resize(64.0),
    Refinement::Edges,
    Refinement::Moments,
    Refinement::Smooth,
    Refinement::Resize(512.0),
    Refinement::Resize(4096.0),
];

impl Refinement {
    /// The best of the known plans is the last.
    fn plans(
        self,
        known: &[Plan],
        workspace: &mut Workspace,
        request: PlanRequest,
    ) -> Result<Vec<Plan>, Error> {
        let best = &known[known.len() - 1];
        if matches!(self, Refinement::Resize(_)) {
            return self.grids(&best.scaling, known, workspace, request);
        }
        workspace.clear();
        let rows = &workspace.rows.clone();
        let fit = &best.scaling.fit;
        let fits = match self {
            Refinement::Edges if !fit.has_edges && !rows.edges()?.is_empty() => {
                vec![Fit::within_edges(rows)?]
            }
            Refinement::Moments => vec![fit.with_moments(rows)?],
            Refinement::Smooth if !fit.has_kinks && !fit.has_edges => {
                let smoothed = fit.smoothed(rows)?;
                vec![smoothed.with_moments(rows)?, smoothed]
            }
            _ => Vec::new(),
        };
        let mut plans = Vec::new();
        for fit in fits {
            let scaling = Arc::new(Scaling::new(rows, fit)?);
            plans.extend(self.grids(&scaling, known, workspace, request)?);
        }
        Ok(plans)
    }

    fn grids(
        self,
        scaling: &Arc<Scaling>,
        known: &[Plan],
        workspace: &mut Workspace,
        request: PlanRequest,
    ) -> Result<Vec<Plan>, Error> {
        let best = &known[known.len() - 1];
        let precisions = &scaling.precisions;
        let draws = request.draws as f64;
        let data_led = precisions.partition_point(|&precision| precision < PRIOR_LED);
        let excess = match self {
            Refinement::Resize(most) => (best.candidates_per_draw
                / sizing::log_ideal(precisions, &best.tangents()).exp())
            .clamp(1.0, most),
            _ => 1.0,
        };
        let mut mixes = match request.tangents {
            Some(tangents) => vec![tangents.to_vec()],
            None => vec![
                sizing::cheapest(precisions, data_led, draws),
                sizing::cheapest(precisions, precisions.len(), draws * excess),
            ],
        };
        mixes.dedup();
        let is_new = |mix: &Vec<usize>| {
            known.iter().all(|plan| !Arc::ptr_eq(scaling, &plan.scaling) || *mix != plan.tangents())
        };
        mixes.retain(|mix| is_new(mix) && sizing::cells(mix) <= MOST_CELLS as f64);
        mixes.iter().map(|mix| Plan::new(workspace.standard(scaling)?, mix, request)).collect()
    }
}
