//! Every route that a job can take to go faster, against plain formulas.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::dbinom;
use envelope_rt::{
    __private, Data, Engine, Evaluation, Grid, Model, PointBuffer, Prior, ResultBuffer, families,
    family,
};
use envelope_tests::posterior::{design, normal, outcomes};
use envelope_tests::{back_ends, cpu_engines, engines, has_gpu, other_kernels};

#[family(link = logit, max_l2 = 200)]
fn wide(#[obs(y == 0.0 || y == 1.0)] y: f64, mu: f64) -> f64 {
    dbinom(y, 1.0, mu, true)
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    /// The kernel takes one logarithm of a product over many rows.
    Logit,
    /// The weights force a logarithm for each row.
    WeightedLogit,
    /// Each row needs an exponential, and there is no logarithm to share.
    Poisson,
}

struct Case {
    kind: Kind,
    x: DMatrix<f64>,
    columns: [DVector<f64>; 3],
    prior: (DVector<f64>, DMatrix<f64>),
    model: Model,
}

impl Case {
    fn new(kind: Kind, rows: usize, width: usize) -> Case {
        let mut random = fastrand::Rng::with_seed((1000 * (rows + 1000) + width) as u64);
        let x = design(rows, width, &mut random) / (width as f64).sqrt();
        let y = outcomes(&DVector::zeros(rows), &mut random);
        let mut draw = |count| DVector::from_fn(count, |_, _| normal(&mut random));
        let offset = 0.3 * draw(rows);
        let mean = draw(width);
        let lean = draw(width);
        let sizes = draw(rows);
        let precision = DMatrix::identity(width, width) + &lean * lean.transpose() / width as f64;
        let wt = sizes.map(|size| if let Kind::WeightedLogit = kind { size.exp() } else { 2.0 });
        let data = Data::new(x.clone(), y.clone()).weights(wt.clone()).offset(offset.clone());
        let prior = Prior::normal(mean.clone(), precision.clone()).unwrap();
        let model = match kind {
            Kind::Poisson => Model::new(families::PoissonLog, data, prior),
            _ => Model::new(WideLogit, data, prior),
        };
        Case { kind, x, columns: [y, wt, offset], prior: (mean, precision), model: model.unwrap() }
    }

    /// Returns the gradient followed by the value, and for each entry the sum of its terms' sizes.
    fn expected(&self, b: &DVector<f64>) -> [DVector<f64>; 2] {
        let [y, wt, offset] = &self.columns;
        let (mean, precision) = &self.prior;
        let terms = (&self.x * b + offset).zip_zip_map(y, wt, |eta, y, wt| match self.kind {
            Kind::Poisson => (wt * (eta.exp() - y * eta), wt * (eta.exp() - y)),
            _ => {
                let sign = 1.0 - 2.0 * y;
                let z = (1.0 - 2.0 * y) * eta;
                (wt * (z.max(0.0) + (-z.abs()).exp().ln_1p()), wt * sign / (1.0 + (-z).exp()))
            }
        });
        let values = terms.map(|t| t.0);
        let slopes = terms.map(|t| t.1);
        let distance = b - mean;
        [|x: f64| x, f64::abs].map(|size| {
            let pull = precision.map(size) * distance.map(size);
            let value = values.map(size).sum() + 0.5 * distance.map(size).dot(&pull);
            (self.x.map(size).tr_mul(&slopes.map(size)) + pull).push(value)
        })
    }

    #[track_caller]
    fn assert_at(&self, b: &DVector<f64>, got: DVector<f64>, place: impl std::fmt::Debug) {
        let [expected, sizes] = self.expected(b);
        let error = (&got - &expected).component_div(&sizes).abs();
        let what = (self.kind, self.x.shape(), place);
        assert!(error.iter().all(|&error| error < 2e-13), "{what:?}: {got} for {expected}");
    }

    /// Checks up to 40 points, including the first and the last.
    #[track_caller]
    fn assert_right(&self, out: &Evaluation, point: impl Fn(usize) -> DVector<f64>) {
        let count = out.values().len();
        for j in (0..count).rev().step_by(count / 40 + 1).chain([0]) {
            let got = out.gradients().row(j).transpose().push(out.values()[j]);
            self.assert_at(&point(j), got, (j, count, out.report().device()));
        }
    }

    #[track_caller]
    fn check_given(&self, engine: &Engine, points: &DMatrix<f64>) -> Evaluation {
        let out = engine.evaluate(&self.model, points).unwrap();
        self.assert_right(&out, |j| points.row(j).transpose());
        out
    }

    #[track_caller]
    fn check_grid(&self, engine: &Engine, grid: &Grid) -> Evaluation {
        let out = engine.evaluate(&self.model, grid).unwrap();
        self.assert_right(&out, |j| grid.point(j as u64).unwrap());
        out
    }
}

fn routes() -> Vec<Engine> {
    engines().into_iter().chain(other_kernels()).collect()
}

