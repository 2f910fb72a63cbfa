//! Chains on a placement's device, which start again from their last saved points if that device fails.

use crate::Error;
use crate::backend::chains::{ChainSet, ChainTarget, Events, Motion, Snapshot};
use crate::backend::{Device, Pace};
use crate::engine::{Failures, Placement};
use crate::mode::Standard;
use nalgebra::DMatrix;
use std::sync::Arc;
use std::time::Instant;

/// A slice has at most this many transitions, so that a device's counts fit in 32 bits.
const LONGEST_SLICE: usize = 1 << 16;

pub struct Ensemble {
    pub target: Arc<ChainTarget>,
    saved: DMatrix<f64>,
    set: Option<(Arc<dyn Device>, Box<dyn ChainSet>)>,
    pace: Pace,
    /// The number of transitions so far, which is also the number of the next.
    pub transitions: u32,
}

/// What a back end needs in order to run chains in these coordinates.
pub fn target(standard: Standard, seed: u64) -> Arc<ChainTarget> {
    let Standard { rows, scaling, view, model } = standard;
    Arc::new(ChainTarget {
        prior_slopes: view.prior_slopes.as_slice().to_vec(),
        precisions: scaling.precisions.clone(),
        centre: scaling.fit.frame.centre.clone(),
        basis: scaling.fit.frame.basis.clone(),
        tolerance: scaling.tolerance(&model),
        model,
        seed,
        monitor: rows.monitor.clone(),
    })
}

impl Ensemble {
    /// One chain starts at each row of `points`.
    pub fn new(target: Arc<ChainTarget>, points: DMatrix<f64>, transitions: u32) -> Self {
        Ensemble {
            pace: Pace::on_threads(&target.model),
            target,
            saved: points,
            set: None,
            transitions,
        }
    }

    pub fn count(&self) -> usize {
        self.saved.nrows()
    }

    /// Runs `work` on the chains, on whichever device can. It starts again after each failure.
    fn with_set<T>(
        &mut self,
        placement: &mut Placement,
        mut work: impl FnMut(&mut dyn ChainSet, &mut Pace, &mut Placement) -> Result<T, Error>,
    ) -> Result<T, Error> {
        placement.retry(|placement| -> Result<T, Failures> {
            let device = placement.devices()[0].clone();
            let mut set = match self.set.take().filter(|(own, _)| Arc::ptr_eq(own, &device)) {
                Some((_, set)) => set,
                None => {
                    let set = device.clone().chain_set(self.target.clone(), &self.saved)?;
                    self.pace = Pace::on_threads(&self.target.model);
                    self.target.monitor.add(self.count());
                    placement.count(self.count());
                    set
                }
            };
            let outcome = work(&mut *set, &mut self.pace, placement)?;
            self.set = Some((device, set));
            Ok(outcome)
        })
    }

    /// The states of up to `most` chains.
    pub fn snapshot(&mut self, placement: &mut Placement, most: usize) -> Result<Snapshot, Error> {
        let count = most.min(self.count());
        self.with_set(placement, |set, _, _| set.snapshot(count))
    }

    /// Saves the present points, and returns them.
    pub fn save(&mut self, placement: &mut Placement) -> Result<&DMatrix<f64>, Error> {
        self.saved = self.snapshot(placement, usize::MAX)?.points;
        Ok(&self.saved)
    }

    /// Makes some transitions, and keeps no draw.
    pub fn skip(
        &mut self,
        placement: &mut Placement,
        motion: Motion,
        transitions: usize,
    ) -> Result<Events, Error> {
        self.advance(placement, motion, transitions, &|_| false, &mut [])
    }

    /// Makes some transitions. The draws after those that `keeps` names fill the columns.
    pub fn advance(
        &mut self,
        placement: &mut Placement,
        motion: Motion,
        transitions: usize,
        keeps: &dyn Fn(usize) -> bool,
        columns: &mut [&mut [f64]],
    ) -> Result<Events, Error> {
        let count = self.count();
        let each = count * motion.steps as usize;
        let monitor = self.target.monitor.clone();
        // The numbers are taken even if the call fails, so that no random number serves twice.
        let first = self.transitions;
        self.transitions = first.saturating_add(transitions.try_into().unwrap_or(u32::MAX));
        if self.transitions > u32::MAX / 2 {
            return Err(Error::invalid(
                "draws",
                "would take a chain past 2^31 transitions: build the envelope again",
            ));
        }
        self.with_set(placement, |set, pace, placement| {
            let mut events = Events::default();
            let mut done = 0;
            let mut filled = 0;
            while done < transitions {
                let size = monitor
                    .ranks
                    .fewest(pace.points().min(monitor.pilot_slice().unwrap_or(usize::MAX)));
                let slice = done..transitions.min(done + (size / each).clamp(1, LONGEST_SLICE));
                let own: Vec<bool> = slice.clone().map(keeps).collect();
                let places = filled..filled + count * own.iter().filter(|&&keeps| keeps).count();
                let mut pieces: Vec<_> =
                    columns.iter_mut().map(|column| &mut column[places.clone()]).collect();
                let start = Instant::now();
                events = events + set.advance(motion, first + done as u32, &own, &mut pieces)?;
                pace.record(slice.len() * each, start.elapsed());
                placement.count(slice.len() * each);
                monitor.advance(slice.len() * each)?;
                done = slice.end;
                filled = places.end;
            }
            Ok(events)
        })
    }
}
