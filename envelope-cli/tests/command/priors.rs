//! The default prior of rare levels, and the warning about a prior that is given.

use crate::answers::{assert_near, numbers, sds};
use crate::{column, json, saved};

/// There are 20 cases among 1,995 unexposed rows, and none among 5 exposed.
fn cohort() -> String {
    let row = |index: usize| {
        let is_exposed = index < 5;
        let ill = usize::from(index % 100 == 50);
        let group = if is_exposed { "a" } else { ["b", "c"][index / 100 % 2] };
        let sex = ["f", "m"][index / 3 % 2];
        format!("{ill},{},{group},{sex},{}\n", usize::from(is_exposed), 1997 + index % 7)
    };
    format!("ill,exposed,group,sex,year\n{}", String::from_iter((0..2000).map(row)))
}

/// The mean and sd of the cohort's log odds ratio, by quadrature under N(0, 10) and N(0, 2.5).
fn log_odds_ratio() -> [f64; 2] {
    let mut moments = [0.0; 3];
    for centre in (0..400).map(|step| -6.6 + 0.01 * f64::from(step)) {
        for effect in (0..500).map(|step| -16.0 + 0.05 * f64::from(step)) {
            let unexposed = centre - effect * 5.0 / 2000.0;
            let likelihood = 20.0 * unexposed
                - 1995.0 * unexposed.exp().ln_1p()
                - 5.0 * (unexposed + effect).exp().ln_1p();
            let prior = -0.5 * ((centre / 10.0).powi(2) + (effect / 2.5).powi(2));
            for (power, moment) in (0..).zip(&mut moments) {
                *moment += (likelihood + prior).exp() * effect.powi(power);
            }
        }
    }
    let mean = moments[1] / moments[0];
    [mean, (moments[2] / moments[0] - mean * mean).sqrt()]
}

#[test]
fn a_rare_level_does_not_look_protective_however_it_is_written() {
    let [mean, sd] = log_odds_ratio();
    let rows = cohort();
    let counts = "ill,exposed,n\n0,0,1975\n1,0,20\n0,1,5\n1,7,0\n";
    let grouped = "ill,well,exposed\n20,1975,no\n0,5,yes\n";
    for (text, formula, options, unit) in [
        (&rows[..], "ill ~ exposed", "", 1.0),
        (&rows, "ill ~ I(group != 'a')", "", -1.0),
        (&rows, "ill ~ I(2019 + 10*exposed)", "", 10.0),
        (counts, "ill ~ exposed", "--weights n", 1.0),
        (grouped, "cbind(ill, well) ~ exposed", "", 1.0),
    ] {
        let result = json(&saved(text).1, formula, &format!("--family binomial {options}"));
        let got = [unit * column(&result, "mean")[1], unit.abs() * column(&result, "sd")[1]];
        assert_near(&got, &[mean, sd], [0.06 * sd; 2], formula);
    }
}

#[test]
fn every_indicator_is_scaled_by_its_range() {
    let (_folder, file) = saved(&cohort());
    for (terms, expected) in [
        ("group", &[10.0, 2.5, 2.5][..]),
        ("0 + group", &[2.5; 3]),
        ("exposed*sex", &[10.0, 2.5, 2.5, 2.5]),
        ("0 + exposed:sex + sex", &[2.5; 4]),
    ] {
        let result = json(&file, &format!("ill ~ {terms}"), "--family binomial --draws 1");
        assert_eq!(numbers(&result["prior"]["sds"]), expected, "{terms}");
        assert_eq!(result["prior"]["centred_by_level"], false);
    }
}

