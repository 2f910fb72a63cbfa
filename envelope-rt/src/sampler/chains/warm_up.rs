//! Starts the chains far apart, and tunes their frame, their step and their path, with no settings.

use super::convergence::DIVERGENT_SHARE;
use super::ensemble::{self, Ensemble};
use super::mixing::SUPERCHAINS;
use super::moments::{Moments, Rescaling};
use crate::Error;
use crate::backend::chains::{Events, Motion};
use crate::backend::random::{PILOT_PASS, Purpose, Stream};
use crate::engine::Placement;
use crate::mode::{Fit, Frame, Peak, Rows, Scale, Scaling, Standard, value_at};
use crate::sampler::method::DrawRequest;
use envelope_shards::qnorm5;
use nalgebra::{DMatrix, DVector};
use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

/// The chains start this many times as widely spread as the posterior.
const DISPERSION: f64 = 2.0;
/// With this share of accepted paths, about two draws in three are effective.
const TARGET_ACCEPTANCE: f64 = 0.84;
/// A quarter turn makes a normal's draws independent. Each path is that times a factor from this range.
const JITTER: [f64; 2] = [0.8, 1.1];
const MOST_STEPS: f64 = 256.0;
/// Paths are lengthened by at most this factor for a direction that is wider than the frame.
const LONGEST_STRETCH: f64 = 4.0;
/// They are not lengthened by less than this, since too long a turn harms every other direction.
const LEAST_STRETCH: f64 = 1.4;
/// The paths are shortened while more than the second share end at a wall, and lengthened below the first.
const WALL_SHARES: [f64; 2] = [0.4, 0.6];
/// The shares of cautious transitions: at the start, for a posterior that needs many steps, and otherwise.
const CAUTIONS: [f64; 3] = [0.3, 0.1, 0.02];
/// The step is adapted after at least this many transitions of single chains.
const BATCH: u64 = 160;
/// A window takes this many snapshots or more, of at most `SNAPSHOT_CHAINS` chains.
const FEWEST_SNAPSHOTS: usize = 4;
pub const SNAPSHOT_CHAINS: usize = 4096;
const PATIENT_WINDOWS: usize = 6;
const MOST_WINDOWS: usize = 12;
/// Kept draws should be correlated by at most this much.
const KEPT_CORRELATION: f64 = 0.3;
/// Paths of one step that need more thinning than this are worse than paths of two.
const ONE_STEP_THINNING: f64 = 1.05;
/// The first window overstates the thinning about this much, because its chains are still leaving their starts.
const FIRST_OVERSTATEMENT: f64 = 5.0;
/// The warm-up puts at most this many transitions between its snapshots.
const WIDEST_SPACING: f64 = 16.0;

/// Chains that are ready to draw.
pub struct Warmed {
    pub ensemble: Ensemble,
    pub scaling: Arc<Scaling>,
    pub tuner: Tuner,
    /// The transitions that each kept draw is expected to take.
    pub thinning: f64,
    /// A normal that is near the posterior, as its mean and covariance in standard coordinates.
    pub approximation: (DVector<f64>, DMatrix<f64>),
}

/// The settings of a transition, before the number of steps is rounded.
#[derive(Clone, Copy)]
pub struct Tuner {
    step: f64,
    stretch: f64,
    /// The factor by which walls have shortened the paths.
    shortening: f64,
    is_starting: bool,
    is_corrected: bool,
    is_log_concave: bool,
}

impl Tuner {
    fn angles(self) -> [f64; 2] {
        [JITTER[0], JITTER[1] * self.stretch].map(|factor| factor * FRAC_PI_2 * self.shortening)
    }

    fn mean_angle(self) -> f64 {
        0.5 * self.angles().iter().sum::<f64>()
    }

    pub fn motion(self) -> Motion {
        // A step slightly longer than the ideal is better than a whole further step.
        let steps = (self.mean_angle() / self.step - 0.15).ceil().clamp(1.0, MOST_STEPS) as u32;
        let caution = CAUTIONS[if self.is_starting {
            0
        } else if steps > 4 {
            1
        } else {
            2
        }];
        Motion { steps, angles: self.angles(), caution, is_corrected: self.is_corrected }
    }

    /// The divergences that a shorter step should cure. A log-concave posterior has no narrow neck for them to
    /// hide, so there they only mark a wall that is not quite sheer.
    pub fn harmful(self, divergences: u64) -> u64 {
        if self.is_log_concave { 0 } else { divergences }
    }

    pub fn shorten_step(&mut self) {
        self.step = (self.step / 2.0).max(self.mean_angle() / MOST_STEPS);
    }

