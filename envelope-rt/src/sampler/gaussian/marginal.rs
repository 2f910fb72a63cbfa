//! The posterior of a Gaussian model's precision, with the coefficients integrated out.
//!
//! Let `r` be the precision over the mode of its gamma kernel. Then `x = ln r` has the log density
//! `power (x - r + 1) - C(r)`. Each axis adds to `C` two terms that rise with `r` and are concave, and none
//! cancels another. Chords of `C` bound the density on each piece of the line, and exponentials bound both
//! tails whole, so no mode is missed, however far it is from the others.

use crate::Error;
use crate::backend::random::Stream;
use crate::mode::MOST_NOISE;
use crate::mode::refusals::imprecise;

/// A piece whose bound is this far below the mode needs no refining, and a tail may start there.
const NEGLIGIBLE: f64 = 45.0;
/// Pieces are halved until the density varies by less than this much, in logarithms, on each.
const SLACK: f64 = 0.1;
/// An axis bends the density over a range of about 1, so quadrature needs pieces no wider than this.
const WIDEST: f64 = 0.25;
const MOST_PIECES: usize = 1 << 16;
/// The search for each tail's start takes at most this many steps, which grow from `WIDEST` to past 1e18.
const MOST_STEPS: i32 = 200;
/// `exp` of more than this is out of range.
const REACH: f64 = 700.0;
/// The relative rounding error of the log density.
const ROUNDING: f64 = 1e-14;
/// The positive nodes of the five-point rule, with their weights.
const GAUSS_LEGENDRE: [(f64, f64); 2] =
    [(0.5384693101056831, 0.4786286704993663), (0.906179845938664, 0.23692688505618928)];
/// The weight of the five-point rule's middle node.
const CENTRE_WEIGHT: f64 = 128.0 / 225.0;
/// The bound is tight, so a draw that takes this many candidates shows that rounding has broken it.
const MOST_CANDIDATES: u64 = 1000;

/// An axis on which the posterior has variance 1 at `r = 1`.
#[derive(Clone, Copy)]
pub struct MarginalAxis {
    /// The data's share of the curvature there.
    pub data: f64,
    /// The prior's share.
    pub prior: f64,
    /// The squared gap between the places that they favour, over the sum of their variances.
    pub conflict: f64,
}

impl MarginalAxis {
    pub fn curvature(&self, ratio: f64) -> f64 {
        ratio * self.data + self.prior
    }
}

struct PrecisionDensity {
    power: f64,
    axes: Vec<MarginalAxis>,
}

/// From `start` on, the log density is under `height`, which falls at `decay` if this is a tail.
#[derive(Clone, Copy)]
struct MarginalPiece {
    start: f64,
    height: f64,
    shape: PieceShape,
}

#[derive(Clone, Copy)]
enum PieceShape {
    /// `middle` is the log density halfway along.
    Flat { width: f64, middle: f64 },
    /// `decay` is negative for the lower tail.
    Tail { decay: f64 },
}

pub struct Marginal {
    density: PrecisionDensity,
    /// The pieces, from left to right.
    pieces: Vec<MarginalPiece>,
    /// Running sums of the pieces' masses, over the density at the mode.
    sums: Vec<f64>,
    /// How far the density may pass its bound by rounding alone.
    tolerance: f64,
    pub mode: f64,
    pub log_mass: f64,
}

fn too_wide() -> Error {
    imprecise("the dispersion's posterior spans too wide a range")
}

impl PrecisionDensity {
    /// `C(r)` at `r = e^x`.
    fn concave_part(&self, x: f64) -> f64 {
        let ratio = x.exp();
        let of_axis = |axis: &MarginalAxis| {
            let curvature = axis.curvature(ratio);
            curvature.ln() + axis.conflict * (ratio / curvature)
        };
        0.5 * self.axes.iter().map(of_axis).sum::<f64>()
    }

    fn kernel(&self, x: f64) -> f64 {
        self.power * (x - x.exp_m1())
    }

    fn log(&self, x: f64) -> f64 {
        self.kernel(x) - self.concave_part(x)
    }

