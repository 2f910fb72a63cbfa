//! The traits that a back end implements.

use super::arrays::Arrays;
use super::cells::{CellGrid, CellTable, HostCells};
use super::chains::{ChainSet, ChainTarget};
use super::cover::{CandidateTests, Cover};
use super::info::{Backend, DeviceInfo};
use super::job::{Job, JobRequest, Timing};
use super::monitor::Monitor;
use super::results::Order;
use crate::model::ByRow;
use crate::{Error, ErrorKind, Model};
use nalgebra::DMatrix;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

/// Numbers in the host's memory, whoever allocated them.
pub trait HostMemory: AsRef<[f64]> + AsMut<[f64]> + Send + Sync {}

impl<T: AsRef<[f64]> + AsMut<[f64]> + Send + Sync> HostMemory for T {}

/// A place where work runs. Threads share it.
///
/// A new back end needs only the methods without a default. It reports whatever it cannot do, and any
/// failure of its own, as an error of the kind [`ErrorKind::Device`]. The engine then moves the work on.
pub trait Device: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// The kind of code that it runs, for reports.
    fn backend(&self) -> Backend;

    /// Its name, as shown to users.
    fn name(&self) -> String;

    /// How many numbers its largest buffer of points or results should hold.
    fn chunk_numbers(&self) -> usize;

    /// Prepares to evaluate a model at some points.
    fn job<'a>(self: Arc<Self>, request: JobRequest<'a>) -> Result<Box<dyn Job + 'a>, Error>;

    /// An empty table with room for this many of an envelope's cells.
    fn cell_table(
        self: Arc<Self>,
        _grid: Arc<CellGrid>,
        _most_cells: usize,
    ) -> Result<Box<dyn CellTable>, Error> {
        Err(self.cannot("hold an envelope's cells"))
    }

    /// Prepares to test the candidates of a row-wise envelope.
    fn candidate_tests(
        self: Arc<Self>,
        _cover: Arc<Cover>,
    ) -> Result<Box<dyn CandidateTests>, Error> {
        Err(self.cannot("hold a row-wise envelope"))
    }

    /// Starts one Markov chain at each row of `points`.
    fn chain_set(
        self: Arc<Self>,
        _target: Arc<ChainTarget>,
        _points: &DMatrix<f64>,
    ) -> Result<Box<dyn ChainSet>, Error> {
        Err(self.cannot("run Markov chains"))
    }

    /// Its memory for users' arrays, and the operations on them.
    fn arrays(self: Arc<Self>) -> Result<Arc<dyn Arrays>, Error> {
        Err(self.cannot("hold arrays"))
    }

    /// Times runs over all the points, for benchmarks. The inputs and the results stay in the device's
    /// memory.
    fn time(
        self: Arc<Self>,
        _request: JobRequest,
        _columns: &mut [&mut [f64]],
        _runs: usize,
    ) -> Result<Timing, Error> {
        Err(self.cannot("keep points between runs"))
    }

    /// Host memory for this many zeros, which it reads and writes directly, if it can get any.
    fn pinned(&self, _numbers: usize) -> Option<Box<dyn HostMemory>> {
        None
    }

    /// What its driver says of it, if it has one.
    fn info(&self) -> Option<&'static DeviceInfo> {
        None
    }

    /// Whether it is the [`Host`].
    fn is_host(&self) -> bool {
        false
    }

    /// Starts the device now rather than on first use.
    fn open(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns an error if the device has ever given a wrong result.
    fn require_sound(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Returns an error if the device cannot run this model. The check does not start the device.
    fn admit(&self, _model: &Model) -> Result<(), Error> {
        self.require_sound()
    }

    /// The error for work that it does not do.
    fn cannot(&self, work: &str) -> Error {
        Error::new(ErrorKind::Device, format!("{} cannot {work}", self.name()))
    }
}

/// The fallback device. It accepts every job and never reports a device error. It therefore also does the
/// work that comes one point at a time, and checks the results of other devices.
pub trait Host: Device {
    /// `f` at one point, with the gradient stored. It uses this thread alone, and does not allocate.
    fn at_point(&self, model: &Model, point: &[f64], gradient: &mut [f64]) -> f64;

    /// Returns one row of [results](super::results) for each point. No result depends on the other points,
    /// even in its last bit.
    fn at_points(
        &self,
        model: &Model,
        points: &DMatrix<f64>,
        order: Order,
        monitor: &Monitor,
    ) -> DMatrix<f64>;

    /// Works like [`Device::chain_set`], but leaves the likelihood to `evaluator`, for one tile of chains at a time.
    fn chains_through(
        &self,
        evaluator: Arc<dyn Device>,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Box<dyn ChainSet>, Error>;

    /// The likelihood of single rows, with its instruction set.
    fn by_row(&self) -> ByRow;

    /// Makes an empty table of an envelope's cells, whose contents the caller can inspect.
    fn cells(&self, grid: Arc<CellGrid>) -> Box<dyn HostCells>;
}
