//! Results, and the one place that decides what a NaN from a back end means.

use crate::{Error, ErrorKind, Report};
use nalgebra::{DMatrix, DVector};

/// The most numbers in one result: 32 GiB of them.
const MOST_NUMBERS: u64 = 1 << 32;

/// `f` and its gradient at each point.
#[derive(Clone, Debug)]
pub struct Evaluation {
    values: DVector<f64>,
    gradients: DMatrix<f64>,
    report: Report,
}

impl Evaluation {
    /// `f` at each point: never NaN or `-inf`, and `+inf` where it overflows, where eta is outside the link's
    /// domain, or where the likelihood is undefined.
    pub fn values(&self) -> &DVector<f64> {
        &self.values
    }

    /// One gradient per row. It is 0 wherever the value is infinite.
    pub fn gradients(&self) -> &DMatrix<f64> {
        &self.gradients
    }

    /// What ran, and why.
    pub fn report(&self) -> &Report {
        &self.report
    }
}

/// The second derivatives of `f` at each point.
#[derive(Clone, Debug)]
pub struct Hessians {
    first_order: Evaluation,
    /// The lower triangles, row by row, as a column-major matrix with one triangle per row.
    triangles: Vec<f64>,
}

impl Hessians {
    pub(crate) fn new(first_order: Evaluation, mut triangles: Vec<f64>) -> Result<Self, Error> {
        settle(first_order.values.as_slice(), &mut triangles, "Hessian")?;
        Ok(Hessians { first_order, triangles })
    }

    /// The Hessian at this point. It is 0 wherever the value is infinite.
    ///
    /// # Panics
    ///
    /// If there is no such point, as indexing a slice does.
    pub fn matrix(&self, point: usize) -> DMatrix<f64> {
        let (count, l2) = self.first_order.gradients.shape();
        assert!(point < count, "there is no point {point} among {count}");
        DMatrix::from_fn(l2, l2, |i, j| {
            self.triangles[(triangle(i.max(j)) + i.min(j)) * count + point]
        })
    }

    /// `f` at each point, as in [`Evaluation::values`].
    pub fn values(&self) -> &DVector<f64> {
        self.first_order.values()
    }

    /// The gradients, as in [`Evaluation::gradients`].
    pub fn gradients(&self) -> &DMatrix<f64> {
        self.first_order.gradients()
    }

    /// What ran, and why.
    pub fn report(&self) -> &Report {
        self.first_order.report()
    }
}

/// The entries in a triangle of this width.
pub(crate) fn triangle(width: usize) -> usize {
    width * (width + 1) / 2
}

/// What a back end fills: a column-major matrix of gradients, and the values.
pub(crate) struct Output {
    pub values: Vec<f64>,
    pub gradients: Vec<f64>,
    l2: usize,
}

impl Output {
    pub fn new(count: u64, l2: usize) -> Result<Self, Error> {
        Ok(Output { gradients: zeros(count, l2)?, values: zeros(count, 1)?, l2 })
    }

    pub fn finish(self, mut report: Report) -> Result<Evaluation, Error> {
        let Output { mut values, mut gradients, l2 } = self;
        values.iter_mut().filter(|value| value.is_nan()).for_each(|value| *value = f64::INFINITY);
        if let Some(point) = values.iter().position(|&value| value == f64::NEG_INFINITY) {
            let message = format!(
                "f is -inf at row {point} of `points`: the likelihood has a pole there, or divides by \
                 a probability that has rounded to 0"
            );
            return Err(Error::new(ErrorKind::Undefined, message).about("points", Some(point)));
        }
        report.points = values.len();
        report.infinite_points = settle(&values, &mut gradients, "gradient")?;
        let gradients = DMatrix::from_vec(values.len(), l2, gradients);
        Ok(Evaluation { values: DVector::from_vec(values), gradients, report })
    }
}

/// Room for `width` numbers per point, or an error where plain allocation would abort.
pub(crate) fn zeros(count: u64, width: usize) -> Result<Vec<f64>, Error> {
    let numbers = count.checked_mul(width as u64).filter(|&numbers| numbers <= MOST_NUMBERS);
    let length = numbers.and_then(|numbers| usize::try_from(numbers).ok());
    match length.filter(|&length| Vec::<f64>::new().try_reserve_exact(length).is_ok()) {
        // Asked for again as zeros, which the system hands over without touching them.
        Some(length) => Ok(vec![0.0; length]),
        None => {
            let gib = count as f64 * width as f64 * 8.0 / f64::from(1 << 30);
            let message = format!(
                "the result for {count} `points` needs {gib:.1} GiB, more than is available or than \
                 the limit of 32 GiB: evaluate them in parts"
            );
            Err(Error::new(ErrorKind::TooLarge, message).about("points", None))
        }
    }
}

/// Clears the derivatives at infinite values, refuses a NaN elsewhere, and counts the former.
fn settle(values: &[f64], derivatives: &mut [f64], what: &str) -> Result<usize, Error> {
    let infinite: Vec<usize> =
        (0..values.len()).filter(|&point| values[point].is_infinite()).collect();
    for column in derivatives.chunks_exact_mut(values.len().max(1)) {
        infinite.iter().for_each(|&point| column[point] = 0.0);
        if let Some(point) = column.iter().position(|entry| entry.is_nan()) {
            let message = format!(
                "the {what} at row {point} of `points` is undefined, though f is finite there: the \
                 likelihood is not differentiable, or its derivative is 0 times an overflow"
            );
            return Err(Error::new(ErrorKind::Undefined, message).about("points", Some(point)));
        }
    }
    Ok(infinite.len())
}
