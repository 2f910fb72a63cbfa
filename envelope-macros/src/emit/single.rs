//! What a constant becomes in single precision.

use crate::graph::{Graph, Id, Node};
use crate::op::Op;
use envelope_shards::{LN_2_HEAD, LN_2_TAIL, ROUNDING_SHIFT};
use std::collections::BTreeSet;

/// The `float` that stands for a finite value. The shards' constants that depend on the format have
/// counterparts of their own, and a bound that is out of range becomes the nearest one that is not.
pub fn counterpart(value: f64) -> f32 {
    let size = value.abs();
    value.signum() as f32
        * match size {
            0.0 => 0.0,
            ROUNDING_SHIFT => 1.5 / f32::EPSILON,
            LN_2_TAIL => (std::f64::consts::LN_2 - f64::from(LN_2_HEAD as f32)) as f32,
            _ => (size as f32).clamp(f32::MIN_POSITIVE, f32::MAX),
        }
}

/// Finds a bound such as `1.0 - 1e-10` that these nodes compare with. Single precision would round it
/// to 1, and it would then bound nothing.
pub fn lost_bound(graph: &Graph, nodes: &BTreeSet<Id>) -> Option<f64> {
    let comparisons =
        nodes.iter().filter(|&&id| matches!(graph.node(id), Node::Op(Op::Less | Op::LessEq, _)));
    let mut bounds =
        comparisons.flat_map(|&id| graph.operands(id)).filter_map(|&id| graph.constant(id));
    bounds.find(|&bound| bound.abs() != 1.0 && (bound as f32).abs() == 1.0)
}
