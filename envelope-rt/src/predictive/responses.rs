//! The distribution of a row's response under each draw.

use super::sample::{DISPERSION, Sample};
use crate::error::require_finite;
use crate::family::{Definition, Generator, ParameterLink, Response};
use crate::model::{LEVEL, WEIGHTS, Y};
use crate::{Data, Error, ErrorKind, Model};
use nalgebra::{DMatrix, DVector};
use std::fmt;
use std::ops::Range;

/// The chances of a response's levels must sum to 1 within this.
const TOTAL_TOLERANCE: f64 = 1e-6;
/// Larger log odds are a certainty, and might overflow in an author's function.
const LARGEST_LOG_ODDS: f64 = 700.0;

/// The posterior predictive distribution of some rows: the model's own, or [new ones](Self::at).
///
/// It needs the options `mean` and `generate` of the [`family`](macro@crate::family). A response with levels needs
/// neither. The work runs on the CPU's threads, and the result depends only on the draws and the seed.
///
/// ```
/// use envelope_rt::nalgebra::DMatrix;
/// use envelope_rt::{Data, Engine, Model, Predictive, Prior, Sampler, ToMatrix, ToVector, families};
///
/// let data = Data::new(DMatrix::repeat(4, 1, 1.0), [96.0, 110.0, 91.0, 103.0].to_vector());
/// let prior = Prior::normal([0.0].to_vector(), [[0.01]].to_matrix()?)?;
/// let model = Model::new(families::PoissonLog, data, prior)?;
/// let engine = Engine::cpu();
/// let posterior = Sampler::new(4000).seed(1).run(&engine, &model)?;
///
/// // With twice the exposure, a count of about 200 is expected.
/// let new = Data::unobserved([[1.0]].to_matrix()?).offset([2.0_f64.ln()].to_vector());
/// let predicted = Predictive::new(&model, &posterior, 1)?.at(new)?.predictions(&engine)?;
/// assert!((predicted[0].mean.unwrap().mean - 200.0).abs() < 1.0);
/// # Ok::<(), envelope_rt::Error>(())
/// ```
pub struct Predictive<'a> {
    pub(super) family: &'static Definition,
    pub(super) sample: Sample<'a>,
    pub(super) seed: u64,
    pub(super) data: Data,
    /// How many identical observations each row stands for.
    pub(super) frequencies: DVector<f64>,
    /// The response's values, if it has levels.
    pub(super) levels: Vec<f64>,
    /// Whether its rows are only this rank's part of a model's.
    pub(super) is_part: bool,
    params: Vec<f64>,
    free: Vec<FreeParameter>,
}

struct FreeParameter {
    position: usize,
    link: ParameterLink,
    coefficients: Range<usize>,
}

impl<'a> Predictive<'a> {
    /// The distribution for the model's own rows.
    ///
    /// # Errors
    ///
    /// Returns an error if the draws have the wrong width or are not finite.
    pub fn new(model: &Model, draws: impl Into<Sample<'a>>, seed: u64) -> Result<Self, Error> {
        let sample = draws.into();
        sample.check(model)?;
        let family = model.family;
        let data = model.data();
        let levels = if family.response == Response::Number { Vec::new() } else { data.levels() };
        let mut free = Vec::new();
        let mut end = model.coefficients;
        for (position, param) in family.params.iter().enumerate().rev() {
            let Some(design) = named(&data.predictors, param.name) else { continue };
            let coefficients = end - design.ncols()..end;
            end = coefficients.start;
            free.push(FreeParameter { position, link: family.link_of(param.name)?, coefficients });
        }
        let frequencies = frequencies(family, &data.weights);
        Ok(Predictive {
            family,
            sample,
            seed,
            data,
            frequencies,
            levels,
            is_part: model.is_split(),
            params: model.params.clone(),
            free,
        })
    }

