//! Runs tests on three MPI ranks, which hold 30%, none and 70% of each model's rows.

use crate::DRIVER_LIST;
use envelope_rt::mpi::{Threading, initialize_with_threading};
use envelope_rt::{__private, Engine, Ranks};
use std::ops::Range;
use std::process::Command;
use std::sync::LazyLock;

/// Whether this process is one of the ranks.
pub fn is_rank() -> bool {
    std::env::var_os("TEST_RANKS").is_some()
}

/// The three ranks. MPI starts on first use.
pub static RANKS: LazyLock<Ranks> = LazyLock::new(|| {
    let (universe, _) = initialize_with_threading(Threading::Serialized).unwrap();
    let ranks = Ranks::new(&universe.world()).unwrap();
    // The harness has no place for code after the last test, so `mpirun` is told to expect no orderly end.
    std::mem::forget(universe);
    ranks
});

/// This rank's share of so many rows.
pub fn share(rows: usize) -> Range<usize> {
    let cut = (3 * rows).div_ceil(10);
    [0..cut, cut..cut, cut..rows][RANKS.rank()].clone()
}

/// The same engine, which splits each whole model that it is given.
pub fn splitting(engine: Engine) -> Engine {
    __private::splitting(engine, |model| __private::share_of(model, &RANKS, share(model.rows())))
}

/// Runs the tests of this binary that these arguments select, and returns how many passed on every rank.
pub fn launch(arguments: &[&str]) -> usize {
    let mut command = Command::new("mpirun");
    command.args([
        "-n",
        "3",
        "--oversubscribe",
        "--allow-run-as-root",
        "--bind-to",
        "none",
        "--timeout",
        "900",
    ]);
    command.args([
        "--mca",
        "orte_allowed_exit_without_sync",
        "1",
        "--mca",
        "mpi_yield_when_idle",
        "1",
    ]);
    // Each rank reports to a file of its own, since `mpirun` mixes their lines.
    let reports = tempfile::tempdir().unwrap();
    command
        .args(["sh", "-c", r#"exec "$@" >"$0/$OMPI_COMM_WORLD_RANK""#])
        .arg(reports.path())
        .arg(std::env::current_exe().unwrap())
        .args(["--test-threads=1", "--color=never"])
        .args(arguments);
    command.envs(DRIVER_LIST.iter().map(|list| ("OCL_ICD_FILENAMES", list)));
    let output = command.env("TEST_RANKS", "1").env("RAYON_NUM_THREADS", "1").output().unwrap();
    let report = |rank| std::fs::read(reports.path().join(rank)).unwrap_or_default();
    let text = [report("0"), report("1"), report("2"), output.stdout, output.stderr].concat();
    let text = String::from_utf8_lossy(&text);
    let passed = |rest: &str| rest.split(' ').next()?.parse().ok();
    let counts: Vec<usize> = text.split("test result: ok. ").skip(1).filter_map(passed).collect();
    assert!(output.status.success() && counts.len() == 3, "{text}");
    counts[0]
}

/// Runs `body` on the three ranks.
pub fn on_ranks(body: impl FnOnce(&Ranks)) {
    if is_rank() {
        return body(&RANKS);
    }
    assert_eq!(launch(&[std::thread::current().name().unwrap(), "--exact"]), 1);
}
