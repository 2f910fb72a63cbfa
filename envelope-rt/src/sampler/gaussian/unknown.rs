//! The posterior of a Gaussian model whose dispersion is unknown.
//!
//! On each axis the data favour one place and the prior another. The precision's marginal needs only the gaps
//! between those places and the least sum of squares, and given the precision each axis is normal.

use super::marginal::{Marginal, MarginalAxis};
use super::prior::DispersionPrior;
use super::spectrum::{Direction, column_lengths, diagonalise};
use super::sums::careful_sum;
use super::triangle::Triangle;
use crate::Error;
use crate::backend::random::Stream;
use crate::mode::refusals::imprecise;
use crate::mode::{Frame, MOST_NOISE, Rows};
use envelope_shards::{M_LN_SQRT_2PI, lgammafn};
use nalgebra::{DMatrix, DVector};

/// Rounding errors grow with the distance from the centre, so the centre is moved if the mean is this many
/// standard deviations away.
const FAR: f64 = 1e5;
/// Each move of the centre gains up to 16 digits.
const MOST_MOVES: usize = 4;
/// An error of this many standard deviations is of no account.
const NEGLIGIBLE: f64 = 1e-12;
/// The draws are narrowest where the precision is high, so rounding is judged at this quantile of it.
const HIGH: f64 = 0.99;
/// Rounding a draw to a double adds only the square of its error to the variance, so it counts for this much.
const LAST_ROUNDING: f64 = 0.01;

pub struct Unknown {
    marginal: Marginal,
    conditional: Conditional,
    pub log_evidence: f64,
}

/// The data and the prior as seen from a centre, in prior standard deviations along each direction.
struct Gaps {
    centre: DVector<f64>,
    /// On each axis, the data favour a move of this divided by the direction's gain.
    data: Vec<f64>,
    /// The prior favours this move.
    prior: Vec<f64>,
    /// The least weighted sum of squared residuals.
    squares: f64,
}

/// The coefficients' posterior at any precision.
struct Conditional {
    /// The precision at which the posterior is standard normal in the frame. Other precisions are given by
    /// the logarithm of their ratio to this one.
    precision: f64,
    frame: Frame,
    axes: Vec<MarginalAxis>,
    /// For each axis, how hard the data and the prior pull away from the centre.
    pulls: Vec<(f64, f64)>,
}

struct Problem<'a> {
    rows: &'a Rows,
    prior: DispersionPrior,
    /// The shape of the precision's gamma kernel, once the rows are counted.
    power: f64,
    directions: Vec<Direction>,
}

impl Unknown {
    pub fn new(rows: &Rows, prior: DispersionPrior) -> Result<Self, Error> {
        let DispersionPrior { shape, rate, is_conjugate } = prior;
        let model = &rows.model;
        if model.all_records() == 0 {
            return Err(Error::invalid("unknown_dispersion", "needs a row of positive weight"));
        }
        let power = shape + 0.5 * model.all_records() as f64;
        let origin = DVector::zeros(model.coefficients);
        let triangle = Triangle::new(rows, &origin)?;
        let least_sd = if is_conjugate { 1.0 } else { (rate / power).sqrt() };
        let directions = diagonalise(rows, &triangle.factor, NEGLIGIBLE * least_sd)?;
        let problem = Problem { rows, prior, power, directions };

        // A centre that suits the highest precision suits the marginal at all lower ones.
        let gaps = problem.gaps(origin, &triangle);
        let (gaps, at_top) = problem.centred(gaps, 0.0, |gaps| problem.top_precision(gaps))?;
        let axes = if is_conjugate { Vec::new() } else { at_top.axes };
        let marginal = Marginal::new(power, axes)?;
        let precision = at_top.precision;

        let high = marginal.rough_quantile(HIGH);
        let (_, conditional) = problem.centred(gaps, high, |_| precision)?;
        conditional.check_rounding(high, &column_lengths(&triangle.factor))?;

        let weights = model.observed.active_rows().map(|row| model.observed.weights()[row]);
        let of_rows =
            rows.ranks().sum(careful_sum(weights.map(|weight| 0.5 * weight.ln() - M_LN_SQRT_2PI)));
        let of_axes: f64 = problem.narrowings(precision).map(f64::ln).sum();
        let of_kernel = shape * rate.ln() - lgammafn(shape) + power * (precision.ln() - 1.0);
        let log_evidence = of_rows - of_axes + of_kernel + marginal.log_mass;
        Ok(Unknown { marginal, conditional, log_evidence })
    }

