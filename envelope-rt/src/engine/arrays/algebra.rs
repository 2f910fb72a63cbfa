//! Matrix algebra on batches, with tangents.

use super::array::{Array, require_same_device};
use super::batch::Batch;
use crate::backend::Real;
use crate::{Error, ErrorKind};

/// On a device, one work group takes a matrix, with one work item for each row.
const LARGEST_INVERSE: usize = 128;

/// The result of [`Batch::solve`] or [`Batch::inverse`], with the indices of the singular matrices.
#[derive(Debug)]
#[must_use]
pub struct Solved<T: Real = f64> {
    batch: Batch<T>,
    singular: Vec<usize>,
}

impl<T: Real> Solved<T> {
    /// `is_singular` has one flag for each result, or a single flag for all of them.
    fn new(mut batch: Batch<T>, is_singular: &[u8]) -> Result<Self, Error> {
        let flags: Vec<u8> = is_singular.iter().copied().cycle().take(batch.count()).collect();
        let singular: Vec<usize> = (0..flags.len()).filter(|&index| flags[index] != 0).collect();
        // An inverse of 0 does not cancel entries that are not finite.
        if !singular.is_empty() {
            batch.clear(&flags)?;
        }
        Ok(Solved { batch, singular })
    }

    /// Returns the results, and the indices of the singular matrices in rising order. The results and
    /// tangents at those indices are 0.
    pub fn into_parts(self) -> (Batch<T>, Vec<usize>) {
        (self.batch, self.singular)
    }

    /// The results, if no matrix is singular.
    ///
    /// # Errors
    ///
    /// Returns [`ErrorKind::Undefined`] if a matrix is singular. The error's [`row`](Error::row) is the
    /// index of the first one.
    pub fn into_result(self) -> Result<Batch<T>, Error> {
        let Some(&first) = self.singular.first() else { return Ok(self.batch) };
        let message = format!(
            "the batch's matrix at index {first} is singular or not finite ({} in all)",
            self.singular.len()
        );
        Err(Error::new(ErrorKind::Undefined, message).about("batch", Some(first)))
    }
}

/// Where an operation takes two batches, they have as many matrices, or one has a single matrix that serves
/// for all. An operation fails if the shapes or counts disagree, the batches belong to different engines,
/// the result does not fit, or the device fails.
impl<T: Real> Batch<T> {
    /// Each matrix times its partner in `other`.
    pub fn product(&self, other: &Self) -> Result<Self, Error> {
        let count =
            self.pair(other, self.columns == other.rows, "as many rows as the batch has columns")?;
        let mut product = self.multiply(other, T::one(), None, count)?;
        let mut tangent =
            self.tangent().map(|moved| moved.multiply(other, T::one(), None, count)).transpose()?;
        if let Some(moved) = other.tangent() {
            tangent = Some(self.multiply(moved, T::one(), tangent.as_ref(), count)?);
        }
        product.tangent = tangent.map(Box::new);
        Ok(product)
    }

    /// Each matrix plus `scale` times its partner in `other`.
    pub fn add_scaled(&self, scale: T, other: &Self) -> Result<Self, Error> {
        let count = self.pair(other, self.shape() == other.shape(), "the same shape")?;
        if !scale.is_finite() {
            return Err(Error::invalid("scale", format!("is {scale}, but must be finite")));
        }
        let mut sum = self.sum(scale, other, count)?;
        if self.tangent.is_some() || other.tangent.is_some() {
            let still = self.zero()?;
            let [a, b] = [self, other].map(|batch| batch.tangent().unwrap_or(&still));
            sum.tangent = Some(Box::new(a.sum(scale, b, count)?));
        }
        Ok(sum)
    }

    /// Each matrix, transposed.
    pub fn transpose(&self) -> Result<Self, Error> {
        let tangent = self.tangent().map(Self::flip).transpose()?.map(Box::new);
        Ok(Batch { tangent, ..self.flip()? })
    }

    /// The inverse of each square matrix of up to 128 rows, by Gauss-Jordan elimination with scaled partial
    /// pivoting.
    ///
    /// A matrix counts as singular if an entry is not finite, or if moving its entries by 16 units in the
    /// last place could make its determinant 0, to first order.
    pub fn inverse(&self) -> Result<Solved<T>, Error> {
        self.require_invertible_shape()?;
        let (mut batch, is_singular) = self.invert()?;
        let count = self.count();
        if let Some(moved) = self.tangent() {
            let half = batch.multiply(moved, T::one(), None, count)?;
            batch.tangent = Some(Box::new(half.multiply(&batch, -T::one(), None, count)?));
        }
        Solved::new(batch, &is_singular)
    }

    /// The `x` for which each matrix times `x` is its partner in `other`, from the [`inverse`](Self::inverse)
    /// and one step of iterative refinement.
    pub fn solve(&self, other: &Self) -> Result<Solved<T>, Error> {
        self.require_invertible_shape()?;
        let count = self.pair(other, self.rows == other.rows, "as many rows")?;
        let (inverse, is_singular) = self.invert()?;
        let solve = |right: &Self| {
            let rough = inverse.multiply(right, T::one(), None, count)?;
            let residual = self.multiply(&rough, -T::one(), Some(right), count)?;
            inverse.multiply(&residual, T::one(), Some(&rough), count)
        };
        let mut batch = solve(other)?;
        let rest = self
            .tangent()
            .map(|moved| moved.multiply(&batch, -T::one(), other.tangent(), count))
            .transpose()?;
        batch.tangent = rest.as_ref().or(other.tangent()).map(solve).transpose()?.map(Box::new);
        Solved::new(batch, &is_singular)
    }

    /// Checks that the two batches are compatible, and returns the number of results.
    fn pair(&self, other: &Self, shapes_agree: bool, shape: &str) -> Result<usize, Error> {
        require_same_device("other", &other.entries.device, &self.entries.device)?;
        let need = match (self.count(), other.count()) {
            _ if !shapes_agree => shape,
            (1, count) | (count, 1) => return Ok(count),
            (count, others) if count == others => return Ok(count),
            _ => "as many matrices, or one",
        };
        Err(Error::invalid(
            "other",
            format!(
                "has {} and the batch has {}, but it needs {need}",
                other.contents(),
                self.contents()
            ),
        ))
    }

    fn require_invertible_shape(&self) -> Result<(), Error> {
        let (kind, need) = match self.shape() {
            (rows, columns) if rows != columns => {
                (ErrorKind::InvalidInput, "square ones".to_owned())
            }
            (rows, _) if rows > LARGEST_INVERSE => {
                (ErrorKind::TooLarge, format!("those of up to {LARGEST_INVERSE} rows"))
            }
            _ => return Ok(()),
        };
        Err(Error::new(
            kind,
            format!("the batch has {}, but only {need} are inverted", self.contents()),
        )
        .about("batch", None))
    }

    /// One matrix of zeros in this shape.
    fn zero(&self) -> Result<Self, Error> {
        Ok(Batch::plain(
            Array::zeros(&self.entries.device, self.rows * self.columns)?,
            self.rows,
            self.columns,
        ))
    }
}