#[test]
fn a_rare_level_times_a_covariate_has_the_prior_of_the_level_and_of_the_covariate() {
    let (_folder, file) = saved(&cohort());
    // The five exposed rows have the years 1997 to 2001, whose sd is the root of 2, and the others have 2.
    for terms in ["exposed*year", "group*year", "exposed + year + I(exposed*year)"] {
        let result = json(&file, &format!("ill ~ {terms}"), "--family binomial --draws 1");
        let prior = numbers(&result["prior"]["sds"]);
        assert!(prior[1..].iter().all(|sd| (1.2..2.6).contains(sd)), "{terms}: {prior:?}");
        assert_eq!(result["prior"]["centred_by_level"], true);
    }
    // At the level's mean year, its effect is near the one without a slope. The slope can only lower it.
    let result = json(&file, "ill ~ exposed*year", "--family binomial");
    let means = column(&result, "mean");
    let effect = means[1] + 1999.0 * means[3];
    let [mean, sd] = log_odds_ratio();
    assert!((mean - 0.5 * sd..mean).contains(&effect), "{effect}");
}

#[test]
fn a_covariate_that_is_nearly_constant_is_scaled_by_its_other_values() {
    let (_folder, file) = saved("ill,dose,n\n0,5,1975\n1,5,20\n0,6,3\n0,7,2\n");
    let result = json(&file, "ill ~ dose", "--family binomial --weights n --draws 1");
    // The five rows' distances from the usual dose have the mean square 11/5.
    let expected = 2.5 / (0.5 * 11.0 / 5.0_f64).sqrt();
    assert_near(&numbers(&result["prior"]["sds"]), &[10.0, expected], [0.01; 2], "prior");
}

#[test]
fn a_given_prior_that_moves_a_slope_through_the_intercept_gets_a_warning() {
    // The residuals sum to 0 and are orthogonal to the year, so least squares gives the slope -0.1.
    let row = |index: i32| {
        let residual = [3.0, -3.0, -3.0, 3.0][index as usize % 4];
        format!("{},{}\n", 12.0 - 0.1 * f64::from(index) + residual, 1980 + index)
    };
    let (_folder, file) = saved(&format!("y,year\n{}", String::from_iter((0..40).map(row))));
    for options in ["", "--draws 20", "--method nuts --warmup 200", "--param dispersion=9"] {
        let tight = json(&file, "y ~ year", &format!("--prior-sd 2 {options}"));
        assert!(column(&tight, "mean")[1] > 0.0);
        let warnings = tight["warnings"].to_string();
        assert!(warnings.contains(r#"moves \"(Intercept)\", \"year\""#), "{options}: {warnings}");

        let wide = json(&file, "y ~ year", &format!("--prior-sd 1000 {options}"));
        assert_near(&column(&wide, "mode"), &[210.0, -0.1], sds(&wide, 0.05), options);
        assert!(!wide["warnings"].to_string().contains("prior"), "{options}");
    }
}

/// One observation `y` of variance 1 under N(0, 1) is moved by `y/2`, and its sd is the root of 1/2.
#[test]
fn the_warning_starts_at_half_a_standard_deviation() {
    for (y, is_moved) in [(0.65, false), (0.77, true)] {
        let (_folder, file) = saved(&format!("y\n{y}\n"));
        let result = json(&file, "y ~ 1", "--prior-sd 1 --param dispersion=1");
        assert_eq!(result["warnings"].to_string().contains("prior moves"), is_moved, "{y}");
        assert_eq!(result["notes"].to_string().contains("strong say"), !is_moved, "{y}");
    }
}

#[test]
fn chains_that_miss_the_mode_of_a_huge_dispersion_say_so() {
    let readings = (0..12).map(|index| format!("{}\n", 250.0 + 1.5e-4 * f64::from(index * 5 % 12)));
    let (_folder, file) = saved(&format!("y\n{}", String::from_iter(readings)));
    let is_warned = |sd: &str| {
        let result = json(&file, "y ~ 1", &format!("--method nuts --prior-sd {sd}"));
        result["warnings"].to_string().contains("second mode")
    };
    assert!(column(&json(&file, "y ~ 1", "--prior-sd 10"), "mean")[0] < 50.0);
    assert!(is_warned("10"));
    assert!(!is_warned("1000"));
}
