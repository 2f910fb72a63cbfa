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
    TensorCores(Instruction),
    /// The tensor kernel with stand-ins for its instructions, for tests.
    Emulated,
}

/// NVIDIA's matrix instructions for f64. Each has the height of its product as its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    M8n8k4 = 8,
    M16n8k4 = 16,
}

impl Instruction {
    /// The best one for this compute capability. Other NVIDIA cards accept them too, but have no fast unit for them.
    pub fn for_capability(major: u64, minor: u64) -> Option<Self> {
        match (major, minor) {
            (8, 0) => Some(Instruction::M8n8k4),
            (9 | 10, 0) => Some(Instruction::M16n8k4),
            _ => None,
        }
    }

    /// The build option that selects it.
    pub fn option(self) -> String {
        format!(" -D PTX={}", self as u8)
    }
}

/// Which device is wanted.
#[derive(Clone, Copy)]
pub enum Selector<'a> {
    Gpu,
    Any,
    /// An index, or part of the name of a device or a platform.
    Named(&'a str),
}

#[cfg(test)]
mod tests {
    use super::Instruction::{self, M8n8k4, M16n8k4};

    #[test]
    fn only_cards_with_fast_doubles_get_an_instruction() {
        // These are the V100, A100, RTX 3090, H100, B200, B300 and RTX 5090.
        let cards = [(7, 0), (8, 0), (8, 6), (9, 0), (10, 0), (10, 3), (12, 0)];
        assert_eq!(
            cards.map(|(major, minor)| Instruction::for_capability(major, minor)),
            [None, Some(M8n8k4), None, Some(M16n8k4), Some(M16n8k4), None, None]
        );
    }
}
