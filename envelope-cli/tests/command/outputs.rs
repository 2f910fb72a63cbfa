//! The table and the files.

use crate::{TRIAL, column, fit, json, printed, saved};
use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};

#[test]
fn the_table_says_what_was_assumed() {
    let text = printed(&mut fit(TRIAL, "count ~ z + h", "--family negative_binomial --seed 7"));
    for words in [
        "77 rows used, 3 dropped",
        "levels \"no\", \"yes\"",
        "hyes",
        "97.5%",
        "N(0, ",
        "theta is sampled along with them",
        "seed 7",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn a_printed_seed_gives_the_same_draws_on_any_number_of_threads() {
    for options in
        ["--family poisson --json", "--family poisson --json --method nuts --warmup 50 --draws 100"]
    {
        let run = |more: &[&str], threads| -> serde_json::Value {
            serde_json::from_str(&printed(
                fit(TRIAL, "count ~ x", options).args(more).env("RAYON_NUM_THREADS", threads),
            ))
            .unwrap()
        };
        let first = run(&[], "1");
        assert_eq!(
            run(&["--seed", &first["seed"].to_string()], "3")["coefficients"],
            first["coefficients"]
        );
        assert_ne!(run(&[], "1")["coefficients"], first["coefficients"]);
    }
}

#[test]
fn saved_draws_are_the_ones_summarised_and_names_stay_text() {
    let name = "=1+1,\"<b>&\u{1b}[2J";
    let (folder, file) =
        saved(&format!("y,\"{}\"\n1,1\n3,2\n2,4\n5,7\n4,3\n", name.replace('"', "\"\"")));
    let [out, plot] =
        ["draws.csv", "plot.svg"].map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    for (options, last_indices) in
        [("", ["1", "100", "100"]), ("--method nuts --warmup 50", ["4", "25", "100"])]
    {
        let result =
            json(&file, "y ~ .", &format!("--draws 100 --out {out} --plot {plot} {options}"));
        let mut reader = csv::Reader::from_path(&out).unwrap();
        let header =
            [".chain", ".iteration", ".draw", "(Intercept)", &format!("`{name}`"), "dispersion"];
        assert_eq!(reader.headers().unwrap(), header.to_vec());
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        assert!(rows.len() == 100 && rows[99].iter().take(3).eq(last_indices));
        let mean = rows.iter().map(|row| row[4].parse::<f64>().unwrap()).sum::<f64>() / 100.0;
        assert!((mean - column(&result, "mean")[1]).abs() < 1e-13);

        let svg = fs::read_to_string(&plot).unwrap();
        let page = roxmltree::Document::parse(&svg).unwrap();
        assert!(
            page.descendants()
                .any(|node| node.text().is_some_and(|text| text.contains("<b>&\\u{1b}")))
        );
        assert_eq!(page.descendants().filter(|node| node.has_tag_name("polygon")).count(), 3);
    }
    assert!(
        !printed(&mut fit(&file, "y ~ .", &format!("--draws 1 --plot {plot}"))).contains('\u{1b}')
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn a_failure_leaves_every_file_as_it_was() {
    let (folder, file) = saved("y,x\n1,1\n3,2\n");
    let out = folder.path().join("draws.csv").to_str().unwrap().to_owned();
    fs::write(&out, "earlier").unwrap();
    for (options, code) in [
        (format!("--out {out} --family binomial"), 3),
        (format!("--out {out} --plot {}/missing/plot.svg", folder.path().display()), 1),
        (format!("--out {}", folder.path().display()), 1),
        (format!("--out {}/./data.csv", folder.path().display()), 2),
    ] {
        assert_eq!(
            fit(&file, "y ~ x", &options).output().unwrap().status.code(),
            Some(code),
            "{options}"
        );
        assert_eq!(
            [&file, &out].map(|path| fs::read_to_string(path).unwrap()),
            ["y,x\n1,1\n3,2\n", "earlier"]
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

#[test]
fn a_file_that_is_also_standard_input_is_kept() {
    let (_folder, file) = saved("y,x\n1,1\n3,2\n");
    let mut command = fit("-", "y ~ x", &format!("--out {file}"));
    assert_eq!(
        command.stdin(fs::File::open(&file).unwrap()).output().unwrap().status.code(),
        Some(2)
    );
    assert_eq!(fs::read_to_string(file).unwrap(), "y,x\n1,1\n3,2\n");
}

#[test]
fn a_title_changes_nothing_on_standard_output() {
    let [clean, titled] = ["y,x\n1,1.5\n3,2\n2,4\n", "Trial\n\ny;x\na;1;1,5\nb;3;2\nc;2;4\n"]
        .map(|text| printed(&mut fit(&saved(text).1, "y ~ x", "--seed 1")));
    assert_eq!(titled, clean);
}

#[cfg(unix)]
#[test]
fn an_interruption_while_saving_leaves_the_old_file() {
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().for_each(interrupt_while_saving);
}

#[cfg(unix)]
fn send(signal: libc::c_int, child: &Child) {
    let script = format!("kill -{signal} {}", child.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

#[cfg(unix)]
fn interrupt_while_saving(signal: libc::c_int) {
    use std::os::unix::process::CommandExt;
    let (folder, old) = saved("earlier");
    let mut command = fit(TRIAL, "level ~ x", &format!("--draws 1000000 --out {old}"));
    // SAFETY: `signal` may be called after a fork. It undoes `nohup`, under which the tests may run.
    unsafe {
        command.pre_exec(|| {
            libc::signal(libc::SIGHUP, libc::SIG_DFL);
            Ok(())
        })
    };
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let is_draft = |entry: fs::DirEntry| {
        entry.file_name() != "data.csv" && entry.metadata().is_ok_and(|facts| facts.len() > 0)
    };
    while !fs::read_dir(folder.path()).unwrap().flatten().any(is_draft) {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    send(signal, &child);
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(130), &b"error: stopped; no file was written\n"[..])
    );
    assert_eq!(
        (fs::read_to_string(old).unwrap().as_str(), fs::read_dir(folder.path()).unwrap().count()),
        ("earlier", 1)
    );
}

/// Returns once the command is reading its data, which end when its standard input is closed.
fn reading(command: &mut Command) -> Child {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // This is more than a pipe holds.
    let text = format!("y,x\n1,1\n3,2\n2,4\n{}", "\n".repeat(1 << 21));
    child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    child
}

#[cfg(unix)]
#[test]
fn a_hang_up_is_ignored_under_nohup() {
    let arguments = [env!("CARGO_BIN_EXE_envelope"), "fit", "-", "--formula", "y ~ x"];
    let child = reading(Command::new("nohup").args(arguments));
    send(libc::SIGHUP, &child);
    assert!(child.wait_with_output().unwrap().status.success());
}

#[test]
fn a_fit_whose_file_cannot_be_replaced_is_kept_under_another_name() {
    for is_folder_gone in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let results = folder.path().join("results");
        fs::create_dir(&results).unwrap();
        let options = "--out results/draws.csv --plot plot.svg --draws 100 --json";
        let child = reading(fit("-", "y ~ x", options).current_dir(folder.path()));
        match is_folder_gone {
            true => fs::remove_dir(&results).unwrap(),
            false => fs::create_dir(results.join("draws.csv")).unwrap(),
        }
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));

        let message = String::from_utf8(output.stderr).unwrap();
        let kept = message.split_once("it is kept as ").unwrap().1.trim_end();
        let rows = csv::Reader::from_path(kept).unwrap().into_records();
        let sum: f64 = rows.map(|row| row.unwrap()[4].parse::<f64>().unwrap()).sum();
        let summary = serde_json::from_slice(&output.stdout).unwrap();
        assert!((sum / 100.0 - column(&summary, "mean")[1]).abs() < 1e-12);
        assert!(folder.path().join("plot.svg").is_file());
        let beside = std::path::Path::new(kept).parent().unwrap();
        assert_eq!(fs::read_dir(beside).unwrap().count(), 2);
    }
}