    /// The distribution for other rows, such as those of [`Data::unobserved`]. They need a design for each free
    /// parameter, and the further columns that the family [predicts from](crate::FamilyInfo::predicts_from).
    ///
    /// # Errors
    ///
    /// Returns an error if a design or a column is missing, has the wrong shape, or has a value that it may not have,
    /// and if a design is for a parameter that the model does not free.
    pub fn at(self, data: Data) -> Result<Self, Error> {
        let rows = data.x.nrows();
        let check = |name: &str, values: Option<(&[f64], usize)>, width: usize| match values {
            Some((values, height)) if height == rows && values.len() == rows * width => {
                require_finite(name, values, rows)
            }
            Some(_) => Err(Error::invalid(
                name,
                format!("must be {rows} x {width} for these rows and this model"),
            )),
            None => {
                Err(Error::invalid(name, "is missing from the new rows, and a prediction needs it"))
            }
        };
        check("x", Some((data.x.as_slice(), rows)), self.data.x.ncols())?;
        for (name, values) in [("offset", &data.offset), ("weights", &data.weights)] {
            check(name, Some((values.as_slice(), values.len())), 1)?;
        }
        if let Some(row) = data.weights.iter().position(|&weight| weight < 0.0) {
            return Err(Error::invalid_row("weights", row, "must not be negative"));
        }
        if data.y.len() != rows {
            return Err(Error::invalid(
                "y",
                format!("has {} rows, but `x` has {rows}", data.y.len()),
            ));
        }
        if let Some((name, _)) =
            data.predictors.iter().find(|(name, _)| named(&self.data.predictors, name).is_none())
        {
            return Err(Error::invalid(
                name,
                "has a predictor in the new rows, but none in the model",
            ));
        }
        for (name, own) in &self.data.predictors {
            check(
                name,
                named(&data.predictors, name).map(|z| (z.as_slice(), z.nrows())),
                own.ncols(),
            )?;
        }
        for (index, column) in
            self.family.observed.iter().enumerate().skip(self.family.first_further())
        {
            let values = named(&data.columns, column.name).map(|own| (own.as_slice(), own.len()));
            if values.is_some() || self.family.outcome.reads.contains(&index) {
                check(column.name, values, 1)?;
            }
        }
        let new = Predictive {
            frequencies: frequencies(self.family, &data.weights),
            data,
            is_part: false,
            ..self
        };
        new.check_conditions().map(|()| new)
    }

    /// Says how many identical observations each row stands for. A family that takes `wt` then gets the row's weight
    /// over this. That suits a binomial response of 0 or 1 whose weights count people, and not trials.
    ///
    /// # Errors
    ///
    /// Returns an error unless there is a number for each row, which is positive wherever the row has any weight.
    pub fn frequencies(self, frequencies: DVector<f64>) -> Result<Self, Error> {
        check_frequencies(&frequencies, &self.data.weights)?;
        Ok(Predictive { frequencies, ..self })
    }

    pub(super) fn rows(&self) -> usize {
        self.data.x.nrows()
    }