    pub fn frame(&self) -> &Frame {
        &self.conditional.frame
    }

    pub fn mode(&self) -> DVector<f64> {
        self.conditional.mean(self.marginal.mode)
    }

    pub fn candidates_per_draw(&self) -> f64 {
        self.marginal.candidates_per_draw()
    }

    /// Fills in a point of the frame, and returns its dispersion and the candidates that it took.
    pub fn draw(&self, stream: &mut Stream, point: &mut [f64]) -> Result<(f64, u64), Error> {
        let (log_ratio, candidates) = self.marginal.draw(stream)?;
        for (z, (mean, sd)) in point.iter_mut().zip(self.conditional.at(log_ratio)) {
            *z = mean + sd * stream.normal();
        }
        Ok(((-log_ratio).exp() / self.conditional.precision, candidates))
    }
}

impl Problem<'_> {
    fn gaps(&self, centre: DVector<f64>, triangle: &Triangle) -> Gaps {
        let Rows { prior_root, prior_mean, .. } = self.rows;
        let mut left = triangle.residuals.clone();
        let mut take = |direction: &Direction| {
            let part = direction.image.dot(&left);
            left.axpy(-part, &direction.image, 1.0);
            part
        };
        let data = self.directions.iter().map(&mut take).collect();
        let to_mean = prior_root * (prior_mean - &centre);
        let prior = (prior_root * self.steps()).tr_mul(&to_mean).data.into();
        Gaps { centre, data, prior, squares: triangle.rest + left.norm_squared() }
    }

    fn steps(&self) -> DMatrix<f64> {
        let count = self.directions.len();
        DMatrix::from_fn(count, count, |j, k| self.directions[k].step[j])
    }

    /// The factor that multiplies the gains. It is 1 under a conjugate prior, which scales with the
    /// precision just as the data do.
    fn data_scale(&self, precision: f64) -> f64 {
        if self.prior.is_conjugate { 1.0 } else { precision.sqrt() }
    }

    /// The prior's standard deviation over the posterior's, on each axis.
    fn narrowings(&self, precision: f64) -> impl Iterator<Item = f64> {
        let scale = self.data_scale(precision);
        self.directions.iter().map(move |direction| (scale * direction.gain).hypot(1.0))
    }

    /// The mode of the gamma kernel in the precision's logarithm. No mode of the marginal lies above it.
    fn top_precision(&self, gaps: &Gaps) -> f64 {
        let mut squares = gaps.squares;
        if self.prior.is_conjugate {
            squares += self.axes(gaps, 1.0).map(|(axis, _)| axis.conflict).sum::<f64>();
        }
        self.power / (self.prior.rate + 0.5 * squares)
    }

    /// Each axis and its pulls, in posterior standard deviations.
    fn axes(
        &self,
        gaps: &Gaps,
        precision: f64,
    ) -> impl Iterator<Item = (MarginalAxis, (f64, f64))> {
        let scale = self.data_scale(precision);
        self.narrowings(precision).enumerate().map(move |(k, narrowing)| {
            let data_root = scale * self.directions[k].gain / narrowing;
            let prior_root = 1.0 / narrowing;
            let data_gap = scale * gaps.data[k];
            let axis = MarginalAxis {
                data: data_root * data_root,
                prior: (prior_root * prior_root).max(f64::MIN_POSITIVE),
                conflict: (prior_root * data_gap - data_root * gaps.prior[k]).powi(2),
            };
            (axis, (data_root * data_gap, prior_root * gaps.prior[k]))
        })
    }

    fn conditional(&self, gaps: &Gaps, precision: f64) -> Result<Conditional, Error> {
        if !(precision.is_normal() && self.narrowings(precision).all(f64::is_finite)) {
            return Err(imprecise("the dispersion is out of range"));
        }
        let (mut axes, mut pulls): (Vec<_>, Vec<_>) = self.axes(gaps, precision).unzip();
        let mut sds: Vec<f64> = self.narrowings(precision).map(f64::recip).collect();
        if self.prior.is_conjugate {
            // The prior then acts as more data, and the mean is the same at every precision.
            let root = precision.sqrt();
            axes.fill(MarginalAxis { data: 1.0, prior: 0.0, conflict: 0.0 });
            pulls.iter_mut().for_each(|pull| *pull = (root * (pull.0 + pull.1), 0.0));
            sds.iter_mut().for_each(|sd| *sd /= root);
        }
        let mut basis = self.steps();
        basis.column_iter_mut().zip(&sds).for_each(|(mut column, sd)| column *= *sd);
        let prior_scale = self.rows.prior_root.diagonal().map(f64::ln).sum();
        let log_determinant = sds.iter().map(|sd| sd.ln()).sum::<f64>() - prior_scale;
        let frame = Frame { centre: gaps.centre.clone(), basis, log_determinant };
        Ok(Conditional { precision, frame, axes, pulls })
    }

    /// Moves the centre until it is near the coefficients' mean at `exp(log_ratio)` times a precision.
    fn centred(
        &self,
        mut gaps: Gaps,
        log_ratio: f64,
        precision: impl Fn(&Gaps) -> f64,
    ) -> Result<(Gaps, Conditional), Error> {
        let mut conditional = self.conditional(&gaps, precision(&gaps))?;
        for _ in 0..MOST_MOVES {
            let centre = conditional.mean(log_ratio);
            let is_near = conditional.at(log_ratio).all(|(mean, sd)| mean.abs() < FAR * sd);
            if is_near || centre == gaps.centre {
                break;
            }
            let triangle = Triangle::new(self.rows, &centre)?;
            gaps = self.gaps(centre, &triangle);
            conditional = self.conditional(&gaps, precision(&gaps))?;
        }
        Ok((gaps, conditional))
    }
}

