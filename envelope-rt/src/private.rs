//! Support for expansions, and hooks for this project's tests and benchmarks.

pub use crate::__envelope_not_a_shard as not_a_shard;
pub use crate::backend::opencl::for_tests::*;
pub use crate::engine::{
    cpu_engines, emulating_tensor_cores, program, splitting, time_resident, time_resident_hessians,
    with_older_instruction,
};
pub use crate::family::{
    Code, Definition, Facts, Family, HiddenShard, JointForm, JointLikelihood, Likelihood, Memo,
    Outcome, ParameterLink, Params, Place, Response, Round, Row, RowSummary, Variable, generate,
};
pub use crate::model::{dispatch_table, verify_table};
pub use crate::ranks::{Fault, digest};
pub use crate::sampler::{Tuning, split_mixing};
pub use crate::simd::Lanes;
use crate::{Error, Model, Ranks};
pub use envelope_macros::{assemble, check_shard, export_shard, finish_family};
pub use envelope_shards::{self as shards, counts, element};
use std::any::{Any, TypeId};

/// The companion of whatever has none of its own: it replies that there is no such shard.
#[doc(hidden)]
#[macro_export]
macro_rules! __envelope_not_a_shard {
    ([$($next:tt)*] $([$($rest:tt)*])* ; $($so_far:tt)*) => {
        $($next)*! { $([$($rest)*])* ; $($so_far)* { "" } }
    };
}

pub fn is_quick(model: &Model) -> bool {
    model.is_quick()
}

/// The same model, which never tries the quick form.
pub fn careful(model: &Model) -> Model {
    let mut model = model.detached();
    model.constants.whole.reach = 0.0;
    model
}

/// Splits a whole model, by taking the weight from every row that is not this rank's.
pub fn share_of(model: &Model, ranks: &Ranks, own: std::ops::Range<usize>) -> Result<Model, Error> {
    let weights = model
        .weights()
        .map_with_location(|row, _, weight| if own.contains(&row) { weight } else { 0.0 });
    let data = model.data().weights(weights).split_over(ranks);
    Model::consume(model.family, &model.params, data, &model.whole_prior()?)
}

pub fn params(values: &[f64]) -> Params {
    values.to_vec()
}

/// Stands for one shard, where the shard itself cannot be named.
pub struct Key<const HASH: u64>;

/// Implemented once for each key. `Local` is a type of the author's, for the orphan rule.
pub trait Identity<Local> {
    fn type_id() -> TypeId;
    fn hidden_among_callees() -> HiddenShard;

    fn hidden_shard(function: &dyn Any, name: &'static str) -> HiddenShard {
        if function.type_id() == Self::type_id() {
            Self::hidden_among_callees()
        } else {
            Some(name)
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "this function hides the one of that name in `nmath`",
    label = "not the built-in",
    note = "rename it and mark it `#[shard]`, or import from `nmath` by name rather than with `*`"
)]
pub trait IsBuiltIn<BuiltIn> {}

impl<F> IsBuiltIn<F> for F {}
// A second implementation keeps rustc from assuming the first, and so lets it print our message.
impl<F> IsBuiltIn<(F,)> for (F, F) {}

pub fn is_built_in<BuiltIn, F: IsBuiltIn<BuiltIn>>(_: &BuiltIn, _: &F) {}

pub const fn has_bits(values: &[f64], bits: &[u64]) -> bool {
    let mut index = 0;
    while index < values.len() && index < bits.len() {
        let expected = f64::from_bits(bits[index]);
        if values[index] != expected && !(values[index].is_nan() && expected.is_nan()) {
            return false;
        }
        index += 1;
    }
    values.len() == bits.len()
}
