//! One fit and one grid, and what they are predicted to cost.

use super::partition::Partition;
use super::pilot::{self, Estimate, Survey};
use super::repair::Policy;
use super::sizing;
use super::workspace::Workspace;
use crate::sampler::fit::standard::{Scaling, Standard};
use crate::{Cost, Error};
use std::sync::Arc;

/// In time, an evaluation for a repair is worth about this many others on the CPU.
const REPAIR_EFFORT: f64 = 20.0;
/// A first survey is this small, since each of its cells may need a repair.
const SMALL_SURVEY: usize = 128;
const LARGE_SURVEY: usize = 4096;
/// A grid of at most this many cells can be surveyed whole.
const WHOLE_SURVEY: u64 = 1 << 15;
/// The most evaluations to stake on the repairs of a plan that may yet be dropped.
const MOST_TRIAL_REPAIRS: f64 = 1e6;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub draws: usize,
    pub seed: u64,
    pub tangents: Option<&'a [usize]>,
    /// Planning stays well within this many evaluations.
    pub budget: f64,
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
    /// How many times more candidates it may well take.
    doubt: f64,
    /// The first estimate of the mass, whose error tells how good the fit is.
    rough: Estimate,
    pub is_confirmed: bool,
}

impl Plan {
    pub fn new(
        standard: &Arc<Standard>,
        tangents: &[usize],
        request: Request,
    ) -> Result<Plan, Error> {
        let (Request { seed, budget, .. }, draws) = (request, request.draws as f64);
        let partition = Arc::new(Partition::new(standard, tangents));
        let ideal = sizing::log_ideal(&standard.scaling.precisions, tangents).exp();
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
        let (candidates_per_draw, repairs, doubt) = Default::default();
        let mut plan = Plan {
            scaling: standard.scaling.clone(),
            partition,
            policy,
            mass: rough,
            candidates_per_draw,
            repairs,
            doubt,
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
        self.mass = survey.refine(standard, self.rough, seed, most_candidates)?;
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
    pub fn confirm(&mut self, workspace: &mut Workspace, request: Request) -> Result<(), Error> {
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

    pub fn fits_well(&self) -> bool {
        self.rough.is_good()
    }

    pub fn tangents(&self) -> Vec<usize> {
        self.partition.axes.iter().map(|axis| axis.pieces.len()).collect()
    }

    /// What plans are compared by.
    pub fn effort(&self, draws: f64) -> f64 {
        let candidates = self.doubt * draws * self.candidates_per_draw;
        self.partition.cells as f64 + REPAIR_EFFORT * self.repairs + candidates
    }

    pub fn cost(&self, draws: usize, spent: u64) -> Cost {
        let building = spent + self.partition.cells;
        let drawing = super::process::aim(self, draws as f64) * self.candidates_per_draw;
        let evaluations = building as f64 + self.repairs + drawing;
        Cost::new(draws, self.tangents(), self.candidates_per_draw, evaluations)
    }
}