impl Conditional {
    /// The mean and the standard deviation on each axis of the frame.
    fn at(&self, log_ratio: f64) -> impl Iterator<Item = (f64, f64)> {
        let ratio = log_ratio.exp();
        self.axes.iter().zip(&self.pulls).map(move |(axis, (of_data, of_prior))| {
            let variance = 1.0 / axis.curvature(ratio);
            ((ratio * of_data + of_prior) * variance, variance.sqrt())
        })
    }

    fn mean(&self, log_ratio: f64) -> DVector<f64> {
        let means = self.at(log_ratio).map(|(mean, _)| mean);
        &self.frame.centre + &self.frame.basis * DVector::from_iterator(self.axes.len(), means)
    }

    /// Refuses if rounding the design's columns, which have these lengths, or the draws would move the fit.
    fn check_rounding(&self, log_ratio: f64, lengths: &DVector<f64>) -> Result<(), Error> {
        let scales = lengths * (f64::EPSILON * (self.precision * log_ratio.exp()).sqrt());
        let of_axes = self.frame.basis.column_iter().zip(self.at(log_ratio));
        let of_spread =
            of_axes.map(|(step, (_, sd))| (sd * step.component_mul(&scales)).norm_squared());
        let of_mean = LAST_ROUNDING * self.mean(log_ratio).component_mul(&scales).norm();
        let noise = of_spread.sum::<f64>().sqrt() + of_mean;
        if noise.is_nan() || noise > MOST_NOISE {
            return Err(imprecise(
                "the fitted values are known more finely than the coefficients can hold",
            ));
        }
        Ok(())
    }
}
