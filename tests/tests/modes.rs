//! `Engine::mode`, against the reference cases and the conditions of a minimum.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, ErrorKind, Family, Model, Prior, families, family};
use envelope_tests::posterior::{design, normal};
use envelope_tests::{assert_close, cases, flat_prior, likelihood, responses};
use std::ops::ControlFlow;

#[test]
fn modes_and_scales_match_the_reference_cases() {
    for case in cases::shipped()
        .into_iter()
        .chain(cases::further())
        .filter(|case| case.facts["mode"].is_array())
    {
        let mode = Engine::cpu().mode(&case.model()).unwrap();
        let hessian = cases::matrix(&case.facts["hessian"]);
        let error = mode.point() - DVector::from_vec(cases::numbers(&case.facts["mode"]));
        assert!(
            mode.has_converged() && error.dot(&(&hessian * &error)) < 1e-14,
            "{}: {error}",
            case.name
        );
        assert_close(mode.value(), cases::numbers(&case.facts["values"])[0], 1e-11, &case.name);
        let whitened = mode.scale().tr_mul(&(&hessian * mode.scale()));
        // Where the link has a domain, a barrier's curvature is part of the scale.
        let tolerance = if case.facts["link"] == "inverse" { 1e-2 } else { 1e-8 };
        assert!(whitened.is_identity(tolerance), "{}: {whitened}", case.name);
    }
}

/// The responses are far from where the search starts, so that every row begins in a tail.
#[test]
fn families_that_are_not_log_concave_reach_a_minimum() {
    let mut random = fastrand::Rng::with_seed(1);
    let engine = Engine::cpu();
    for round in 0..80 {
        let x = design(60, 3, &mut random);
        let etas = &x * DVector::from_fn(3, |_, _| 0.7 * normal(&mut random));
        let level = 10.0_f64.powf(8.0 * random.f64() - 4.0);
        let chance = |eta: f64| 1.0 / (1.0 + (-eta).exp());
        let (name, link, parameters, y): (_, _, &[_], _) = match round % 4 {
            0 => (
                "student_t",
                "identity",
                &[("nu", 1.5), ("sigma", 0.5)],
                etas.map(|eta| level + eta + normal(&mut random) / normal(&mut random)),
            ),
            1 => (
                "inverse_gaussian",
                "log",
                &[("dispersion", 0.2 / level)],
                etas.map(|eta| level * (eta + 0.4 * normal(&mut random)).exp()),
            ),
            2 => (
                "beta",
                "logit",
                &[("phi", 20.0)],
                etas.map(|eta| chance(eta + 0.5 * normal(&mut random))),
            ),
            _ => {
                ("binomial", "cauchit", &[], etas.map(|eta| f64::from(random.f64() < chance(eta))))
            }
        };
        let prior = Prior::normal(DVector::zeros(3), DMatrix::identity(3, 3) * 1e-12).unwrap();
        let model = families::TABLE.model(name, link, parameters, Data::new(x, y), prior).unwrap();
        let mode = engine.mode(&model).unwrap();
        let at = engine
            .hessians(&model, &DMatrix::from_row_slice(1, 3, mode.point().as_slice()))
            .unwrap();
        assert!(
            mode.has_converged() && (at.gradients() * mode.scale()).amax() < 1e-6,
            "{name}, round {round}"
        );
        assert!(
            mode.scale().tr_mul(&(at.matrix(0) * mode.scale())).is_identity(1e-6),
            "{name}, round {round}"
        );
    }
}

#[test]
fn a_start_chooses_between_modes() {
    let model =
        likelihood(families::StudentTIdentity::new(1.0, 1.0).unwrap(), responses(&[-10.0, 10.0]));
    for sign in [-1.0, 1.0] {
        let mode = Engine::cpu().mode_near(&model, &[sign * 4.0]).unwrap();
        assert_close(mode.point()[0], sign * 99.0_f64.sqrt(), 1e-9, sign);
    }
    // The default start is the saddle between them.
    assert_close(
        Engine::cpu().mode(&model).unwrap().point()[0].abs(),
        99.0_f64.sqrt(),
        1e-9,
        "no start",
    );
    assert_eq!(Engine::cpu().mode_near(&model, &[f64::NAN]).unwrap_err().argument(), Some("start"));
    let stopping = Engine::cpu().on_progress(|_| ControlFlow::Break(()));
    assert_eq!(stopping.mode(&model).unwrap_err().kind(), ErrorKind::Cancelled);
}

