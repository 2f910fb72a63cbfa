//! Places the tangents on each axis, and cuts the axis into one piece for each.

use crate::backend::partition::{Axis, Partition, Piece};
use crate::mode::Standard;
use envelope_shards::{M_LN_SQRT_2PI, qnorm5, truncated_log_mass};
use std::f64::consts::SQRT_2;

/// The cells for this many tangents on each axis. The product of the counts must fit in a `u64`.
pub fn partition(standard: &Standard, tangents: &[usize]) -> Partition {
    let axis = |k: usize| Axis {
        prior_slope: standard.view.prior_slopes[k],
        precision: standard.scaling.precisions[k],
        pieces: pieces(tangents[k], standard.scaling.precisions[k]),
    };
    let cells = tangents.iter().map(|&count| count as u64).product();
    Partition { axes: (0..tangents.len()).map(axis).collect(), cells }
}

/// The logarithm of an axis's candidates per draw if the posterior is normal.
pub fn log_candidates(tangents: usize, precision: f64) -> f64 {
    pieces(tangents, precision).iter().map(|piece| piece.log_ideal.exp()).sum::<f64>().ln()
}

fn pieces(count: usize, precision: f64) -> Vec<Piece> {
    let tangents = tangents(count, precision);
    // Two tangents of a parabola cross halfway between their points.
    let cut = |j: usize| 0.5 * (tangents[j - 1] + tangents[j]);
    let piece = |(j, &tangent): (usize, &f64)| {
        let low = if j == 0 { f64::NEG_INFINITY } else { cut(j) };
        let high = if j + 1 == count { f64::INFINITY } else { cut(j + 1) };
        let slope = (1.0 - precision).max(0.0) * tangent;
        let log_mass = 0.5 * slope * tangent + truncated_log_mass(slope, precision, low, high);
        Piece { low, high, tangent, log_ideal: log_mass - M_LN_SQRT_2PI }
    };
    tangents.iter().enumerate().map(piece).collect()
}

fn tangents(count: usize, precision: f64) -> Vec<f64> {
    match count {
        1 => vec![0.0],
        2 => vec![-1.0, 1.0],
        3 => {
            // Nygren and Nygren (2006), whose a is 1/precision - 1.
            let reach =
                SQRT_2 - (-1.20491 - 0.7321 * (1.0 / precision - 0.5).max(0.0).sqrt()).exp();
            vec![-reach, 0.0, reach]
        }
        _ => {
            // For many tangents, the best spacing follows the cube root of the density. The
            // correction for few reproduces the reach above.
            let sd = 3.0_f64.sqrt() * (1.0 - 0.46 / count as f64);
            let at = |j| qnorm5((j as f64 + 0.5) / count as f64, 0.0, sd, true, false);
            (0..count).map(at).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::log_candidates;

    #[test]
    fn candidates_per_axis_are_the_published_ones() {
        let candidates = |tangents| log_candidates(tangents, 1e-12).exp();
        assert!((candidates(1) / 1e6 - 1.0).abs() < 1e-9);
        assert!((candidates(2) - (2.0 * 1.0_f64.exp() / std::f64::consts::PI).sqrt()).abs() < 1e-9);
        assert!((candidates(3) - std::f64::consts::FRAC_2_SQRT_PI).abs() < 1e-9);
        assert!((3..64).all(|m| candidates(m + 1) < candidates(m) && candidates(m + 1) > 1.0));
    }
}
