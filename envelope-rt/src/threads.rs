//! Locks, shares of work, and threads that wait for devices.

use rayon::prelude::*;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A rayon thread that has nothing to do looks for work this often.
const IDLE_TIME: Duration = Duration::from_micros(50);

/// Locks a mutex and ignores poisoning, because a panic in another thread leaves the data behind our locks
/// consistent.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on each share, on all threads, and returns the results in order. Every use of rayon's own iterators
/// compiles its scheduler again, so shares that are large enough to pay for a lock go through this instead.
pub fn in_parallel<S: Send, T: Send>(
    shares: impl IntoIterator<Item = S>,
    work: impl Fn(S) -> T + Sync,
) -> Vec<T> {
    let slots = Vec::from_iter(shares.into_iter().map(|share| Mutex::new((Some(share), None))));
    for_each_index(slots.len(), &|index| {
        let mut slot = lock(&slots[index]);
        slot.1 = slot.0.take().map(&work);
    });
    slots.iter().filter_map(|slot| lock(slot).1.take()).collect()
}

/// Works like [`in_parallel`], but starts no further share after an error.
pub fn try_in_parallel<S: Send, T: Send, E: Send>(
    shares: impl IntoIterator<Item = S>,
    work: impl Fn(S) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let has_failed = AtomicBool::new(false);
    let attempt = |share| {
        let outcome = (!has_failed.load(Ordering::Relaxed)).then(|| work(share))?;
        Some(outcome.inspect_err(|_| has_failed.store(true, Ordering::Relaxed)))
    };
    in_parallel(shares, attempt).into_iter().flatten().collect()
}

fn for_each_index(count: usize, work: &(dyn Fn(usize) + Sync)) {
    (0..count).into_par_iter().with_max_len(1).for_each(work);
}

/// Runs each task on a thread of its own, since each waits for a device. The last uses this thread.
pub fn at_once<T: Send>(mut tasks: Vec<impl FnOnce() -> T + Send>) -> Vec<T> {
    let Some(last) = tasks.pop() else { return Vec::new() };
    std::thread::scope(|scope| {
        let threads: Vec<_> = tasks.into_iter().map(|task| scope.spawn(task)).collect();
        let last = last();
        // The spawned threads give work to rayon's pool, so a caller from that pool must keep working until
        // they end.
        while threads.iter().any(|thread| !thread.is_finished()) {
            match rayon::yield_now() {
                Some(rayon::Yield::Executed) => {}
                Some(rayon::Yield::Idle) => std::thread::sleep(IDLE_TIME),
                None => break,
            }
        }
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .chain([last])
            .collect()
    })
}

/// Cuts columns of one length into shares of this many rows, each of which has a piece of every column.
pub fn share_columns<'a, C: AsMut<[f64]> + ?Sized + 'a>(
    columns: impl IntoIterator<Item = &'a mut C>,
    rows: usize,
) -> Vec<Vec<&'a mut [f64]>> {
    let mut shares: Vec<Vec<_>> = Vec::new();
    for column in columns {
        let pieces = column.as_mut().chunks_mut(rows);
        shares.resize_with(pieces.len(), Vec::new);
        shares.iter_mut().zip(pieces).for_each(|(share, piece)| share.push(piece));
    }
    shares
}