#[family(link = identity, log_concave)]
fn laplace(y: f64, mu: f64) -> f64 {
    -(y - mu).abs()
}

#[family(link = identity, log_concave)]
fn quantile(y: f64, mu: f64, #[param] level: f64) -> f64 {
    if y < mu { (1.0 - level) * (y - mu) } else { level * (mu - y) }
}

#[family(link = identity, log_concave)]
fn hinge(y: f64, mu: f64) -> f64 {
    -(1.0 - y * mu).max(0.0)
}

#[family(link = identity, log_concave)]
fn huber(y: f64, mu: f64, #[param] reach: f64) -> f64 {
    let size = (y - mu).abs();
    if size < reach { -0.5 * size * size } else { reach * (0.5 * reach - size) }
}

#[family(link = identity, log_concave)]
fn frontier(y: f64, mu: f64) -> f64 {
    if y >= mu { mu - y } else { f64::NEG_INFINITY }
}

#[family(link = log)]
fn laplace_of_mean(y: f64, mu: f64) -> f64 {
    -(y - mu).abs()
}

/// Its slopes lead to the median, but past 1 there is a penalty that they do not show.
#[family(link = identity)]
fn cliff(y: f64, mu: f64) -> f64 {
    -(y - mu).abs() - if mu > 1.0 { 100.0 } else { 0.0 }
}

fn prior(coefficients: usize, precision: f64) -> Prior {
    let precision = DMatrix::identity(coefficients, coefficients) * precision;
    Prior::normal(DVector::zeros(coefficients), precision).unwrap()
}

#[track_caller]
fn proved_mode(family: impl Family, data: Data, prior: Prior) -> DVector<f64> {
    let mode = Engine::cpu().mode(&Model::new(family, data, prior).unwrap()).unwrap();
    assert!(mode.has_converged() && mode.value().is_finite(), "{mode:?}");
    mode.point().clone()
}

#[test]
fn medians_are_exact_at_any_scale() {
    for scale in [1e-30, 1e-9, 1.0, 1e12] {
        for (y, median) in [
            (&[1.0, 2.5, 7.0][..], 2.5),
            (&[3.0, 3.0, 3.0, 9.0, -1.0], 3.0),
            (&[0.0, 0.0, 0.0, 1.0, 4.0], 0.0),
            (&[1e9 + 1.0, 1e9 + 2.0, 1e9 + 8.0], 1e9 + 2.0),
            (&[1.0, 2.0, 1e15], 2.0),
        ] {
            let y: Vec<f64> = y.iter().map(|y| y * scale).collect();
            let mode = proved_mode(LaplaceIdentity, responses(&y), flat_prior())[0] / scale;
            assert!((mode - median).abs() < 1e-14 * f64::max(median, 1.0), "{y:?}: {mode}");
        }
    }
}

#[test]
fn the_scale_on_a_kink_is_about_the_posteriors() {
    // With one row the posterior is Laplace's distribution.
    for weight in [1e-6, 1.0, 1e6] {
        let data = responses(&[3.0]).weights(DVector::repeat(1, weight));
        let mode = Engine::cpu().mode(&likelihood(LaplaceIdentity, data)).unwrap();
        assert_close(mode.scale()[0].abs(), 2.0_f64.sqrt() / weight, 0.3, weight);
    }
}

