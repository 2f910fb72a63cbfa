//! Many small matrices of one shape, and their copies to and from the host.

use super::array::{Array, require_same_device};
use crate::backend::Real;
use crate::backend::arrays::host_zeros;
use crate::{Engine, Error, ErrorKind};
use nalgebra::DMatrix;

/// With no more rows or columns than this, a kernel's indices fit in 32 bits.
const LONGEST_SIDE: usize = 4096;

/// Matrices of one shape in an [`Array`], one after another and each column by column. It may carry a
/// tangent, which every operation differentiates along.
///
/// ```
/// use envelope_rt::nalgebra::DMatrix;
///
/// let engine = envelope_rt::Engine::auto();
/// let a = engine.batch(&[1.0, 0.0, 4.0].map(|entry| DMatrix::repeat(1, 1, entry)))?;
/// let (inverses, singular) = a.inverse()?.into_parts();
/// assert_eq!((inverses.array().to_vec()?, singular), (vec![1.0, 0.0, 0.25], vec![1]));
/// # Ok::<(), envelope_rt::Error>(())
/// ```
#[derive(Debug)]
pub struct Batch<T: Real = f64> {
    pub(super) entries: Array<T>,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) tangent: Option<Box<Batch<T>>>,
}

impl Engine {
    /// Copies matrices to where this engine runs.
    ///
    /// # Errors
    ///
    /// Returns an error if there are no matrices, their shapes differ, or an entry is not finite. It also
    /// has the errors of [`array`](Self::array) and [`Batch::new`].
    pub fn batch<T: Real>(&self, matrices: &[DMatrix<T>]) -> Result<Batch<T>, Error> {
        let empty = || Error::invalid("matrices", "is empty, so the batch would have no shape");
        let (rows, columns) = matrices.first().ok_or_else(empty)?.shape();
        if let Some(index) = matrices.iter().position(|matrix| matrix.shape() != (rows, columns)) {
            let (other_rows, other_columns) = matrices[index].shape();
            let problem = format!(
                "has a {other_rows} x {other_columns} matrix at index {index}, but the first is {rows} x {columns}"
            );
            return Err(Error::invalid("matrices", problem).about("matrices", Some(index)));
        }
        self.gather("matrices", [matrices.len(), rows, columns], matrices.iter().flatten().copied())
    }

    /// Copies each row of a matrix, such as each of many points, as a column vector.
    ///
    /// # Errors
    ///
    /// Returns an error if an entry is not finite. It also has the errors of [`array`](Self::array) and
    /// [`Batch::new`].
    pub fn batch_of_rows<T: Real>(&self, matrix: &DMatrix<T>) -> Result<Batch<T>, Error> {
        let (count, width) = matrix.shape();
        self.gather(
            "matrix",
            [count, width, 1],
            (0..count).flat_map(|row| (0..width).map(move |k| matrix[(row, k)])),
        )
    }

    fn gather<T: Real>(
        &self,
        name: &str,
        [count, rows, columns]: [usize; 3],
        values: impl Iterator<Item = T>,
    ) -> Result<Batch<T>, Error> {
        let mut entries = host_zeros(count * rows * columns)?;
        entries.iter_mut().zip(values).for_each(|(entry, value)| *entry = value);
        if let Some(place) = entries.iter().position(|entry| !entry.is_finite()) {
            let index = place / (rows * columns);
            let problem = format!("has {} at index {index}, but must be finite", entries[place]);
            return Err(Error::invalid(name, problem).about(name, Some(index)));
        }
        Batch::new(Array::moved(&self.home().0, entries)?, rows, columns)
    }
}

