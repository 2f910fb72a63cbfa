//! The posterior of a Gaussian model's precision, with the coefficients integrated out.
//!
//! Let `r` be the precision over the one at which the model was standardised. Then `x = ln r` has the
//! density `exp(power x - C(r))`, where `C` is concave, and rises at least as fast as `rate * r`. Chords
//! of `C` bound the density on each piece of the line, and exponentials bound both tails whole.

use crate::Error;
use crate::sampler::fit::standard::imprecise;
use crate::sampler::random::Stream;

/// A piece whose bound is this far below the mode needs no refining, and a tail may start there.
const NEGLIGIBLE: f64 = 45.0;
/// Pieces are halved until the density varies by less than this much, in logarithms, on each.
const SLACK: f64 = 0.1;
const MOST_PIECES: usize = 1 << 16;
/// `exp` of more than this is out of range.
const REACH: f64 = 700.0;

/// One standardised axis: the curvature of the data and of the prior, and the data's slope at the centre.
#[derive(Clone, Copy)]
pub struct Axis {
    pub data: f64,
    pub prior: f64,
    pub slope: f64,
}

struct Density {
    power: f64,
    rate: f64,
    /// Half the sum of the squared, standardised residuals at the centre.
    squares: f64,
    axes: Vec<Axis>,
}

/// From `start` on, the log density is under `height`, which falls at `decay` if this is a tail.
#[derive(Clone, Copy)]
struct Piece {
    start: f64,
    height: f64,
    shape: Shape,
}

#[derive(Clone, Copy)]
enum Shape {
    Flat {
        width: f64,
    },
    /// Negative for the lower tail.
    Tail {
        decay: f64,
    },
}

pub struct Marginal {
    density: Density,
    pieces: Vec<Piece>,
    /// Running sums of the pieces' masses, over the density at the mode.
    sums: Vec<f64>,
    pub mode: f64,
    /// Of the density that is 1 at `x = 0`.
    pub log_mass: f64,
}

impl Density {
    /// `C(r) - C(1)` at `r = e^x`.
    fn concave_part(&self, x: f64) -> f64 {
        let (r, rise) = (x.exp(), x.exp_m1());
        let of_axis = |axis: &Axis| {
            let curvature = r * axis.data + axis.prior;
            let shift = axis.slope * rise;
            0.5 * ((curvature / (axis.data + axis.prior)).ln() - shift * (shift / curvature))
        };
        (self.rate + self.squares) * rise + self.axes.iter().map(of_axis).sum::<f64>()
    }

    fn log(&self, x: f64) -> f64 {
        self.power * x - self.concave_part(x)
    }

    /// The largest value of the bound that the chord gives.
    fn height(&self, low: f64, high: f64) -> f64 {
        let (start, span) = (self.concave_part(low), (high - low).exp_m1());
        let gradient = ((self.concave_part(high) - start) / span).max(f64::MIN_POSITIVE);
        let peak = (self.power / gradient).ln().clamp(0.0, high - low);
        self.power * (low + peak) - start - gradient * peak.exp_m1()
    }

    /// Below `x`: the quadratic part of `C` is least at `r = 0`, and so is the logarithm of an axis that
    /// has a prior. One without is linear in `x`.
    fn lower_tail(&self, x: f64) -> Piece {
        let (mut decay, mut least) = (self.power, -self.rate - self.squares);
        for axis in &self.axes {
            if axis.prior > 0.0 {
                let ratio = axis.prior / (axis.data + axis.prior);
                least += 0.5 * (ratio.ln() - axis.slope * (axis.slope / axis.prior));
            } else {
                decay -= 0.5;
            }
        }
        Piece { start: x, height: decay * x - least, shape: Shape::Tail { decay: -decay } }
    }

    /// Above `x`, if the rate alone makes the density fall from there on.
    fn upper_tail(&self, x: f64) -> Option<Piece> {
        let decay = self.rate * x.exp() - self.power;
        (decay >= 1.0).then(|| Piece {
            start: x,
            height: self.log(x),
            shape: Shape::Tail { decay },
        })
    }

    /// By three-point Gauss-Legendre quadrature, over `exp(unit)`.
    fn integral(&self, low: f64, width: f64, unit: f64) -> f64 {
        let at = |node: f64| (self.log(low + 0.5 * width * (1.0 + node)) - unit).exp();
        width * (8.0 * at(0.0) + 5.0 * (at(0.6_f64.sqrt()) + at(-0.6_f64.sqrt()))) / 18.0
    }
}

