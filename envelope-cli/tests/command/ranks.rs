//! The command under `mpirun`, against the command alone.

use crate::{TRIAL, column, json, printed, saved};
use serde_json::Value;
use std::process::{Command, Stdio};
use std::time::Duration;

fn mpirun() -> Command {
    let mut command = Command::new("mpirun");
    command.args(["--oversubscribe", "--allow-run-as-root", "--quiet", "--timeout", "600"]);
    command.args(["--mca", "mpi_yield_when_idle", "1"]).env("ENVELOPE_DEVICE", "cpu");
    command
}

fn on_ranks(count: &str, file: &str, formula: &str, options: &str) -> Command {
    let mut command = mpirun();
    command.args(["-n", count, env!("CARGO_BIN_EXE_envelope"), "fit", file, "--formula", formula]);
    command.args(options.split_whitespace());
    command
}

fn json_on_ranks(file: &str, formula: &str, options: &str) -> Value {
    serde_json::from_str(&printed(
        on_ranks("3", file, formula, options).args(["--json", "--seed", "1"]),
    ))
    .unwrap()
}

/// The exit code and the messages of a run that must fail.
fn failure(command: &mut Command) -> (i32, Vec<String>) {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    assert!(output.stdout.is_empty(), "{text}");
    (
        output.status.code().unwrap(),
        text.lines().filter(|line| line.starts_with("error")).map(str::to_owned).collect(),
    )
}

/// A file that no part of it would explain: its levels, its accents and its decimal commas each show in one part only,
/// and the middle part has no complete row.
fn awkward_file() -> (tempfile::TempDir, String) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut bytes = b"Exported in spring\r\ncount;grade;dose;site;note\r\n".to_vec();
    for row in 0..600 {
        let site: &[u8] =
            [&b"north"[..], b"east", b"east", b"Cr\xe9teil pr\xe8s d'\xc9vry"][row / 150];
        let dose = match row {
            0..20 => format!("{},5", random.u8(0..3)),
            170..430 => "NA".to_owned(),
            _ => format!("{},{}", random.u8(1..3), random.u16(100..999)),
        };
        let count = random.u8(0..4) + random.u8(0..4) * (row / 150) as u8;
        bytes.extend(format!("{count};{};{dose};", count.min(5) / 2).bytes());
        bytes.extend([site, b";\"two\r\nlines\"\r\n"].concat());
    }
    let (folder, path) = saved("");
    std::fs::write(&path, bytes).unwrap();
    (folder, path)
}

#[test]
fn split_rows_give_the_levels_priors_and_posterior_of_the_whole_file() {
    let (_folder, file) = awkward_file();
    for (formula, options) in [
        ("count ~ site + scale(dose)", "--family poisson"),
        ("count ~ site * dose", "--family quasipoisson --subset dose>1"),
        ("count ~ ns(dose, 3) + site", "--family gaussian"),
        ("count ~ site", "--family negative_binomial --method exact"),
        ("grade ~ dose", "--family ordinal"),
    ] {
        let whole = json(&file, formula, options);
        let split = json_on_ranks(&file, formula, &format!("{options} --split rows"));
        for key in ["encoding", "rows_used", "rows_dropped", "notes", "warnings"] {
            assert_eq!(split[key], whole[key], "{formula}: {key}");
        }
        let sds = column(&whole, "sd");
        for (key, tolerance) in [("mode", 1e-5), ("mean", 0.15), ("sd", 0.1)] {
            let gaps = column(&split, key)
                .into_iter()
                .zip(column(&whole, key))
                .map(|(got, expected)| (got - expected).abs());
            assert!(
                gaps.zip(&sds).all(|(gap, sd)| gap < tolerance * sd),
                "{formula}: {key}\n{split}\n{whole}"
            );
        }
        assert!(
            (split["log_evidence"].as_f64().unwrap() - whole["log_evidence"].as_f64().unwrap())
                .abs()
                < 0.1
        );
    }
}

#[test]
fn split_draws_are_all_different_and_serve_what_follows_the_fit() {
    let (folder, file) = awkward_file();
    let out = folder.path().join("draws.csv");
    let options = format!("--family poisson --draws 1000 --loo --out {}", out.display());
    let whole = json(&file, "count ~ site", &options);
    let split = json_on_ranks(&file, "count ~ site", &options);
    assert!(
        (split["loo"]["elpd"].as_f64().unwrap() - whole["loo"]["elpd"].as_f64().unwrap()).abs()
            < 1.0
    );
    let text = std::fs::read_to_string(out).unwrap();
    assert_eq!(text.lines().collect::<std::collections::HashSet<_>>().len(), 1001);
}

