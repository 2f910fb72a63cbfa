//! Each row's log-likelihood, and cross-validation from it.

use super::{built_in, ones, typical_eta, vague};
use envelope_rt::families::{self, TABLE};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::dnorm4;
use envelope_rt::{
    Data, Density, DispersionPrior, Engine, ErrorKind, Model, Response, Sample, Sampler,
};
use std::ops::ControlFlow;

/// A further copy of a row adds its log-likelihood to `-f`, which other tests hold to independent references.
#[test]
fn each_row_of_every_family_is_its_part_of_the_posterior() {
    const ROWS: usize = 70;
    let mut random = fastrand::Rng::with_seed(1);
    let engine = Engine::cpu();
    for (family, is_free) in TABLE.entries().flat_map(|family| [(family, false), (family, true)]) {
        let condition = family.condition("y").unwrap_or_default();
        let y = DVector::from_fn(ROWS, |row, _| match family.response() {
            Response::Number if condition.contains("floor") => (row % 4) as f64,
            Response::Number => (1 + row % 3) as f64 / 4.0,
            _ => (row % 3) as f64,
        });
        let x = DMatrix::from_fn(ROWS, 2, |_, k| if k == 0 { 1.0 } else { random.f64() });
        let weights = DVector::from_fn(ROWS, |row, _| (4 * (1 + row % 2)) as f64);
        let data = |rows: &[usize]| {
            let flags =
                DVector::from_iterator(rows.len(), rows.iter().map(|row| f64::from(row % 5 > 0)));
            let data = Data::new(x.select_rows(rows), y.select_rows(rows))
                .weights(weights.select_rows(rows));
            let data =
                data.offset(&flags * 0.1).column("event", flags.clone()).column("censored", flags);
            family
                .parameters()
                .filter(|_| is_free)
                .fold(data, |data, name| data.predictor(name, ones(rows.len())))
        };
        let centre = match family.response() {
            Response::Number => vec![typical_eta(family), 0.0],
            _ => vec![0.1, 0.2, -0.5, 0.5],
        };
        let width = centre.len() + if is_free { family.parameters().count() } else { 0 };
        let points =
            DMatrix::from_fn(37, width, |_, k| centre.get(k).unwrap_or(&0.0) + 0.2 * random.f64());
        let model = |rows: &[usize]| {
            built_in(
                family,
                data(rows),
                vague(width).coefficient(1, Density::laplace(0.0, 1.0).unwrap()).unwrap(),
            )
        };
        let all = Vec::from_iter(0..ROWS);
        let found = engine.pointwise(&model(&all), &points).unwrap();
        let whole = engine.evaluate(&model(&all), &points).unwrap();
        for row in [0, 1, 2, 31, 32, 69] {
            let with_copy = engine.evaluate(&model(&[&all[..], &[row]].concat()), &points).unwrap();
            let expected = whole.values() - with_copy.values();
            assert!((found.column(row) - expected).amax() < 1e-10, "{family:?}, row {row}");
        }
    }
}

#[test]
fn chunks_cover_every_row_and_hooks_can_stop_them() {
    const ROWS: usize = 300;
    let y = DVector::from_fn(ROWS, |row, _| (row % 7) as f64);
    let weights = DVector::from_fn(ROWS, |row, _| (row % 3) as f64);
    let data = Data::new(ones(ROWS), y.clone()).weights(weights.clone());
    let model = Model::new(families::PoissonIdentity, data, vague(1)).unwrap();
    let points = DMatrix::from_fn(20_000, 1, |draw, _| draw as f64 / 1000.0 - 0.5001);
    let mut next = 0;
    let each = |first: usize, chunk: &DMatrix<f64>| {
        assert!(first == next && chunk.ncols() < ROWS);
        for (row, column) in (first..).zip(chunk.column_iter()) {
            let outside = if weights[row] == 0.0 { 0.0 } else { f64::NEG_INFINITY };
            let expected = weights[row] * families::poisson(y[row], points[19_999]);
            assert!(column[0] == outside && (column[19_999] - expected).abs() < 1e-12, "{row}");
        }
        next += chunk.ncols();
        ControlFlow::Continue(())
    };
    Engine::cpu().pointwise_in_chunks(&model, &points, each).unwrap();
    assert_eq!(next, ROWS);

    let stopping = Engine::cpu().on_progress(|_| ControlFlow::Break(()));
    assert_eq!(stopping.pointwise(&model, &points).unwrap_err().kind(), ErrorKind::Cancelled);
    for (sample, expected) in [
        (Sample::from(&points), "is impossible at some of the draws"),
        (Sample::from(&points).dispersions(&[1.0]), "only for a Gaussian model"),
        (Sample::from(&DMatrix::zeros(5, 2)), "`draws` is 5 x 2"),
        (Sample::from(&DMatrix::zeros(0, 1)), "`draws` is 0 x 1"),
        (Sample::from(&DMatrix::repeat(2, 1, f64::NAN)), "must be finite"),
    ] {
        let message = Engine::cpu().loo(&model, sample).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    for count in 1..30 {
        let loo = Engine::cpu().loo(&model, &points.rows(2000, count).into_owned()).unwrap();
        assert!(
            loo.elpd.is_finite()
                && loo.rows.len() == 200
                && (count > 20 || loo.unreliable_rows().len() == 200)
        );
    }
}

#[test]
fn cross_validation_matches_refits_and_names_the_row_that_it_cannot_do() {
    const ROWS: usize = 30;
    let y = DVector::from_fn(ROWS, |row, _| (row as f64).sin() * 2.0);
    let engine = Engine::cpu();
    let fit = |x: DMatrix<f64>, sampler: Sampler| {
        let prior = vague(x.ncols());
        let model = Model::new(
            families::GaussianIdentity::new(2.0).unwrap(),
            Data::new(x, y.clone()),
            prior,
        )
        .unwrap();
        engine.loo(&model, &sampler.seed(1).run(&engine, &model).unwrap()).unwrap()
    };
    let others = (ROWS - 1) as f64;
    let mean_without = |row: usize| (y.sum() - y[row]) / others;
    let known = fit(ones(ROWS), Sampler::new(40_000));
    let unknown = fit(
        ones(ROWS),
        Sampler::new(40_000).unknown_dispersion(DispersionPrior::independent(1e-9, 1e-9).unwrap()),
    );
    for row in 0..ROWS {
        let normal = dnorm4(y[row], mean_without(row), (2.0 + 2.0 / others).sqrt(), true);
        let squares =
            y.add_scalar(-mean_without(row)).norm_squared() - (y[row] - mean_without(row)).powi(2);
        let student = families::student_t(
            y[row],
            mean_without(row),
            others - 1.0,
            (squares / (others - 1.0) * (1.0 + 1.0 / others)).sqrt(),
        );
        assert!(
            (known.pointwise[row] - normal).abs() < 0.005
                && (unknown.pointwise[row] - student).abs() < 0.006,
            "{row}"
        );
    }
    assert!(known.unreliable_rows().is_empty());
    let with_own_coefficient = DMatrix::from_fn(ROWS, 2, |row, k| f64::from(k == 0 || row == 7));
    assert_eq!(fit(with_own_coefficient, Sampler::new(40_000)).unreliable_rows(), [7]);
}
