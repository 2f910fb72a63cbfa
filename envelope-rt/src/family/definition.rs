//! What `#[family]` generates, as the runtime sees it.

use super::code::Code;
use super::generator::Generator;
use super::joint::{JointCode, JointLikelihood};
use super::likelihood::Round;
use super::link::ParameterLink;
use crate::simd::Column;
use crate::{Error, ErrorKind};

/// The values of a family's parameters, in the order of their declaration.
pub type Params = Vec<f64>;

/// The name of a shard that a plain function of the same name hides, if there is one.
pub type HiddenShard = Option<&'static str>;

/// A likelihood with one link. [`family`](macro@crate::family) implements it; do not do so by hand.
pub trait Family {
    /// The name of the declaring function.
    const NAME: &'static str;
    /// The name of the link.
    const LINK: &'static str;
    /// The most coefficients that the device kernel takes. Wider models run on the CPU.
    const MAX_L2: usize;
    /// Whether the log-likelihood is declared concave in eta.
    const LOG_CONCAVE: bool;
    /// The shards that are functions of [`PROGRAM`](Self::PROGRAM), each after those it calls.
    /// Shards that were merged into their caller, or are needed only once per row, are not among them.
    const SHARDS: &'static [&'static str];
    /// The whole OpenCL program. Its text and its kernels' arguments may change in any release.
    const PROGRAM: &'static str;
    /// The whole program for [`Precision::Single`](crate::Precision::Single), which has no `double`.
    const SINGLE_PRECISION_PROGRAM: &'static str;
    /// The part of [`PROGRAM`](Self::PROGRAM) that comes from the declaration: the likelihood, its
    /// derivatives and the shards that they call. It leaves out Envelope's kernels, so it suits a snapshot
    /// test, but does not compile by itself. Its text may change in any release.
    const LIKELIHOOD_SOURCE: &'static str = "";

    #[doc(hidden)]
    const __RUST: &'static str;
    #[doc(hidden)]
    const __MODULE: &'static str;
    #[doc(hidden)]
    const __DEFINITION: &'static Definition;
    #[doc(hidden)]
    fn __params(&self) -> Params;
}

/// The constants of a [`Family`], as a value.
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Facts {
    /// The path of the module that declares it.
    module: &'static str,
    pub(crate) name: &'static str,
    pub(crate) link: &'static str,
    pub(crate) max_l2: usize,
    pub(crate) log_concave: bool,
    /// Whether the values are a likelihood's derivative in a parameter.
    pub(crate) is_derivative: bool,
    pub(crate) program: &'static str,
    pub(crate) single_program: &'static str,
    pub(crate) likelihood_source: &'static str,
    pub(crate) shards: &'static [&'static str],
}

impl Facts {
    /// Whether this is the built-in Gaussian family, whose posterior has a closed form.
    pub(crate) fn is_gaussian(&self) -> bool {
        self.module == "envelope_rt::families" && self.name == "gaussian"
    }

    pub const fn of<F: Family>() -> Facts {
        Facts {
            module: F::__MODULE,
            name: F::NAME,
            link: F::LINK,
            max_l2: F::MAX_L2,
            log_concave: F::LOG_CONCAVE,
            is_derivative: false,
            program: F::PROGRAM,
            single_program: F::SINGLE_PRECISION_PROGRAM,
            likelihood_source: F::LIKELIHOOD_SOURCE,
            shards: F::SHARDS,
        }
    }
}

/// What a family takes its response to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Response {
    /// A number.
    Number,
    /// One of some ordered levels. The design's coefficients are followed by a cut between each two levels.
    Ordinal,
    /// One of some unordered levels. Each level but the first has coefficients of its own for the design.
    Categorical,
}

/// A parameter or a column.
#[doc(hidden)]
pub struct Variable {
    pub name: &'static str,
    pub condition: &'static str,
    /// Takes the parameters and one row's observed values.
    pub holds: fn(&[f64], &[f64]) -> bool,
}

/// A function of the parameters, one row's observed values and its predictors.
type OfRow<T> = fn(&[f64], &[f64], &[f64]) -> T;
type Generate = fn(&[f64], &[f64], &[f64], &mut Generator) -> f64;

/// What a declaration's options say about the response, beside its likelihood.
#[doc(hidden)]
pub struct Outcome {
    pub mean: Option<OfRow<f64>>,
    pub generate: Option<Generate>,
    /// The ends of the interval in which the response is known to lie.
    pub interval: Option<OfRow<[f64; 2]>>,
    /// The observed columns that a prediction reads.
    pub reads: &'static [usize],
    /// Whether the function has the argument `wt`. Otherwise a weight is a frequency.
    pub takes_weight: bool,
}

#[doc(hidden)]
pub struct Definition {
    pub facts: Facts,
    pub response: Response,
    pub params: &'static [Variable],
    /// `y`, `wt`, perhaps `level` and `levels`, and then the further columns.
    pub observed: &'static [Variable],
    pub inverse_link: fn(f64) -> f64,
    /// Whether the link rules out some values of eta.
    pub has_domain: bool,
    /// The weighted log-likelihood as rustc compiled it, from parameters, observed values and predictors.
    pub declared: OfRow<f64>,
    pub outcome: Outcome,
    pub hidden_shard: fn() -> HiddenShard,
    /// For each parameter: the derivative in it as a likelihood of its own, or why there is none.
    pub derivatives: &'static [Result<Definition, &'static str>],
    /// For each parameter: its link if it can be freed, or why it cannot.
    pub links: &'static [Result<ParameterLink, &'static str>],
    pub joint: Option<&'static JointForm>,
    /// The loops with all parameters fixed. A response with levels has none.
    pub code: Code,
}

