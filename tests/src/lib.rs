//! Support for the tests, and shards that they use from another crate.

pub mod cases;
pub mod csv;
pub mod library;
pub mod posterior;
#[cfg(feature = "mpi")]
pub mod ranks;
pub mod single;

pub use envelope_rt::__private::cpu_engines;

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{__private, Data, Engine, ErrorKind, Family, Model, Prior, families, family};
use std::io::Write;
use std::sync::{LazyLock, OnceLock};

/// The code in the manual runs as tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/curvature.md")]
#[doc = include_str!("../../docs/kernels.md")]
#[doc = include_str!("../../docs/single-precision.md")]
#[doc = include_str!("../../docs/declaring-families.md")]
#[doc = include_str!("../../docs/devices.md")]
#[doc = include_str!("../../docs/evaluating.md")]
#[doc = include_str!("../../docs/sampling.md")]
#[doc = include_str!("../../docs/grid.md")]
#[doc = include_str!("../../docs/chains.md")]
#[doc = include_str!("../../docs/free-parameters.md")]
#[doc = include_str!("../../docs/after-the-fit.md")]
#[cfg_attr(feature = "mpi", doc = include_str!("../../docs/clusters.md"))]
struct Manual;

/// Unlike `eprintln!`, this gets past the harness's capture of output.
pub fn announce(line: String) {
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Reports that part of the current test did not run.
pub fn skip(what: &str, reason: impl std::fmt::Display) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    announce(format!("SKIPPED {what} of {test}: {reason}"));
}

/// The loader's list of drivers, as it was before the loader cut it up in place.
pub static DRIVER_LIST: LazyLock<Option<String>> =
    LazyLock::new(|| std::env::var("OCL_ICD_FILENAMES").ok());

/// The OpenCL engine. Its absence is a skip, or a failure if `ENVELOPE_REQUIRE_OPENCL` is set.
pub fn opencl() -> Option<Engine> {
    static ENGINE: OnceLock<Result<Engine, envelope_rt::Error>> = OnceLock::new();
    let open = || {
        Engine::builder()
            .fall_back(false)
            .cache(None)
            .build()
            .inspect(|e| announce(format!("OpenCL tests use {e:?}")))
    };
    LazyLock::force(&DRIVER_LIST);
    match ENGINE.get_or_init(open) {
        Ok(engine) => Some(engine.clone()),
        Err(error) => {
            let is_optional = std::env::var_os("ENVELOPE_REQUIRE_OPENCL").is_none();
            assert!(is_optional && error.kind() == ErrorKind::NoDevice, "{error}");
            skip("the OpenCL part", error);
            None
        }
    }
}

/// The OpenCL device with the kernels that it would not choose. On a GPU, those are the portable one, and the
/// tensor kernel with the older instruction. Elsewhere, the tensor kernel has stand-ins for its instructions.
pub fn other_kernels() -> Vec<Engine> {
    static ENGINES: OnceLock<Vec<Engine>> = OnceLock::new();
    let builder = || Engine::builder().fall_back(false).cache(None);
    let builders = match has_gpu() {
        true => vec![builder().tensor_cores(false), __private::with_older_instruction(builder())],
        false => vec![__private::emulating_tensor_cores(builder())],
    };
    let open = || builders.into_iter().map(|builder| builder.build().unwrap()).collect();
    opencl().map_or_else(Vec::new, |_| ENGINES.get_or_init(open).clone())
}

/// Whether the OpenCL engine is a GPU, and so can take the large jobs.
pub fn has_gpu() -> bool {
    opencl().is_some_and(|engine| engine.devices()[0].is_gpu())
}

/// An engine for each back end other than the CPU.
fn devices() -> Vec<Engine> {
    opencl().into_iter().collect()
}