    /// Goes part of the way to the step that would have had the target acceptance. The sd of a path's error in
    /// energy grows as the square of the step, and the acceptance is twice the normal tail at half that sd.
    fn adapt(&mut self, Events { usual, accepted, walls, divergences }: Events) {
        let harmful = self.harmful(divergences);
        let walls = (walls + divergences - harmful).min(usual - accepted);
        let used = self.mean_angle() / f64::from(self.motion().steps);
        let error = |acceptance: f64| qnorm5(0.5 * acceptance, 0.0, 1.0, false, false);
        let acceptance = (accepted as f64 + 0.5) / ((usual - walls) as f64 + 1.0);
        let mut factor =
            (error(TARGET_ACCEPTANCE) / error(acceptance.min(1.0))).sqrt().clamp(0.25, 2.0);
        if acceptance < 0.1 {
            factor = 0.25;
        } else if harmful as f64 > 0.5 * DIVERGENT_SHARE * usual as f64 {
            factor = factor.min(0.6);
        }
        self.step = (self.step * used * factor).sqrt();
        match walls as f64 / usual as f64 {
            share if share > WALL_SHARES[1] => self.shortening *= (1.0 - share).max(0.2).sqrt(),
            share if share < WALL_SHARES[0] => self.shortening = (1.2 * self.shortening).min(1.0),
            _ => {}
        }
        // If even the most steps are too long, the path must give way.
        self.shortening *= (self.step * MOST_STEPS / self.mean_angle()).min(1.0);
    }
}

/// Runs windows of transitions, and fits the frame to each, until a window confirms the frame that it ran in. It
/// also stops once `has_time` refuses the evaluations of a further window.
pub fn warm_up(
    request: &DrawRequest,
    placement: &mut Placement,
    peaks: &[Peak],
    chains: usize,
    has_time: impl Fn(f64) -> bool,
) -> Result<Warmed, Error> {
    let rows = &request.rows;
    let width = request.model.coefficients;
    let enter = |scaling: &Arc<Scaling>, points: DMatrix<f64>, transitions: u32| {
        let standard = Standard::new(rows.clone(), scaling.clone())?;
        Ok::<_, Error>(Ensemble::new(ensemble::target(standard, request.seed), points, transitions))
    };
    let mut scaling = Arc::new(Scaling::unchecked(rows, peaks[0].fit.clone())?);
    let mut ensemble =
        enter(&scaling, starts(rows, &scaling.fit.frame, peaks, chains, request.seed), 0)?;
    let mut tuner = Tuner {
        step: 0.6,
        stretch: 1.0,
        shortening: 1.0,
        is_starting: true,
        is_corrected: request.tuning.has_metropolis_step,
        is_log_concave: request.model.is_log_concave(),
    };
    let mut thinning = 1.0_f64;
    let mut window = 0;
    loop {
        // The sample grows from window to window, and must be enough for a covariance.
        let sample = (1024.max(8 * width) as f64 * 1.4_f64.powi(window.max(1) as i32 - 1)) as usize;
        let snapshots = sample.div_ceil(chains).max(FEWEST_SNAPSHOTS);
        let [lead, spacing] = [1.0, if window == 1 { FIRST_OVERSTATEMENT } else { 1.0 }]
            .map(|factor| (thinning / factor).clamp(1.0, WIDEST_SPACING).round() as usize);
        let moments = run_window(&mut ensemble, placement, &mut tuner, snapshots, [lead, spacing])?;
        tuner.is_starting = false;
        thinning = (spacing as f64 * KEPT_CORRELATION.ln()
            / moments.correlation.clamp(1e-9, 0.999).ln())
        .max(1.0);
        let rescaling = moments.rescaling();
        log::debug!(
            "window {window} of the warm-up ends with {:.3?} and a thinning of {thinning:.1}",
            tuner.motion()
        );
        window += 1;
        let next = 3.0
            * (snapshots * chains) as f64
            * thinning.min(WIDEST_SPACING)
            * f64::from(tuner.motion().steps);
        // Past some length, a further window would cost more than a better frame could save.
        let is_long = window >= PATIENT_WINDOWS && sample > request.draws;
        let is_last = window == MOST_WINDOWS || is_long || !has_time(next);
        let is_stretched =
            moments.widest(&DMatrix::identity(width, width)) < LEAST_STRETCH * tuner.stretch;
        if is_last
            || (window > 1
                && (is_stretched || window > 2)
                && is_settled(&moments, rescaling.as_ref(), window))
        {
            if tuner.motion().steps == 1 && thinning > ONE_STEP_THINNING {
                tuner.step = 0.5 * tuner.mean_angle();
                thinning = (0.5 * thinning).max(1.0);
            }
            ensemble.save(placement)?;
            return Ok(Warmed {
                ensemble,
                scaling,
                tuner,
                // Chains that cannot cross between modes would ask for any thinning at all.
                thinning: thinning.min(WIDEST_SPACING * if peaks.len() > 1 { 1.0 } else { 4.0 }),
                approximation: moments.shrunk(),
            });
        }
        // Chains that have not moved yet tell nothing of the posterior's shape.
        let Some(rescaling) = rescaling.filter(|_| moments.correlation < 0.999 || peaks.len() > 1)
        else {
            continue;
        };
        let old = &scaling.fit.frame;
        let Some(new) = rescaled(rows, &scaling.fit, &rescaling) else { continue };
        let solver = new.fit.frame.basis.clone().full_piv_lu();
        let Some((map, shift)) =
            solver.solve(&old.basis).zip(solver.solve(&(&old.centre - &new.fit.frame.centre)))
        else {
            continue;
        };
        let mut points = ensemble.save(placement)? * map.transpose();
        points
            .column_iter_mut()
            .zip(&shift)
            .for_each(|(mut column, shift)| column.add_scalar_mut(*shift));
        // In the first window, the chains still lie far out towards their few starts.
        let widest = moments.widest(&map);
        tuner.stretch =
            if window > 1 && widest > LEAST_STRETCH { widest.min(LONGEST_STRETCH) } else { 1.0 };
        let transitions = ensemble.transitions;
        // The old copy of the design is freed before the new one is made.
        drop(ensemble);
        scaling = Arc::new(new);
        ensemble = enter(&scaling, points, transitions)?;
    }
}