    /// Tests the conditions on the columns that a prediction reads, unless they involve other columns.
    fn check_conditions(&self) -> Result<(), Error> {
        let Definition { observed, outcome, .. } = self.family;
        for &index in outcome.reads.iter().filter(|&&index| index >= self.family.first_further()) {
            let column = &observed[index];
            let is_unread = |word: &str| {
                observed
                    .iter()
                    .position(|other| other.name == word)
                    .is_some_and(|k| !outcome.reads.contains(&k))
            };
            if column.condition.split(|c: char| !c.is_alphanumeric() && c != '_').any(is_unread) {
                continue;
            }
            for row in 0..self.rows() {
                let values = self.observed(row);
                if !(column.holds)(&self.params, &values) {
                    return Err(Error::invalid_row(
                        column.name,
                        row,
                        self.family.breach(column, values[index]),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Refuses rows whose responses are unknown, or impossible in this model.
    pub(super) fn check_responses(&self) -> Result<(), Error> {
        let column = &self.family.observed[Y];
        for (row, &y) in self.data.y.iter().enumerate() {
            let problem = if !y.is_finite() {
                format!("is {y}, but a check needs rows with observed responses")
            } else if self.data.weights[row] == 0.0 {
                // The levels are those of the rows that have weight.
                continue;
            } else if !self.levels.is_empty() && !self.levels.contains(&y) {
                format!("is {y:?}, which is not a level of the model")
            } else if self.levels.is_empty() && !(column.holds)(&self.params, &self.observed(row)) {
                self.family.breach(column, y)
            } else {
                continue;
            };
            return Err(Error::invalid_row("y", row, problem));
        }
        Ok(())
    }

    /// The values of one observation of this row, as the declaration takes them.
    fn observed(&self, row: usize) -> Vec<f64> {
        let column = |name| named(&self.data.columns, name).map_or(f64::NAN, |values| values[row]);
        let mut values = Vec::from_iter(self.family.observed.iter().map(|own| column(own.name)));
        let weight = self.data.weights[row];
        values[Y] = self.data.y[row];
        values[WEIGHTS] = if weight > 0.0 { weight / self.frequencies[row] } else { 1.0 };
        values
    }

    /// One row's responses under these points, which are every `stride`-th draw.
    pub(super) fn of_row<'b>(
        &'b self,
        row: usize,
        points: &'b DMatrix<f64>,
        stride: usize,
    ) -> RowResponses<'b> {
        let product = |design: &DMatrix<f64>, first: usize| {
            points.columns(first, design.ncols()) * design.row(row).transpose()
        };
        let x = &self.data.x;
        let count =
            if self.family.response == Response::Categorical { self.levels.len() - 1 } else { 1 };
        let etas =
            (0..count).map(|level| product(x, level * x.ncols()).add_scalar(self.data.offset[row]));
        let of_free = self.free.iter().filter_map(|own| {
            let design = named(&self.data.predictors, self.family.params[own.position].name)?;
            Some((
                own.position,
                product(design, own.coefficients.start).map(|predictor| own.link.value(predictor)),
            ))
        });
        let of_dispersion = self.sample.dispersions.zip(self.family.position(DISPERSION).ok()).map(
            |(all, position)| {
                (position, DVector::from_fn(points.nrows(), |draw, _| all[draw * stride]))
            },
        );
        RowResponses {
            predictive: self,
            points,
            etas: etas.collect(),
            drawn: of_free.chain(of_dispersion).collect(),
            params: self.params.clone(),
            observed: self.observed(row),
            eta: 0.0,
            chances: vec![0.0; self.levels.len()],
            random: Generator::of_row(self.seed, row),
        }
    }

    /// Refuses a family whose declaration lacks this option.
    pub(super) fn require(&self, is_declared: bool, example: &str) -> Result<(), Error> {
        if is_declared {
            return Ok(());
        }
        let name = self.family.facts.name;
        let problem =
            format!("{name} lacks an option that this needs, as in `#[family(.., {example})]`");
        Err(Error::invalid("family", problem))
    }
}

impl fmt::Debug for Predictive<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Predictive")
            .field("rows", &self.rows())
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

fn named<'a, T>(list: &'a [(String, T)], name: &str) -> Option<&'a T> {
    list.iter().find(|(known, _)| known == name).map(|(_, value)| value)
}

pub(super) fn frequencies(family: &Definition, weights: &DVector<f64>) -> DVector<f64> {
    weights.map(|weight| if family.outcome.takes_weight { 1.0 } else { weight })
}

pub(super) fn check_frequencies(
    frequencies: &DVector<f64>,
    weights: &DVector<f64>,
) -> Result<(), Error> {
    let suits = |(own, weight): (&f64, &f64)| own.is_finite() && (*own > 0.0 || *weight == 0.0);
    if frequencies.len() == weights.len() && frequencies.iter().zip(weights).all(suits) {
        return Ok(());
    }
    Err(Error::invalid("frequencies", format!("must be {} positive numbers", weights.len())))
}

/// One row's response, at the draw that [`go_to`](Self::go_to) has chosen.
pub struct RowResponses<'a> {
    predictive: &'a Predictive<'a>,
    points: &'a DMatrix<f64>,
    /// The linear predictor at each draw. A categorical row has one for each level but the first.
    pub etas: Vec<DVector<f64>>,
    /// The position and the draws of each parameter that is not fixed.
    drawn: Vec<(usize, DVector<f64>)>,
    params: Vec<f64>,
    observed: Vec<f64>,
    eta: f64,
    /// The chance of each level, if the response has levels.
    pub chances: Vec<f64>,
    pub random: Generator,
}

impl RowResponses<'_> {
    pub fn go_to(&mut self, draw: usize) -> Result<(), Error> {
        self.drawn.iter().for_each(|(position, values)| self.params[*position] = values[draw]);
        self.eta = self.etas[0][draw];
        if self.chances.is_empty() { Ok(()) } else { self.find_chances(draw) }
    }

