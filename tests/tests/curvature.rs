//! Hessians by every route, against the plain formula.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Backend, Batch, Data, Engine, ErrorKind, Grid, Model, Prior, families, family};
use envelope_tests::posterior::{design, normal};
use envelope_tests::{
    assert_close, back_ends, engines, etas, has_gpu, likelihood, other_kernels, responses,
};

#[family(link = log, max_l2 = 80)]
fn counts(y: f64, eta: f64, mu: f64) -> f64 {
    y * eta - mu
}

struct Case {
    x: DMatrix<f64>,
    columns: [DVector<f64>; 2],
    precision: DMatrix<f64>,
    model: Model,
}

impl Case {
    fn new(rows: usize, width: usize) -> Case {
        let mut random = fastrand::Rng::with_seed((1000 * rows + width) as u64);
        let x = design(rows, width, &mut random) / (width as f64).sqrt();
        let mut draw = |count| DVector::from_fn(count, |_, _| normal(&mut random));
        let offset = 0.3 * draw(rows);
        let wt = draw(rows).map(|w| w.max(-1.0) + 1.0);
        let lean = draw(width);
        let precision = DMatrix::identity(width, width) + &lean * lean.transpose();
        let data = Data::new(x.clone(), draw(rows)).weights(wt.clone()).offset(offset.clone());
        let model =
            Model::new(CountsLog, data, Prior::normal(draw(width), precision.clone()).unwrap());
        Case { x, columns: [wt, offset], precision, model: model.unwrap() }
    }

    #[track_caller]
    fn assert_at(&self, b: DVector<f64>, got: &DMatrix<f64>, place: impl std::fmt::Debug) {
        let [wt, offset] = &self.columns;
        let curvatures = (&self.x * b + offset).map(f64::exp).component_mul(wt);
        let weighted =
            DMatrix::from_fn(self.x.nrows(), self.x.ncols(), |i, k| curvatures[i] * self.x[(i, k)]);
        let expected = self.x.tr_mul(&weighted) + &self.precision;
        let scale = expected.diagonal().map(f64::sqrt);
        let errors = (got - expected).component_div(&(&scale * scale.transpose()));
        assert!(
            errors.iter().all(|error| error.abs() < 1e-13),
            "{:?} {place:?}: {errors}",
            self.x.shape()
        );
    }

    #[track_caller]
    fn check(&self, engine: &Engine, count: usize) {
        let points = scattered(count, self.x.ncols());
        let out = engine.hessians(&self.model, &points).unwrap();
        assert_eq!(out.report().backend() == Backend::Cpu, engine.devices().is_empty());
        for j in (0..count).rev().step_by(count / 40 + 1).chain([0]) {
            self.assert_at(points.row(j).transpose(), &out.matrix(j), (j, count, engine));
        }
        let first_order = engine.evaluate(&self.model, &points).unwrap();
        assert!((out.values() - first_order.values()).amax() <= 1e-13 * out.values().amax());
        assert!(
            (out.gradients() - first_order.gradients()).amax() <= 1e-13 * out.gradients().amax()
        );
    }
}

fn scattered(count: usize, width: usize) -> DMatrix<f64> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    DMatrix::from_fn(count, width, |_, _| normal(&mut random))
}

fn routes() -> Vec<Engine> {
    engines().into_iter().chain(other_kernels()).collect()
}

#[test]
fn rows_and_points_around_the_edges_of_blocks() {
    for engine in routes() {
        for (rows, count) in [(0, 3), (1, 17), (7, 31), (9, 16), (33, 129), (513, 20), (17_000, 1)]
        {
            Case::new(rows, 9).check(&engine, count);
        }
    }
}

#[test]
fn every_way_to_cut_up_the_triangle() {
    let widths: &[usize] = if has_gpu() { &[1, 7, 14, 15, 33, 64, 65, 80] } else { &[1, 15, 65] };
    for engine in routes() {
        for &width in widths {
            Case::new(11, width).check(&engine, 17);
        }
    }
}

#[test]
fn a_grid_and_a_job_of_several_stages() {
    let case = Case::new(5, 9);
    let grid = Grid::product(
        [5, 7, 1, 1, 3, 1, 4, 1, 3]
            .map(|length| (0..length).map(|i| f64::from(i) / 4.0).collect())
            .to_vec(),
    )
    .unwrap();
    for engine in back_ends() {
        let out = engine.hessians(&case.model, &grid).unwrap();
        for j in (0..grid.count()).step_by(37) {
            case.assert_at(grid.point(j).unwrap(), &out.matrix(j as usize), (j, &engine));
        }
        case.check(&engine.pilot_above(u64::MAX), 200_001);
    }
}

