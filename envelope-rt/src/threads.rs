//! Locks, and threads that wait for devices.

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
