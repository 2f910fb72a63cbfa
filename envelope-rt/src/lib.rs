//! Bayesian GLMs: declare one row's log-likelihood, evaluate the log posterior at millions of points,
//! on a GPU if there is one, and make exact, independent draws from it.
//!
//! For coefficients `b`, a [`Model`] with design `X`, offset `alpha` and a normal [`Prior`] of mean
//! `m` and precision `P` defines
//!
//! ```text
//! f(b) = (b - m)'P(b - m)/2 - sum of the rows' log-likelihoods at eta = alpha + X b
//! ```
//!
//! An [`Engine`] computes `f` and its derivatives, and a [`Sampler`] draws from `exp(-f)`. Take a
//! likelihood from [`families`], or declare your own with [`family`](macro@crate::family):
//!
//! ```
//! use envelope_rt::nalgebra::{DMatrix, DVector};
//! use envelope_rt::{Data, Engine, Grid, Model, Prior, family};
//!
//! /// Waiting times with mean `mu`.
//! #[family(link = log, log_concave)]
//! fn exponential(#[obs(y >= 0.0)] y: f64, mu: f64) -> f64 {
//!     -mu.ln() - y / mu
//! }
//!
//! let data = Data::new(DMatrix::from_element(2, 1, 1.0), DVector::from_vec(vec![1.0, 3.0]));
//! let prior = Prior::normal(DVector::zeros(1), DMatrix::identity(1, 1))?;
//! let model = Model::new(ExponentialLog, data, prior)?;
//! let out = Engine::auto().evaluate(&model, &Grid::product(vec![vec![-1.0, 0.0, 1.0]])?)?;
//! assert_eq!((out.values()[1], out.gradients()[(1, 0)]), (4.0, -2.0));
//! # Ok::<(), envelope_rt::Error>(())
//! ```
//!
//! | Feature | What it adds |
//! |---|---|
//! | `opencl` (default) | devices, through an OpenCL library that is looked for at run time |
//! | `mpi` | [`Ranks`] from a communicator of mpi 0.8, over which rows or draws are split |
//! | `nuts-rs` | a [`Model`] is a density for nuts-rs 0.19 |
//! | `argmin` | a [`Model`] is a problem for argmin 0.11 |
//! | `ndarray` | [`ToMatrix`] and [`ToVector`] for ndarray 0.17 |
//! | `serde` | [`Report`], [`Summary`], [`Cost`] and [`Diagnosis`] serialise |
//! | `precompiled-families` | all built-in [`families`] are compiled here, once, and not in each crate that uses them |

// What the lower layers offer to devices has no user in a build without any.
#![cfg_attr(not(feature = "opencl"), allow(dead_code, unused_imports))]

// The built-in families use the same macro as anyone else's, which names this crate.
extern crate self as envelope_rt;

// Each group of modules may use only itself and the groups above it. `layers.rs` tests that.
mod error;
mod inputs;
mod memory;
mod method;
mod precision;
mod ranks;
mod simd;
mod threads;

mod family;

mod model;

mod backend;

mod engine;

mod mode;

mod sampler;

mod predictive;

mod check;
mod diagnose;
mod ecosystem;
pub mod families;
pub mod nmath;

pub use backend::opencl::{devices, has_opencl};
pub use backend::{
    Backend, DeviceInfo, Diagnosis, Element, Grid, Points, Progress, Real, ask_on_terminal,
};
pub use check::{FamilyCheck, check_family};
pub use diagnose::diagnose;
pub use engine::{
    Arguments, Array, Batch, BatchHessians, Engine, EngineBuilder, Evaluation, Hessians, Kernel,
    KernelRun, ParameterDerivatives, PointBuffer, Program, Report, ResultBuffer, Solved,
};
pub use error::{Error, ErrorKind};
pub use family::{Family, FamilyInfo, Generator, ParameterLink, Response};
pub use inputs::{ToMatrix, ToVector};
pub use method::Method;
pub use mode::Mode;
pub use model::{Data, Density, DispatchTable, Model, Prior};
pub use nalgebra;
pub use precision::Precision;
pub use predictive::{
    Bin, Loo, Prediction, Predictive, PredictiveCheck, Ranking, Replicated, Residual, Sample,
};
pub use ranks::Ranks;
pub use sampler::{
    Convergence, Cost, DispersionPrior, Envelope, Mixing, Posterior, Sampler, Summary,
};

