//! Turns one row into models with one coefficient, each of which moves the row's predictors along a line.

use super::rounding::rounding_error;
use crate::family::{Definition, Response};
use crate::model::{Joint, Observed};
use crate::{Data, Error, Model, Prior};
use nalgebra::{DMatrix, DVector};

/// While other predictors move, eta rests at the first of these. An ordinal row's gap rests at the second.
const RESTS: [f64; 2] = [0.813, 2.53];
/// A parameter's predictor moves this much more slowly than eta, so that it stays near its given value.
const PARAMETER_RATE: f64 = 0.31;

pub struct PredictorLine {
    /// Each predictor is its origin plus its rate times the coefficient.
    origins: Vec<f64>,
    rates: Vec<f64>,
    /// For each free parameter, its position in the declaration and its predictor.
    free: Vec<(usize, usize)>,
    pub moves_a_parameter: bool,
    /// What moves, as the end of a sentence. It is empty if the row has eta alone.
    pub description: String,
}

impl PredictorLine {
    /// One line along each predictor that can move, and one along each pair.
    pub fn through(
        family: &'static Definition,
        params: &[f64],
        data: &Data,
        observed: &Observed,
        row: usize,
    ) -> Result<Vec<(PredictorLine, Model)>, Error> {
        let flat = Prior::normal(DVector::zeros(1), DMatrix::repeat(1, 1, f64::MIN_POSITIVE))?;
        let own = data.single_row(row);
        if !data.is_joint(family) {
            let line = PredictorLine {
                origins: vec![0.0],
                rates: vec![1.0],
                free: Vec::new(),
                moves_a_parameter: false,
                description: String::new(),
            };
            return Ok(vec![(line, Model::build(family, params, &own, &flat)?)]);
        }
        let joint = Joint::without_rivals(family, params, own)?;
        let mut names = if family.response == Response::Ordinal {
            vec!["the cut less eta", "the gap between the cuts"]
        } else {
            vec!["eta"]
        };
        let etas = names.len();
        let mut free = Vec::new();
        for (index, param) in
            family.params.iter().enumerate().filter(|(index, _)| family.links[*index].is_ok())
        {
            free.extend(
                joint.free().any(|name| name == param.name).then_some((index, names.len())),
            );
            names.push(param.name);
        }
        let movable: Vec<usize> =
            (0..etas).chain(free.iter().map(|&(_, predictor)| predictor)).collect();
        let mut origins: Vec<f64> = joint.starts().collect();
        origins[..etas].copy_from_slice(&RESTS[..etas]);
        let along = |[first, second]: [usize; 2]| {
            let rate = |j: usize| {
                f64::from(j == first || j == second) * if j < etas { 1.0 } else { PARAMETER_RATE }
            };
            let rates: Vec<f64> = (0..names.len()).map(rate).collect();
            let mut origins = origins.clone();
            if etas == 1 && second == 0 {
                origins[0] = 0.0;
            }
            let model = Model::of_line(
                family,
                params,
                observed.one_row(row),
                joint.clone(),
                &flat,
                [&origins, &rates],
            )?;
            let moving = if first == second {
                names[first].to_owned()
            } else {
                format!("{} and {}", names[first], names[second])
            };
            let description =
                format!(", where \"eta\" is a move in {moving} from the predictors {origins:.3?}");
            Ok((
                PredictorLine {
                    origins,
                    rates,
                    free: free.clone(),
                    moves_a_parameter: second >= etas,
                    description,
                },
                model,
            ))
        };
        movable
            .iter()
            .flat_map(|&first| {
                movable
                    .iter()
                    .filter(move |&&second| second >= first)
                    .map(move |&second| [first, second])
            })
            .map(along)
            .collect()
    }

    fn predictors(&self, distance: f64) -> Vec<f64> {
        self.origins
            .iter()
            .zip(&self.rates)
            .map(|(origin, rate)| origin + rate * distance)
            .collect()
    }

    /// The log-likelihood as rustc compiled it.
    pub fn declared(&self, model: &Model, obs: &[f64], distance: f64) -> f64 {
        let etas = self.predictors(distance);
        let mut params = model.params.clone();
        for &(index, predictor) in &self.free {
            params[index] =
                model.family.links[index].map_or(f64::NAN, |link| link.value(etas[predictor]));
        }
        (model.family.declared)(&params, obs, &etas)
    }

    pub fn rounding_error(&self, model: &Model, obs: &[f64], distance: f64) -> f64 {
        let etas = self.predictors(distance);
        rounding_error(|round| match &model.joint {
            Some(joint) => (joint.form.as_written)(&joint.inputs, obs, &etas, round),
            None => (model.family.code.as_written)(&model.params, obs, etas[0], round),
        })
    }
}
