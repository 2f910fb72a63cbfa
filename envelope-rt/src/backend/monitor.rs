//! Counts one call's work, tells the caller's hooks, and remembers if they said to stop.

use crate::threads::lock;
use crate::{Error, ErrorKind, Model, Ranks};
use std::fmt;
use std::io::{BufRead, IsTerminal, Write};
use std::ops::ControlFlow;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Between slices of work, the progress hook is called no more often than this.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The first slice of a pilot ends after this long, even if it has covered less than 1% of the job.
const LONGEST_SLICE: Duration = Duration::from_millis(300);
/// A pilot restarts its timing after at most this many stalled slices.
const MOST_STALLS: usize = 4;
/// Fewer points than this cannot be cut into slices for a pilot, however tall the data.
const FEWEST_SLICEABLE_POINTS: u64 = 4096;
/// Past this many rows, the number of points that calls for a pilot falls in proportion.
const TALL_ROWS: f64 = 1e5;

/// How far one call has come. Its `Display` is one line for people.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    done: u64,
    total: u64,
    elapsed: Duration,
    estimate: Option<Duration>,
}

impl Progress {
    /// The evaluations of `f` so far: one for each point, cell or candidate.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// The evaluations in all. For the sampler this is a prediction, which may change, and is
    /// [`done`](Self::done) while it plans.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The time since the call began.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The pilot's estimate of the whole call's time, once it has one.
    pub fn estimate(&self) -> Option<Duration> {
        self.estimate
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} evaluations", self.done, self.total)?;
        self.estimate
            .map_or(Ok(()), |estimate| write!(f, ", about {} in all", format_duration(estimate)))
    }
}

fn format_duration(time: Duration) -> String {
    let units = [(86_400.0, "days"), (3600.0, "hours"), (60.0, "minutes")];
    let seconds = time.as_secs_f64();
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds >= 2.0 * size).unwrap_or((1.0, "seconds"));
    format!("{:.1} {unit}", seconds / size)
}