#[test]
fn a_prior_chooses_within_a_flat_stretch_or_overrules_it() {
    let mode = |prior| proved_mode(LaplaceIdentity, responses(&[1.0, 2.0, 5.0, 9.0]), prior)[0];
    assert!((2.0..=5.0).contains(&mode(flat_prior())));
    for (precision, expected) in [(1e-6, 2.0), (0.5, 2.0), (1.6, 1.25), (3.0, 1.0)] {
        assert_close(mode(prior(1, precision)), expected, 1e-12, precision);
    }
    // Short of every kink the posterior is smooth, and Newton's method stops within 1e-10 of a standard deviation.
    assert!((mode(prior(1, 8.0)) - 0.5).abs() < 1e-10 / 8.0_f64.sqrt());
}

/// The least of `f` over the points at which each choice of rows is on its kink, or on its edge, and the
/// others pull with the `slopes` that they have on some side. With few rows, every case can be tried.
fn least_by_cases(
    x: &DMatrix<f64>,
    kinks: &DVector<f64>,
    slopes: &[[f64; 2]],
    precision: f64,
    f: impl Fn(&DVector<f64>) -> f64,
) -> f64 {
    let (rows, coefficients) = x.shape();
    let of_case = |case: usize| {
        let side = |row: usize| case / 3_usize.pow(row as u32) % 3;
        let held: Vec<usize> = (0..rows).filter(|&row| side(row) == 2).collect();
        let size = coefficients + held.len();
        let mut system = DMatrix::identity(size, size) * precision;
        let mut right = DVector::zeros(size);
        for row in (0..rows).filter(|&row| side(row) < 2) {
            (0..coefficients).for_each(|k| right[k] -= x[(row, k)] * slopes[row][side(row)]);
        }
        for (place, &row) in (coefficients..).zip(&held) {
            for k in 0..coefficients {
                system[(place, k)] = x[(row, k)];
                system[(k, place)] = x[(row, k)];
            }
            system[(place, place)] = 0.0;
            right[place] = kinks[row];
        }
        let solution =
            (held.len() <= coefficients).then(|| system.full_piv_lu().solve(&right))??;
        Some(f(&solution.rows(0, coefficients).into()))
    };
    (0..3_usize.pow(rows as u32)).filter_map(of_case).fold(f64::INFINITY, f64::min)
}

#[test]
fn regressions_with_kinks_and_edges_match_a_search_of_every_case() {
    const ROWS: usize = 6;
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..24 {
        let coefficients = 2 + round % 2;
        let precision = [1e-9, 0.7][round / 2 % 2];
        // Whole numbers give ties, and more rows on kinks than there are coefficients.
        let coarsen = |number: f64| if round / 4 % 2 == 0 { number } else { number.round() };
        let x = design(ROWS, coefficients, &mut random).map(coarsen);
        let mut y = x.column(1).map(|x| coarsen(x + normal(&mut random)));
        let weights = DVector::from_fn(ROWS, |_, _| coarsen(1.0 + 2.0 * random.f64()));
        let level = 0.05 + 0.9 * random.f64();
        let kind = round / 8;
        if kind == 1 {
            y.apply(|y| *y = if *y > 0.0 { 1.0 } else { -1.0 });
        }
        let sides = |row: usize| match kind {
            0 => [-level, 1.0 - level],
            1 => [(-y[row]).min(0.0), (-y[row]).max(0.0)],
            // A steep slope stands for the edge, so that rounding cannot put a vertex outside.
            _ => [-1.0, 1e4],
        };
        let slopes: Vec<_> =
            (0..ROWS).map(|row| sides(row).map(|slope| weights[row] * slope)).collect();
        let f = |point: &DVector<f64>| {
            let past = &x * point - &y;
            let of_rows = past
                .iter()
                .zip(&slopes)
                .map(|(past, [below, above])| (past * below).max(past * above));
            of_rows.sum::<f64>() + 0.5 * precision * point.norm_squared()
        };
        let data = Data::new(x.clone(), y.clone()).weights(weights.clone());
        let prior = prior(coefficients, precision);
        let mode = match kind {
            0 => proved_mode(QuantileIdentity::new(level).unwrap(), data, prior),
            1 => proved_mode(HingeIdentity, data, prior),
            _ => proved_mode(FrontierIdentity, data, prior),
        };
        let least = least_by_cases(&x, &y, &slopes, precision, f);
        assert!((f(&mode) - least).abs() < 1e-10, "round {round}: {} and {least}", f(&mode));
    }
}

