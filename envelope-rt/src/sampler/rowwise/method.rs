//! Plans a row-wise envelope, and predicts its cost.

use super::passes::ScoredRows;
use super::regions::{self, Weighed, log_normal_mass, running_shares};
use super::source::{Forecast, Rejection};
use super::trials::{Prices, Trials, Yield};
use crate::Error;
use crate::backend::Monitor;
use crate::backend::cover::Cover;
use crate::backend::random::{PILOT_PASS, seed_of_rank};
use crate::backend::results::Order;
use crate::engine::Placement;
use crate::mode::Scaling;
use crate::sampler::cost::Cost;
use crate::sampler::mass::rough_mass;
use crate::sampler::method::{DrawRequest, Offer, SamplingMethod};
use envelope_shards::{lgammafn, logspace_add, pgamma, qnorm5};
use nalgebra::DMatrix;
use std::sync::Arc;

/// Building an envelope takes about as long as this many evaluations.
pub const SET_UP: f64 = 1500.0;
/// One round of fitting takes about this many.
const ROUND: f64 = 300.0;
/// The first region's half-spaces hold this share of a normal posterior. A wider region has flatter parabolas,
/// and a narrower one leaves more to the shells.
const OUTSIDE_SHARE: f64 = 0.003;
/// Up to this score the caps are proved. A wider range takes more reads, and a narrower one more examinations.
const QUIET_SCORE: f64 = 2.2;
/// On tall data, examinations may cost this many rows for each candidate.
const EXAMINED_ROWS_EACH: f64 = 10.0;
/// Shells end here, because further out a candidate's slack would be a difference of huge numbers.
const FURTHEST_SHELL: f64 = 1e4;
/// The slack for each coefficient of a posterior that is made of kinks or walls, where curvatures tell nothing.
const KINKED_SLACK: f64 = 1.5;
/// The pilot ends with this many accepted candidates, or after this many evaluations.
const PILOT_DRAWS: u64 = 256;
const PILOT_WORK: f64 = 1000.0;
const IMPORTANCE_POINTS: usize = 256;

pub struct RowwiseMethod;

/// A first region, with a guess at its cost.
#[derive(Clone, Copy)]
struct Reach {
    outer: f64,
    quiet: f64,
    slack: f64,
    /// The evaluations for each draw.
    work: f64,
}

impl SamplingMethod for RowwiseMethod {
    fn offer(&self, request: &DrawRequest, ceiling: f64) -> Result<Offer, Error> {
        let scaling = request.scaling()?;
        let rows = ScoredRows::new(&request.rows, &scaling)?;
        let draws = request.draws as f64;
        let reach = choose_reach(&rows, &scaling, request)?;
        let declined = |each: f64, work: f64| {
            Offer::declined(Cost::of_rows(request.draws, each, SET_UP + work))
        };
        if SET_UP + draws * reach.work > 2.0 * ceiling {
            return Ok(declined(reach.slack.exp(), draws * reach.work));
        }
        let (trials, log_weight) = match build(rows, &scaling, reach, request, ceiling)? {
            Ok(built) => built,
            Err(each) => return Ok(declined(each, draws * each * reach.work / reach.slack.exp())),
        };
        let (trials, forecast) = pilot(trials, log_weight, &scaling, request)?;
        let work = forecast.work(draws);
        let cost = Cost::of_rows(request.draws, forecast.candidates_per_draw, work);
        let start = move |request: &DrawRequest, mut placement: Placement| {
            if request.model.is_split() && !placement.is_on_host() {
                placement.move_to_host("ranks test a row-wise envelope's candidates on their CPUs");
            }
            Ok(Box::new(Rejection::new(trials, forecast, scaling, request, placement)?) as _)
        };
        Ok(Offer::new(cost, work, start))
    }
}

