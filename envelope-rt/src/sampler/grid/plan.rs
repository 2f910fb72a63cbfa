//! One fit and one grid, and what they are predicted to cost.

use super::pilot::{self, Survey};
use super::repair::Policy;
use super::sizing;
use super::tangents::partition;
use super::workspace::Workspace;
use crate::backend::partition::Partition;
use crate::mode::{Scaling, Standard};
use crate::sampler::mass::Estimate;
use crate::{Cost, Error};
use std::sync::Arc;

/// A grid whose table has at most this many numbers, 32 MiB of them, is kept. The host holds that
/// many in one chunk.
const KEPT_NUMBERS: u64 = 1 << 22;
/// In time, an evaluation for a repair is worth about this many others on the CPU.
const REPAIR_EFFORT: f64 = 20.0;
/// A first survey is this small, since each of its cells may need a repair.
const SMALL_SURVEY: usize = 128;
const LARGE_SURVEY: usize = 4096;
/// A grid of at most this many cells can be surveyed whole.
const WHOLE_SURVEY: u64 = 1 << 15;
/// The most evaluations to spend on the repairs of a plan that may yet be dropped.
const MOST_TRIAL_REPAIRS: f64 = 1e6;
/// A plan's candidates count this many times over if its estimate of the mass is useless.
const UNKNOWN_MASS_UNCERTAINTY: f64 = 1e4;
/// They count this many times over if a poor fit chose the cells that were surveyed.
const POOR_FIT_UNCERTAINTY: f64 = 1e2;
/// A survey of all cells can remove that doubt, and is worth making for a plan that promises this much of a gain.
const UNCONFIRMED_UNCERTAINTY: f64 = 3.0;
/// Each further search for the mass takes this many times the candidates that a draw is known to need.
const PILOT_GROWTH: f64 = 8.0;

#[derive(Clone, Copy)]
pub struct PlanRequest<'a> {
    pub draws: usize,
    pub seed: u64,
    pub tangents: Option<&'a [usize]>,
    /// Planning stays well within this many evaluations.
    pub budget: f64,
    /// The effort of the best plan so far.
    pub rival_effort: f64,
}

pub struct Plan {
    pub scaling: Arc<Scaling>,
    pub partition: Arc<Partition>,
    pub policy: Policy,
    /// The posterior's mass, in standard coordinates.
    pub mass: Estimate,
    /// The envelope's weight, over that mass.
    pub candidates_per_draw: f64,
    /// The evaluations that the repairs will take.
    pub repairs: f64,
    log_weight: f64,
    /// Whether a poor fit chose the cells that were surveyed, which may then miss those that matter.
    may_miss_cells: bool,
    /// The first estimate of the mass, whose error tells how good the fit is.
    rough: Estimate,
    pub is_confirmed: bool,
}

impl Plan {
    pub fn new(
        standard: &Arc<Standard>,
        tangents: &[usize],
        request: PlanRequest,
    ) -> Result<Plan, Error> {
        let PlanRequest { seed, budget, .. } = request;
        let draws = request.draws as f64;
        let partition = Arc::new(partition(standard, tangents));
        let ideal = sizing::log_ideal(&standard.scaling.precisions, tangents).exp();
        let allowance = ((partition.cells as f64 + draws * ideal).min(budget) / 64.0) as usize;
        let size = allowance.clamp(SMALL_SURVEY, LARGE_SURVEY);
        let rough = pilot::rough_mass(standard, seed, size)?;
        let least =
            standard.log_normal_mass() - if rough.is_useless() { 8.0 } else { f64::INFINITY };
        let mut policy = Policy::new(partition.cells, draws, rough.log.max(least));
        policy.rival_effort = request.rival_effort;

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
        policy.rival_effort = f64::INFINITY;
        let most = (budget / 32.0).min(8.0 * draws + allowance as f64).min(32768.0) as usize;
        let mut plan = Plan {
            scaling: standard.scaling.clone(),
            partition,
            policy,
            mass: rough,
            candidates_per_draw: 0.0,
            repairs: 0.0,
            log_weight: 0.0,
            may_miss_cells: false,
            rough,
            is_confirmed: false,
        };
        plan.adopt(standard, survey, seed, most).map(|()| plan)
    }

    fn adopt(
        &mut self,
        standard: &Standard,
        mut survey: Survey,
        seed: u64,
        most_candidates: usize,
    ) -> Result<(), Error> {
        self.log_weight = survey.log_weight;
        self.set_mass(survey.refine(standard, self.rough, seed, most_candidates)?);
        self.repairs = survey.repairs_left;
        self.may_miss_cells = self.rough.is_useless() && !survey.is_whole;
        log::debug!(
            "a grid of {} cells has the log weight {:.2}, and needs about {:.0} candidates per draw, give or take {:.0}%; \
             planning has taken {} evaluations",
            self.partition.cells,
            self.log_weight + self.scaling.log_scale,
            self.candidates_per_draw,
            100.0 * self.mass.error,
            standard.rows.evaluations()
        );
        Ok(())
    }