/// Adapts the step throughout, and takes its snapshots in the second half. Each half has its own spacing.
fn run_window(
    ensemble: &mut Ensemble,
    placement: &mut Placement,
    tuner: &mut Tuner,
    snapshots: usize,
    spacings: [usize; 2],
) -> Result<Moments, Error> {
    let mut taken = Vec::new();
    let mut events = Events::default();
    for index in 0..2 * snapshots {
        for _ in 0..spacings[index / snapshots] {
            events = events + ensemble.skip(placement, tuner.motion(), 1)?;
            if events.usual >= BATCH {
                tuner.adapt(std::mem::take(&mut events));
            }
        }
        if index >= snapshots {
            taken.push(ensemble.snapshot(placement, SNAPSHOT_CHAINS)?);
        }
    }
    Ok(Moments::of(&taken))
}

/// Whether a window has left the frame about as it was. Later windows ask for less, since a posterior with heavy
/// tails never quite settles.
fn is_settled(moments: &Moments, rescaling: Option<&Rescaling>, window: usize) -> bool {
    let leniency = window as f64 - 1.0;
    let is_slight = |Rescaling { shift, log_scales, .. }: &Rescaling| {
        let typical =
            ((log_scales.norm_squared() + shift.norm_squared()) / shift.len() as f64).sqrt();
        typical < 0.08 * leniency && log_scales.amax() < 0.25 * leniency
    };
    moments.drift < 0.3 && rescaling.is_some_and(is_slight)
}

/// The standard coordinates of a rescaled frame, if `f` is usable at its centre.
fn rescaled(
    rows: &Rows,
    fit: &Fit,
    Rescaling { shift, root, log_scales }: &Rescaling,
) -> Option<Scaling> {
    let Frame { centre, basis, log_determinant } = &fit.frame;
    let frame = Frame {
        centre: centre + basis * shift,
        basis: basis * root,
        log_determinant: log_determinant + log_scales.sum(),
    };
    Scaling::unchecked(rows, Fit { frame, scale: Scale::Smoothed, ..fit.clone() }).ok()
}

/// The chains of each superchain share a start. Every mode gets superchains in proportion to its mass, and at
/// least one. A start is drawn towards its mode while `f` there is far higher than for a normal posterior.
fn starts(rows: &Rows, frame: &Frame, peaks: &[Peak], chains: usize, seed: u64) -> DMatrix<f64> {
    let width = frame.centre.len();
    let others = peaks[1..].iter().flat_map(|peak| {
        std::iter::repeat_n(peak, ((peak.share * SUPERCHAINS as f64).round() as usize).max(1))
    });
    let homes = others.take(SUPERCHAINS - 1).chain(std::iter::repeat(&peaks[0]));
    let mut stream = Stream::new(seed, PILOT_PASS, 2, Purpose::PilotPoints);
    let solver = frame.basis.clone().full_piv_lu();
    let start = |peak: &Peak| {
        let home = &peak.fit.frame;
        let step = &home.basis * DVector::from_fn(width, |_, _| DISPERSION * stream.normal());
        let highest = value_at(rows, &home.centre) + DISPERSION * DISPERSION * (width as f64 + 8.0);
        let mut tries = (0..60).map(|count| &home.centre + &step * 0.7_f64.powi(count));
        let point = tries
            .find(|point| value_at(rows, point) < highest)
            .unwrap_or_else(|| home.centre.clone());
        solver.solve(&(point - &frame.centre)).unwrap_or_else(|| DVector::zeros(width))
    };
    let starts: Vec<_> = homes.take(SUPERCHAINS).map(start).collect();
    DMatrix::from_fn(chains, width, |chain, k| starts[chain % SUPERCHAINS][k])
}