impl Marginal {
    pub fn new(power: f64, rate: f64, squares: f64, axes: Vec<Axis>) -> Result<Self, Error> {
        let density = Density { power, rate, squares, axes };
        let failure = || imprecise("the dispersion's posterior spans too wide a range");
        let steps = || (0..).map(|step| 0.25 * 1.25_f64.powi(step)).take_while(|x| *x < REACH);
        let is_slight = |piece: &Piece| piece.height < -NEGLIGIBLE;
        // The lower tail's bound is loose where prior and data conflict, and needs no `exp`.
        let mut lower = (0..200).map(|step| density.lower_tail(-0.25 * 1.25_f64.powi(step)));
        let lower = lower.find(is_slight).ok_or_else(failure)?;
        let upper =
            steps().filter_map(|x| density.upper_tail(x)).find(is_slight).ok_or_else(failure)?;

        let mut pieces = vec![lower, upper];
        let mut open = vec![(lower.start, 0.0), (0.0, upper.start)];
        let (mut mode, mut top) = (0.0, 0.0);
        while !open.is_empty() {
            let mut halves = Vec::new();
            for (low, high) in open {
                // `C` rises, which serves where a chord would be out of range.
                let plain = power * high - density.concave_part(low);
                let height = if high - low > REACH { plain } else { density.height(low, high) };
                let (middle, width) = (0.5 * (low + high), high - low);
                let values = [low, middle, high].map(|x| density.log(x));
                if values[1] > top {
                    (mode, top) = (middle, values[1]);
                }
                // Far pieces matter less to the integral, so they may be rougher.
                let slack = SLACK * (1.0 + 0.25 * (top - height).max(0.0));
                if height < top - NEGLIGIBLE || values.iter().all(|value| height - value < slack) {
                    pieces.push(Piece { start: low, height, shape: Shape::Flat { width } });
                } else {
                    halves.extend([(low, middle), (middle, high)]);
                }
            }
            open = halves;
            if pieces.len() + open.len() > MOST_PIECES {
                return Err(failure());
            }
        }
        let (mut sums, mut sum, mut mass) = (Vec::new(), 0.0, 0.0);
        for Piece { start, height, shape } in &pieces {
            sum += (height - top).exp()
                * match *shape {
                    Shape::Tail { decay } => 1.0 / decay.abs(),
                    Shape::Flat { width } => {
                        mass += density.integral(*start, width, top);
                        width
                    }
                };
            sums.push(sum);
        }
        let log_mass = top + mass.ln();
        if !log_mass.is_finite() {
            return Err(failure());
        }
        Ok(Marginal { mode: density.summit(mode), density, pieces, sums, log_mass })
    }

    pub fn candidates_per_draw(&self) -> f64 {
        let log_mass = self.log_mass - self.density.log(self.mode);
        (self.sums[self.sums.len() - 1] / log_mass.exp()).max(1.0)
    }

    /// `x`, and the candidates that it took.
    pub fn draw(&self, stream: &mut Stream) -> Result<(f64, u64), Error> {
        let tolerance = 1e-6 + 1e-14 * (self.density.power + self.density.squares);
        for candidates in 1..1000 {
            let ([choice, place], [hurdle, _]) = (stream.uniforms(), stream.uniforms());
            let target = choice * self.sums[self.sums.len() - 1];
            let piece = self.pieces[self.sums.partition_point(|&sum| sum < target)];
            let (x, bound) = match piece.shape {
                Shape::Flat { width } => (piece.start + place * width, piece.height),
                Shape::Tail { decay } => {
                    (piece.start - place.ln() / decay, piece.height + place.ln())
                }
            };
            let excess = self.density.log(x) - bound;
            if excess > tolerance {
                break;
            }
            if hurdle.ln() < excess {
                return Ok((x, candidates));
            }
        }
        Err(imprecise("rounding breaks the bound on the dispersion's posterior"))
    }

    /// The mean and the standard deviation of each standardised coefficient, given `x`.
    pub fn conditional(&self, x: f64) -> impl Iterator<Item = (f64, f64)> {
        let (r, rise) = (x.exp(), x.exp_m1());
        self.density.axes.iter().map(move |axis| {
            let curvature = r * axis.data + axis.prior;
            (-axis.slope * rise / curvature, 1.0 / curvature.sqrt())
        })
    }
}

impl Density {
    /// Climbs from `x` in ever smaller steps.
    fn summit(&self, mut x: f64) -> f64 {
        for step in (0..40).map(|halvings| 0.5_f64.powi(halvings)) {
            let best = [x + step, x - step, x]
                .into_iter()
                .max_by(|a, b| self.log(*a).total_cmp(&self.log(*b)));
            x = best.unwrap_or(x);
        }
        x
    }
}