    /// Looks at every cell of a small grid whose posterior is not near normal. The repairs are kept.
    pub fn confirm(
        &mut self,
        workspace: &mut Workspace,
        request: PlanRequest,
    ) -> Result<(), Error> {
        let cells = self.partition.cells;
        let spent = workspace.rows.evaluations() as f64;
        let is_regular = self.fits_well() && self.policy.known.is_empty();
        if is_regular
            || cells > WHOLE_SURVEY
            || 2.0 * (spent + cells as f64 + self.repairs) > request.budget
            || self.repairs > MOST_TRIAL_REPAIRS
        {
            return Ok(());
        }
        let standard = workspace.standard(&self.scaling)?;
        let survey =
            Survey::new(standard, &self.partition, &mut self.policy, request.seed, cells as usize)?;
        let most = (request.draws as f64 * self.candidates_per_draw).clamp(1024.0, 131_072.0);
        self.adopt(standard, survey, request.seed, most.min(request.budget / 32.0) as usize)
    }

    /// Tries ever more candidates, until they tell the posterior's mass or have taken `most` evaluations.
    pub fn find_mass(
        &mut self,
        workspace: &mut Workspace,
        seed: u64,
        most: f64,
    ) -> Result<(), Error> {
        let size = self.partition.cells.min(if self.may_miss_cells {
            LARGE_SURVEY as u64
        } else {
            WHOLE_SURVEY
        });
        while self.mass.is_useless() && PILOT_GROWTH * self.candidates_per_draw < most {
            let known = self.candidates_per_draw;
            let standard = workspace.standard(&self.scaling)?;
            let survey =
                Survey::new(standard, &self.partition, &mut self.policy, seed, size as usize)?;
            self.adopt(standard, survey, seed, (PILOT_GROWTH * known) as usize)?;
            if self.candidates_per_draw <= known {
                break;
            }
        }
        Ok(())
    }

    /// All plans have the same posterior, so those without an estimate of its mass take the best of the others.
    /// If none has one, the lowest guess is the best, and the lightest envelope is still the cheapest.
    pub fn share_mass(plans: &mut [Plan]) {
        let known = plans
            .iter()
            .map(|plan| Estimate { log: plan.mass.log + plan.scaling.log_scale, ..plan.mass });
        let best = known.min_by(|a, b| a.error.total_cmp(&b.error).then(a.log.total_cmp(&b.log)));
        for (plan, best) in
            plans.iter_mut().filter(|plan| plan.mass.is_useless()).zip(best.iter().cycle())
        {
            plan.set_mass(Estimate { log: best.log - plan.scaling.log_scale, ..*best });
        }
    }

    fn set_mass(&mut self, mass: Estimate) {
        self.mass = mass;
        self.candidates_per_draw = (self.log_weight - mass.log).exp().max(1.0);
    }

    /// Whether the cells are few enough to be weighed once and kept between passes.
    pub fn is_kept(&self) -> bool {
        self.partition.cells.saturating_mul(self.partition.axes.len() as u64 + 2) <= KEPT_NUMBERS
    }

    /// How many draws to try for. A shortfall is cheap to make up if the cells are kept, and expensive if
    /// not.
    pub fn aim(&self, draws: f64) -> f64 {
        if self.is_kept() {
            draws + draws.sqrt()
        } else {
            (draws + 4.0 * draws.sqrt() + 4.0) * (1.0 + 3.0 * self.mass.error).min(1.5)
        }
    }

    pub fn fits_well(&self) -> bool {
        self.rough.is_good()
    }

    pub fn tangents(&self) -> Vec<usize> {
        self.partition.axes.iter().map(|axis| axis.pieces.len()).collect()
    }

    /// The plan's total work, by which plans are compared.
    pub fn effort(&self, draws: f64) -> f64 {
        let can_confirm = !self.is_confirmed && self.partition.cells <= WHOLE_SURVEY;
        let uncertainty = match (self.mass.is_useless(), self.may_miss_cells) {
            (true, true) => UNKNOWN_MASS_UNCERTAINTY * POOR_FIT_UNCERTAINTY,
            (true, false) => UNKNOWN_MASS_UNCERTAINTY,
            (false, true) if can_confirm => UNCONFIRMED_UNCERTAINTY,
            (false, true) => POOR_FIT_UNCERTAINTY,
            (false, false) => 1.0,
        };
        let candidates = uncertainty * draws * self.candidates_per_draw;
        self.partition.cells as f64 + REPAIR_EFFORT * self.repairs + candidates
    }

    pub fn cost(&self, draws: usize) -> Cost {
        let drawing = self.aim(draws as f64) * self.candidates_per_draw;
        let evaluations = self.partition.cells as f64 + self.repairs + drawing;
        Cost::of_grid(draws, self.tangents(), self.candidates_per_draw, evaluations)
    }
}