/// An engine for each back end. On a rank, each is wrapped in the back end of the ranks.
pub fn back_ends() -> Vec<Engine> {
    let engines = [Engine::cpu()].into_iter().chain(devices());
    #[cfg(feature = "mpi")]
    if ranks::is_rank() {
        return engines.map(ranks::splitting).collect();
    }
    engines.collect()
}

/// An engine for each of this CPU's instruction sets, and for each other back end.
pub fn engines() -> Vec<Engine> {
    #[cfg(feature = "mpi")]
    if ranks::is_rank() {
        return back_ends();
    }
    cpu_engines().into_iter().chain(devices()).collect()
}

/// A column vector.
pub fn vector(values: &[f64]) -> DVector<f64> {
    DVector::from_column_slice(values)
}

/// Points of one coefficient.
pub fn etas(values: &[f64]) -> DMatrix<f64> {
    DMatrix::from_column_slice(values.len(), 1, values)
}

/// Rows whose linear predictor is the one coefficient.
pub fn responses(y: &[f64]) -> Data {
    Data::new(DMatrix::repeat(y.len(), 1, 1.0), vector(y))
}

/// A prior on one coefficient that adds less than 1e-300 to anything tested.
pub fn flat_prior() -> Prior {
    Prior::normal(vector(&[0.0]), DMatrix::repeat(1, 1, f64::MIN_POSITIVE)).unwrap()
}

/// A model whose `f` is the rows' negative log-likelihood at eta.
pub fn likelihood(family: impl Family, data: Data) -> Model {
    Model::new(family, data, flat_prior()).unwrap()
}

/// Makes such a model of a generated declaration, from its one parameter.
pub type Build = fn(f64, Data) -> Result<Model, envelope_rt::Error>;

/// The value and both derivatives at one eta, first from a lone point and then from one among many, since
/// those take different routes. An error gives NaN.
pub fn by_both_routes(engine: &Engine, model: &Model, eta: f64) -> [[f64; 3]; 2] {
    let one = engine.hessians(model, &etas(&[eta]));
    let one =
        one.map_or([f64::NAN; 3], |out| [out.values()[0], out.gradients()[0], out.matrix(0)[0]]);
    let many = engine.evaluate(model, &etas(&[eta; 17]));
    [one, many.map_or([f64::NAN; 3], |out| [out.values()[16], out.gradients()[16], one[2]])]
}

/// The model of one row of `families.csv`, with this response.
pub fn row_model(row: &csv::Row, y: f64) -> Model {
    let data = responses(&[y]).weights(vector(&[row.number("wt")]));
    let data = row
        .pairs("extra")
        .into_iter()
        .fold(data, |data, (name, value)| data.column(name, vector(&[value])));
    families::TABLE
        .model(row.text("family"), row.text("link"), &row.pairs("params"), data, flat_prior())
        .unwrap()
}

/// The logistic likelihood as books write it, with two terms that cancel.
#[family(link = identity)]
pub fn textbook(y: f64, eta: f64) -> f64 {
    y * eta - envelope_rt::nmath::log1pexp(eta)
}

/// Whether the two are within `tolerance`, the same infinity, or both NaN.
pub fn is_within(got: f64, expected: f64, tolerance: f64) -> bool {
    got == expected || (got.is_nan() && expected.is_nan()) || (got - expected).abs() <= tolerance
}

/// Asserts that `got` has at most this relative error.
#[track_caller]
pub fn assert_close(got: f64, expected: f64, relative: f64, what: impl std::fmt::Debug) {
    let tolerance = if expected.is_finite() { relative * expected.abs() + 1e-300 } else { 0.0 };
    assert!(is_within(got, expected, tolerance), "{what:?}: got {got:e}, expected {expected:e}");
}

/// Fails with the first messages, if there are any.
#[track_caller]
pub fn assert_none(failures: &[String]) {
    assert!(
        failures.is_empty(),
        "{} failures:\n{}",
        failures.len(),
        failures[..failures.len().min(40)].join("\n")
    );
}
