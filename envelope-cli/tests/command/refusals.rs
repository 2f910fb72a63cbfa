//! Exit codes and their messages.

use crate::{TRIAL, fit, saved};

#[test]
fn each_failure_has_its_code_and_names_its_cause() {
    let (_folder, exact) = saved("y,x\n1,1\n2,2\n3,3\n4,4\n");
    for (file, formula, options, code, words) in [
        ("absent.csv", "y ~ x", "", 1, "cannot read absent.csv"),
        (TRIAL, "level ~", "", 2, "character 8"),
        (TRIAL, "level ~ x", "--family multinomial", 2, "did you mean \"categorical\"?"),
        (TRIAL, "level ~ x", "--family negative.binomial(2)", 2, "--param"),
        (TRIAL, "count ~ 0 + x", "--family poisson --ratios", 2, "an intercept"),
        (TRIAL, "level ~ x", "--family gausian", 2, "did you mean \"gaussian\"?"),
        (TRIAL, "level ~ x", "--family binomial --link logti", 2, "did you mean \"logit\"?"),
        (TRIAL, "level ~ x", "--param dispresion=1", 2, "did you mean \"dispersion\"?"),
        (TRIAL, "level ~ x", "--param dispersion=-1", 2, "needs `dispersion > 0.0`"),
        (TRIAL, "level ~ x", "--param dispersion=1 --param dispersion=2", 2, "twice"),
        (TRIAL, "level ~ x", "--prior-sd -1", 2, "--prior-sd"),
        (TRIAL, "level ~ x", "--encoding klingon", 2, "a WHATWG label"),
        (TRIAL, "level ~ x", "--draws 0", 2, "--draws"),
        (TRIAL, "level ~ x", "--draws 4000000000", 2, "may be at most"),
        (TRIAL, "level ~ x", "--chains 2", 2, "need `--method nuts`"),
        (TRIAL, "level ~ x", "--plot out.png", 2, "SVG"),
        (TRIAL, "level ~ x", "--weights x", 3, "line 2, column 2 (\"x\"): x is -0.63"),
        (TRIAL, "time ~ x", "--family weibull", 3, "another with `--obs event=COLUMN`"),
        (TRIAL, "time ~ x", "--family weibull --obs event=n", 3, "column 7 (\"n\"): event is"),
        (TRIAL, "z ~ x", "--family poisson", 3, "line 2, column 3 (\"z\"): the response is"),
        (TRIAL, "count ~ factor(x)", "--family poisson --method exact", 4, "Use `--method chains`"),
        (TRIAL, "level ~ x", "--family student_t --method exact", 4, "`--method chains`"),
        (
            TRIAL,
            "count ~ x + g",
            "--family poisson --method exact --budget 100",
            4,
            "past the budget of 100. Use `--method chains`",
        ),
        (&exact, "y ~ x", "--family student_t --method nuts", 4, "--param"),
        (TRIAL, "count ~ x", "--family poisson --device abacus", 5, "envelope doctor"),
    ] {
        let output = fit(file, formula, options).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(code) && message.contains(words),
            "{options}: {}, {message}",
            output.status
        );
        assert!(output.stdout.is_empty());
    }
}

#[test]
fn a_wide_model_is_refused_before_its_mode_is_sought_unless_its_prior_makes_it_cheap() {
    let levels = |count: usize| {
        let rows = (0..2 * count).map(|row| format!("{},g{}\n", 1 + row % 3, row % count));
        saved(&format!("y,g\n{}", String::from_iter(rows)))
    };
    let (_folder, file) = levels(999);
    for prior in ["", "--prior-sd 5", "--prior-sd 1 --budget 100"] {
        let output = fit(&file, "y ~ g", &format!("--family poisson --method exact {prior}"))
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(4));
        assert!(message.contains("999 coefficients are too many"), "{prior}: {message}");
    }
    let options = "--family poisson --prior-sd 0.001 --draws 10 --device cpu";
    assert_eq!(crate::json(&levels(110).1, "y ~ g", options)["method"], "exact");
}

#[cfg(target_os = "linux")]
#[test]
fn a_shortage_of_memory_is_refused_and_leaves_no_file() {
    // The design has 800 MB, and the process may have 400.
    let rows = (0..100_000).map(|row| format!("{},g{}\n", row % 7, row % 1000));
    let (folder, file) = saved(&format!("y,g\n{}", String::from_iter(rows)));
    let output = std::process::Command::new("sh")
        .args(["-c", "ulimit -v 400000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_envelope")])
        .args(["fit", &file, "--formula", "y ~ g", "--device", "cpu", "--out", "draws.csv"])
        .env("RAYON_NUM_THREADS", "1")
        .current_dir(folder.path())
        .output()
        .unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.code() == Some(4) && message.contains("out of memory"), "{message}");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