#[cfg(feature = "argmin")]
pub use argmin;
#[cfg(feature = "mpi")]
pub use mpi;
#[cfg(feature = "ndarray")]
pub use ndarray;
#[cfg(feature = "nuts-rs")]
pub use nuts_rs;

/// Compiles one row's log-likelihood into a [`Family`] for the CPU and for OpenCL.
///
/// ```
/// use envelope_rt::nmath::dnbinom_mu;
/// use envelope_rt::{Family, family};
///
/// #[family(link = [log, sqrt], log_concave = [log])]
/// pub fn counts(#[obs(y >= 0.0)] y: f64, mu: f64, #[param(theta > 0.0)] theta: f64) -> f64 {
///     dnbinom_mu(y, theta, mu, true)
/// }
///
/// assert_eq!((CountsLog::NAME, CountsSqrt::LINK), ("counts", "sqrt"));
/// assert!(CountsLog::new(-1.0).is_err());
/// ```
///
/// The function stays an ordinary function. Each link adds a type, named family plus link: a unit
/// struct, or one with `new` if there are parameters.
///
/// | Argument | Meaning |
/// |---|---|
/// | `y` | the response |
/// | `eta`, `mu`, `log_mu`, `log1m_mu` | the linear predictor, the mean, `ln mu`, `ln(1 - mu)` |
/// | `wt` | the row's weight; without this argument, the result is multiplied by it |
/// | `#[param] name` | a scalar given to `new` |
/// | `#[obs] name` | a column given to [`Data::column`] |
///
/// `#[param(..)]` and `#[obs(..)]` may hold a condition, and `#[obs(..)]` may also mark `y` and `wt`.
/// `#[param(.., link = ..)]` names the link that a parameter has when [`Data::predictor`] frees it.
///
/// | Option | Meaning |
/// |---|---|
/// | `link = ..` | `identity`, `log`, `logit`, `probit`, `cloglog`, `loglog`, `cauchit`, `inverse`, `sqrt`, the path of a [`shard`], or a list |
/// | `log_concave` | a claim, which the build tests; `log_concave = [..]` makes it for some links |
/// | `response = ..` | `ordinal` or `categorical`, for a response with levels; `docs/free-parameters.md` has their arguments |
/// | `mean = ..` | the expected response, as any Rust expression in the arguments but `y` |
/// | `generate = \|random\| ..` | a new response, from those arguments and a [`Generator`] |
/// | `interval = [.., ..]` | where a censored or rounded response is known to lie |
/// | `max_l2 = N` | the most coefficients on a device: 64 by default, and at most 1024 |
/// | `crate = path` | where to find this crate, if it is renamed or re-exported |
///
/// The body may use `let`, arithmetic, comparisons, `if`, `return`, bounded `for` loops, constants,
/// the methods of `f64`, [`nmath`] and [`shard`]s. `docs/declaring-families.md` is the guide.
pub use envelope_macros::family;

/// Makes a function or a constant usable in any [`family`](macro@crate::family) or shard, in any crate.
///
/// ```
/// use envelope_rt::{family, shard};
///
/// #[shard]
/// const CORNER: f64 = 1.345;
///
/// #[shard]
/// fn huber(r: f64) -> f64 {
///     if r.abs() < CORNER { 0.5 * r * r } else { CORNER * (r.abs() - 0.5 * CORNER) }
/// }
///
/// #[family(link = identity, log_concave)]
/// fn robust(y: f64, mu: f64) -> f64 {
///     -huber(y - mu)
/// }
///
/// assert_eq!(robust(1.0, 0.0), -0.5);
/// ```
///
/// By default the compiler sees through the call and differentiates the body. Each option is an
/// expression in the function's arguments.
///
/// | Option | Meaning |
/// |---|---|
/// | `derivative = ..`, `derivative(x = .., y = ..)` | the derivatives; the body then runs exactly as written |
/// | `ln = ..` | a stable logarithm of the result, which must be positive |
/// | `complement = ..` | a stable 1 minus the result |
/// | `domain = ..` | for a link: the condition on eta outside which `f` is `+inf` |
/// | `crate = path` | where to find this crate, if it is renamed or re-exported |
pub use envelope_macros::shard;

/// What expansions and this project's own tests need. It changes without notice.
#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
