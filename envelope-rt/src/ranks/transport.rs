//! Every call into MPI.

use crate::threads::lock;
use crate::{Error, ErrorKind};
use mpi::Threading;
use mpi::environment::{is_finalized, is_initialized, threading_support};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use std::mem::ManuallyDrop;
use std::sync::Mutex;

pub struct Transport {
    /// A copy of the caller's communicator, so that our messages never meet theirs.
    communicator: Mutex<ManuallyDrop<SimpleCommunicator>>,
    place: [usize; 2],
}

// SAFETY: `new` checks that MPI may be called from any thread, and the lock lets one use the handle at a time.
unsafe impl Send for Transport {}
// SAFETY: as for `Send`.
unsafe impl Sync for Transport {}

fn refusal(problem: &str) -> Error {
    Error::new(ErrorKind::Ranks, problem)
}

impl Transport {
    pub fn new(communicator: &impl Communicator) -> Result<Self, Error> {
        if !is_initialized() || is_finalized() || threading_support() < Threading::Serialized {
            return Err(refusal(
                "MPI must be running, with `Threading::Serialized` or more: start it with `mpi::initialize_with_threading`",
            ));
        }
        if communicator.test_inter() {
            return Err(refusal("the communicator joins two groups: merge them first"));
        }
        let place = [communicator.rank(), communicator.size()].map(|number| number as usize);
        Ok(Transport {
            communicator: Mutex::new(ManuallyDrop::new(communicator.duplicate())),
            place,
        })
    }

    /// This process's rank, and the number of ranks.
    pub fn place(&self) -> [usize; 2] {
        self.place
    }

    pub fn require_running(&self) -> Result<(), Error> {
        if is_finalized() {
            Err(refusal("MPI has ended: keep its `Universe` until the last call"))
        } else {
            Ok(())
        }
    }

    /// Fills `all` with each rank's bytes in turn.
    pub fn all_gather(&self, own: &[u8], all: &mut [u8]) {
        lock(&self.communicator).all_gather_into(own, all);
    }

    /// Sends each rank its equal share of `own`, and fills `shares` with what each has sent here.
    pub fn all_to_all(&self, own: &[f64], shares: &mut [f64]) {
        lock(&self.communicator).all_to_all_into(own, shares);
    }
}

impl Drop for Transport {
    /// To free a communicator after MPI has ended would abort the process.
    fn drop(&mut self) {
        if !is_finalized() {
            // SAFETY: nothing uses the communicator after this.
            unsafe { ManuallyDrop::drop(&mut lock(&self.communicator)) };
        }
    }
}
