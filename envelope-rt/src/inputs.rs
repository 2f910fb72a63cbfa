//! Slices and ndarray's arrays, as the matrices and vectors that the API takes.

use crate::Error;
use nalgebra::{DMatrix, DVector};

/// Copies numbers into a vector: from a slice, an array or a `Vec`, and with the feature `ndarray` from
/// any of its arrays or views of one dimension.
///
/// ```
/// use envelope_rt::{Data, ToMatrix, ToVector};
///
/// let x = [[1.0, -0.5], [1.0, 0.0], [1.0, 2.0]].to_matrix()?;
/// assert_eq!(x, [1.0, -0.5, 1.0, 0.0, 1.0, 2.0].to_matrix_of_width(2)?);
/// let data = Data::new(x, [0.0, 1.0, 4.0].to_vector());
/// # Ok::<(), envelope_rt::Error>(())
/// ```
pub trait ToVector {
    /// The numbers, in order.
    fn to_vector(&self) -> DVector<f64>;

    /// The matrix whose rows, of this many columns each, the numbers list one after another.
    ///
    /// # Errors
    ///
    /// Returns an error if the numbers do not make whole rows.
    fn to_matrix_of_width(&self, columns: usize) -> Result<DMatrix<f64>, Error> {
        let numbers = self.to_vector();
        if columns == 0 || !numbers.len().is_multiple_of(columns) {
            return Err(Error::invalid(
                "columns",
                format!("is {columns}, but {} numbers make no whole rows of that", numbers.len()),
            ));
        }
        Ok(DMatrix::from_row_slice(numbers.len() / columns, columns, numbers.as_slice()))
    }
}

/// Copies numbers into a matrix: from a slice, an array or a `Vec` of rows, and with the feature `ndarray`
/// from any of its arrays or views of two dimensions, whatever their layout.
pub trait ToMatrix {
    /// The matrix with these rows.
    ///
    /// # Errors
    ///
    /// Returns an error if the rows differ in length.
    fn to_matrix(&self) -> Result<DMatrix<f64>, Error>;
}

impl ToVector for [f64] {
    fn to_vector(&self) -> DVector<f64> {
        DVector::from_column_slice(self)
    }
}

impl<Row: AsRef<[f64]>> ToMatrix for [Row] {
    fn to_matrix(&self) -> Result<DMatrix<f64>, Error> {
        let rows: Vec<&[f64]> = self.iter().map(Row::as_ref).collect();
        let width = rows.first().map_or(0, |row| row.len());
        match rows.iter().position(|row| row.len() != width) {
            Some(row) => {
                let problem =
                    format!("has length {}, but the first row has {width}", rows[row].len());
                Err(Error::invalid_row("matrix", row, problem))
            }
            None => Ok(DMatrix::from_fn(rows.len(), width, |row, column| rows[row][column])),
        }
    }
}

#[cfg(feature = "ndarray")]
impl ToVector for ndarray::ArrayRef1<f64> {
    fn to_vector(&self) -> DVector<f64> {
        self.to_vec().into()
    }
}

#[cfg(feature = "ndarray")]
impl ToMatrix for ndarray::ArrayRef2<f64> {
    fn to_matrix(&self) -> Result<DMatrix<f64>, Error> {
        Ok(DMatrix::from_fn(self.nrows(), self.ncols(), |row, column| self[(row, column)]))
    }
}
