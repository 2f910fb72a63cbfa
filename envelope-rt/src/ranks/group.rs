//! The ranks themselves, and the headers that keep them in step.

use super::transport::Transport;
use crate::threads::lock;
use crate::{Error, ErrorKind};
use bytemuck::{cast_slice, cast_slice_mut};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

/// The processes of an MPI job, which can [split the rows](crate::Data::split_over) of a model or
/// [the draws](crate::Sampler::run_split). The default is one process alone. `docs/clusters.md` is the guide.
///
/// A call that involves them is *collective*: every rank must make it, in the same order and from one thread at a
/// time. All then get the same result, or all get an error.
#[derive(Clone, Default)]
pub struct Ranks(pub(super) Option<Arc<Group>>);

pub struct Group {
    pub transport: Transport,
    pub call: Mutex<CollectiveCall>,
    /// Whether this rank wants to give up the present call.
    pub is_leaving: AtomicBool,
    pub is_broken: AtomicBool,
}

/// The state of the call that is under way.
#[derive(Default)]
pub struct CollectiveCall {
    pub thread: Option<ThreadId>,
    /// The ranks that had failed when the call broke.
    pub failed: Vec<usize>,
    /// The rank whose error the others were last given.
    pub blamed: Option<usize>,
}

/// What a rank says at the start of a meeting.
#[derive(Clone, Copy)]
pub struct Header {
    /// Ranks that are in step have the same.
    pub tag: u64,
    /// The bytes that it will send.
    pub length: usize,
    pub has_failed: bool,
}

impl Ranks {
    /// The ranks of this communicator, which is copied. This call is collective.
    ///
    /// # Errors
    ///
    /// Returns [`ErrorKind::Ranks`] unless MPI is running with `Threading::Serialized` or more.
    #[cfg(feature = "mpi")]
    pub fn new(communicator: &impl mpi::traits::Communicator) -> Result<Self, Error> {
        let transport = Transport::new(communicator)?;
        let is_alone = transport.place()[1] == 1;
        let [is_leaving, is_broken] = Default::default();
        let group = Group { transport, call: Mutex::default(), is_leaving, is_broken };
        Ok(Ranks((!is_alone).then(|| Arc::new(group))))
    }

    /// This process's place among them, from 0.
    pub fn rank(&self) -> usize {
        self.0.as_ref().map_or(0, |group| group.transport.place()[0])
    }

    /// The number of ranks.
    pub fn count(&self) -> usize {
        self.0.as_ref().map_or(1, |group| group.transport.place()[1])
    }

    #[doc(hidden)]
    pub fn is_alone(&self) -> bool {
        self.0.is_none()
    }

    /// Makes the next meeting break the call. Any thread may do this.
    pub(crate) fn leave(&self) {
        self.0.iter().for_each(|group| group.is_leaving.store(true, Relaxed));
    }

    /// Returns an error if the call is broken. Since then, each meeting has given this rank only its own part.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.0.as_ref().is_some_and(|group| group.is_broken.load(Relaxed)) {
            return Err(out_of_step());
        }
        Ok(())
    }
}

pub fn out_of_step() -> Error {
    let message = "the ranks are out of step: they must make the same calls with the same points, in one build of the program and on processors that round alike";
    Error::new(ErrorKind::Ranks, message)
}

impl Group {
    /// Exchanges headers, and returns them unless the call is broken or breaks now.
    pub fn meet(&self, own: Header) -> Option<Vec<Header>> {
        if self.is_broken.load(Relaxed) {
            return None;
        }
        let is_leaving = self.is_leaving.load(Relaxed);
        let words = [own.tag, own.length as u64, own.has_failed.into(), is_leaving.into()];
        let mut all = vec![words; self.transport.place()[1]];
        self.transport.all_gather(cast_slice(&words), cast_slice_mut(&mut all));
        if all.iter().any(|&[tag, .., is_leaving]| tag != own.tag || is_leaving != 0) {
            let has_failed = |rank: &usize| all[*rank][2..] != [0, 0];
            lock(&self.call).failed = (0..all.len()).filter(has_failed).collect();
            self.is_broken.store(true, Relaxed);
            return None;
        }
        let header = |[tag, length, failed, _]: [u64; 4]| Header {
            tag,
            length: length as usize,
            has_failed: failed != 0,
        };
        Some(all.into_iter().map(header).collect())
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ranks").field("rank", &self.rank()).field("count", &self.count()).finish()
    }
}
