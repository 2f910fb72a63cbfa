//! Chooses a fit and a grid, and predicts what they will cost.

use super::partition::Partition;
use super::pilot::{self, Estimate, Survey};
use super::repair::Policy;
use super::sizing::{self, MOST_CELLS};
use crate::sampler::fit::Fit;
use crate::sampler::fit::standard::Standard;
use crate::{Cost, Error, ErrorKind};
use std::sync::Arc;

/// A plan that costs this many times what a normal posterior would is worth trying to beat.
const POOR: f64 = 3.0;
/// In time, an evaluation for a repair is worth about this many others on the CPU.
const REPAIR_EFFORT: f64 = 20.0;
/// An axis on which the prior has more than this share of the curvature may end in a wall, with the
/// prior alone beyond. One tangent suits that better than several.
const PRIOR_LED: f64 = 0.01;
/// A first survey is this small, since each of its cells may need a repair.
const SMALL_SURVEY: usize = 128;
const LARGE_SURVEY: usize = 4096;
/// A grid of at most this many cells can be surveyed whole.
const WHOLE_SURVEY: u64 = 1 << 15;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub draws: usize,
    pub seed: u64,
    pub tangents: Option<&'a [usize]>,
    /// Planning stays well within this many evaluations.
    pub budget: f64,
}

pub struct Plan {
    pub standard: Arc<Standard>,
    pub partition: Arc<Partition>,
    pub policy: Policy,
    /// The posterior's mass, in standard coordinates.
    pub mass: Estimate,
    /// The envelope's weight, over that mass.
    pub candidates_per_draw: f64,
    /// The evaluations that the repairs will take.
    pub repairs: f64,
    /// How many times more candidates it may well take.
    doubt: f64,
    /// The first estimate of the mass, whose error tells how good the fit is.
    rough: Estimate,
    is_confirmed: bool,
}

/// The cost, and the plan unless a normal posterior of this shape would already be out of reach.
pub fn choose(standard: Standard, request: Request) -> Result<(Cost, Option<Plan>), Error> {
    let (standard, draws) = (Arc::new(standard), request.draws as f64);
    let (rows, precisions) = (&standard.rows, &standard.precisions);
    let cheapest = || sizing::cheapest(precisions, precisions.len(), draws);
    let tangents = request.tangents.map_or_else(cheapest, <[usize]>::to_vec);
    let (cells, ideal) = (sizing::cells(&tangents), sizing::log_ideal(precisions, &tangents).exp());
    let in_theory = cells + draws * ideal;
    if cells > MOST_CELLS as f64 || in_theory > 2.0 * request.budget {
        let evaluations = rows.evaluations() as f64 + in_theory;
        return Ok((Cost::new(request.draws, tangents, ideal, evaluations), None));
    }
    let mut plans = vec![Plan::new(&standard, &tangents, request)?];
    for remedy in [Remedy::Resize, Remedy::Edges, Remedy::Moments, Remedy::Smooth] {
        plans.sort_by(|a, b| b.effort(draws).total_cmp(&a.effort(draws)));
        let is_poor = |plan: &Plan| {
            let spent = rows.evaluations() as f64;
            plan.effort(draws) > POOR * in_theory + 2.0 * spent && 4.0 * spent < request.budget
        };
        if !plans.last().is_some_and(is_poor) && !is_poor(confirm_cheapest(&mut plans, request)?) {
            break;
        }
        match remedy.plans(&plans[plans.len() - 1], request) {
            Ok(more) => plans.extend(more),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotLogConcave | ErrorKind::Cancelled) =>
            {
                return Err(error);
            }
            // The plans in hand are as exact as any.
            Err(_) => {}
        }
    }
    let cost = confirm_cheapest(&mut plans, request)?.cost(request.draws);
    Ok((cost, plans.pop()))
}

/// Surveys the cheapest plan closely, and then the next if that one turns out dearer. The winner is last.
fn confirm_cheapest<'a>(plans: &'a mut [Plan], request: Request) -> Result<&'a Plan, Error> {
    let (draws, last) = (request.draws as f64, plans.len() - 1);
    loop {
        plans.sort_by(|a, b| b.effort(draws).total_cmp(&a.effort(draws)));
        if std::mem::replace(&mut plans[last].is_confirmed, true) {
            return Ok(&plans[last]);
        }
        plans[last].confirm(request)?;
    }
}

#[derive(Clone, Copy)]
enum Remedy {
    Resize,
    Edges,
    Moments,
    Smooth,
}

impl Remedy {
    fn plans(self, best: &Plan, request: Request) -> Result<Vec<Plan>, Error> {
        let Standard { rows, fit, .. } = &*best.standard;
        let fits = match self {
            Remedy::Resize => return self.grids(&best.standard, best, request),
            Remedy::Edges if !fit.has_edges && !rows.edges()?.is_empty() => {
                vec![Fit::within_edges(rows)?]
            }
            Remedy::Moments => vec![fit.with_moments(rows)?],
            Remedy::Smooth if !fit.has_kinks && !fit.has_edges => {
                let smoothed = fit.smoothed(rows)?;
                vec![smoothed.with_moments(rows)?, smoothed]
            }
            _ => Vec::new(),
        };
        let mut plans = Vec::new();
        for fit in fits {
            plans.extend(self.grids(
                &Arc::new(Standard::new(rows.clone(), fit)?),
                best,
                request,
            )?);
        }
        Ok(plans)
    }

