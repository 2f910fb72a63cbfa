//! The standard streams and signals: messages, the progress bar, the question before a long run, and
//! interruption.

use crate::failure::{ExitStatus, Failure, Result};
use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

/// How long Ctrl-C waits for the work to stop by itself. A driver's build or a blocked read never
/// will.
const GRACE: Duration = Duration::from_millis(500);

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
static IS_ASKING: AtomicBool = AtomicBool::new(false);
static IS_SAVED: AtomicBool = AtomicBool::new(false);
static IS_SILENT: AtomicBool = AtomicBool::new(false);
static EXIT: Mutex<()> = Mutex::new(());
/// The progress bar, which draws only on a terminal.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::no_length);

/// Shows the library's warnings, such as a device's failure.
struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        // A shortfall of the chains comes with the result.
        metadata.target().starts_with("envelope") && !metadata.target().contains("::chains")
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            warn(&record.args().to_string());
        }
    }

    fn flush(&self) {}
}

pub fn install() {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
    let stop = || {
        IS_INTERRUPTED.store(true, Relaxed);
        // A launcher kills all ranks soon after one has exited, so the rank that prints must be the first.
        std::thread::sleep(if IS_SILENT.load(Relaxed) { 4 * GRACE } else { GRACE });
        let _exit = hold_exit();
        if !IS_SAVED.load(Relaxed) {
            std::process::exit(report(&Failure::interrupted()).into());
        }
    };
    // Under `nohup`, a hang-up is ignored and must stay so.
    #[cfg(unix)]
    let ignores_hang_up = ignore(libc::SIGHUP);
    // This takes SIGTERM and SIGHUP too. Without the handler, they still end the process.
    ctrlc::set_handler(stop).ok();
    #[cfg(unix)]
    {
        if ignores_hang_up {
            ignore(libc::SIGHUP);
        }
        // A file past `ulimit -f` then gives an error, and its draft is removed.
        ignore(libc::SIGXFSZ);
    }
}

/// Ignores the signal, and returns whether it was already ignored.
#[cfg(unix)]
fn ignore(signal: libc::c_int) -> bool {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(signal, libc::SIG_IGN) == libc::SIG_IGN }
}

pub fn check_interruption() -> Result<()> {
    let must_stop = IS_INTERRUPTED.load(Relaxed) && !IS_SAVED.load(Relaxed);
    if must_stop { Err(Failure::interrupted()) } else { Ok(()) }
}

/// Tells an engine's progress hook whether to go on.
pub fn continue_unless_interrupted() -> ControlFlow<()> {
    check_interruption().map_or(ControlFlow::Break(()), ControlFlow::Continue)
}

/// While this is held, Ctrl-C does not end the process, so temporary files get removed.
pub fn hold_exit() -> MutexGuard<'static, ()> {
    EXIT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records that files have been replaced, after which it is too late for Ctrl-C.
pub fn mark_saved() {
    IS_SAVED.store(true, Relaxed);
}

/// Writes to standard output, and ends the last line.
pub fn print(text: &str) -> Result<()> {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    match write!(io::stdout(), "{text}{end}") {
        // A reader such as `head` has closed the pipe, which is no failure.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(ExitStatus::File, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Leaves all messages to another rank.
pub fn silence() {
    IS_SILENT.store(true, Relaxed);
    BAR.set_draw_target(ProgressDrawTarget::hidden());
}

fn tell(kind: &str, text: &str) {
    if !IS_SILENT.load(Relaxed) {
        // One write keeps the line whole when a launcher forwards it.
        io::stderr().write_all(format!("{kind}: {text}\n").as_bytes()).ok();
    }
}

/// Prints the failure, and gives its exit code.
pub fn report(failure: &Failure) -> u8 {
    static REPORTED: Once = Once::new();
    REPORTED.call_once(|| {
        // The question holds the bar's lock, and has already cleared it.
        if IS_ASKING.load(Relaxed) {
            writeln!(io::stderr()).ok();
        } else {
            hide_progress();
        }
        tell("error", &failure.message);
    });
    failure.status as u8
}

pub fn warn(text: &str) {
    BAR.suspend(|| tell("warning", text));
}

pub fn note(text: &str) {
    BAR.suspend(|| tell("note", text));
}

/// Names what the command is busy with. Its length is unknown until [`advance`] is called.
pub fn begin(stage: &'static str) {
    set_style("{spinner} {msg} ({elapsed})");
    BAR.unset_length();
    BAR.set_message(stage);
    // Each call starts a thread, and panics if there is no memory left for one.
    static TICKING: Once = Once::new();
    if !BAR.is_hidden() {
        TICKING.call_once(|| BAR.enable_steady_tick(Duration::from_millis(200)));
    }
}

pub fn advance(done: u64, total: u64) {
    if BAR.length().is_none() {
        set_style("{spinner} {msg} [{wide_bar}] {percent:>3}% ({elapsed}, {eta} left)");
        BAR.reset_eta();
    }
    BAR.update(|state| {
        state.set_len(total);
        state.set_pos(done);
    });
}

pub fn hide_progress() {
    BAR.finish_and_clear();
}

fn set_style(template: &str) {
    if let Ok(style) = ProgressStyle::with_template(template) {
        BAR.set_style(style.progress_chars("=> "));
    }
}

/// Asks whether to go on with a run of this length. Without a terminal, the answer is yes.
pub fn confirm(estimate: Duration) -> bool {
    if IS_SILENT.load(Relaxed) || !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
        return true;
    }
    let mut answer = String::new();
    IS_ASKING.store(true, Relaxed);
    BAR.suspend(|| {
        write!(io::stderr(), "This will take about {}. Go on? [y/N] ", HumanDuration(estimate))
            .ok();
        io::stdin().read_line(&mut answer).ok();
    });
    IS_ASKING.store(false, Relaxed);
    BAR.reset_eta();
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}
