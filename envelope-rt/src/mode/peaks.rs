//! Looks for the separate modes of a posterior that is not log-concave.

use super::fit::Fit;
use super::frame::Frame;
use super::joint;
use super::newton::{View, descend};
use super::rays::{Outpost, outposts};
use super::rows::{LikelihoodTerms, Rows};
use super::smooth::{Curved, converge};
use super::start::{start, value_at};
use crate::Error;
use crate::backend::random::{PILOT_PASS, Purpose, Stream};
use crate::threads::in_parallel;
use nalgebra::DVector;

/// The searches start in opposite pairs, at distances from this range of standard deviations.
const DISTANCES: [f64; 2] = [4.0, 4000.0];
/// There are as many pairs within this range as take about `SEARCH_WORK` multiply-adds for one step of each.
const PAIRS: [usize; 2] = [3, 16];
const SEARCH_WORK: usize = 1 << 27;
const SEARCH_STEPS: usize = 40;
/// A mode with less than this share of the highest one's mass is ignored.
const NEGLIGIBLE_SHARE: f64 = 1e-4;
/// Two modes are separate if `f` rises by this much above both on the line between them.
const BARRIER: f64 = 0.5;
const LINE_POINTS: u32 = 16;
/// Searches start from at most this many outposts.
const MOST_OUTPOSTS: usize = 8;
/// An outpost without a mode of its own counts as a plateau if the mass on the way to it dips by this logarithm.
const PLATEAU_DIP: f64 = 1.0;

/// A mode or a plateau, with its share of the posterior by Laplace's approximation.
pub struct Peak {
    pub fit: Fit,
    pub share: f64,
}

/// The modes that searches from many starts find, the heaviest first.
pub fn peaks(rows: &Rows, seed: u64) -> Result<Vec<Peak>, Error> {
    let first = match &rows.model.joint {
        Some(own) => {
            let guess = rows.guess.clone().filter(|guess| value_at(rows, guess).is_finite());
            joint::search(rows, own, guess)?.0
        }
        None => {
            let converged =
                start(rows).and_then(|mut frame| converge(rows, &mut frame).then_some(frame));
            converged.map_or_else(|| Fit::within_edges(rows), |frame| Ok(Fit::at_mode(frame)))?
        }
    };
    let cautious = Curved(LikelihoodTerms::plain(rows), f64::abs);
    let search = |mut frame: Frame| {
        descend(rows, &cautious, &mut frame, SEARCH_STEPS);
        Fit::at_mode(frame)
    };
    // Ranks meet at every step of a search, so they take the searches in turn.
    let search_all = |frames: Vec<Frame>| match rows.model.is_split() {
        true => frames.into_iter().map(search).collect(),
        false => in_parallel(frames, search),
    };
    let from = |centre| Frame { centre, ..first.frame.clone() };
    let found = search_all(starts(rows, &first.frame, seed).into_iter().map(from).collect());
    let mut kept = vec![(log_mass(rows, &first), first)];
    keep_separate(rows, &mut kept, found);

    let (top, highest) = kept[0].clone();
    let mut outposts = outposts(rows, &highest.frame);
    outposts.truncate(MOST_OUTPOSTS);
    let found = search_all(outposts.iter().map(|outpost| outpost.frame.clone()).collect());
    let is_plateau = |(outpost, fit): &(Outpost, &Fit)| {
        outpost.dip > PLATEAU_DIP && !are_separate(rows, &fit.mode, &highest.frame.centre)
    };
    let plateau = outposts.into_iter().zip(&found).find(is_plateau).map(|(outpost, _)| outpost);
    keep_separate(rows, &mut kept, found);
    // A plateau never comes first, since the chains are tuned at the first peak.
    kept.extend(
        plateau.map(|Outpost { frame, log_share, .. }| {
            (top + log_share.min(0.0), Fit::at_mode(frame))
        }),
    );
    rows.monitor.check()?;

    let top = kept[0].0;
    let mut is_first = true;
    kept.retain(|(own, _)| std::mem::take(&mut is_first) || *own >= top + NEGLIGIBLE_SHARE.ln());
    let total: f64 = kept.iter().map(|(own, _)| (own - top).exp()).sum();
    Ok(kept.into_iter().map(|(own, fit)| Peak { fit, share: (own - top).exp() / total }).collect())
}

fn log_mass(rows: &Rows, fit: &Fit) -> f64 {
    fit.frame.log_determinant - value_at(rows, &fit.frame.centre)
}

/// Adds the fits that are modes of their own, each with its log mass. The heaviest stays first.
fn keep_separate(rows: &Rows, kept: &mut Vec<(f64, Fit)>, found: Vec<Fit>) {
    let mut found: Vec<_> = found.into_iter().map(|fit| (value_at(rows, &fit.mode), fit)).collect();
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    for (_, fit) in found {
        let own = log_mass(rows, &fit);
        let is_new = |(_, known): &(f64, Fit)| are_separate(rows, &fit.mode, &known.frame.centre);
        if own > kept[0].0 + NEGLIGIBLE_SHARE.ln() && kept.iter().all(is_new) {
            kept.push((own, fit));
            kept.sort_by(|a, b| b.0.total_cmp(&a.0));
        }
    }
}

/// The prior's mean, and points ever further from the first mode. Each is drawn back until `f` is finite there.
fn starts(rows: &Rows, frame: &Frame, seed: u64) -> Vec<DVector<f64>> {
    let width = frame.centre.len();
    let pairs = (SEARCH_WORK / (rows.model.all_records().max(1) * (width + 8).pow(2)))
        .clamp(PAIRS[0], PAIRS[1]);
    let prior = View::new(rows, frame).prior_precision;
    let mut stream = Stream::new(seed, PILOT_PASS, 1, Purpose::PilotPoints);
    let mut moves = vec![&rows.prior_mean - &frame.centre];
    for pair in 0..pairs {
        let distance =
            DISTANCES[0] * (DISTANCES[1] / DISTANCES[0]).powf(pair as f64 / (pairs - 1) as f64);
        // There is no mode far outside the prior.
        let z = DVector::from_fn(width, |k, _| {
            stream.normal() * distance.min(3.0 / prior[(k, k)].sqrt())
        });
        moves.extend([&frame.basis * &z, -&frame.basis * z]);
    }
    let inside = |step: DVector<f64>| {
        let mut tries = (0..12).map(|halvings| &frame.centre + &step * 0.5_f64.powi(halvings));
        tries.find(|point| value_at(rows, point).is_finite())
    };
    moves.into_iter().filter_map(inside).collect()
}

fn are_separate(rows: &Rows, a: &DVector<f64>, b: &DVector<f64>) -> bool {
    let higher = value_at(rows, a).max(value_at(rows, b));
    let between = |point: u32| a.lerp(b, f64::from(point) / f64::from(LINE_POINTS));
    (1..LINE_POINTS).any(|point| value_at(rows, &between(point)) > higher + BARRIER)
}