    /// The largest value of the bound that the chord gives.
    fn height(&self, low: f64, high: f64) -> f64 {
        let start = self.concave_part(low);
        // Where a chord would be out of range, `C` is bounded by its value at the low end, since it rises.
        if high - low > REACH || low < -REACH {
            return self.kernel(0.0_f64.clamp(low, high)) - start;
        }
        let gradient = (self.concave_part(high) - start).max(0.0) / (high - low).exp_m1();
        let peak = (self.power / (gradient + self.power * low.exp())).ln().clamp(0.0, high - low);
        self.kernel(low + peak) - start - gradient * peak.exp_m1()
    }

    /// Below `x`, the kernel is under a line and `C` is above its value at `r = 0`.
    fn lower_tail(&self, x: f64) -> MarginalPiece {
        let height = self.power * (x + 1.0) - self.concave_part(f64::NEG_INFINITY);
        MarginalPiece { start: x, height, shape: PieceShape::Tail { decay: -self.power } }
    }

    /// Above a positive `x`, the kernel is under its tangent and `C` rises.
    fn upper_tail(&self, x: f64) -> MarginalPiece {
        MarginalPiece {
            start: x,
            height: self.log(x),
            shape: PieceShape::Tail { decay: self.power * x.exp_m1() },
        }
    }

    /// Steps outwards until a tail is negligible beside the highest density on the way.
    fn slight_tail(&self, tail: impl Fn(f64) -> MarginalPiece) -> Result<MarginalPiece, Error> {
        let mut top = self.log(0.0);
        let is_slight = |piece: &MarginalPiece| {
            top = top.max(self.log(piece.start));
            piece.height < top - NEGLIGIBLE
        };
        let mut tails = (0..MOST_STEPS).map(|step| tail(WIDEST * 1.25_f64.powi(step)));
        tails.find(is_slight).ok_or_else(too_wide)
    }

    /// Pieces that cover the whole line in order, and the highest log density that was seen.
    fn cover(&self) -> Result<(Vec<MarginalPiece>, f64), Error> {
        let lower = self.slight_tail(|distance| self.lower_tail(-distance))?;
        let upper = self.slight_tail(|distance| self.upper_tail(distance))?;
        let mut pieces = vec![lower];
        let mut open = vec![(lower.start, 0.0), (0.0, upper.start)];
        let mut top = self.log(0.0);
        while !open.is_empty() {
            let middles: Vec<f64> =
                open.iter().map(|(low, high)| self.log(0.5 * (low + high))).collect();
            top = middles.iter().copied().fold(top, f64::max);
            let mut halves = Vec::new();
            for ((low, high), middle) in open.into_iter().zip(middles) {
                let height = self.height(low, high);
                let width = high - low;
                // Far pieces matter less to the integral, so they may be rougher.
                let slack = SLACK * (1.0 + 0.25 * (top - height).max(0.0));
                let is_level = || {
                    [middle, self.log(low), self.log(high)].iter().all(|log| height - log < slack)
                };
                if height < top - NEGLIGIBLE || (width <= WIDEST && is_level()) {
                    pieces.push(MarginalPiece {
                        start: low,
                        height,
                        shape: PieceShape::Flat { width, middle },
                    });
                } else {
                    halves.extend([(low, 0.5 * (low + high)), (0.5 * (low + high), high)]);
                }
            }
            open = halves;
            if pieces.len() + open.len() > MOST_PIECES {
                return Err(too_wide());
            }
        }
        pieces.push(upper);
        pieces.sort_by(|a, b| a.start.total_cmp(&b.start));
        Ok((pieces, top))
    }

    /// The integral of the density over one piece, in units of `exp(unit)`, by Gauss-Legendre quadrature.
    fn integral(&self, low: f64, width: f64, unit: f64) -> f64 {
        let at = |node: f64| (self.log(low + 0.5 * width * (1.0 + node)) - unit).exp();
        let pairs = GAUSS_LEGENDRE.map(|(node, weight)| weight * (at(node) + at(-node)));
        0.5 * width * (CENTRE_WEIGHT * at(0.0) + pairs[0] + pairs[1])
    }

