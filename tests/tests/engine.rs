//! Shapes, grids, threads and the choice of back end, against a plain loop.

use envelope_rt::families::{BinomialLogit, GammaInverse, PoissonLog};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Backend, Data, Engine, ErrorKind, Family, Grid, Model, Prior, family};
use envelope_tests::{engines, etas, likelihood, opencl, responses, vector};
use fastrand::Rng;

struct Logistic {
    x: DMatrix<f64>,
    y: DVector<f64>,
    offset: DVector<f64>,
    is_counted: DVector<f64>,
    mean: DVector<f64>,
    precision: DMatrix<f64>,
}

fn uniform(rows: usize, columns: usize, rng: &mut Rng) -> DMatrix<f64> {
    DMatrix::from_fn(rows, columns, |_, _| 2.0 * rng.f64() - 1.0)
}

impl Logistic {
    fn random(rows: usize, coefficients: usize, rng: &mut Rng) -> Self {
        let root = uniform(coefficients, coefficients, rng);
        Logistic {
            x: uniform(rows, coefficients, rng),
            y: DVector::from_fn(rows, |_, _| f64::from(rng.bool())),
            offset: DVector::from_fn(rows, |_, _| rng.f64()),
            is_counted: DVector::from_fn(rows, |i, _| f64::from(i % 9 != 8)),
            mean: DVector::from_fn(coefficients, |_, _| rng.f64()),
            precision: &root * root.transpose() + DMatrix::identity(coefficients, coefficients),
        }
    }

    fn model(&self, family: impl Family) -> Model {
        let data = Data::new(self.x.clone(), self.y.clone())
            .offset(self.offset.clone())
            .weights(self.is_counted.clone());
        Model::new(family, data, Prior::normal(self.mean.clone(), self.precision.clone()).unwrap())
            .unwrap()
    }

    fn by_the_book(&self, b: &DVector<f64>) -> (f64, DVector<f64>, DMatrix<f64>) {
        let mut gradient = &self.precision * (b - &self.mean);
        let mut hessian = self.precision.clone();
        let mut value = 0.5 * gradient.dot(&(b - &self.mean));
        for i in (0..self.y.len()).filter(|&i| self.is_counted[i] == 1.0) {
            let x = self.x.row(i).transpose();
            let eta = self.offset[i] + x.dot(b);
            let mu = 1.0 / (1.0 + (-eta).exp());
            value += eta.exp().ln_1p() - self.y[i] * eta;
            gradient += (mu - self.y[i]) * &x;
            hessian.ger(mu * (1.0 - mu), &x, &x, 1.0);
        }
        (value, gradient, hessian)
    }

    fn check(&self, engine: &Engine, model: &Model, points: &DMatrix<f64>) {
        let out = engine.evaluate(model, points).unwrap();
        let hessians = engine.hessians(model, points).unwrap();
        assert_eq!(out.gradients().shape(), points.shape());
        for j in 0..points.nrows() {
            let (value, gradient, hessian) = self.by_the_book(&points.row(j).transpose());
            let errors = [
                (out.values()[j] - value).abs() / (1.0 + value),
                (out.gradients().row(j).transpose() - gradient).amax() / (1.0 + value),
                (hessians.matrix(j) - &hessian).amax() / hessian.amax(),
            ];
            assert!(
                errors.iter().all(|&error| error < 1e-13),
                "{engine:?} {model:?} point {j}: {errors:?}"
            );
        }
    }
}

#[test]
fn every_shape_around_the_edges_of_tiles() {
    let mut rng = Rng::with_seed(1);
    for engine in engines() {
        for coefficients in [1, 3, 7] {
            for rows in [0, 1, 2, 5, 71, 72, 73, 400] {
                let problem = Logistic::random(rows, coefficients, &mut rng);
                for count in [0, 1, 5, 31, 32, 33, 129] {
                    problem.check(
                        &engine,
                        &problem.model(BinomialLogit),
                        &uniform(count, coefficients, &mut rng),
                    );
                }
            }
        }
        // PoCL takes minutes to build the widest program.
        let is_quick = engine.devices().iter().all(|device| device.is_gpu());
        let width = if is_quick { BinomialLogit::MAX_L2 } else { 70 };
        let widest = Logistic::random(20, width, &mut rng);
        widest.check(&engine, &widest.model(BinomialLogit), &uniform(3, width, &mut rng));
    }
}

#[test]
fn a_grid_is_its_points_with_the_first_axis_fastest() {
    let mut rng = Rng::with_seed(2);
    let model = Logistic::random(40, 3, &mut rng).model(BinomialLogit);
    for engine in engines() {
        for lengths in [[1, 1, 1], [2, 1, 3], [33, 2, 5], [1, 70, 1], [7, 41, 130]] {
            let axes = lengths.map(|length| uniform(length, 1, &mut rng).as_slice().to_vec());
            let strides = [1, lengths[0], lengths[0] * lengths[1]];
            let points = DMatrix::from_fn(lengths.iter().product(), 3, |j, k| {
                axes[k][j / strides[k] % lengths[k]]
            });
            let grid = Grid::product(axes.to_vec()).unwrap();
            let on_grid = engine.evaluate(&model, &grid).unwrap();
            let given = engine.evaluate(&model, &points).unwrap();
            // Only the largest grid is factored, so its linear predictors are summed in another order.
            let rounding =
                if lengths == [7, 41, 130] { 1e-14 * given.values().amax() } else { 0.0 };
            assert!((on_grid.values() - given.values()).amax() <= rounding);
            assert!((on_grid.gradients() - given.gradients()).amax() <= rounding);
            let last = points.nrows() - 1;
            assert_eq!(grid.point(last as u64), Some(points.row(last).transpose()));
            assert_eq!(grid.point(grid.count()), None);
        }
    }
}

