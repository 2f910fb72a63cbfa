//! One device on each rank, as a single device.

use super::cover::SplitTests;
use super::job::SplitJob;
use crate::backend::cells::{CellGrid, HostCells};
use crate::backend::chains::{ChainSet, ChainTarget};
use crate::backend::cover::{CandidateTests, Cover};
use crate::backend::results::Order;
use crate::backend::{Backend, Device, DeviceInfo, Host, Job, JobRequest, Monitor};
use crate::model::ByRow;
use crate::ranks::digest;
use crate::{Error, Model, Ranks};
use bytemuck::cast_slice;
use nalgebra::DMatrix;
use std::sync::Arc;

/// The ranks' hosts as one host, and their devices as one device. Where no rank has a device, both are the same.
/// This call is collective.
pub fn wrap(
    ranks: &Ranks,
    host: &Arc<dyn Host>,
    device: &Arc<dyn Device>,
) -> (Arc<dyn Host>, Arc<dyn Device>) {
    let over = |own: Arc<dyn Device>| {
        // The engine must get the same answers on every rank, so that all make the same decisions.
        let are_gpus = ranks.all(own.info().is_some_and(DeviceInfo::is_gpu));
        let is_host = ranks.all(own.is_host());
        Arc::new(SplitDevice { ranks: ranks.clone(), host: host.clone(), own, are_gpus, is_host })
    };
    let hosts = over(host.clone());
    let devices = over(device.clone());
    (hosts.clone(), if devices.is_host { hosts } else { devices })
}

struct SplitDevice {
    ranks: Ranks,
    /// This rank's CPU, and its device, which may be that CPU.
    host: Arc<dyn Host>,
    own: Arc<dyn Device>,
    are_gpus: bool,
    is_host: bool,
}

impl Device for SplitDevice {
    fn backend(&self) -> Backend {
        self.own.backend()
    }

    fn name(&self) -> String {
        format!(
            "{} ranks that split the rows, this one with {}",
            self.ranks.count(),
            self.own.name()
        )
    }

    fn chunk_numbers(&self) -> usize {
        self.own.chunk_numbers()
    }

    fn job<'a>(self: Arc<Self>, request: JobRequest<'a>) -> Result<Box<dyn Job + 'a>, Error> {
        Ok(Box::new(SplitJob::new(self.own.clone(), request)))
    }

    /// Only the CPU can make a candidate from the row of another rank.
    fn candidate_tests(
        self: Arc<Self>,
        cover: Arc<Cover>,
    ) -> Result<Box<dyn CandidateTests>, Error> {
        let own = self.host.clone().candidate_tests(cover.clone())?;
        Ok(Box::new(SplitTests { own, cover }))
    }

    /// Every rank moves all the chains, from the same sums.
    fn chain_set(
        self: Arc<Self>,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Box<dyn ChainSet>, Error> {
        self.host.chains_through(self.clone(), target, points)
    }

    fn info(&self) -> Option<&'static DeviceInfo> {
        self.own.info().filter(|_| self.are_gpus)
    }

    fn is_host(&self) -> bool {
        self.is_host
    }

    fn admit(&self, model: &Model) -> Result<(), Error> {
        self.ranks.agree(self.own.admit(model))
    }
}

impl Host for SplitDevice {
    fn at_point(&self, model: &Model, point: &[f64], gradient: &mut [f64]) -> f64 {
        let value = self.host.at_point(&model.own_term(), point, gradient);
        let mut sums = [gradient, &[value][..]].concat();
        self.ranks.reduce_for(digest(cast_slice::<_, u8>(point)), &mut sums, |sum, own| sum + own);
        gradient.copy_from_slice(&sums[..point.len()]);
        sums[point.len()]
    }

    fn at_points(
        &self,
        model: &Model,
        points: &DMatrix<f64>,
        order: Order,
        monitor: &Monitor,
    ) -> DMatrix<f64> {
        let mut results = self.host.at_points(&model.own_term(), points, order, monitor);
        self.ranks.add_up(results.as_mut_slice());
        results
    }

    fn chains_through(
        &self,
        evaluator: Arc<dyn Device>,
        target: Arc<ChainTarget>,
        points: &DMatrix<f64>,
    ) -> Result<Box<dyn ChainSet>, Error> {
        self.host.chains_through(evaluator, target, points)
    }

    fn by_row(&self) -> ByRow {
        self.host.by_row()
    }

    fn cells(&self, grid: Arc<CellGrid>) -> Box<dyn HostCells> {
        self.host.cells(grid)
    }
}
