//! Covers the whole space with a first region, shells around it, and a tail.

use super::bound::NormalBound;
use super::parabola::Parabola;
use super::passes::ScoredRows;
use crate::Error;
use crate::backend::cover::{AXIS_GROUP, Region};
use envelope_shards::{M_LN_2PI, lgammafn, logspace_add, pnorm5};
use nalgebra::{DMatrix, DVector};
use std::f64::consts::{LN_2, PI};

/// The variance of a score under a typical envelope, which is a little wider than the posterior.
const USUAL_VARIANCE: f64 = 1.2;
const MOST_ROUNDS: usize = 16;
/// A round of fitting that lowers the log weight by less than this is the last.
const SMALL_GAIN: f64 = 0.05;
/// A round's step is halved up to this many times in search of the lightest envelope.
const STEP_HALVINGS: i32 = 10;
/// A shell's half-spaces are in at most twice this many groups, so its memory does not grow with the rows.
const MOST_GROUPS: usize = 2048;
const MOST_SHELLS: usize = 64;
/// Edges are lowered by this many standard deviations, which is far more than their rounding errors.
const EDGE_MARGIN: f64 = 1e-6;

/// A region, and the logarithm of the envelope's integral over its proposals.
pub struct Weighed {
    pub region: Region,
    pub log_weight: f64,
}

/// The logarithm of a normal posterior's mass in standard coordinates.
pub fn log_normal_mass(coefficients: usize) -> f64 {
    0.5 * coefficients as f64 * M_LN_2PI
}

/// Fits the first region's parabolas by the method of Frank and Wolfe. Each round fits them to the last
/// envelope's own spread, and goes as far towards those as lightens it most. `is_heavy` says whether an
/// envelope of this log weight is worth another round.
pub fn first_bound(
    rows: &ScoredRows,
    reach: f64,
    quiet: f64,
    is_heavy: impl Fn(f64) -> bool,
) -> Result<(Vec<Parabola>, Option<NormalBound>), Error> {
    let mut parabolas = rows.fit(reach, Some(quiet), Err(USUAL_VARIANCE))?;
    let mut sum = rows.sum(&parabolas)?;
    let mut log_weight = sum.log_mass();
    let mut normal = NormalBound::new(sum.clone());
    for _ in 1..MOST_ROUNDS {
        if !is_heavy(log_weight) {
            break;
        }
        let found = rows.fit(reach, Some(quiet), normal.as_ref().ok_or(reach * reach))?;
        let goal = rows.sum(&found)?;
        let tried = (0..STEP_HALVINGS).map(|halvings| {
            let share = 0.5_f64.powi(halvings);
            (sum.combined(1.0 - share, &goal, share).log_mass(), share)
        });
        let (lightest, share) =
            tried.fold((log_weight, 0.0), |best, next| if next.0 < best.0 { next } else { best });
        if share == 0.0 {
            break;
        }
        if share == 1.0 {
            parabolas = found;
        } else {
            parabolas.iter_mut().zip(&found).for_each(|(own, found)| own.approach(found, share));
        }
        sum = sum.combined(1.0 - share, &goal, share);
        normal = NormalBound::new(sum.clone());
        if std::mem::replace(&mut log_weight, lightest) - lightest < SMALL_GAIN {
            break;
        }
    }
    Ok((parabolas, normal))
}

/// Adds shells around the first region until the tail beyond them is negligible. Returns `None` if that does not
/// happen within `furthest`, or if the log weight of all passes `heaviest`.
pub fn cover(
    rows: &ScoredRows,
    mut parabolas: Vec<Parabola>,
    mut normal: NormalBound,
    [reach, furthest]: [f64; 2],
    heaviest: f64,
    takes_first_tail: bool,
) -> Result<Option<Vec<Weighed>>, Error> {
    let slack = normal.log_mass - log_normal_mass(rows.coefficients());
    // A candidate outside the first region costs a pass over all rows, so taller data must have fewer.
    let negligible = normal.log_mass - slack.max(0.0) - 4.0 - (rows.count() as f64 / 100.0).ln_1p();
    let mut regions = vec![whole(&normal, 0.0, reach)];
    let mut total = normal.log_mass;
    let mut is_screened = true;
    while regions.len() <= MOST_SHELLS && total <= heaviest {
        let last = &regions[regions.len() - 1];
        let inner = last.region.outer;
        if let Some(tail) =
            tail(&normal, inner).filter(|tail| takes_first_tail || tail.log_weight < negligible)
        {
            regions.push(tail);
            return Ok(Some(regions));
        }
        let outer = next_reach(inner, regions.len(), slack, last.log_weight < negligible - 8.0);
        if outer > furthest {
            break;
        }
        rows.flatten(&mut parabolas, inner, outer)?;
        let weigh = |parabolas: &[Parabola]| -> Result<_, Error> {
            let Some(normal) = NormalBound::new(rows.sum(parabolas)?) else { return Ok(None) };
            Ok(Some((shell(rows, &normal, inner, outer, negligible)?, normal)))
        };
        let weight = |found: &Option<(Weighed, _)>| {
            found.as_ref().map_or(f64::INFINITY, |(own, _)| own.log_weight)
        };
        let mut found = weigh(&parabolas)?;
        // Flattening cannot turn a parabola, so its tilt may at last carry the normal's centre far out.
        if weight(&found) > last.log_weight.max(total - 2.0) {
            let variance = USUAL_VARIANCE.max(inner * inner / (rows.coefficients() as f64 + 8.0));
            let fresh = rows.fit(outer, None, Err(variance))?;
            let other = weigh(&fresh)?;
            // Such a shell cannot be screened, so it must be far lighter to be cheaper.
            if weight(&other)
                < weight(&found) - if is_screened { 2.0 + slack.clamp(0.0, 3.0) } else { 0.0 }
            {
                (parabolas, found, is_screened) = (fresh, other, false);
            }
        }
        let Some((mut shell, bound)) = found else { break };
        shell.region.is_screened = is_screened;
        total = logspace_add(total, shell.log_weight);
        normal = bound;
        regions.push(shell);
    }
    Ok(None)
}

