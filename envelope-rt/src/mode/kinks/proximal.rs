//! The proximal point of one row: where its slope meets a falling line.
//!
//! At a kink the row has every slope between those on either side, and at an edge of its domain every steeper
//! one. So the line always meets it, and a search between doubles finds the place without a formula.

use crate::mode::domain::{from_rank, rank};
use crate::mode::rows::Rows;
use crate::model::Probes;

/// Each round keeps at most a seventh of the doubles in a bracket, so 23 rounds are enough once there is a
/// bracket.
const MOST_ROUNDS: usize = 64;
/// Slopes that differ by this share are equal apart from rounding.
const SAME_SLOPE: f64 = 4.0 * f64::EPSILON;
/// A rise of this share between neighbouring doubles is more than rounding.
const REAL_RISE: f64 = 1e-9;
/// A formula such as `sqrt(r * r)` has no slope where the square underflows, which is within this of its
/// kink.
const WIDEST_GAP: f64 = 1e-100;
/// A guess is flanked by probes at these shares of the bracket.
const FLANKS: [f64; 3] = [1e-14, 1e-8, 1e-3];

/// A slope that the row has at `eta`, or within a double of it.
#[derive(Clone, Copy, Default)]
pub struct Tangent {
    /// The point of contact, which is inside the row's domain.
    pub eta: f64,
    pub slope: f64,
    /// The size of the slopes that it lies between, to which its rounding error is proportional.
    pub bulk: f64,
    /// The rise of the slope over the gap between neighbouring doubles: huge at a kink, infinite at an edge.
    pub sharpness: f64,
}

/// A falling line. It has the height `multiplier` at `base + shift`, and falls by 1 over `softness`. The
/// shift is kept apart, so that the slope responds smoothly to changes that are far smaller than the base's
/// last digit.
#[derive(Clone, Copy)]
pub struct Line {
    pub base: f64,
    pub shift: f64,
    pub multiplier: f64,
    pub softness: f64,
}

#[derive(Clone, Copy)]
struct End {
    eta: f64,
    slope: f64,
}

struct Bracket<'a> {
    rows: &'a Rows,
    row: usize,
    line: Line,
    inside: f64,
    low: End,
    high: End,
}

impl Line {
    /// The row's slope less the line's height, times the softness. It rises with eta.
    fn excess(&self, end: End) -> f64 {
        self.softness * (end.slope - self.multiplier) + ((end.eta - self.base) - self.shift)
    }

    /// Finds where the row's slope meets this line, starting from its last tangent. Returns `None` if the
    /// row has no usable slopes.
    pub fn meet(self, rows: &Rows, row: usize, last: &Tangent) -> Option<Tangent> {
        let far = |sign: f64| End { eta: sign * f64::INFINITY, slope: sign * f64::INFINITY };
        let mut bracket =
            Bracket { rows, row, line: self, inside: last.eta, low: far(-1.0), high: far(1.0) };
        // Most rows are still on the same kink, or on the same straight stretch.
        let straight = self.base + (self.shift - self.softness * (last.slope - self.multiplier));
        let terms = self.base.abs()
            + self.shift.abs()
            + self.softness * (last.bulk + self.multiplier.abs());
        let margin = 4.0 * f64::EPSILON * terms + f64::MIN_POSITIVE;
        let above = last.eta.next_up();
        let below = last.eta.next_down();
        let same_kink = [last.eta, above, below, above.next_up(), below.next_down()];
        let same_stretch = [straight - margin, straight + margin, 2.0 * straight - last.eta];
        bracket.narrow(same_kink.into_iter().chain(same_stretch));
        for _ in 0..MOST_ROUNDS {
            if bracket.is_closed() {
                return bracket.tangent();
            }
            let has_moved =
                if bracket.width().is_finite() { bracket.split() } else { bracket.widen(margin) };
            if !has_moved {
                let is_gap = bracket.width() <= WIDEST_GAP + SAME_SLOPE * bracket.low.eta.abs();
                return bracket.tangent().filter(|_| is_gap);
            }
        }
        None
    }
}

