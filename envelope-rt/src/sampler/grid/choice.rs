//! Chooses a fit and a grid. It starts with those that suit a normal posterior, and tries refinements if
//! they prove poor.

use super::plan::{Plan, PlanRequest};
use super::sizing::{self, MOST_CELLS};
use super::workspace::Workspace;
use crate::mode::{Fit, Scaling};
use crate::{Cost, Error, ErrorKind};
use std::sync::Arc;

/// A plan that costs this many times what a normal posterior would is worth trying to beat.
const POOR: f64 = 3.0;
/// An axis on which the prior has more than this share of the curvature may end in a wall, with the
/// prior alone beyond. One tangent suits that better than several.
const PRIOR_LED: f64 = 0.01;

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
    for refinement in
        [Refinement::Resize, Refinement::Edges, Refinement::Moments, Refinement::Smooth]
    {
        plans.sort_by(|a, b| b.effort(draws).total_cmp(&a.effort(draws)));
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
            break;
        }
        match refinement.plans(&plans[plans.len() - 1], workspace, request) {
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
    let cost = confirm_cheapest(&mut plans, workspace, request)?.cost(request.draws);
    Ok((cost, plans.pop()))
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
        plans.sort_by(|a, b| b.effort(draws).total_cmp(&a.effort(draws)));
        if std::mem::replace(&mut plans[last].is_confirmed, true) {
            return Ok(&plans[last]);
        }
        plans[last].confirm(workspace, request)?;
    }
}

#[derive(Clone, Copy)]
enum Refinement {
    Resize,
    Edges,
    Moments,
    Smooth,
}

impl Refinement {
    fn plans(
        self,
        best: &Plan,
        workspace: &mut Workspace,
        request: PlanRequest,
    ) -> Result<Vec<Plan>, Error> {
        if matches!(self, Refinement::Resize) {
            return self.grids(&best.scaling, best, workspace, request);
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
            plans.extend(self.grids(&scaling, best, workspace, request)?);
        }
        Ok(plans)
    }

    fn grids(
        self,
        scaling: &Arc<Scaling>,
        best: &Plan,
        workspace: &mut Workspace,
        request: PlanRequest,
    ) -> Result<Vec<Plan>, Error> {
        let precisions = &scaling.precisions;
        let draws = request.draws as f64;
        let data_led = precisions.partition_point(|&precision| precision < PRIOR_LED);
        let excess = match self {
            Refinement::Resize => {
                best.candidates_per_draw / sizing::log_ideal(precisions, &best.tangents()).exp()
            }
            _ => 1.0,
        };
        let mut mixes = match request.tangents {
            Some(tangents) => vec![tangents.to_vec()],
            None => vec![
                sizing::cheapest(precisions, data_led, draws),
                sizing::cheapest(precisions, precisions.len(), draws * excess.clamp(1.0, 64.0)),
            ],
        };
        mixes.dedup();
        let is_new =
            |mix: &Vec<usize>| !Arc::ptr_eq(scaling, &best.scaling) || *mix != best.tangents();
        mixes.retain(|mix| is_new(mix) && sizing::cells(mix) <= MOST_CELLS as f64);
        mixes.iter().map(|mix| Plan::new(workspace.standard(scaling)?, mix, request)).collect()
    }
}