/// The outer edge of the next shell. A thicker shell has flatter parabolas, which matters less once the first
/// few shells are past, if the rows are nearly quadratic, or if the last shell was very light.
fn next_reach(inner: f64, count: usize, slack: f64, was_light: bool) -> f64 {
    let growth = if count <= 4 { 0.1 } else { 0.2 } * (3.0 / slack.max(0.75)).max(1.0);
    inner + (inner * if was_light { 2.0 * growth } else { growth }).min(0.8 * inner).max(0.5)
}

/// A region whose candidates come from the whole normal.
fn whole(normal: &NormalBound, inner: f64, outer: f64) -> Weighed {
    let axes = normal.mean.len().next_multiple_of(AXIS_GROUP);
    let root = normal.root.clone().resize(axes, axes, 0.0);
    let region = Region {
        inner,
        outer,
        floor: normal.floor,
        rate: 0.0,
        is_screened: true,
        mean: normal.mean.clone().resize_vertically(axes, 0.0),
        covariance: &root * root.transpose(),
        root,
        half_spaces: Vec::new(),
        group_rows: 1,
    };
    Weighed { region, log_weight: normal.log_mass }
}

/// A shell lies in the half-spaces in which some row's score is past its inner edge. Its candidates come from
/// those, unless together they weigh more than the whole normal.
fn shell(
    rows: &ScoredRows,
    normal: &NormalBound,
    inner: f64,
    outer: f64,
    negligible: f64,
) -> Result<Weighed, Error> {
    let log_masses = |edges: &[f64], group_rows: usize| -> Vec<f64> {
        let of_one = |edge: &f64| match edge - EDGE_MARGIN {
            // The sampler of a half-space needs an edge that is not negative.
            edge if edge >= 0.0 => pnorm5(edge, 0.0, 1.0, false, true) + (group_rows as f64).ln(),
            _ => 0.0,
        };
        edges.iter().map(of_one).collect()
    };
    // One bound for all rows takes no pass over them, and is enough for most shells.
    let mut group_rows = rows.count().max(1);
    let mut edges = vec![(inner - normal.mean.norm()) * normal.least_curvature.sqrt(); 2];
    if normal.log_mass + log_masses(&edges, group_rows)[0] + LN_2 > negligible {
        group_rows = group_rows.div_ceil(MOST_GROUPS);
        edges = rows.edges(normal, inner, group_rows)?;
    }
    let logs = log_masses(&edges, group_rows);
    let top = logs.iter().copied().fold(f64::MIN, f64::max);
    let masses = || logs.iter().map(|log| (log - top).exp());
    let log_share = top + masses().sum::<f64>().ln();
    let mut shell = whole(normal, inner, outer);
    if log_share < 0.0 {
        let groups = running_shares(masses())
            .into_iter()
            .zip(&edges)
            .map(|(share, edge)| [share, edge - EDGE_MARGIN]);
        shell.region.half_spaces = groups.collect();
        shell.region.group_rows = group_rows;
        shell.log_weight += log_share;
    }
    Ok(shell)
}

/// All that lies beyond the last shell. The ball of that shell's reach is inside it, and `f` is convex along
/// each ray, so beyond the ball `f` rises at least in proportion to the radius. A part of that rise cancels the
/// growth of the spheres, which leaves the radius an exponential distribution.
fn tail(last: &NormalBound, reach: f64) -> Option<Weighed> {
    let coefficients = last.mean.len();
    let width = coefficients as f64;
    let floor = last.least_at(reach);
    let rate = (floor - (width - 1.0)) / reach;
    let log_sphere =
        LN_2 + 0.5 * width * PI.ln() - lgammafn(0.5 * width) + (width - 1.0) * reach.ln();
    let axes = coefficients.next_multiple_of(AXIS_GROUP);
    let identity = DMatrix::identity(coefficients, coefficients).resize(axes, axes, 0.0);
    let region = Region {
        inner: reach,
        outer: f64::INFINITY,
        floor,
        rate,
        is_screened: false,
        mean: DVector::zeros(axes),
        root: identity.clone(),
        covariance: identity,
        half_spaces: Vec::new(),
        group_rows: 1,
    };
    (rate > 0.0).then(|| Weighed { region, log_weight: log_sphere - floor - rate.ln() })
}

/// The running sums of these weights over their total. The last is exactly 1.
pub fn running_shares(weights: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut sum = 0.0;
    let sums = weights.map(|weight| {
        sum += weight;
        sum
    });
    let sums: Vec<f64> = sums.collect();
    sums.into_iter().map(|so_far| so_far / sum).collect()
}
