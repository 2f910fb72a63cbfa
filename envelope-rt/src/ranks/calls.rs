//! Gives all ranks one outcome.

use super::collectives::digest;
use super::group::{CollectiveCall, Group, Header, Ranks, out_of_step};
use crate::threads::lock;
use crate::{Error, ErrorKind};
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;

/// An error that can travel to the other ranks.
#[doc(hidden)]
pub trait Fault: From<Error> {
    /// Its class and its message.
    fn parts(&self) -> (u8, String);
    fn from_parts(class: u8, message: String) -> Self;
}

impl Fault for Error {
    fn parts(&self) -> (u8, String) {
        let class = ErrorKind::ALL.iter().position(|&kind| kind == self.kind());
        (class.unwrap_or(0) as u8, self.to_string())
    }

    fn from_parts(class: u8, message: String) -> Self {
        Error::new(ErrorKind::ALL[usize::from(class)], message)
    }
}

/// These are for this project's own crates.
#[doc(hidden)]
impl Ranks {
    /// Runs a collective call, which may hold others. If it fails on any rank, it fails on all with that rank's error.
    #[track_caller]
    pub fn together<T, E: Fault>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let Some(group) = &self.0 else { return call() };
        group.transport.require_running()?;
        let thread = std::thread::current().id();
        let caller = {
            let mut state = lock(&group.call);
            let caller = state.thread;
            state.thread.get_or_insert(thread);
            caller
        };
        match caller {
            Some(caller) if caller == thread => return self.agree(call()),
            Some(_) => {
                let message =
                    "another thread is in a call on these ranks, which take one call at a time";
                return Err(Error::new(ErrorKind::Ranks, message).into());
            }
            None => {}
        }
        // The other ranks would wait for ever for one that has panicked.
        match catch_unwind(AssertUnwindSafe(call)) {
            Ok(outcome) => group.finish(outcome),
            Err(panic) => {
                let error = Error::new(ErrorKind::Ranks, "the program panicked");
                drop(group.finish::<(), E>(Err(error.into())));
                resume_unwind(panic)
            }
        }
    }

    /// Shares an error that only some ranks may have met, so that all can recover from it in the same way.
    #[track_caller]
    pub fn agree<T, E: Fault>(&self, outcome: Result<T, E>) -> Result<T, E> {
        let Some(group) = &self.0 else { return outcome };
        group.agree(digest(Location::caller()), outcome, |_| true)
    }
}

impl Group {
    /// The error of a rank counts only if that rank `may_be_blamed`.
    fn agree<T, E: Fault>(
        &self,
        tag: u64,
        outcome: Result<T, E>,
        may_be_blamed: impl Fn(usize) -> bool,
    ) -> Result<T, E> {
        let own = outcome.as_ref().err().map(E::parts);
        let own =
            own.map_or_else(Vec::new, |(class, message)| [&[class], message.as_bytes()].concat());
        let Some(headers) =
            self.meet(Header { tag, length: own.len(), has_failed: outcome.is_err() })
        else {
            return outcome.and_then(|_| Err(out_of_step().into()));
        };
        let errors = self.gather(&own, &headers);
        let mut state = lock(&self.call);
        // An error that is passed on is told best by the rank that first had it.
        let mut suspects = state.blamed.into_iter().chain(0..errors.len());
        state.blamed = suspects.find(|&rank| headers[rank].has_failed && may_be_blamed(rank));
        let Some(rank) = state.blamed else { return outcome };
        if errors[rank] == own {
            return outcome;
        }
        let message = format!("{} (on rank {rank})", String::from_utf8_lossy(&errors[rank][1..]));
        Err(E::from_parts(errors[rank][0], message))
    }

    /// Ends the outermost call, and leaves the ranks ready for another.
    fn finish<T, E: Fault>(&self, outcome: Result<T, E>) -> Result<T, E> {
        const END: u64 = 0;
        let mut outcome = self.agree(END, outcome, |_| true);
        self.is_leaving.store(false, Relaxed);
        if self.is_broken.swap(false, Relaxed) {
            // What the others met after the break is only its consequence.
            let failed = std::mem::take(&mut lock(&self.call).failed);
            let cause = if failed.is_empty() { Err(out_of_step().into()) } else { outcome };
            outcome = self.agree(END, cause, |rank| failed.contains(&rank));
        }
        *lock(&self.call) = CollectiveCall::default();
        outcome
    }
}
