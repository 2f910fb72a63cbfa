//! Whole models with designs, weights, offsets and priors of single coefficients, against a plain loop.

use super::{normals, ones};
use envelope_rt::families::{
    CategoricalLogit, OrdinalProbit, ZeroInflatedNegativeBinomialLog,
    zero_inflated_negative_binomial,
};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::pnorm5;
use envelope_rt::{Data, Density, Engine, Grid, Model, Precision};
use envelope_tests::posterior::design;
use envelope_tests::{engines, opencl};

const ROWS: usize = 2200;
const STEP: f64 = 1e-5;

type Objective = Box<dyn Fn(&[f64]) -> f64>;

struct Case {
    model: Model,
    centre: Vec<f64>,
    /// The negative log posterior, by a plain loop.
    f: Objective,
}

fn cases() -> Vec<Case> {
    let mut random = fastrand::Rng::with_seed(1);
    let x = design(ROWS, 3, &mut random);
    let z = design(ROWS, 2, &mut random).map(f64::round);
    let y = DVector::from_fn(ROWS, |_, _| f64::from(random.u8(0..4)));
    let weights = DVector::from_fn(ROWS, |_, _| f64::from(random.u8(0..4)) / 2.0);
    let offset = DVector::from_fn(ROWS, |_, _| random.f64() - 0.5);
    let data = Data::new(x.clone(), y.clone()).weights(weights.clone()).offset(offset.clone());
    let prior = |width| {
        normals(width, 2.0)
            .coefficient(width - 1, Density::student_t(3.0, 0.0, 1.0).unwrap())
            .unwrap()
    };
    type Row = fn(f64, &dyn Fn(&[f64]) -> f64, &[f64], &[f64]) -> f64;
    let case = |model: Result<Model, _>, centre: &[f64], row: Row| {
        let (x, z, y, weights, offset) =
            (x.clone(), z.clone(), y.clone(), weights.clone(), offset.clone());
        let f = move |b: &[f64]| {
            let term = |i: usize| {
                let eta = |own: &[f64]| offset[i] + (0..3).map(|k| x[(i, k)] * own[k]).sum::<f64>();
                weights[i] * row(y[i], &eta, &[z[(i, 0)], z[(i, 1)]], b)
            };
            let (last, others) = b.split_last().unwrap();
            let prior =
                others.iter().map(|b| b * b / 8.0).sum::<f64>() + 2.0 * (last * last / 3.0).ln_1p();
            prior - (0..ROWS).map(term).sum::<f64>()
        };
        Case { model: model.unwrap(), centre: centre.to_vec(), f: Box::new(f) }
    };
    let inflated = ZeroInflatedNegativeBinomialLog::new(1.0, 0.5).unwrap();
    // The order in which predictors are given does not matter.
    let freed = data.clone().predictor("zero", ones(ROWS)).predictor("theta", z.clone());
    vec![
        case(
            Model::new(inflated, freed, prior(6)),
            &[0.3, 0.1, -0.2, 1.0, 0.4, -1.0],
            |y, eta, z, b| {
                zero_inflated_negative_binomial(
                    y,
                    eta(b).exp(),
                    (z[0] * b[3] + z[1] * b[4]).exp(),
                    1.0 / (1.0 + (-b[5]).exp()),
                )
            },
        ),
        case(
            Model::new(OrdinalProbit, data.clone(), prior(6)),
            &[0.1, 0.2, -0.2, -1.0, 0.0, 1.0],
            |y, eta, _, b| {
                let cuts = [f64::NEG_INFINITY, b[3], b[4], b[5], f64::INFINITY];
                let below = |cut: f64| pnorm5(cut, eta(b), 1.0, true, false);
                (below(cuts[y as usize + 1]) - below(cuts[y as usize])).ln()
            },
        ),
        case(
            Model::new(CategoricalLogit, data, prior(9)),
            &[0.3, 0.1, -0.2, 1.0, 0.4, -1.0, 0.0, 0.5, 0.2],
            |y, eta, _, b| {
                let etas = [0.0, eta(b), eta(&b[3..]), eta(&b[6..])];
                etas[y as usize] - etas.iter().map(|eta| eta.exp()).sum::<f64>().ln()
            },
        ),
    ]
}

fn moved(point: &[f64], axis: usize, by: f64) -> Vec<f64> {
    let mut point = point.to_vec();
    point[axis] += by;
    point
}