#[test]
fn a_model_past_max_l2_goes_to_the_cpu_on_any_engine() {
    let case = Case::new(3, 81);
    let points = scattered(2, 81);
    for engine in back_ends() {
        let out = engine.hessians(&case.model, &points).unwrap();
        assert_eq!(out.report().backend(), Backend::Cpu);
        case.assert_at(points.row(1).transpose(), &out.matrix(1), &engine);
        let batch =
            engine.batch_hessians(&case.model, &engine.batch_of_rows(&points).unwrap()).unwrap();
        assert_eq!(batch.matrices().to_matrices().unwrap()[1], out.matrix(1));
    }
}

#[test]
fn a_batch_stays_where_the_engine_runs() {
    for (rows, count) in [(40, 0), (40, 1), (600, 77), (3, 320_000)] {
        let case = Case::new(rows, 9);
        let points = scattered(count, 9);
        let expected = Engine::cpu().evaluate(&case.model, &points).unwrap();
        for engine in
            back_ends().into_iter().chain(other_kernels().into_iter().filter(|_| count < 100))
        {
            let batch = engine.batch_of_rows(&points).unwrap();
            let out = engine.batch_hessians(&case.model, &batch).unwrap();
            assert_eq!(out.matrices().array().backend(), out.report().backend());
            assert_eq!(
                out.report().device_points(),
                if engine.devices().is_empty() { 0 } else { count as u64 }
            );
            let values = out.values().array().to_vec().unwrap();
            let gradients = out.gradients().array().to_vec().unwrap();
            let matrices = out.matrices().array().to_vec().unwrap();
            for j in (0..count).rev().step_by(count / 50 + 1) {
                let size = 1e-13 * (expected.values()[j].abs() + rows as f64);
                assert!((values[j] - expected.values()[j]).abs() < size);
                assert!((0..9).all(|k| (gradients[9 * j + k] - expected.gradients()[(j, k)]).abs() < size));
                case.assert_at(
                    points.row(j).transpose(),
                    &DMatrix::from_column_slice(9, 9, &matrices[81 * j..][..81]),
                    (j, &engine),
                );
            }
        }
    }
}

#[test]
fn a_small_curvature_keeps_a_huge_design_finite() {
    let data = Data::new(DMatrix::repeat(1, 1, 1e160), DVector::zeros(1));
    for engine in back_ends() {
        let out =
            engine.hessians(&likelihood(CountsLog, data.clone()), &etas(&[-7e-158, -1.0])).unwrap();
        assert_close(out.matrix(0)[0], (-700_f64).exp() * 1e160 * 1e160, 1e-12, &engine);
        assert!(out.matrix(1)[0] < 1e-300);
    }
}

#[family(link = identity)]
fn cusp(y: f64, eta: f64) -> f64 {
    -((eta - y) * (eta - y) * eta).sqrt()
}

#[test]
fn a_batch_treats_trouble_as_the_host_does() {
    let gamma = likelihood(families::GammaInverse::new(1.0).unwrap(), responses(&[2.0]));
    for engine in back_ends() {
        let at = |model, numbers: &[f64]| {
            engine.batch_hessians(model, &Batch::new(engine.array(numbers).unwrap(), 1, 1).unwrap())
        };
        let out = at(&gamma, &[-1.0, 0.5]).unwrap();
        assert_eq!(out.report().infinite_points(), 1);
        let (values, gradients, matrices) = out.into_parts();
        let [values, gradients, matrices] =
            [values, gradients, matrices].map(|batch| batch.array().to_vec().unwrap());
        assert_eq!((values[0], gradients[0], matrices), (f64::INFINITY, 0.0, vec![0.0, 4.0]));

        let error = at(&gamma, &[0.5, f64::NAN]).unwrap_err();
        assert_eq!((error.kind(), error.row()), (ErrorKind::InvalidInput, Some(1)), "{error}");
        let kinked = likelihood(CuspIdentity, responses(&[1.0]));
        let error = at(&kinked, &[2.0, 3.0, 1.0]).unwrap_err();
        assert_eq!((error.kind(), error.row()), (ErrorKind::Undefined, Some(2)), "{error}");

        let one = || engine.batch_of_rows(&etas(&[1.0])).unwrap();
        let refusals = [
            (
                engine.batch_hessians(&gamma, &one().with_tangent(one()).unwrap()).map(drop),
                "tangent",
            ),
            (
                engine
                    .batch_hessians(&gamma, &engine.batch_of_rows(&scattered(2, 3)).unwrap())
                    .map(drop),
                "1 x 1",
            ),
            (
                engine
                    .batch_hessians(
                        &gamma,
                        &engine.batch_of_rows(&etas(&[1.0]).cast::<f32>()).unwrap(),
                    )
                    .map(drop),
                "precision",
            ),
        ];
        for (outcome, cause) in refusals {
            assert!(outcome.unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