/// A hook for [`Engine::confirm_with`](crate::Engine::confirm_with). It prompts `[y/N]` if standard
/// input and standard error are a terminal, and proceeds otherwise.
pub fn ask_on_terminal(progress: &Progress) -> bool {
    let input = std::io::stdin();
    let mut output = std::io::stderr();
    if !(input.is_terminal() && output.is_terminal()) {
        return true;
    }
    let time = format_duration(progress.estimate.unwrap_or_default());
    write!(output, "This will take about {time}. Go on? [y/N] ").ok();
    let mut answer = String::new();
    input.lock().read_line(&mut answer).is_ok()
        && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

type Hook<T> = Option<Arc<dyn Fn(&Progress) -> T + Send + Sync>>;

#[derive(Clone)]
pub struct Hooks {
    pub progress: Hook<ControlFlow<()>>,
    pub confirm: Hook<bool>,
    pub pilot_above: u64,
    pub confirm_above: Duration,
}

// A hook's author is responsible for its state, and our own state is consistent whenever a hook is called.
impl UnwindSafe for Hooks {}
impl RefUnwindSafe for Hooks {}

impl Hooks {
    /// Whether a job is large enough to time with a pilot. On very tall data, fewer points are enough, as
    /// long as they can be cut into slices.
    pub fn wants_pilot(&self, model: &Model, points: u64) -> bool {
        let weight = if points < FEWEST_SLICEABLE_POINTS {
            1.0
        } else {
            (model.all_records() as f64 / TALL_ROWS).max(1.0)
        };
        points as f64 * weight > self.pilot_above as f64
    }
}

impl Default for Hooks {
    fn default() -> Self {
        Hooks {
            progress: None,
            confirm: None,
            pilot_above: 50_000,
            confirm_above: Duration::from_secs(300),
        }
    }
}

#[derive(Default)]
pub struct Monitor {
    pub hooks: Hooks,
    /// The ranks that make the call together. If it stops on one, it stops on all.
    pub ranks: Ranks,
    /// The number of evaluations over all calls.
    count: AtomicU64,
    is_stopped: AtomicBool,
    call: Mutex<Call>,
    /// When the progress hook was last called. The lock is held while it runs, so only one thread calls it
    /// at a time.
    last_told: Mutex<Option<Instant>>,
}

struct Call {
    start: (u64, Instant),
    total: u64,
    estimate: Option<Duration>,
    is_declined: bool,
    /// The work done and the time elapsed at the end of the warm-up and of the first slice, while the
    /// sampler's pilot runs.
    marks: Option<Vec<(u64, Duration)>>,
    last_slice: Duration,
    stalls: usize,
}

impl Default for Call {
    fn default() -> Self {
        Call {
            start: (0, Instant::now()),
            total: 0,
            estimate: None,
            is_declined: false,
            marks: None,
            last_slice: Duration::ZERO,
            stalls: 0,
        }
    }
}

impl Monitor {
    pub fn new(hooks: Hooks, ranks: Ranks) -> Self {
        Monitor { hooks, ranks, ..Monitor::default() }
    }

    /// Starts another call.
    pub fn restart(&self) {
        *lock(&self.call) = Call { start: (self.count(), Instant::now()), ..Call::default() };
        self.is_stopped.store(false, Relaxed);
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn add(&self, evaluations: usize) {
        self.count.fetch_add(evaluations as u64, Relaxed);
    }

    /// Adds up the ranks' sums over their rows. Ranks count each such sum as an evaluation, and not the blocks of
    /// rows behind it, so that their counts agree.
    #[track_caller]
    pub fn add_up(&self, numbers: &mut [f64]) {
        self.ranks.add_up(numbers);
        self.add(usize::from(!self.ranks.is_alone()));
    }

    /// Sets how many evaluations are still to come.
    pub fn expect(&self, more: u64) {
        let mut call = lock(&self.call);
        call.total = (self.count() - call.start.0).saturating_add(more);
    }

    /// Works like [`expect`](Self::expect), and also starts timing the work if there is enough of it for a
    /// pilot.
    pub fn forecast(&self, model: &Model, more: u64) {
        self.expect(more);
        let mut call = lock(&self.call);
        if self.hooks.wants_pilot(model, more) && call.estimate.is_none() {
            call.marks.get_or_insert_default();
        }
    }

    /// Tells the hook that the total has been reached.
    pub fn finish(&self) -> Result<(), Error> {
        self.expect(0);
        self.tell(Duration::ZERO)
    }

    /// Returns the size of a pilot's slice, which is 1% of the call, or `None` if no pilot is running.
    pub fn pilot_slice(&self) -> Option<usize> {
        let call = lock(&self.call);
        call.marks.as_ref().and_then(|_| usize::try_from(call.total / 100).ok())
    }

    /// Records the end of a slice. Once slices of 1% and 2% have been timed, it returns an estimate of the
    /// seconds left. The first of them absorbs the fixed costs.
    fn mark(&self) -> Option<f64> {
        let Progress { done, total, elapsed, .. } = self.progress();
        let mut call = lock(&self.call);
        // A driver may compile during any launch, so a stalled slice restarts the timing, up to a few
        // times.
        let gap = elapsed.saturating_sub(std::mem::replace(&mut call.last_slice, elapsed));
        let has_stalled = call.marks.is_some() && gap > LONGEST_SLICE && call.stalls < MOST_STALLS;
        call.stalls += usize::from(has_stalled);
        let marks = call.marks.as_mut()?;
        if has_stalled {
            marks.clear();
        }
        let (before, then) = marks.last().copied().unwrap_or_default();
        let work = done.checked_sub(before)?;
        let time = elapsed.checked_sub(then)?;
        let share = marks.len() as u32;
        if work >= total / 100 * u64::from(share) || time >= LONGEST_SLICE * share {
            marks.push((done, elapsed));
        }
        call.marks.take_if(|marks| marks.len() == 3)?;
        Some(time.as_secs_f64() * (total - done) as f64 / work as f64)
    }

    pub fn progress(&self) -> Progress {
        let call = lock(&self.call);
        let done = self.count() - call.start.0;
        Progress {
            done,
            total: call.total.max(done),
            elapsed: call.start.1.elapsed(),
            estimate: call.estimate,
        }
    }

    /// Counts a slice of work, and tells the hook.
    pub fn advance(&self, evaluations: usize) -> Result<(), Error> {
        self.add(evaluations);
        self.mark().map_or(Ok(()), |seconds_left| self.conclude(seconds_left))?;
        self.tell(Duration::ZERO)
    }

    /// Gives the hook a chance to stop the call.
    pub fn poll(&self) -> Result<(), Error> {
        self.tell(POLL_INTERVAL)
    }

    fn tell(&self, interval: Duration) -> Result<(), Error> {
        if let Some(hook) = &self.hooks.progress
            && !self.is_stopped.load(Relaxed)
            && let Ok(mut last) = self.last_told.try_lock()
            && last.is_none_or(|last| last.elapsed() >= interval)
        {
            self.is_stopped.fetch_or(hook(&self.progress()).is_break(), Relaxed);
            *last = Some(Instant::now());
        }
        self.check()
    }

    /// Takes the pilot's estimate of the time left, and asks whether to go on if that is long.
    pub fn conclude(&self, seconds_left: f64) -> Result<(), Error> {
        let left = Duration::try_from_secs_f64(seconds_left.max(0.0)).unwrap_or(Duration::MAX);
        let estimate = self.progress().elapsed.saturating_add(left);
        lock(&self.call).estimate = Some(estimate);
        log::debug!("the pilot expects {} in all", format_duration(estimate));
        if estimate > self.hooks.confirm_above
            && self.hooks.confirm.as_ref().is_some_and(|hook| !hook(&self.progress()))
        {
            lock(&self.call).is_declined = true;
            self.is_stopped.store(true, Relaxed);
        }
        self.check()
    }

    pub fn check(&self) -> Result<(), Error> {
        if !self.is_stopped.load(Relaxed) {
            return self.ranks.check();
        }
        self.ranks.leave();
        let how = if lock(&self.call).is_declined { "declined" } else { "cancelled" };
        Err(Error::new(
            ErrorKind::Cancelled,
            format!("the job was {how} after {}", self.progress()),
        ))
    }
}