/// Chooses between a box, whose survivors are examined, and a ball so wide that they need not be.
fn choose_reach(
    rows: &ScoredRows,
    scaling: &Scaling,
    request: &DrawRequest,
) -> Result<Reach, Error> {
    let count = rows.count().max(1) as f64;
    let width = rows.coefficients();
    let outside =
        |radius: f64| pgamma(0.5 * radius * radius, 0.5 * width as f64, 1.0, false, false);
    let for_box = qnorm5(0.5 * OUTSIDE_SHARE / count, 0.0, 1.0, false, false).max(4.0);
    let for_box = request.tuning.first_reach.unwrap_or(for_box);
    let mut for_ball = for_box;
    while count * outside(for_ball) > EXAMINED_ROWS_EACH && request.tuning.first_reach.is_none() {
        for_ball += 0.25;
    }
    let slacks = rows.rough_slacks([for_box, for_ball])?;
    let guess = |outer: f64, quiet: f64, slack: f64| {
        let is_regular = !scaling.fit.has_kinks && !scaling.fit.has_edges;
        let slack = if is_regular { slack } else { slack.min(KINKED_SLACK * width as f64) };
        // The slack of a cubic is about its mean times score^2 (1 + score / reach), and the knots add a little.
        let caps = (slack + 0.01 * width as f64) * quiet * quiet * (1.0 + quiet / outer);
        let prices = Prices::new(rows.count(), width, slack, caps);
        Reach {
            outer,
            quiet,
            slack,
            work: slack.exp() * prices.candidate + outside(quiet) * prices.examination,
        }
    };
    let boxed = guess(for_box, QUIET_SCORE.min(for_box), slacks[0]);
    let round = guess(for_ball, for_ball, slacks[1]);
    Ok(if round.work < boxed.work || request.tuning.thins_wholly { round } else { boxed })
}

/// Returns the trials and the envelope's log weight. If it proves too heavy, the inner error is the candidates
/// per draw that it would at least take.
fn build(
    mut rows: ScoredRows,
    scaling: &Scaling,
    reach: Reach,
    request: &DrawRequest,
    ceiling: f64,
) -> Result<Result<(Trials, f64), f64>, Error> {
    let width = rows.coefficients();
    let log_mass = log_normal_mass(width);
    // Drawing takes about the envelope's weight times the exponential of this.
    let log_price = (request.draws as f64 * reach.work).ln() - reach.slack - log_mass;
    let is_heavy = |log_weight: f64| {
        log_weight - log_mass > 1.0 && log_weight + log_price > (20.0 * ROUND).ln()
    };
    let (parabolas, normal) = regions::first_bound(&rows, reach.outer, reach.quiet, is_heavy)?;
    let Some(normal) = normal else { return Ok(Err(f64::INFINITY)) };
    let slack = normal.log_mass - log_mass;
    // The posterior's mass is only guessed so far, so the limit is generous.
    let heaviest = (1e3 * ceiling).ln() - log_price;
    if normal.log_mass > heaviest {
        return Ok(Err(slack.exp()));
    }
    let precision = normal.quadratic.precision.clone();
    let (slots, caps, is_quiet) = rows.seal(&parabolas, reach.quiet);
    let reaches = [reach.outer, FURTHEST_SHELL.min(scaling.furthest())];
    let Some(regions) = regions::cover(
        &rows,
        parabolas,
        normal,
        reaches,
        heaviest,
        request.tuning.takes_first_tail,
    )?
    else {
        return Ok(Err((heaviest - log_mass).exp()));
    };
    let log_weight = regions.iter().map(|own| own.log_weight).fold(f64::NEG_INFINITY, logspace_add);
    log::debug!(
        "the row-wise envelope's regions end at {:.1?}, with log weights {:.1?}; a survivor reads {caps:.1} rows",
        Vec::from_iter(regions.iter().map(|own| own.region.outer)),
        Vec::from_iter(regions.iter().map(|own| own.log_weight - log_mass)),
    );
    let prices = Prices::new(rows.count(), width, slack, request.rows.ranks().sum(caps));
    let cover = Cover {
        model: request.model.clone(),
        // An audit takes about as long as five evaluations, so this adds some 20 rows to each survivor.
        audit_period: (rows.count() as u64 / 4).max(16),
        table: rows.table,
        slots,
        read_shares: poisson_shares(caps),
        shares: running_shares(regions.iter().map(|own| (own.log_weight - log_weight).exp())),
        regions: regions.into_iter().map(|Weighed { region, .. }| region).collect(),
        precision,
        quiet_radius: if is_quiet { reach.quiet * (1.0 - 1e-12) } else { -1.0 },
        tolerance: scaling.tolerance(request.model),
        centre: scaling.fit.frame.centre.clone(),
        basis: scaling.fit.frame.basis.clone(),
        seed: request.seed,
        read_seed: seed_of_rank(request.seed, request.rows.ranks().rank()),
        guests: Default::default(),
        monitor: request.rows.monitor.clone(),
    };
    Ok(Ok((Trials::new(Arc::new(cover), prices, request.tuning), log_weight)))
}