impl<T: Real> Batch<T> {
    /// Reads an array as matrices of this shape, without a copy.
    ///
    /// # Errors
    ///
    /// Returns an error if the rows or the columns are not between 1 and 4,096, if the array does not hold
    /// whole matrices, or if the entries are `f64` and the device has no double precision.
    pub fn new(array: Array<T>, rows: usize, columns: usize) -> Result<Self, Error> {
        for (name, side) in [("rows", rows), ("columns", columns)] {
            if !(1..=LONGEST_SIDE).contains(&side) {
                return Err(Error::invalid(
                    name,
                    format!("is {side}, but a batch's matrices have 1 to {LONGEST_SIDE}"),
                ));
            }
        }
        if !array.len().is_multiple_of(rows * columns) {
            return Err(Error::invalid(
                "array",
                format!(
                    "has {} entries, which do not make whole {rows} x {columns} matrices",
                    array.len()
                ),
            ));
        }
        if T::RUST == "f64" && array.device.info().is_some_and(|info| !info.has_fp64()) {
            let name = array.device.name();
            let message = format!("{name} has no double precision: make the batch of `f32`");
            return Err(Error::new(ErrorKind::Device, message));
        }
        Ok(Batch::plain(array, rows, columns))
    }

    pub(super) fn plain(entries: Array<T>, rows: usize, columns: usize) -> Self {
        Batch { entries, rows, columns, tangent: None }
    }

    /// The number of matrices.
    pub fn count(&self) -> usize {
        self.entries.len() / (self.rows * self.columns)
    }

    /// The numbers of rows and of columns in each matrix.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.columns)
    }

    /// The entries, for a kernel to read.
    pub fn array(&self) -> &Array<T> {
        &self.entries
    }

    /// The entries, for a kernel to change. Any tangent is dropped, since it would no longer hold.
    pub fn array_mut(&mut self) -> &mut Array<T> {
        self.tangent = None;
        &mut self.entries
    }

    /// The entries, without any tangent.
    pub fn into_array(self) -> Array<T> {
        self.entries
    }

    /// Copies the matrices to the host.
    ///
    /// # Errors
    ///
    /// Fails as [`Array::to_vec`] does.
    pub fn to_matrices(&self) -> Result<Vec<DMatrix<T>>, Error> {
        let entries = self.entries.to_vec()?;
        let (rows, columns) = self.shape();
        Ok(entries
            .chunks_exact(rows * columns)
            .map(|own| DMatrix::from_column_slice(rows, columns, own))
            .collect())
    }

    /// Copies each matrix's entries to one row on the host. That undoes [`Engine::batch_of_rows`].
    ///
    /// # Errors
    ///
    /// Fails as [`Array::to_vec`] does.
    pub fn to_rows(&self) -> Result<DMatrix<T>, Error> {
        let entries = self.entries.to_vec()?;
        let size = self.rows * self.columns;
        Ok(DMatrix::from_fn(self.count(), size, |row, k| entries[row * size + k]))
    }

    /// Sets the direction in which each matrix moves, for forward-mode derivatives.
    ///
    /// # Errors
    ///
    /// Returns an error if the tangent differs in count, shape or engine, or has a tangent of its own.
    pub fn with_tangent(self, tangent: Batch<T>) -> Result<Self, Error> {
        require_same_device("tangent", &tangent.entries.device, &self.entries.device)?;
        if (tangent.count(), tangent.shape()) != (self.count(), self.shape()) {
            return Err(Error::invalid(
                "tangent",
                format!("has {}, but the batch has {}", tangent.contents(), self.contents()),
            ));
        }
        if tangent.tangent.is_some() {
            return Err(Error::invalid(
                "tangent",
                "has a tangent itself, but only first derivatives are carried",
            ));
        }
        Ok(Batch { tangent: Some(Box::new(tangent)), ..self })
    }

    /// Its derivative along the tangents of the batches that it was computed from, if any had one.
    pub fn tangent(&self) -> Option<&Batch<T>> {
        self.tangent.as_deref()
    }

    pub(super) fn contents(&self) -> String {
        let noun = if self.count() == 1 { "matrix" } else { "matrices" };
        format!("{} {noun} of {} x {}", self.count(), self.rows, self.columns)
    }
}