#[test]
fn a_fault_on_one_rank_gives_one_message_and_no_file() {
    let rows = |last: &str| format!("y,x\n{}{last}\n", "1,2\n3,1\n".repeat(50));
    for (last, code, message) in [
        ("-1,2", 3, "line 102, column 1"),
        ("1,two", 3, "line 102, column 2"),
        ("1,2,3", 3, "line 102, column 3"),
        ("1,0", 3, "line 102, column 2"),
    ] {
        let (folder, file) = saved(&rows(last));
        let options = format!(
            "--family poisson --split rows --out {}",
            folder.path().join("draws.csv").display()
        );
        let (status, errors) = failure(&mut on_ranks("3", &file, "y ~ log(x)", &options));
        assert!(
            status == code && errors.len() == 1 && errors[0].contains(message),
            "{last}: {status} {errors:?}"
        );
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
    let mut differing = on_ranks("1", TRIAL, "y ~ 1", "");
    differing.args([
        ":",
        "-n",
        "1",
        env!("CARGO_BIN_EXE_envelope"),
        "fit",
        TRIAL,
        "--formula",
        "y ~ 0",
    ]);
    assert_eq!(
        failure(&mut differing),
        (2, vec!["error: ranks 0 and 1 were given different options".to_owned()])
    );
    assert_eq!(failure(&mut on_ranks("3", TRIAL, "y ~ 1", "--drows 5")).1.len(), 1);
}

#[test]
fn a_fault_among_the_levels_is_on_the_line_that_one_process_names() {
    let (_folder, file) = saved(&format!("y,g\n{}maybe,c\nno,c\n", "yes,a\nno,b\n".repeat(50)));
    for (formula, options) in [
        ("y ~ 1", ""),
        ("y==\"no\" ~ factor(g, levels = c(\"a\", \"b\"))", ""),
        ("y==\"no\" ~ g", "--subset g==\"c\""),
    ] {
        let (status, errors) = failure(&mut on_ranks(
            "3",
            &file,
            formula,
            &format!("--family binomial --split rows {options}"),
        ));
        assert!(
            status == 3 && errors.len() == 1 && errors[0].contains("line 102,"),
            "{formula}: {errors:?}"
        );
    }
}

#[test]
fn copies_of_a_file_must_agree_to_their_last_byte() {
    let rows = format!("y,note\n{}", format!("1,{0}\n2,{0}\n", "a".repeat(1000)).repeat(1500));
    let copies = ["3,a", "3,a", "4,a"].map(|last| saved(&format!("{rows}{last}")));
    let stale = std::fs::File::options().write(true).open(&copies[0].1).unwrap();
    stale.set_modified(std::time::UNIX_EPOCH).unwrap();
    let with = |other: usize| {
        let mut command = mpirun();
        for (separator, (folder, file)) in [(None, &copies[0]), (Some(":"), &copies[other])] {
            command.args(separator).args(["-n", "1", "--wdir"]).arg(folder.path());
            command
                .args([env!("CARGO_BIN_EXE_envelope"), "fit"])
                .arg(std::path::Path::new(file).file_name().unwrap());
            command.args(["--formula", "y ~ 1", "--family", "poisson", "--split", "rows"]);
        }
        command
    };
    assert!(printed(&mut with(1)).contains("2 ranks that split the rows"));
    assert_eq!(
        failure(&mut with(2)),
        (3, vec!["error: ranks 0 and 1 were given different data files".to_owned()])
    );
}

#[test]
fn a_rank_that_is_stopped_or_killed_ends_all_and_leaves_no_file() {
    let (folder, file) = awkward_file();
    for (split, signal) in
        [("rows", libc::SIGTERM), ("rows", libc::SIGKILL), ("draws", libc::SIGINT)]
    {
        let options = format!(
            "--family student_t --split {split} --draws 2e7 --budget 1e12 --out {}",
            folder.path().join("draws.csv").display()
        );
        let job = on_ranks("3", &file, "count ~ 1", &options)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let children = format!("/proc/{0}/task/{0}/children", job.id());
        // A rank can take a signal once the thread of its handler runs.
        let has_started = |pid: &i32| {
            std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().any(|task| {
                std::fs::read_to_string(task.path().join("comm"))
                    .is_ok_and(|name| name.trim() == "ctrl-c")
            })
        };
        let last = loop {
            let ranks: Vec<i32> = std::fs::read_to_string(&children)
                .unwrap()
                .split_whitespace()
                .flat_map(str::parse)
                .collect();
            if ranks.len() == 3 && ranks.iter().all(has_started) {
                break ranks[2];
            }
            std::thread::sleep(Duration::from_millis(50));
        };
        // SAFETY: this only sends a signal to a process that the test has started.
        unsafe { libc::kill(last, signal) };
        let output = job.wait_with_output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && text.matches("error: ").count() == 1, "{text}");
        assert!(text.contains("no file was written"), "{text}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