    /// Climbs from each piece that is near the top and above its neighbours, and returns the highest
    /// maximum found.
    fn mode(&self, pieces: &[MarginalPiece], top: f64) -> Option<f64> {
        let middle = |piece: &MarginalPiece| match piece.shape {
            PieceShape::Flat { middle, .. } => middle,
            PieceShape::Tail { .. } => f64::NEG_INFINITY,
        };
        let summit = |[before, piece, after]: &[MarginalPiece; 3]| {
            let least = middle(before).max(middle(after)).max(top - 2.0 * SLACK);
            let climb =
                || self.summit(0.5 * (piece.start + after.start), after.start - before.start);
            (middle(piece) >= least).then(climb)
        };
        pieces
            .array_windows()
            .filter_map(summit)
            .max_by(|a, b| self.log(*a).total_cmp(&self.log(*b)))
    }

    /// Climbs from `x` in ever smaller steps.
    fn summit(&self, mut x: f64, reach: f64) -> f64 {
        for step in (0..40).map(|halvings| reach.min(1.0) * 0.5_f64.powi(halvings)) {
            let tries = [x + step, x - step, x].map(|x| (x, self.log(x)));
            x = tries.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(x, |(best, _)| best);
        }
        x
    }
}

impl Marginal {
    /// Every axis must have some share of the prior.
    pub fn new(power: f64, axes: Vec<MarginalAxis>) -> Result<Self, Error> {
        let density = PrecisionDensity { power, axes };
        let (pieces, top) = density.cover()?;
        let mode = density.mode(&pieces, top).ok_or_else(too_wide)?;
        let top = density.log(mode);
        let noise = ROUNDING * (power * mode.abs() + top.abs());
        if noise > MOST_NOISE {
            return Err(imprecise(&format!(
                "the dispersion's log density has a rounding error of about {noise:.1e}"
            )));
        }
        let mut sums = Vec::new();
        let mut sum = 0.0;
        let mut mass = 0.0;
        for MarginalPiece { start, height, shape } in &pieces {
            sum += (height - top).exp()
                * match *shape {
                    PieceShape::Tail { decay } => 1.0 / decay.abs(),
                    PieceShape::Flat { width, .. } => {
                        mass += density.integral(*start, width, top);
                        width
                    }
                };
            sums.push(sum);
        }
        let log_mass = top + mass.ln();
        if !(log_mass.is_finite() && sum.is_finite()) {
            return Err(too_wide());
        }
        Ok(Marginal { density, pieces, sums, tolerance: 1e-6 + noise, mode, log_mass })
    }

    pub fn candidates_per_draw(&self) -> f64 {
        let log_mass = self.log_mass - self.density.log(self.mode);
        (self.sums[self.sums.len() - 1] / log_mass.exp()).max(1.0)
    }

    /// The piece at which the bound's mass reaches this share.
    fn piece_at(&self, share: f64) -> MarginalPiece {
        let target = share * self.sums[self.sums.len() - 1];
        self.pieces[self.sums.partition_point(|&sum| sum < target)]
    }

    /// An `x` below which about this share of the mass lies.
    pub fn rough_quantile(&self, share: f64) -> f64 {
        self.piece_at(share).start
    }

    /// Draws `x`, and returns it with the number of candidates that it took.
    pub fn draw(&self, stream: &mut Stream) -> Result<(f64, u64), Error> {
        for candidates in 1..MOST_CANDIDATES {
            let [choice, place] = stream.uniforms();
            let [uniform, _] = stream.uniforms();
            let piece = self.piece_at(choice);
            let (x, bound) = match piece.shape {
                PieceShape::Flat { width, .. } => (piece.start + place * width, piece.height),
                PieceShape::Tail { decay } => {
                    (piece.start - place.ln() / decay, piece.height + place.ln())
                }
            };
            let excess = self.density.log(x) - bound;
            if excess > self.tolerance {
                break;
            }
            if uniform.ln() < excess {
                return Ok((x, candidates));
            }
        }
        Err(imprecise("rounding breaks the bound on the dispersion's posterior"))
    }
}