#[test]
fn hubers_loss_matches_reweighted_least_squares_at_any_scale() {
    let mut random = fastrand::Rng::with_seed(3);
    let x = design(15, 2, &mut random);
    let y = x.column(1).map(|x| 5.0 + x + normal(&mut random) / normal(&mut random));
    for reach in [0.05, 1.345] {
        let mut expected = DVector::zeros(2);
        for _ in 0..2000 {
            let weights =
                (&y - &x * &expected).map(|residual| (reach / f64::abs(residual)).min(1.0));
            let weighted = DMatrix::from_fn(2, 15, |k, row| weights[row] * x[(row, k)]);
            expected = (&weighted * &x).lu().solve(&(weighted * &y)).unwrap();
        }
        for scale in [1e-12, 1.0, 1e9] {
            let family = HuberIdentity::new(reach * scale).unwrap();
            let mode =
                proved_mode(family, Data::new(x.clone(), &y * scale), prior(2, 1e-20)) / scale;
            assert!((&mode - &expected).amax() < 1e-7, "{reach}, {scale}: {mode} and {expected}");
        }
    }
}

/// There are more rows than one block holds.
#[test]
fn each_group_gets_its_own_quantile() {
    let mut random = fastrand::Rng::with_seed(4);
    let x = DMatrix::from_fn(3 * 91, 3, |row, k| f64::from(k == 0 || row % 3 == k));
    let y = DVector::from_fn(x.nrows(), |row, _| (row % 3) as f64 + normal(&mut random));
    let offset = DVector::from_fn(x.nrows(), |_, _| normal(&mut random));
    let data = Data::new(x.clone(), &y + &offset).offset(offset);
    let fitted = x * proved_mode(QuantileIdentity::new(0.25).unwrap(), data, prior(3, 1e-8));
    for group in 0..3 {
        let mut own: Vec<f64> = y.iter().skip(group).step_by(3).copied().collect();
        own.sort_by(f64::total_cmp);
        assert!((fitted[group] - own[22]).abs() < 1e-13, "{group}");
    }
}

#[test]
fn a_kink_needs_no_claim_of_concavity() {
    let mode = proved_mode(LaplaceOfMeanLog, responses(&[1.0, 2.5, 7.0]), flat_prior());
    assert_close(mode[0].exp(), 2.5, 1e-13, "the median");
}

#[test]
fn slopes_that_balance_above_the_start_are_no_proof() {
    let mode = Engine::cpu().mode(&likelihood(CliffIdentity, responses(&[0.5, 2.5, 7.0]))).unwrap();
    assert!(!mode.has_converged() && mode.point()[0] <= 1.0, "{mode:?}");
}

#[family(link = identity, log_concave)]
fn uniform(y: f64, mu: f64) -> f64 {
    if (y - mu).abs() < 1.0 { 0.0 } else { f64::NEG_INFINITY }
}

/// The likelihood is level, so the mode is the corner of the domain that is nearest to the prior's mean.
#[test]
fn the_prior_alone_pushes_the_mode_into_a_corner() {
    let x = DMatrix::from_row_slice(3, 2, &[1.0, 0.0, 1.0, 1.0, 1.0, 0.5]);
    let y = DVector::from_vec(vec![20.0, 50.0, 35.2]);
    for precision in [1e-30, 1e-12, 1.0, 1e6] {
        let mode =
            proved_mode(UniformIdentity, Data::new(x.clone(), y.clone()), prior(2, precision));
        assert!(
            (mode[0] - 21.0).abs() < 1e-10 && (mode[1] - 28.0).abs() < 1e-10,
            "{precision}: {mode}"
        );
    }
}