#[test]
fn points_past_one_batch_of_the_device() {
    let Some(engine) = opencl() else { return };
    let mut rng = Rng::with_seed(3);
    let problem = Logistic::random(2, 7, &mut rng);
    let model = problem.model(BinomialLogit);
    let grid = Grid::product(
        [9, 8, 8, 8, 8, 8, 9].map(|n| uniform(n, 1, &mut rng).as_slice().to_vec()).to_vec(),
    )
    .unwrap();
    let on_grid = engine.evaluate(&model, &grid).unwrap();
    // The gradients serve as a matrix of as many points.
    let given = engine.evaluate(&model, on_grid.gradients()).unwrap();
    for j in (0..grid.count() as usize).rev().step_by(10_007) {
        let points = [grid.point(j as u64).unwrap(), on_grid.gradients().row(j).transpose()];
        for (out, point) in [&on_grid, &given].into_iter().zip(points) {
            let (value, gradient, _) = problem.by_the_book(&point);
            assert!((out.values()[j] - value).abs() < 1e-12 * value, "point {j}");
            assert!(
                (out.gradients().row(j).transpose() - gradient).amax() < 1e-12 * value,
                "point {j}"
            );
        }
    }
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let mut rng = Rng::with_seed(4);
    let model = Logistic::random(300, 5, &mut rng).model(BinomialLogit);
    let points = uniform(3000, 5, &mut rng);
    let [one, many] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Engine::cpu().evaluate(&model, &points).unwrap())
    });
    assert_eq!((one.values(), one.gradients()), (many.values(), many.gradients()));
}

#[test]
fn threads_share_an_engine() {
    for engine in engines() {
        std::thread::scope(|scope| {
            for seed in 0..4 {
                let engine = &engine;
                let mut rng = Rng::with_seed(seed);
                let problem = Logistic::random(30, 3, &mut rng);
                let model = problem.model(BinomialLogit);
                scope.spawn(move || {
                    (0..10).for_each(|_| problem.check(engine, &model, &uniform(9, 3, &mut rng)))
                });
            }
        });
    }
}

#[test]
fn a_point_outside_the_domain_spoils_no_other() {
    let model = likelihood(GammaInverse::new(1.0).unwrap(), responses(&[2.0]));
    for engine in engines() {
        let out = engine.evaluate(&model, &etas(&[1.0, -0.25, 0.0, 1.0])).unwrap();
        assert_eq!(out.values().as_slice(), [2.0, f64::INFINITY, f64::INFINITY, 2.0]);
        assert_eq!(out.gradients().as_slice(), [1.0, 0.0, 0.0, 1.0]);
        assert_eq!(out.report().infinite_points(), 2);
        assert!(out.report().to_string().ends_with("outside its domain at 2 of them"));
        assert_eq!(engine.hessians(&model, &etas(&[-1.0])).unwrap().matrix(0)[0], 0.0);
    }
}

#[test]
fn a_small_weight_keeps_an_overflowing_mean_finite() {
    let model = likelihood(PoissonLog, responses(&[0.0]).weights(vector(&[1e-10])));
    for engine in engines() {
        let got = engine.evaluate(&model, &etas(&[720.0])).unwrap().values()[0];
        assert!((got / (1e-10 * 360.0_f64.exp() * 360.0_f64.exp()) - 1.0).abs() < 1e-14);
    }
}

#[family(link = logit, max_l2 = 2)]
fn narrow(y: f64, log_mu: f64, log1m_mu: f64) -> f64 {
    y * log_mu + (1.0 - y) * log1m_mu
}

#[test]
fn a_model_wider_than_max_l2_runs_on_the_cpu() {
    let mut rng = Rng::with_seed(5);
    let problem = Logistic::random(10, 3, &mut rng);
    let points = uniform(4, 3, &mut rng);
    let model = problem.model(NarrowLogit);
    let auto = Engine::auto();
    problem.check(&auto, &model, &points);
    let report = auto.evaluate(&model, &points).unwrap().report().clone();
    assert_eq!(report.backend(), Backend::Cpu);
    let has_gpu = !auto.devices().is_empty();
    assert_eq!(report.reason().contains("max_l2 = 2"), has_gpu, "{report}");

    let Some(engine) = opencl() else { return };
    let error = engine.evaluate(&model, &points).unwrap_err();
    assert_eq!((error.kind(), error.to_string().contains("max_l2 = 2")), (ErrorKind::Device, true));
}

#[test]
fn the_report_says_what_ran() {
    let model = likelihood(PoissonLog, responses(&[1.0, 2.0]));
    let text = Engine::cpu().evaluate(&model, &etas(&[0.0; 3])).unwrap().report().to_string();
    assert!(text.starts_with("poisson (log), 2 x 1, at 3 points: ran on the CPU ("), "{text}");
    let Some(engine) = opencl() else { return };
    assert_eq!(engine.evaluate(&model, &etas(&[0.0])).unwrap().report().backend(), Backend::OpenCl);
}
