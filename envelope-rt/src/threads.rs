//! Locks, shares of work, and threads that wait for devices.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A rayon thread that has nothing to do looks for work this often.
const IDLE_TIME: Duration = Duration::from_micros(50);

/// Locks a mutex and ignores poisoning, because a panic in another thread leaves the data behind our locks
/// consistent.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