impl Definition {
    /// Stands in for a family that failed to compile, so it never runs.
    pub const REJECTED: Definition = Definition {
        facts: Facts {
            module: "",
            name: "",
            link: "",
            max_l2: 0,
            log_concave: false,
            is_derivative: false,
            program: "",
            single_program: "",
            likelihood_source: "",
            shards: &[],
        },
        response: Response::Number,
        params: &[],
        observed: &[],
        inverse_link: |eta| eta,
        has_domain: false,
        declared: |_, _, _| f64::NAN,
        outcome: Outcome {
            mean: None,
            generate: None,
            interval: None,
            reads: &[],
            takes_weight: false,
        },
        hidden_shard: || None,
        derivatives: &[],
        links: &[],
        joint: None,
        code: Code::REJECTED,
    };

    pub const fn derivative<F: Family>(
        [program, single_program]: [&'static str; 2],
        shards: &'static [&'static str],
        code: Code,
    ) -> Definition {
        let facts =
            Facts { is_derivative: true, program, single_program, shards, ..Facts::of::<F>() };
        Definition { facts, code, ..Definition::REJECTED }
    }

    /// The most hoisted values that a row has, for the likelihood or for one of its derivatives.
    pub(crate) fn widest_row(&self) -> usize {
        self.derivatives
            .iter()
            .flatten()
            .map(|other| other.code.row_width)
            .fold(self.code.row_width, usize::max)
    }

    pub(crate) fn position(&self, parameter: &str) -> Result<usize, Error> {
        let position = self.params.iter().position(|param| param.name == parameter);
        position.ok_or_else(|| self.misnamed(parameter, "not a parameter"))
    }

    /// The position among the observed columns of the first that the user names.
    pub(crate) fn first_further(&self) -> usize {
        if self.response == Response::Number { 2 } else { 4 }
    }

    pub(crate) fn link_of(&self, parameter: &str) -> Result<ParameterLink, Error> {
        self.links[self.position(parameter)?].map_err(|cause| {
            let name = self.facts.name;
            let message =
                format!("`{parameter}` cannot be freed in the family {name}, because {cause}");
            Error::new(ErrorKind::Undefined, message).about(parameter, None)
        })
    }

    pub fn check_params(&self, values: &[f64]) -> Result<(), Error> {
        let named = || self.params.iter().zip(values);
        if let Some((param, value)) = named().find(|(_, value)| !value.is_finite()) {
            return Err(Error::invalid(param.name, format!("is {value}, but must be finite")));
        }
        match named().find(|(param, _)| !(param.holds)(values, &[])) {
            Some((param, value)) => Err(Error::invalid(param.name, self.breach(param, *value))),
            None => Ok(()),
        }
    }

    pub(crate) fn misnamed(&self, name: &str, what: &str) -> Error {
        let declared: Vec<_> = self.params.iter().map(|param| param.name).collect();
        let takes =
            if declared.is_empty() { "no parameters".to_owned() } else { declared.join(", ") };
        Error::invalid(name, format!("is {what}: the family {} takes {takes}", self.facts.name))
    }

    pub(crate) fn breach(&self, variable: &Variable, value: f64) -> String {
        format!("is {value:?}, but the family {} needs `{}`", self.facts.name, variable.condition)
    }
}

/// What `#[family]` generates for a joint form.
#[doc(hidden)]
pub struct JointForm {
    /// Its programs and its hoisting. The loops here move only the first predictor, with the others frozen, which
    /// lets the search for a mode on a kink or an edge treat it as any other family.
    pub(crate) definition: Definition,
    pub(crate) code: JointCode,
    pub(crate) merged_columns: &'static [&'static [usize]],
    pub(crate) merged_coefficients: fn(&[f64], &[f64], &mut [f64]),
    pub(crate) as_written: fn(&[f64], &[f64], &[f64], Round) -> f64,
}

impl JointForm {
    pub const fn of<F: Family, L: JointLikelihood>(
        [program, single_program]: [&'static str; 2],
        shards: &'static [&'static str],
        has_domain: bool,
    ) -> JointForm {
        let code = Code {
            row_width: L::ROW_WIDTH,
            shared_width: L::SHARED_WIDTH,
            operations: L::OPERATIONS,
            cost: L::COST,
            share: L::share,
            hoist: L::hoist,
            slopes: |isa, panel, etas, values| {
                let code = JointCode::of::<L>();
                code.frozen(code.slopes, isa, panel, etas, values);
            },
            curvatures: |isa, panel, etas| {
                let code = JointCode::of::<L>();
                code.frozen(code.curvatures, isa, panel, etas, &mut Column::default());
            },
            ..Code::REJECTED
        };
        let facts = Facts { program, single_program, shards, ..Facts::of::<F>() };
        JointForm {
            definition: Definition { facts, has_domain, code, ..Definition::REJECTED },
            code: JointCode::of::<L>(),
            merged_columns: L::MERGED_COLUMNS,
            merged_coefficients: L::merged_coefficients,
            as_written: L::as_written,
        }
    }
}
