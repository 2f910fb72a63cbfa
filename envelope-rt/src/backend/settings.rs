//! What an engine's builder tells a back end.

use crate::Precision;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The folder in which built programs are kept.
    pub cache: Option<PathBuf>,
    pub precision: Precision,
    /// Whether to use the driver's `expm1` and `log1p`. If this is `None`, a probe decides.
    pub driver_math: Option<bool>,
    /// How to do the matrix products. If this is `None`, a probe decides.
    pub products: Option<Products>,
}

/// How the two matrix products are done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Products {
    Portable,
    TensorCores,
    /// The tensor kernel with stand-ins for its instructions, for tests.
    Emulated,
}

/// Which device is wanted.
#[derive(Clone, Copy)]
pub enum Selector<'a> {
    Gpu,
    Any,
    /// An index, or part of the name of a device or a platform.
    Named(&'a str),
}