    /// A level's chance is the likelihood of a row that has it.
    fn find_chances(&mut self, draw: usize) -> Result<(), Error> {
        let Predictive { family, levels, data, .. } = self.predictive;
        let cut = |index: usize| self.points[(draw, data.x.ncols() + index)];
        let last = levels.len() - 1;
        if family.response == Response::Ordinal
            && (1..last).any(|index| cut(index) < cut(index - 1))
        {
            self.chances.fill(f64::NAN);
            return Ok(());
        }
        if family.response == Response::Categorical {
            let etas = || [0.0].into_iter().chain(self.etas.iter().map(|etas| etas[draw]));
            let top = etas().fold(0.0, f64::max);
            self.chances.iter_mut().zip(etas()).for_each(|(power, eta)| *power = (eta - top).exp());
        }
        let powers: f64 = self.chances.iter().sum();
        for (level, chance) in self.chances.iter_mut().enumerate() {
            let predictors = match family.response {
                Response::Categorical => [
                    (*chance / (powers - *chance)).ln().clamp(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS),
                    0.0,
                ],
                _ if level == 0 || level == last => [cut(level.min(last - 1)) - self.eta, 0.0],
                _ => [cut(level) - self.eta, cut(level) - cut(level - 1)],
            };
            self.observed[..LEVEL + 2].copy_from_slice(&[
                levels[level],
                1.0,
                (level + 1) as f64,
                levels.len() as f64,
            ]);
            *chance = (family.declared)(&self.params, &self.observed, &predictors).exp();
        }
        let total: f64 = self.chances.iter().sum();
        if (total - 1.0).abs() > TOTAL_TOLERANCE {
            let message = format!(
                "the family {} gives its levels chances that sum to {total}, not 1",
                family.facts.name
            );
            return Err(Error::new(ErrorKind::FaultyFamily, message));
        }
        Ok(())
    }

    /// The inverse link of eta.
    pub fn mu(&self) -> f64 {
        (self.predictive.family.inverse_link)(self.eta)
    }

    pub fn mean(&self) -> f64 {
        let Predictive { family, levels, .. } = self.predictive;
        match family.outcome.mean {
            Some(mean) => mean(&self.params, &self.observed, &[self.eta]),
            None => self.chances.iter().zip(levels).map(|(chance, level)| chance * level).sum(),
        }
    }

    pub fn generate(&mut self) -> f64 {
        let Predictive { family, levels, .. } = self.predictive;
        if let Some(generate) = family.outcome.generate {
            return generate(&self.params, &self.observed, &[self.eta], &mut self.random);
        }
        let mut left = self.random.uniform() * self.chances.iter().sum::<f64>();
        let level = self.chances.iter().position(|chance| {
            left -= chance;
            left <= 0.0
        });
        level.map_or(f64::NAN, |level| levels[level])
    }

    /// Where the real response is known to lie.
    pub fn interval(&self, y: f64) -> [f64; 2] {
        let interval = self.predictive.family.outcome.interval;
        interval.map_or([y; 2], |interval| interval(&self.params, &self.observed, &[self.eta]))
    }
}
