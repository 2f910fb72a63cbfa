//! Follows rays from a mode, to find mass that chains which start there would not reach.

use super::frame::Frame;
use super::rows::Rows;
use crate::backend::results::Order;
use envelope_shards::M_LN_SQRT_2PI;
use nalgebra::{DMatrix, DVector};
use std::f64::consts::SQRT_2;

/// A ray runs over this range of standard deviations, in steps of a factor √2.
const DISTANCES: [f64; 2] = [2.0, 1e9];
/// It ends early where `f` has risen by this much.
const HOPELESS_RISE: f64 = 1000.0;

/// A place on a ray where mass gathers again.
pub struct Outpost {
    /// The mode's frame, moved there and stretched along the ray.
    pub frame: Frame,
    /// The logarithm of the mass there over the mode's, as far as one point can tell.
    pub log_share: f64,
    /// How far that logarithm falls on the way there.
    pub dip: f64,
}

/// One coefficient moves, and the others follow as they would under a normal posterior.
struct Ray {
    /// A unit vector in the mode's frame.
    axis: DVector<f64>,
    /// The logarithm of the mass near each point so far.
    log_shares: Vec<f64>,
}

/// The outposts, heaviest first. A Student t prior adds one at its location, where it may have a narrow peak.
pub fn outposts(rows: &Rows, frame: &Frame) -> Vec<Outpost> {
    let axis = |k: usize| frame.basis.row(k).transpose().normalize();
    let mut open: Vec<Ray> = (0..frame.centre.len())
        .flat_map(|k| [axis(k), -axis(k)])
        .map(|axis| Ray { axis, log_shares: Vec::new() })
        .collect();
    let mut found = Vec::new();
    let mut distance = DISTANCES[0];
    while !open.is_empty() && distance < DISTANCES[1] && rows.monitor.poll().is_ok() {
        let mut rises = rises(rows, frame, open.iter().map(|ray| &ray.axis * distance)).into_iter();
        open.retain_mut(|ray| {
            let rise = rises.next().filter(|rise| !rise.is_nan()).unwrap_or(f64::INFINITY);
            ray.log_shares.push(distance.ln() - M_LN_SQRT_2PI - rise);
            if let [ref earlier @ .., before, log_share, after] = ray.log_shares[..]
                && log_share > before
                && log_share >= after
            {
                let last = distance / SQRT_2;
                let dip = log_share - earlier.iter().fold(before, |least, own| least.min(*own));
                found.push(Outpost {
                    frame: moved(frame, &ray.axis, last, 0.5 * last),
                    log_share,
                    dip,
                });
            }
            rise < HOPELESS_RISE
        });
        distance *= SQRT_2;
    }

    let heavy = || rows.model.singles.rows.iter().filter(|(.., row)| row.power > 0.0);
    let sd = |k: usize| frame.basis.row(k).norm();
    let score = |k: usize, location: f64| (location - frame.centre[k]) / sd(k);
    let at_locations = heavy().map(|&(k, location, _)| axis(k) * score(k, location));
    for (&(k, location, row), rise) in heavy().zip(rises(rows, frame, at_locations)) {
        let width = (row.narrowness.powf(-0.5) / sd(k)).min(1.0);
        if score(k, location).abs() > DISTANCES[0] && rise < HOPELESS_RISE {
            let frame = moved(frame, &axis(k), score(k, location), width);
            found.push(Outpost { frame, log_share: width.ln() - rise, dip: 0.0 });
        }
    }
    found.sort_by(|a, b| b.log_share.total_cmp(&a.log_share));
    found
}

fn moved(frame: &Frame, axis: &DVector<f64>, distance: f64, stretch: f64) -> Frame {
    let direction = &frame.basis * axis;
    Frame {
        centre: &frame.centre + &direction * distance,
        basis: &frame.basis + direction * axis.transpose() * (stretch - 1.0),
        log_determinant: frame.log_determinant + stretch.ln(),
    }
}

/// `f` at these points of the frame, less its value at the centre.
fn rises(rows: &Rows, frame: &Frame, z: impl Iterator<Item = DVector<f64>>) -> Vec<f64> {
    let points = z.map(|z| &frame.centre + &frame.basis * z).chain([frame.centre.clone()]);
    let points = DMatrix::from_columns(&Vec::from_iter(points)).transpose();
    let results = rows.host.at_points(&rows.model, &points, Order::First, &rows.monitor);
    let values = results.column(frame.centre.len());
    let count = points.nrows() - 1;
    values.iter().take(count).map(|value| value - values[count]).collect()
}