fn scattered(count: usize, width: usize) -> DMatrix<f64> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    DMatrix::from_fn(count, width, |_, _| normal(&mut random))
}

fn grid(lengths: &[usize]) -> Grid {
    let mut random = fastrand::Rng::with_seed(1);
    let axis = |&length: &usize| (0..length).map(|_| normal(&mut random)).collect();
    Grid::product(lengths.iter().map(axis).collect()).unwrap()
}

#[test]
fn pinned_points_and_results_are_checked_as_others_are() {
    let case = Case::new(Kind::Poisson, 9, 30);
    for engine in back_ends() {
        let mut results = ResultBuffer::pinned();
        for count in [0, 1, 150_001] {
            let mut points = PointBuffer::pinned(&engine, count, 30).unwrap();
            assert!(points.matrix().iter().all(|&number| number == 0.0));
            assert_eq!(points.is_pinned(), count > 0 && !engine.devices().is_empty());
            points.matrix_mut().copy_from(&scattered(count, 30));
            let out = engine.evaluate(&case.model, &points).unwrap();
            let Some(last) = count.checked_sub(1) else { continue };
            case.assert_right(&out, |j| points.matrix().row(j).transpose());

            // The last point's rates overflow.
            points.matrix_mut()[(last, 0)] = 1e4;
            let report = engine.evaluate_into(&case.model, &points, &mut results).unwrap();
            assert_eq!(
                (results.values()[last], results.gradients().row(last).amax()),
                (f64::INFINITY, 0.0),
                "{report}"
            );
            for number in [f64::NAN, f64::NEG_INFINITY] {
                points.matrix_mut()[(last, 29)] = number;
                let error = engine.evaluate_into(&case.model, &points, &mut results).unwrap_err();
                assert_eq!((error.argument(), error.row()), (Some("points"), Some(last)));
            }
        }
        let error = PointBuffer::pinned(&engine, usize::MAX, 30).unwrap_err();
        assert_eq!(error.kind(), envelope_rt::ErrorKind::TooLarge);
    }
}

#[test]
fn a_result_buffer_serves_calls_of_any_size_and_keeps_nothing_from_a_failed_one() {
    // The largest call has more ranges than a device takes at once.
    let calls = [(3, 700), (30, 0), (30, 350_000), (5, 1)];
    for engine in back_ends() {
        for (mut buffer, is_pinned) in
            [(ResultBuffer::new(), false), (ResultBuffer::pinned(), true)]
        {
            for (width, count) in calls {
                let case = Case::new(Kind::Poisson, 9, width);
                let mut points = scattered(count, width);
                engine.evaluate_into(&case.model, &points, &mut buffer).unwrap();
                assert_eq!(buffer.is_pinned(), is_pinned && !engine.devices().is_empty());
                let whole = engine.evaluate(&case.model, &points).unwrap();
                assert_eq!(buffer.gradients().shape(), (count, width));
                assert!((buffer.values() - whole.values()).iter().all(|gap| gap.abs() < 1e-9));
                assert!(
                    (buffer.gradients() - whole.gradients()).iter().all(|gap| gap.abs() < 1e-9)
                );
                if count > 0 {
                    case.assert_right(&whole, |j| points.row(j).transpose());
                    points[(count - 1, 2)] = f64::NAN;
                    let error =
                        engine.evaluate_into(&case.model, &points, &mut buffer).unwrap_err();
                    assert_eq!((error.argument(), error.row()), (Some("points"), Some(count - 1)));
                    assert!(buffer.values().is_empty() && buffer.gradients().is_empty());
                }
            }
        }
    }
}

fn is_same(a: &Evaluation, b: &Evaluation) -> bool {
    a.values() == b.values() && a.gradients() == b.gradients()
}

#[test]
fn rows_and_points_around_the_edges_of_blocks() {
    for engine in routes() {
        for kind in [Kind::Logit, Kind::WeightedLogit, Kind::Poisson] {
            for (rows, count) in
                [(0, 40), (1, 17), (7, 31), (8, 32), (9, 33), (33, 129), (257, 65), (513, 20)]
            {
                Case::new(kind, rows, 9).check_given(&engine, &scattered(count, 9));
            }
        }
    }
}

#[test]
fn every_way_to_hold_the_coefficients() {
    // PoCL takes long to build wide kernels.
    let widths: &[usize] = if has_gpu() { &[1, 8, 32, 33, 64, 65, 129] } else { &[1, 8, 25, 33] };
    for engine in routes() {
        for &width in widths {
            Case::new(Kind::Logit, 43, width).check_given(&engine, &scattered(35, width));
        }
    }
}

#[test]
fn tall_data_at_few_points() {
    // The longest data give more partial sums than one stage of the reduction can add.
    let lengths = [511, 2047, 2049, 4500, 17_000];
    for (rows, kind) in lengths.into_iter().zip([Kind::Logit, Kind::WeightedLogit].iter().cycle()) {
        let case = Case::new(*kind, rows, 9);
        for engine in routes() {
            for count in [1, 17] {
                case.check_given(&engine, &scattered(count, 9));
            }
        }
    }
}

