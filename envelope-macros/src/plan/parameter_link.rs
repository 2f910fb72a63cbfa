//! How a free parameter follows from its predictor.

use super::row::Linked;
use crate::graph::range::Range;
use crate::graph::{Graph, Input};
use crate::library::ShardId;
use crate::op::Op;

#[derive(Clone)]
pub enum ParameterLink {
    Identity,
    /// `bound + sign * factor * e^eta`. The factor is 1 while the parameter is free. A fixed parameter has an eta
    /// of 0 and its distance from the bound as the factor, so that it keeps its value to the last bit.
    Exponential {
        bound: f64,
        sign: f64,
    },
    /// `low + (high - low) * logistic(eta)`.
    Logistic([f64; 2]),
    Shard(ShardId),
}

impl ParameterLink {
    /// The link whose values fill a parameter's range.
    pub fn covering(range: Range) -> Self {
        // A strict bound has been moved by one bit, and the number that was typed is the rounder of the two.
        let typed = |ends: [f64; 2]| {
            let roundness = |end: &f64| end.abs().to_bits().trailing_zeros();
            std::cmp::max_by_key(ends[1], ends[0], roundness)
        };
        let low = typed([range.low, range.low.next_down()]);
        let high = typed([range.high, range.high.next_up()]);
        match (low.is_finite(), high.is_finite()) {
            (false, false) => ParameterLink::Identity,
            (true, false) => ParameterLink::Exponential { bound: low, sign: 1.0 },
            (false, true) => ParameterLink::Exponential { bound: high, sign: -1.0 },
            (true, true) => ParameterLink::Logistic([low, high]),
        }
    }

    pub fn named(shard: ShardId) -> Self {
        match &*shard {
            "identity_link" => ParameterLink::Identity,
            "log_link" => ParameterLink::Exponential { bound: 0.0, sign: 1.0 },
            "logit_link" => ParameterLink::Logistic([0.0, 1.0]),
            _ => ParameterLink::Shard(shard),
        }
    }

    /// The values that it can give, as far as that is known.
    pub(super) fn image(&self) -> Range {
        match *self {
            ParameterLink::Exponential { bound, sign } => {
                let far = sign * f64::INFINITY;
                Range::open([bound.min(far), bound.max(far)])
            }
            ParameterLink::Logistic(ends) => Range::open(ends),
            _ => Range::FINITE,
        }
    }

    /// The parameter and its domain. `range` holds wherever the declaration's conditions do, and `factor` names
    /// the parameter whose input is the factor, if it may be fixed.
    pub(super) fn lower(
        &self,
        graph: &mut Graph,
        predictor: usize,
        range: Range,
        factor: Option<usize>,
    ) -> Linked {
        let (shard, start, scale) = match *self {
            ParameterLink::Identity => {
                let eta = graph.input(Input::EtaInDomain(predictor), range);
                return Linked { eta, mu: eta, domain: graph.flag(true) };
            }
            ParameterLink::Shard(ref shard) => return Linked::new(graph, shard, predictor),
            ParameterLink::Exponential { bound, sign } => {
                let is_strict = if sign > 0.0 { range.low > bound } else { range.high < bound };
                let factors =
                    if is_strict { Range::POSITIVE } else { Range::between(0.0, f64::MAX) };
                let size = match factor {
                    Some(index) => graph.input(Input::Param(index), factors),
                    None => graph.number(1.0),
                };
                ("log_link", bound, if sign > 0.0 { size } else { graph.neg(size) })
            }
            ParameterLink::Logistic([low, high]) => ("logit_link", low, graph.number(high - low)),
        };
        let standard = Linked::new(graph, &shard.into(), predictor);
        let start = graph.number(start);
        let scaled = graph.op(Op::Mul, &[scale, standard.mu]);
        Linked { mu: graph.op(Op::Add, &[start, scaled]), ..standard }
    }
}
