//! Replaces the transport when the feature `mpi` is off. No value of it exists, so every process is alone.

use crate::Error;

pub use NoTransport as Transport;

pub enum NoTransport {}

impl NoTransport {
    pub fn place(&self) -> [usize; 2] {
        match *self {}
    }

    pub fn require_running(&self) -> Result<(), Error> {
        match *self {}
    }

    pub fn all_gather(&self, _: &[u8], _: &mut [u8]) {
        match *self {}
    }

    pub fn all_to_all(&self, _: &[f64], _: &mut [f64]) {
        match *self {}
    }
}
