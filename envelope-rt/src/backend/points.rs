//! Where to evaluate: given points, or a grid whose points are never stored.

use crate::error::{are_finite, require_finite};
use crate::{Error, ErrorKind};
use nalgebra::{DMatrix, DVector};

/// Every combination of one value from each axis. The first axis varies fastest.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid {
    pub(crate) axes: Vec<Vec<f64>>,
    count: u64,
}

impl Grid {
    /// The product of one axis per coefficient.
    ///
    /// ```
    /// let grid = envelope_rt::Grid::product(vec![vec![1.0, 2.0], vec![10.0, 20.0, 30.0]])?;
    /// assert_eq!(grid.count(), 6);
    /// assert_eq!(grid.point(3).unwrap().as_slice(), [2.0, 20.0]);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns an error if there is no axis, an axis is empty, a value is not finite, or there are 2^64
    /// points or more.
    pub fn product(axes: Vec<Vec<f64>>) -> Result<Self, Error> {
        if axes.is_empty() {
            return Err(Error::invalid(
                "axes",
                "is empty, but a grid needs one axis per coefficient",
            ));
        }
        for (index, axis) in axes.iter().enumerate() {
            let name = format!("axes[{index}]");
            if axis.is_empty() {
                return Err(Error::invalid(&name, "is empty, but each axis needs a value"));
            }
            require_finite(&name, axis, axis.len())?;
        }
        match axes.iter().try_fold(1_u64, |count, axis| count.checked_mul(axis.len() as u64)) {
            Some(count) => Ok(Grid { axes, count }),
            None => Err(Error::new(ErrorKind::TooLarge, "`axes` make 2^64 points or more")
                .about("axes", None)),
        }
    }

    /// The number of points.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The point that this row of an evaluation belongs to, or `None` past the end.
    pub fn point(&self, index: u64) -> Option<DVector<f64>> {
        let coordinates = self.axes.iter().zip(self.digits(index)).map(|(axis, digit)| axis[digit]);
        (index < self.count).then(|| DVector::from_iterator(self.axes.len(), coordinates))
    }

    /// Each way to divide the axes in two, as long as the first part has under 2^31 points.
    pub(crate) fn splits(&self) -> impl Iterator<Item = Split> {
        (1..self.axes.len()).scan(1, |lows, axes| {
            *lows = self.axes[axes - 1].len().checked_mul(*lows).filter(|&lows| lows < 1 << 31)?;
            Some(Split { axes, lows: *lows, highs: self.count / *lows as u64 })
        })
    }

    /// The position of a point on each axis.
    fn digits(&self, mut index: u64) -> impl Iterator<Item = usize> {
        self.axes.iter().map(move |axis| {
            let digit = index % axis.len() as u64;
            index /= axis.len() as u64;
            digit as usize
        })
    }
}

/// A division of a grid's axes in two. The first `axes` of them make `lows` combinations, and the others
/// make `highs`.
#[derive(Clone, Copy)]
pub(crate) struct Split {
    pub axes: usize,
    pub lows: usize,
    pub highs: u64,
}

/// What an [`Engine`](crate::Engine) takes as points: a `&DMatrix<f64>` with one point per row, a
/// [`&PointBuffer`](crate::PointBuffer), or a `&Grid`.
#[derive(Clone, Copy, Debug)]
pub struct Points<'a>(pub(crate) Source<'a>);

#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    Matrix(Given<'a>),
    Grid(&'a Grid),
}

/// A column-major matrix with one point in each row, whoever owns its memory.
#[derive(Clone, Copy, Debug)]
pub struct Given<'a> {
    pub numbers: &'a [f64],
    pub count: usize,
    pub width: usize,
}

impl<'a> Given<'a> {
    /// Each column's part for `count` points from `first` on.
    pub fn columns(self, first: u64, count: usize) -> impl Iterator<Item = &'a [f64]> {
        (0..self.width).map(move |k| &self.numbers[k * self.count + first as usize..][..count])
    }
}

impl<'a> From<&'a DMatrix<f64>> for Points<'a> {
    fn from(matrix: &'a DMatrix<f64>) -> Self {
        let (count, width) = matrix.shape();
        Points(Source::Matrix(Given { numbers: matrix.as_slice(), count, width }))
    }
}

impl<'a> From<&'a Grid> for Points<'a> {
    fn from(grid: &'a Grid) -> Self {
        Points(Source::Grid(grid))
    }
}

impl Source<'_> {
    pub fn count(self) -> u64 {
        match self {
            Source::Matrix(matrix) => matrix.count as u64,
            Source::Grid(grid) => grid.count,
        }
    }

    pub fn point(self, index: u64) -> Vec<f64> {
        match self {
            Source::Matrix(matrix) => matrix.columns(index, 1).map(|column| column[0]).collect(),
            Source::Grid(grid) => {
                grid.axes.iter().zip(grid.digits(index)).map(|(axis, digit)| axis[digit]).collect()
            }
        }
    }

    /// Checks that the points suit a model of this width.
    pub fn require_width(self, coefficients: usize) -> Result<(), Error> {
        let (width, unit) = match self {
            Source::Matrix(matrix) => (matrix.width, "columns"),
            Source::Grid(grid) => (grid.axes.len(), "axes"),
        };
        if width != coefficients {
            return Err(Error::invalid(
                "points",
                format!("has {width} {unit}, but the model has {coefficients} coefficients"),
            ));
        }
        Ok(())
    }

    pub fn require_finite(self) -> Result<(), Error> {
        let Source::Matrix(matrix) = self else { return Ok(()) };
        require_finite("points", matrix.numbers, matrix.count)
    }

    /// Reads only these points, unless one of them is at fault.
    pub fn require_finite_from(self, first: u64, count: usize) -> Result<(), Error> {
        let Source::Matrix(matrix) = self else { return Ok(()) };
        let is_sound = matrix.columns(first, count).all(are_finite);
        if is_sound { Ok(()) } else { self.require_finite() }
    }
}
