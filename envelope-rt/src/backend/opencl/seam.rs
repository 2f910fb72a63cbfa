//! An OpenCL device as the engine sees it.

use super::cells::OpenClTable;
use super::chains::OpenClChains;
use super::cover::OpenClCover;
use super::device::OpenClDevice;
use super::discovery;
use super::job::OpenClJob;
use super::operations::OpenClArrays;
use crate::backend::arrays::Arrays;
use crate::backend::cells::{CellGrid, CellTable};
use crate::backend::chains::{ChainSet, ChainTarget};
use crate::backend::cover::{CandidateTests, Cover};
use crate::backend::{
    Backend, Device, DeviceInfo, Host, HostMemory, Job, JobRequest, Selector, Settings, Timing,
};
use crate::{Error, ErrorKind, Model};
use nalgebra::DMatrix;
use std::sync::Arc;

/// One record must fit the local memory that every OpenCL device has.
const WIDEST_JOINT_RECORD: usize = 2000;

/// The best device that the selector allows. It is not started yet.
pub fn choose(
    selector: Selector,
    settings: &Settings,
    host: &Arc<dyn Host>,
) -> Result<Arc<dyn Device>, Error> {
    let found = discovery::select(selector, settings.precision)?;
    Ok(Arc::new(OpenClDevice::new(found, settings.clone(), host.clone())))
}

impl Device for OpenClDevice {
    fn backend(&self) -> Backend {
        Backend::OpenCl
    }

    fn name(&self) -> String {
        self.properties().name.clone()
    }

    fn chunk_numbers(&self) -> usize {
        OpenClDevice::chunk_numbers(self)
    }

    fn job<'a>(self: Arc<Self>, request: JobRequest<'a>) -> Result<Box<dyn Job + 'a>, Error> {
        Ok(Box::new(OpenClJob::new(&self, request)?))
    }

    fn cell_table(
        self: Arc<Self>,
        grid: Arc<CellGrid>,
        most_cells: usize,
    ) -> Result<Box<dyn CellTable>, Error> {
        Ok(Box::new(OpenClTable::new(&self, grid, most_cells)?))
    }

    fn candidate_tests(
        self: Arc<Self>,
        cover: Arc<Cover>,
    ) -> Result<Box<dyn CandidateTests>, Error> {
        Ok(Box::new(OpenClCover::new(&self, cover)?))
    }

    fn chain_set(
        self: Arc<Self>,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Box<dyn ChainSet>, Error> {
        Ok(Box::new(OpenClChains::new(&self, target, points)?))
    }

    fn arrays(self: Arc<Self>) -> Result<Arc<dyn Arrays>, Error> {
        self.open()?;
        Ok(Arc::new(OpenClArrays(self)))
    }

    fn time(
        self: Arc<Self>,
        request: JobRequest,
        columns: &mut [&mut [f64]],
        runs: usize,
    ) -> Result<Timing, Error> {
        OpenClJob::holding(&self, request, columns[0].len())?.time(columns, runs)
    }

    fn pinned(&self, numbers: usize) -> Option<Box<dyn HostMemory>> {
        let runner = self.runner().ok().filter(|runner| numbers <= runner.most_numbers())?;
        Some(Box::new(runner.pinned(numbers)?))
    }

    fn info(&self) -> Option<&'static DeviceInfo> {
        Some(self.properties())
    }

    fn open(&self) -> Result<(), Error> {
        self.runner().map(drop)
    }

    fn require_sound(&self) -> Result<(), Error> {
        OpenClDevice::require_sound(self)
    }

    fn admit(&self, model: &Model) -> Result<(), Error> {
        let coefficients = model.coefficients;
        let facts = &model.family.facts;
        if coefficients > facts.max_l2 {
            let limit =
                format!("the family {} has max_l2 = {} on a device", facts.name, facts.max_l2);
            return Err(Error::new(
                ErrorKind::Device,
                format!("the model has {coefficients} coefficients, and {limit}"),
            ));
        }
        if model.joint.is_some() && model.records.width > WIDEST_JOINT_RECORD {
            let width = model.records.width;
            let message = format!(
                "a row's predictors take {width} numbers, and a device holds at most {WIDEST_JOINT_RECORD}"
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
        if self.is_single() && model.constants.vanish_in_single {
            let message = "the model's data or parameters give factors below 1e-38, which single precision cannot hold";
            return Err(Error::new(ErrorKind::Device, message));
        }
        self.require_sound()
    }
}
