//! What a window of the warm-up has seen of the posterior, and the frame that suits it.

use crate::backend::chains::Snapshot;
use nalgebra::{DMatrix, DVector};

/// Both covariances are drawn towards the identity by this share, so that a direction without data stays as it is.
const RIDGE: f64 = 1e-3;
/// A frame's variance is at most this many times the posterior's. Between walls there are no gradients to limit it.
const WIDEST: f64 = 2.0;

/// The means and covariances of the chains' points and gradients.
pub struct Moments {
    count: f64,
    pub mean: DVector<f64>,
    pub covariance: DMatrix<f64>,
    mean_gradient: DVector<f64>,
    gradient_covariance: DMatrix<f64>,
    /// The highest correlation of a coordinate or its square from one snapshot to the next, less its noise.
    pub correlation: f64,
    /// How far the mean of `f` moved from the first half of the snapshots to the second, in its sds.
    pub drift: f64,
}

/// New coordinates `y`, in which the old ones are `shift + root y`.
pub struct Rescaling {
    pub shift: DVector<f64>,
    pub root: DMatrix<f64>,
    /// The logarithm of the factor on each principal axis's standard deviation.
    pub log_scales: DVector<f64>,
}

fn stacked(parts: impl Iterator<Item = DMatrix<f64>>) -> DMatrix<f64> {
    let parts: Vec<_> = parts.collect();
    let width = parts[0].ncols();
    let numbers = (0..width)
        .flat_map(|k| parts.iter().flat_map(move |part| part.column(k).data.into_slice()));
    DMatrix::from_vec(parts.len() * parts[0].nrows(), width, numbers.copied().collect())
}

/// Centres the columns, and returns their means and their covariance.
fn centre(rows: &mut DMatrix<f64>) -> (DVector<f64>, DMatrix<f64>) {
    let means = rows.row_mean_tr();
    rows.column_iter_mut().zip(&means).for_each(|(mut column, mean)| column.add_scalar_mut(-mean));
    let ridge = DMatrix::identity(means.len(), means.len()) * RIDGE;
    let covariance = rows.transpose() * &*rows / rows.nrows() as f64 * (1.0 - RIDGE) + ridge;
    (means, covariance)
}

impl Moments {
    /// There must be at least two snapshots, all of the same chains.
    pub fn of(snapshots: &[Snapshot]) -> Moments {
        let mut points = stacked(snapshots.iter().map(|own| own.points.clone()));
        let mut gradients = stacked(snapshots.iter().map(|own| &own.kicks + &own.points));
        let (mean, covariance) = centre(&mut points);
        let (mean_gradient, gradient_covariance) = centre(&mut gradients);
        let chains = snapshots[0].values.len();
        let pairs = points.nrows() - chains;
        let correlation = |series: DVector<f64>| {
            let jumps =
                (series.rows(0, pairs) - series.rows(chains, pairs)).norm_squared() / pairs as f64;
            1.0 - 0.5 * jumps / series.variance()
        };
        let worst = points
            .column_iter()
            .map(|own| correlation(own.into()).max(correlation(own.map(|z| z * z))));
        let worst = worst.fold(0.0, f64::max);
        let values = DVector::from_iterator(
            points.nrows(),
            snapshots.iter().flat_map(|own| own.values.iter().copied()),
        );
        let half = values.len() / 2;
        Moments {
            count: points.nrows() as f64,
            correlation: worst - 3.0 * (1.0 - worst) / (pairs as f64).sqrt(),
            drift: (values.rows(0, half).mean() - values.rows(half, half).mean()).abs()
                / values.variance().sqrt(),
            mean,
            covariance,
            mean_gradient,
            gradient_covariance,
        }
    }

    /// The normal whose gradients best match the posterior's. Its covariance is the geometric mean of the points'
    /// covariance and the inverse of the gradients'. For a normal posterior, that has no sampling error at all.
    pub fn rescaling(&self) -> Option<Rescaling> {
        let factor = self.covariance.clone().cholesky()?.unpack();
        let whitened = factor.transpose() * &self.gradient_covariance * &factor;
        let limit = 100 * self.mean.len();
        let eigen = whitened
            .iter()
            .all(|entry| entry.is_finite())
            .then(|| whitened.try_symmetric_eigen(f64::EPSILON, limit))??;
        let sds = eigen.eigenvalues.map(|value| value.max(0.0).powf(-0.5).min(WIDEST).sqrt());
        let root = &factor * eigen.eigenvectors * DMatrix::from_diagonal(&sds);
        // The mean gradient is 0 but for noise, which it shares with the mean. At a wall it is not 0.
        let noise = root.tr_mul(&self.mean_gradient);
        let is_noise = noise.norm_squared() * self.count < 8.0 * (self.mean.len() as f64 + 4.0);
        let shift = if is_noise { &self.mean - &root * noise } else { self.mean.clone() };
        let log_scales =
            root.tr_mul(&root).symmetric_eigenvalues().map(|variance| 0.5 * variance.ln());
        log_scales.iter().all(|log| log.is_finite()).then_some(Rescaling {
            shift,
            root,
            log_scales,
        })
    }

    /// The standard deviation of the widest direction in these coordinates, less what noise would add.
    pub fn widest(&self, inverse_root: &DMatrix<f64>) -> f64 {
        let variances =
            (inverse_root * &self.covariance * inverse_root.transpose()).symmetric_eigenvalues();
        variances.max().sqrt() / (1.0 + (2.0 * self.mean.len() as f64 / self.count).sqrt())
    }

    /// The mean and the covariance, drawn towards a standard normal's as far as noise explains the difference.
    pub fn shrunk(&self) -> (DVector<f64>, DMatrix<f64>) {
        let width = self.mean.len();
        let identity = DMatrix::identity(width, width);
        let kept = |squares: f64, entries: usize| {
            (1.0 - 1.5 * entries as f64 / self.count / squares).max(0.0)
        };
        let excess = &self.covariance - &identity;
        let covariance = &excess * kept(excess.norm_squared(), width * (width + 1)) + identity;
        (&self.mean * kept(self.mean.norm_squared(), width), covariance)
    }
}
