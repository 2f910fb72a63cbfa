//! Derivatives in a family's parameters.

use super::evaluation::ParameterDerivatives;
use super::handle::Engine;
use crate::backend::results::KINK;
use crate::{Error, ErrorKind, Model, Points, memory};
use nalgebra::DMatrix;
use std::ops::ControlFlow;

impl Engine {
    /// The derivatives of `f` in the named `#[param]` constants, at each of the [`Points`], with `f` and its
    /// gradient. Each parameter takes one more pass over the points, which the hooks see as a job of its own.
    ///
    /// ```
    /// # use envelope_rt::nalgebra::{DMatrix, DVector};
    /// # use envelope_rt::{Data, Engine, Model, Prior, families};
    /// # let prior = Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1))?;
    /// let data = Data::new(DMatrix::repeat(2, 1, 1.0), DVector::from_vec(vec![-2.0, 2.0]));
    /// let model = Model::new(families::GaussianIdentity::new(4.0)?, data, prior)?;
    /// let out = Engine::auto().parameter_derivatives(&model, &["dispersion"], &DMatrix::zeros(1, 1))?;
    /// assert!(out.derivatives()[(0, 0)].abs() < 1e-15); // 4 is the best variance for a mean of 0
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails as [`evaluate`](Self::evaluate) does, and also if the family has no such parameter. It returns
    /// [`ErrorKind::Undefined`] if the parameter reaches an argument that has no derivative, such as
    /// `lchoose`'s `k`, or if a derivative is undefined where `f` is finite.
    pub fn parameter_derivatives<'a>(
        &self,
        model: &Model,
        names: &[&str],
        points: impl Into<Points<'a>>,
    ) -> Result<ParameterDerivatives, Error> {
        let points = points.into();
        self.call_on(model, |engine, model| engine.derivatives_at_points(model, names, points))
    }

    fn derivatives_at_points(
        &self,
        model: &Model,
        names: &[&str],
        points: Points,
    ) -> Result<ParameterDerivatives, Error> {
        names.iter().try_for_each(|name| model.derivative_code(name).map(drop))?;
        let mut evaluation = self.evaluate_points(model, points)?;
        let count = evaluation.values().len();
        let numbers = memory::zeros(count as u64, names.len()).map_err(|needed| {
            Error::new(
                ErrorKind::TooLarge,
                format!("the derivatives at {count} `points` need {needed}"),
            )
            .about("points", None)
        })?;
        let mut derivatives = DMatrix::from_vec(count, names.len(), numbers);
        for (name, mut column) in names.iter().zip(derivatives.column_iter_mut()) {
            let mut report = self.stream(
                &self.ranks.agree(model.derivative_in(name))?,
                points,
                &mut |first, chunk| {
                    column.rows_mut(first as usize, chunk.values().len()).copy_from(chunk.values());
                    ControlFlow::Continue(())
                },
            )?;
            let on_devices = report.on_devices.max(evaluation.report.on_devices);
            if report.backend() != evaluation.report.backend() {
                report.infinite_points = evaluation.report.infinite_points;
                evaluation.report = report;
            }
            evaluation.report.on_devices = on_devices;
            for (row, (derivative, value)) in column.iter_mut().zip(evaluation.values()).enumerate()
            {
                if value.is_infinite() {
                    *derivative = 0.0;
                } else if derivative.is_nan() {
                    let message = format!(
                        "the derivative in `{name}` at row {row} of `points`{KINK}. A parameter may also be at the edge of its range, or at a value that has a branch of its own"
                    );
                    return Err(
                        Error::new(ErrorKind::Undefined, message).about("points", Some(row))
                    );
                }
            }
        }
        Ok(ParameterDerivatives { evaluation, derivatives })
    }
}
