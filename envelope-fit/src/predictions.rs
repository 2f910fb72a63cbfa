//! Predictions, checks and cross-validation for a formula's model.

use crate::error::{Error, Result};
use crate::{NewRows, Regression, Remark, Sheet};
use envelope_rt::{Engine, Loo, Prediction, Predictive, PredictiveCheck, Sample};

/// The `draws` of these methods are those of the [centred model](Regression::centred_model), as the sampler gives them.
///
/// ```
/// use envelope_fit::{Regression, SheetReader, Specification};
/// use envelope_rt::{Engine, Sampler, families::PoissonLog};
///
/// let read = |text: &str| SheetReader::new().read("visits.csv", text.as_bytes());
/// let sheet = read("visits,ward\n98,a\n102,a\n390,b\n410,b\n")?;
/// let regression = Regression::new(sheet, &Specification::new("visits ~ ward")?, PoissonLog, &mut Vec::new())?;
/// let new = regression.new_rows(read("ward\nb\nNA\n")?, &mut Vec::new())?;
///
/// let engine = Engine::cpu();
/// let posterior = Sampler::new(2000).seed(1).run(&engine, regression.centred_model())?;
/// let predictions = regression.predict(&engine, &posterior, &new, 1)?;
/// assert!((predictions[0].as_ref().unwrap().mean.unwrap().mean - 400.0).abs() < 2.0);
/// assert!(predictions[1].is_none());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Regression {
    /// Evaluates the formula's right side in another sheet. Levels, `scale()`, `poly()` and `ns()` keep the meaning
    /// that they have in the model, and the subset does not apply.
    ///
    /// # Errors
    ///
    /// If the sheet is malformed, lacks a column, has a level that the model lacks, or makes a term undefined.
    pub fn new_rows(&self, sheet: Sheet, remarks: &mut Vec<Remark>) -> Result<NewRows> {
        self.recipe.new_rows(sheet, &self.priors.centrings, remarks)
    }

    /// Predicts each of the rows, with `None` for one that has a missing value. A quasi-likelihood gives no interval
    /// for a new observation.
    ///
    /// # Errors
    ///
    /// As [`Predictive::at`] and [`Predictive::predictions`].
    pub fn predict<'a>(
        &self,
        engine: &Engine,
        draws: impl Into<Sample<'a>>,
        rows: &NewRows,
        seed: u64,
    ) -> Result<Vec<Option<Prediction>>> {
        let predictive =
            Predictive::new(self.centred_model(), draws, seed)?.at(rows.centred_data().clone())?;
        let mut found = rows.complete.iter().zip(predictive.predictions(engine)?).peekable();
        let of_line = |line| {
            let (_, mut prediction) = found.next_if(|(own, _)| *own == line)?;
            prediction.interval.take_if(|_| self.is_quasi());
            Some(prediction)
        };
        Ok(rows.lines().iter().map(of_line).collect())
    }

    /// Compares replicated responses with the real ones. [`lines`](Self::lines) locates the residuals' rows.
    ///
    /// # Errors
    ///
    /// For a quasi-likelihood, and as [`Predictive::check`].
    pub fn check<'a>(
        &self,
        engine: &Engine,
        draws: impl Into<Sample<'a>>,
        seed: u64,
    ) -> Result<PredictiveCheck> {
        self.require_likelihood()?;
        let mut predictive = Predictive::new(self.centred_model(), draws, seed)?;
        if let Some(frequencies) = &self.recipe.frequencies {
            predictive = predictive.frequencies(frequencies.clone())?;
        }
        Ok(predictive.check(engine)?)
    }

    /// Cross-validates the model. Two results can be compared if their models have the same
    /// [`response_digest`](Self::response_digest).
    ///
    /// # Errors
    ///
    /// For a quasi-likelihood, and as [`Engine::loo`].
    pub fn loo<'a>(&self, engine: &Engine, draws: impl Into<Sample<'a>>) -> Result<Loo> {
        self.require_likelihood()?;
        Ok(match &self.recipe.frequencies {
            Some(frequencies) => {
                engine.loo_with_frequencies(self.centred_model(), draws, frequencies)?
            }
            None => engine.loo(self.centred_model(), draws)?,
        })
    }

    /// Returns a hash of which rows the model uses, and of their responses, censoring, frequencies and trials.
    pub fn response_digest(&self) -> u64 {
        self.recipe.digest
    }

    fn is_quasi(&self) -> bool {
        self.pearson().is_some_and(|pearson| pearson.scales_likelihood)
    }

    fn require_likelihood(&self) -> Result<()> {
        match self.is_quasi() {
            true => Err(Error::usage(
                "a quasi-likelihood is no distribution of the data, so it has no check and no cross-validation",
            )),
            false => Ok(()),
        }
    }
}