    fn grids(
        self,
        standard: &Arc<Standard>,
        best: &Plan,
        request: Request,
    ) -> Result<Vec<Plan>, Error> {
        let (precisions, draws) = (&standard.precisions, request.draws as f64);
        let data_led = precisions.partition_point(|&precision| precision < PRIOR_LED);
        let excess = match self {
            Remedy::Resize => {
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
            |mix: &Vec<usize>| !Arc::ptr_eq(standard, &best.standard) || *mix != best.tangents();
        mixes.retain(|mix| is_new(mix) && sizing::cells(mix) <= MOST_CELLS as f64);
        mixes.iter().map(|mix| Plan::new(standard, mix, request)).collect()
    }
}

impl Plan {
    fn new(standard: &Arc<Standard>, tangents: &[usize], request: Request) -> Result<Plan, Error> {
        let (Request { seed, budget, .. }, draws) = (request, request.draws as f64);
        let partition = Arc::new(Partition::new(standard, tangents));
        let ideal = sizing::log_ideal(&standard.precisions, tangents).exp();
        let allowance = ((partition.cells as f64 + draws * ideal).min(budget) / 64.0) as usize;
        let size = allowance.clamp(SMALL_SURVEY, LARGE_SURVEY);
        let rough = pilot::rough_mass(standard, seed, size)?;
        let least =
            standard.log_normal_mass() - if rough.is_useless() { 8.0 } else { f64::INFINITY };
        let mut policy = Policy::new(partition.cells, draws, rough.log.max(least));

        let before = standard.rows.evaluations();
        let mut survey = Survey::new(standard, &partition, &mut policy, seed, SMALL_SURVEY)?;
        let per_cell = (standard.rows.evaluations() - before) as usize / SMALL_SURVEY;
        let size = size / per_cell.max(1);
        if size >= 2 * SMALL_SURVEY && partition.cells > SMALL_SURVEY as u64 {
            let repairs_left = survey.repairs_left;
            survey = Survey::new(standard, &partition, &mut policy, seed, size)?;
            if survey.repairs_left == 0.0 && partition.cells > size as u64 {
                survey.repairs_left = repairs_left;
            }
        }
        let most = (budget / 32.0).min(8.0 * draws + allowance as f64).min(32768.0) as usize;
        let (standard, is_confirmed) = (standard.clone(), false);
        let (candidates_per_draw, repairs, doubt) = Default::default();
        let mut plan = Plan {
            standard,
            partition,
            policy,
            mass: rough,
            candidates_per_draw,
            repairs,
            doubt,
            rough,
            is_confirmed,
        };
        plan.adopt(survey, seed, most).map(|()| plan)
    }

    fn adopt(
        &mut self,
        mut survey: Survey,
        seed: u64,
        most_candidates: usize,
    ) -> Result<(), Error> {
        self.mass = survey.refine(&self.standard, self.rough, seed, most_candidates)?;
        self.candidates_per_draw = (survey.log_weight - self.mass.log).exp().max(1.0);
        self.repairs = survey.repairs_left;
        // A survey that is guided by a poor fit can miss the cells that matter.
        self.doubt = match (self.mass.is_useless(), self.rough.is_useless() && !survey.is_whole) {
            (true, _) => 1e4,
            (false, true) => 1e2,
            (false, false) => 1.0,
        };
        Ok(())
    }

    /// Looks at every cell of a small grid whose posterior is not near normal. The repairs are kept.
    fn confirm(&mut self, request: Request) -> Result<(), Error> {
        let (cells, spent) = (self.partition.cells, self.standard.rows.evaluations() as f64);
        let is_regular = self.rough.is_good() && self.policy.known.is_empty();
        if is_regular
            || cells > WHOLE_SURVEY
            || 2.0 * (spent + cells as f64 + self.repairs) > request.budget
            || self.repairs > 1e6
        {
            return Ok(());
        }
        let survey = Survey::new(
            &self.standard,
            &self.partition,
            &mut self.policy,
            request.seed,
            cells as usize,
        )?;
        let most = (request.draws as f64 * self.candidates_per_draw).clamp(1024.0, 131_072.0);
        self.adopt(survey, request.seed, most.min(request.budget / 32.0) as usize)
    }

    pub fn tangents(&self) -> Vec<usize> {
        self.partition.axes.iter().map(|axis| axis.pieces.len()).collect()
    }

    fn effort(&self, draws: f64) -> f64 {
        let doubt = self.doubt;
        let candidates = doubt * draws * self.candidates_per_draw;
        self.partition.cells as f64 + REPAIR_EFFORT * self.repairs + candidates
    }

    fn cost(&self, draws: usize) -> Cost {
        let building = self.standard.rows.evaluations() + self.partition.cells;
        let drawing = super::process::aim(self, draws as f64) * self.candidates_per_draw;
        let evaluations = building as f64 + self.repairs + drawing;
        Cost::new(draws, self.tangents(), self.candidates_per_draw, evaluations)
    }
}