/// The Poisson distribution function, up to where less than 1e-17 is left.
fn poisson_shares(mean: f64) -> Vec<f64> {
    let chance = |count: u32| match f64::from(count) {
        0.0 => (-mean).exp(),
        count => (count * mean.ln() - mean - lgammafn(count + 1.0)).exp(),
    };
    let mut shares = running_shares((0..(mean + 9.0 * mean.sqrt() + 24.0) as u32).map(chance));
    shares.truncate(shares.partition_point(|&share| share < 1.0));
    shares
}

/// Tries some candidates on the host, to predict the cost of a draw. They supply no draws.
fn pilot(
    mut trials: Trials,
    log_weight: f64,
    scaling: &Scaling,
    request: &DrawRequest,
) -> Result<(Trials, Forecast), Error> {
    let mut placement = Placement::new(&request.engine.on_host("it is the pilot"));
    let prices = trials.prices;
    let mut done = Yield::default();
    while done.tally.accepted < PILOT_DRAWS && prices.of(&done) < PILOT_WORK {
        // Candidate 0 is audited, which on tall data would take longer than all the rest.
        let first = 1 + done.tally.candidates;
        let more = done.tally.candidates.max(PILOT_DRAWS / 2);
        trials.run(&mut placement, PILOT_PASS, first..first + more, &mut done, &|_| Ok(()))?;
    }
    let candidates = done.tally.candidates as f64;
    let mut accepted = done.tally.acceptance().0 * candidates;
    let mut tried = candidates;
    if done.tally.accepted < PILOT_DRAWS / 2 {
        // Importance sampling counts as so many further acceptances as would have its error.
        let rough = rough_mass(&request.rows, request.seed, IMPORTANCE_POINTS, |z| {
            rises(request, scaling, z)
        })?;
        let worth = if rough.is_useless() { 0.5 } else { (2.0 * rough.error).powi(-2).min(100.0) };
        let log_mass = if rough.log.is_finite() {
            rough.log
        } else {
            log_normal_mass(request.model.coefficients)
        };
        accepted += worth;
        tried += worth * (log_weight - log_mass).exp();
    }
    let candidates_per_draw = (tried / accepted).max(1.0);
    let examined = done.examined as f64 / candidates;
    let forecast = Forecast {
        log_weight,
        candidates_per_draw,
        worth: accepted,
        price: prices.candidate + prices.examination * examined,
    };
    Ok((trials, forecast))
}

/// `f` at these points in standard coordinates, less its value at the centre.
fn rises(request: &DrawRequest, scaling: &Scaling, z: &DMatrix<f64>) -> Vec<f64> {
    let frame = &scaling.fit.frame;
    let mut points = (z * frame.basis.transpose()).insert_row(z.nrows(), 0.0);
    points.row_iter_mut().for_each(|mut point| point += frame.centre.transpose());
    let results =
        request.rows.host.at_points(request.model, &points, Order::First, &Monitor::default());
    let values = results.column(z.ncols());
    values.iter().take(z.nrows()).map(|value| value - values[z.nrows()]).collect()
}