impl Bracket<'_> {
    fn width(&self) -> f64 {
        self.high.eta - self.low.eta
    }

    fn is_straight(&self) -> bool {
        let rise = self.high.slope - self.low.slope;
        rise.is_finite() && rise.abs() <= SAME_SLOPE * self.high.slope.abs()
    }

    fn is_closed(&self) -> bool {
        self.is_straight() || self.high.eta <= self.low.eta.next_up()
    }

    /// Tries the etas in order, as many as there are lanes, and returns whether either end moved.
    fn narrow(&mut self, etas: impl Iterator<Item = f64>) -> bool {
        let mut probes: Probes = [self.inside; _];
        let within = etas.filter(|eta| self.low.eta < *eta && *eta < self.high.eta);
        let count = probes.iter_mut().zip(within).map(|(probe, eta)| *probe = eta).count();
        let (values, slopes) =
            self.rows.by_row.probe_first(&self.rows.model, self.row, probes, count);
        let mut has_moved = false;
        for lane in 0..count {
            let eta = probes[lane];
            let outside = f64::INFINITY.copysign(eta - self.inside);
            let end =
                End { eta, slope: if values[lane].is_finite() { slopes[lane] } else { outside } };
            if self.low.eta < eta && eta < self.high.eta && !end.slope.is_nan() {
                *(if self.line.excess(end) > 0.0 { &mut self.high } else { &mut self.low }) = end;
                has_moved = true;
            }
        }
        has_moved
    }

    /// Steps ever further from the one end that is known.
    fn widen(&mut self, least: f64) -> bool {
        let (end, outwards) =
            if self.low.eta.is_finite() { (self.low, 1.0) } else { (self.high, -1.0) };
        let excess = self.line.excess(end).abs();
        let step = if excess.is_finite() { excess.max(least) } else { least };
        self.narrow((0..8).map(|power| end.eta + outwards * step * 4.0_f64.powi(power)))
    }

    /// Probes around the places that a smooth row and a kinked one would suggest, and evenly between.
    fn split(&mut self) -> bool {
        let Bracket { low, high, line, .. } = *self;
        let width = self.width();
        let smooth = low.eta + width * self.share();
        let flanks =
            FLANKS.into_iter().flat_map(|share| [smooth - share * width, smooth + share * width]);
        let neighbours = [smooth, smooth.next_up(), smooth.next_down()];
        // These are the answers if the row is straight from either end.
        let straight = [low, high].map(|end| end.eta - line.excess(end));
        let straight =
            straight.into_iter().flat_map(|eta| [eta - FLANKS[0] * width, eta + FLANKS[0] * width]);
        let ranks = rank(high.eta) - rank(low.eta);
        let by_rank = (1..7).map(|part| from_rank(rank(low.eta) + ranks * part / 7));
        let by_size = (1..14).map(|part| low.eta + width * f64::from(part) / 14.0);
        self.narrow(
            neighbours.into_iter().chain(flanks).chain(straight).chain(by_rank).chain(by_size),
        )
    }

    /// How far from the low end to the high one the line meets their chord.
    fn share(&self) -> f64 {
        let below = self.line.excess(self.low);
        below / (below - self.line.excess(self.high))
    }

    fn tangent(&self) -> Option<Tangent> {
        let Bracket { low, high, line, .. } = *self;
        let rise = high.slope - low.slope;
        let tangent = if rise.is_finite() {
            let share = self.share();
            let bulk = low.slope.abs().max(high.slope.abs());
            Tangent {
                eta: (low.eta + share * self.width()).clamp(low.eta, high.eta),
                slope: low.slope + share * rise,
                bulk,
                sharpness: if rise > REAL_RISE * bulk { rise / self.width() } else { 0.0 },
            }
        } else {
            let end = [low, high].into_iter().find(|end| end.slope.is_finite())?;
            let slope = line.multiplier + ((line.base - end.eta) + line.shift) / line.softness;
            Tangent {
                eta: end.eta,
                slope,
                bulk: slope.abs().max(end.slope.abs()),
                sharpness: f64::INFINITY,
            }
        };
        (tangent.eta.is_finite() && tangent.slope.is_finite()).then_some(tangent)
    }
}

/// About how far downhill from a tangent the row's slope has halved, or its domain ends.
pub fn distance_to_bend(rows: &Rows, row: usize, tangent: &Tangent) -> Option<f64> {
    let first_bent = |exponents: Probes| {
        let etas = exponents.map(|exponent| tangent.eta - exponent.exp2().copysign(tangent.slope));
        let (values, slopes) = rows.by_row.probe(&rows.model, row, etas);
        let is_bent =
            |&lane: &usize| !values[lane].is_finite() || slopes[lane] / tangent.slope <= 0.5;
        (0..etas.len()).find(is_bent).map(|lane| exponents[lane])
    };
    let rough = first_bent(std::array::from_fn(|lane| 32.0 * lane as f64 - 500.0))?;
    first_bent(std::array::from_fn(|lane| rough - 31.0 + lane as f64)).map(f64::exp2)
}