#[test]
fn grids_that_factorise() {
    // The larger grid takes several rounds, whose edges are not aligned with its axes.
    let grids = [grid(&[5, 7, 1, 1, 3, 1, 4, 1, 3]), grid(&[3, 3, 3, 3, 3, 2, 3, 2, 3])];
    for engine in routes() {
        for kind in [Kind::Logit, Kind::WeightedLogit, Kind::Poisson] {
            let case = Case::new(kind, 37, 9);
            case.check_grid(&engine, &grids[0]);
            let whole = case.check_grid(&engine, &grids[1]);
            assert!(is_same(&whole, &case.check_grid(&engine.clone().pilot_above(1), &grids[1])));
        }
        Case::new(Kind::Logit, 2100, 9).check_grid(&engine, &grid(&[32, 1, 1, 1, 1, 1, 1, 1, 32]));
        let rows = if has_gpu() { 555 } else { 43 };
        Case::new(Kind::Logit, rows, 33)
            .check_grid(&engine, &grid(&[&[32], &[1; 31][..], &[33]].concat()));
    }
}

#[test]
fn far_points_take_the_careful_form_and_leave_their_neighbours_alone() {
    for engine in routes() {
        for rows in [40, 2100] {
            let case = Case::new(Kind::Logit, rows, 9);
            let near = scattered(39, 9);
            // The odds overflow at the first scale, and eta is out of reach at the second.
            let scales = DVector::from_fn(39, |j, _| [1.0, 70.0, 3000.0][j % 3]);
            let mixed = DMatrix::from_diagonal(&scales) * &near;
            let [alone, beside] = [&near, &mixed].map(|points| case.check_given(&engine, points));
            let every_third =
                |out: &Evaluation| out.gradients().rows_with_step(0, 13, 2).into_owned();
            assert_eq!(every_third(&alone), every_third(&beside));
            case.check_given(&engine, &mixed.rows(0, 3).into_owned());
        }
        // Large parts of eta can cancel to a small sum, and moderate parts can add up to a large one.
        let far = |sign: f64| (0..32).map(|i| sign * f64::from(i * i * i) / 8.0).collect();
        let axes = [vec![far(1.0)], vec![vec![0.1]; 7], vec![far(-1.0)]].concat();
        Case::new(Kind::Logit, 40, 9).check_grid(&engine, &Grid::product(axes).unwrap());
    }
}

#[test]
fn a_change_of_offset_moves_the_reach() {
    for engine in routes() {
        let mut case = Case::new(Kind::Logit, 3, 9);
        let points = scattered(20, 9);
        case.check_given(&engine, &points);
        case.columns[2] = DVector::from_vec(vec![-900.0, 2000.0, 0.0]);
        case.model.set_offset(&case.columns[2]).unwrap();
        case.check_given(&engine, &points);
    }
}

#[test]
fn large_jobs_pass_through_pinned_stages() {
    let case = Case::new(Kind::Logit, 2, 9);
    let points = scattered(700_001, 9);
    for engine in envelope_tests::back_ends() {
        case.check_given(&engine.pilot_above(u64::MAX), &points);
    }
}

#[test]
fn no_bit_depends_on_the_threads() {
    let case = Case::new(Kind::Logit, 9000, 3);
    let grid = grid(&[32, 3, 3]);
    let run = |threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let given =
                [3, 200].map(|count| case.check_given(&Engine::cpu(), &scattered(count, 3)));
            (given, case.check_grid(&Engine::cpu(), &grid))
        })
    };
    let (given, on_grid) = run(1);
    for (others, other) in [2, 7].map(run) {
        assert!(is_same(&on_grid, &other) && given.iter().zip(&others).all(|(a, b)| is_same(a, b)));
    }
}

#[test]
fn one_point_at_a_time() {
    for engine in cpu_engines() {
        for kind in [Kind::Logit, Kind::WeightedLogit, Kind::Poisson] {
            for rows in [0, 1, 7, 31, 32, 33, 511, 512, 513, 5000] {
                let case = Case::new(kind, rows, 5);
                let mut gradient = DVector::repeat(5, 7.0);
                for scale in if let Kind::Poisson = kind { [1.0, 9.0] } else { [1.0, 200.0] } {
                    let b = scattered(5, 1).column(0) * scale;
                    let value =
                        engine.evaluate_one(&case.model, b.as_slice(), gradient.as_mut_slice());
                    case.assert_at(&b, gradient.push(value.unwrap()), &engine);
                }
            }
        }
    }
}

#[test]
fn the_data_decide_whether_the_quick_form_is_tried() {
    let kinds = [Kind::Logit, Kind::WeightedLogit, Kind::Poisson];
    assert_eq!(
        kinds.map(|kind| __private::is_quick(&Case::new(kind, 5, 2).model)),
        [true, false, true]
    );
}
