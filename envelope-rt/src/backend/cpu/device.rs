//! The CPU as a device.

use super::arrays::CpuArrays;
use super::cells::CpuTable;
use super::chains::CpuChains;
use super::cover::CpuCover;
use super::point;
use super::work::{Strategy, Work};
use crate::backend::arrays::Arrays;
use crate::backend::cells::{CellGrid, CellTable, HostCells};
use crate::backend::chains::{ChainSet, ChainTarget};
use crate::backend::cover::{CandidateTests, Cover};
use crate::backend::results::Order;
use crate::backend::{Backend, Device, GRAIN, Host, Job, JobRequest, Monitor, Pace};
use crate::model::ByRow;
use crate::simd::Isa;
use crate::{Error, Model, Points};
use nalgebra::DMatrix;
use std::sync::Arc;

/// A chunk of results or cells has at most this many numbers, 32 MiB of them.
const CHUNK_NUMBERS: usize = 1 << 22;

/// The CPU with the widest vectors that it has.
pub fn best() -> Arc<dyn Host> {
    Arc::new(Cpu(Isa::best()))
}

/// The CPU with each instruction set that it has.
pub fn all() -> impl Iterator<Item = Arc<dyn Host>> {
    Isa::available().map(|isa| Arc::new(Cpu(isa)) as _)
}

struct Cpu(Isa);

impl Device for Cpu {
    fn backend(&self) -> Backend {
        Backend::Cpu
    }

    fn name(&self) -> String {
        match rayon::current_num_threads() {
            1 => format!("{}, one thread", self.0.name()),
            threads => format!("{}, up to {threads} threads", self.0.name()),
        }
    }

    fn chunk_numbers(&self) -> usize {
        CHUNK_NUMBERS
    }

    fn job<'a>(self: Arc<Self>, request: JobRequest<'a>) -> Result<Box<dyn Job + 'a>, Error> {
        Ok(Box::new(CpuJob { isa: self.0, request }))
    }

    fn cell_table(
        self: Arc<Self>,
        grid: Arc<CellGrid>,
        _most_cells: usize,
    ) -> Result<Box<dyn CellTable>, Error> {
        Ok(self.cells(grid))
    }

    fn candidate_tests(
        self: Arc<Self>,
        cover: Arc<Cover>,
    ) -> Result<Box<dyn CandidateTests>, Error> {
        Ok(Box::new(CpuCover { isa: self.0, cover }))
    }

    fn chain_set(
        self: Arc<Self>,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Box<dyn ChainSet>, Error> {
        Ok(Box::new(CpuChains::new(self.0, None, target, points)?))
    }

    fn arrays(self: Arc<Self>) -> Result<Arc<dyn Arrays>, Error> {
        Ok(Arc::new(CpuArrays))
    }

    fn is_host(&self) -> bool {
        true
    }
}

impl Host for Cpu {
    fn at_point(&self, model: &Model, point: &[f64], gradient: &mut [f64]) -> f64 {
        point::evaluate(self.0, model, 0..model.active_rows(), point, gradient)
    }

    fn at_points(
        &self,
        model: &Model,
        points: &DMatrix<f64>,
        order: Order,
        monitor: &Monitor,
    ) -> DMatrix<f64> {
        let mut results = DMatrix::zeros(points.nrows(), order.width(model.coefficients));
        let mut columns: Vec<_> = results.as_mut_slice().chunks_mut(points.nrows()).collect();
        let source = Points::from(points).0;
        let work = Work { isa: self.0, model, source, strategy: Strategy::Tiles, monitor };
        work.fill_all(0, &mut columns);
        results
    }

    fn chains_through(
        &self,
        evaluator: Arc<dyn Device>,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Box<dyn ChainSet>, Error> {
        Ok(Box::new(CpuChains::new(self.0, Some(evaluator), target, points)?))
    }

    fn by_row(&self) -> ByRow {
        ByRow(self.0)
    }

    fn cells(&self, grid: Arc<CellGrid>) -> Box<dyn HostCells> {
        Box::new(CpuTable::new(self.0, grid))
    }
}

struct CpuJob<'a> {
    isa: Isa,
    request: JobRequest<'a>,
}

impl Job for CpuJob<'_> {
    fn pace(&self) -> Pace {
        let most = (CHUNK_NUMBERS / self.request.width()).max(1).next_multiple_of(GRAIN);
        Pace::on_threads(self.request.model).at_most(most)
    }

    fn run(
        &mut self,
        first: u64,
        columns: &mut [&mut [f64]],
        monitor: &Monitor,
    ) -> Result<bool, Error> {
        let JobRequest { model, source, .. } = self.request;
        Work::first_order(self.isa, model, source, monitor).fill_all(first, columns);
        Ok(false)
    }
}