#[test]
fn every_route_matches_a_plain_loop() {
    for Case { model, centre, f } in cases() {
        let width = centre.len();
        let axis = |(k, &b): (usize, &f64)| if k < 6 { vec![b, b + 0.1] } else { vec![b] };
        let grid = Grid::product(centre.iter().enumerate().map(axis).collect()).unwrap();
        let last = grid.point(63).unwrap();
        let point = last.as_slice();
        let slope = |point: &[f64], k| {
            (f(&moved(point, k, STEP)) - f(&moved(point, k, -STEP))) / (2.0 * STEP)
        };
        let gradient = DVector::from_fn(width, |k, _| slope(point, k));
        let hessian = DMatrix::from_fn(width, width, |j, k| {
            (slope(&moved(point, j, 1e-3), k) - slope(&moved(point, j, -1e-3), k)) / 2e-3
        });
        let assert_first_order =
            |value: f64, got: &[f64], tolerance: f64, what: &dyn std::fmt::Debug| {
                assert!((value / f(point) - 1.0).abs() < tolerance, "{model:?} {what:?}");
                let miss = (DVector::from_column_slice(got) - &gradient).amax();
                assert!(miss < tolerance.max(1e-7) * gradient.amax(), "{model:?} {what:?}: {miss}");
            };
        let single = opencl().map(|_| {
            Engine::builder()
                .precision(Precision::Single)
                .fall_back(false)
                .cache(None)
                .build()
                .unwrap()
        });
        for (engine, tolerance) in
            engines().into_iter().map(|own| (own, 1e-12)).chain(single.map(|own| (own, 1e-4)))
        {
            let out = engine.evaluate(&model, &grid).unwrap();
            assert_first_order(
                out.values()[63],
                out.gradients().row(63).transpose().as_slice(),
                tolerance,
                &engine,
            );
            let mut own = vec![0.0; width];
            let value = engine.evaluate_one(&model, point, &mut own).unwrap();
            assert_first_order(value, &own, tolerance, &"one point");
            let out = engine.hessians(&model, &DMatrix::from_row_slice(1, width, point)).unwrap();
            assert!(
                (out.matrix(0) - &hessian).amax() < 1e-4 * hessian.amax(),
                "{model:?} {engine:?}"
            );
        }
    }
}

#[test]
fn the_mode_is_stationary_and_its_scale_inverts_the_hessian() {
    for Case { model, .. } in cases() {
        let mode = Engine::cpu().mode(&model).unwrap();
        let out = Engine::cpu()
            .hessians(
                &model,
                &DMatrix::from_row_slice(1, mode.point().len(), mode.point().as_slice()),
            )
            .unwrap();
        assert!(
            mode.has_converged() && (out.gradients() * mode.scale()).amax() < 1e-6,
            "{model:?}"
        );
        assert!(
            (mode.scale().transpose() * out.matrix(0) * mode.scale()).is_identity(1e-5),
            "{model:?}"
        );
        assert!((out.values()[0] - mode.value()).abs() < 1e-8);
    }
}

#[test]
fn a_change_in_place_gives_the_model_that_a_new_one_would_be() {
    let mut random = fastrand::Rng::with_seed(2);
    let x = design(40, 2, &mut random);
    let mut column = |most: u8| DVector::from_fn(40, |_, _| f64::from(random.u8(0..most)));
    let [y, new_y, weights, offset] = [5, 9, 3, 2].map(&mut column);
    let build = |zero, data: Data, sd| {
        let prior = normals(3, sd).bounds(2, -9.0, 9.0).unwrap();
        Model::new(
            ZeroInflatedNegativeBinomialLog::new(1.0, zero).unwrap(),
            data.predictor("theta", ones(40)),
            prior,
        )
        .unwrap()
    };
    let mut changed = build(0.5, Data::new(x.clone(), y), 1.0);
    changed.set_response(&new_y).unwrap();
    changed.set_weights(&weights).unwrap();
    changed.set_offset(&offset).unwrap();
    changed.set_parameter("zero", 0.0).unwrap();
    changed.set_prior_precision(&(DMatrix::identity(3, 3) / 4.0)).unwrap();
    assert_eq!((changed.offset(), changed.weights()), (offset.clone(), weights.clone()));
    let fresh = build(0.0, Data::new(x, new_y).weights(weights).offset(offset), 2.0);
    let [one, other] = [changed, fresh]
        .map(|model| Engine::cpu().evaluate_one(&model, &[0.2, 0.1, 1.0], &mut [0.0; 3]).unwrap());
    assert!(one.is_finite() && one == other);
}
