//! Priors of single coefficients, under each method, against quadrature.

use super::assert_refused;
use envelope_rt::families::{BinomialLogit, GaussianIdentity};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Density, Engine, ErrorKind, Method, Model, Prior, Sampler};
use envelope_tests::posterior::{Problem, Reference, design, outcomes};
use envelope_tests::{assert_close, assert_none, back_ends, engines};
use std::f64::consts::{LN_2, PI, TAU};

const SD: f64 = 2.0;

fn normal_prior() -> Prior {
    Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2) / (SD * SD)).unwrap()
}

fn log_normal(b: f64, mean: f64, sd: f64) -> f64 {
    -0.5 * ((b - mean) / sd).powi(2) - sd.ln() - 0.5 * TAU.ln()
}

/// A prior, the logarithm of its slope's density, and the range of that slope.
type Case = (Prior, fn(f64) -> f64, (f64, f64));

fn cases() -> [Case; 6] {
    let with =
        |density: Result<Density, _>| normal_prior().coefficient(1, density.unwrap()).unwrap();
    let infinity = f64::INFINITY;
    [
        (with(Density::normal(1.0, 0.3)), |b| log_normal(b, 1.0, 0.3), (-2.0, 4.0)),
        (with(Density::laplace(0.25, 0.5)), |b| -2.0 * (b - 0.25).abs(), (-4.75, 5.25)),
        (with(Density::uniform(-1.0, 0.25)), |_| -(1.25_f64.ln()), (-1.0, 0.25)),
        (
            normal_prior().bounds(1, -infinity, 0.0).unwrap(),
            |b| log_normal(b, 0.0, SD) + LN_2,
            (-4.0, 0.0),
        ),
        (
            with(Density::laplace(0.0, 1.0)).bounds(1, 1.0, infinity).unwrap(),
            |b| 1.0 - b,
            (1.0, 7.0),
        ),
        (
            with(Density::student_t(1.0, 0.0, 0.5)),
            |b| -(0.5 * PI * (1.0 + 4.0 * b * b)).ln(),
            (-5.0, 6.0),
        ),
    ]
}

fn data() -> (DMatrix<f64>, DVector<f64>) {
    let mut random = fastrand::Rng::with_seed(1);
    let x = design(25, 2, &mut random);
    let y = outcomes(&(x.column(1) * 0.5), &mut random);
    (x, y)
}

/// The posterior of a problem whose slope has this density in place of its normal prior.
fn reference(plain: &Problem, (_, log_density, range): &Case) -> Reference {
    let mut lattice = plain.lattice(&[(-4.0, 4.0), *range], 300);
    lattice.iter_mut().for_each(|(b, log)| *log += log_density(b[1]) - log_normal(b[1], 0.0, SD));
    Reference { size: f64::INFINITY, ..Reference::of(&lattice) }
}

#[test]
fn each_density_gives_its_posterior_and_its_evidence() {
    let (x, y) = data();
    let plain = Problem::bernoulli(x.clone(), y.clone(), SD);
    for (index, case) in cases().iter().enumerate() {
        let model =
            Model::new(BinomialLogit, Data::new(x.clone(), y.clone()), case.0.clone()).unwrap();
        let reference = reference(&plain, case);
        for method in [Method::Grid, Method::Rowwise, Method::Chains] {
            for engine in back_ends() {
                let outcome = Sampler::new(8000).seed(1).method(method).run(&engine, &model);
                if index == 5 && method != Method::Chains {
                    assert_refused(outcome, ErrorKind::NotLogConcave, &["Student t"]);
                } else {
                    assert_none(&reference.disagreements(&outcome.unwrap()));
                }
            }
        }
    }
}

#[test]
fn the_bayesian_lasso_is_drawn_exactly() {
    let (x, y) = data();
    let family = GaussianIdentity::new(1.0).unwrap();
    let plain = Problem::plain(family, x.clone(), y.clone(), SD, |y, eta| log_normal(y, eta, 1.0));
    let [_, (prior, log_density, _), ..] = cases();
    let case = &(prior, log_density, (-0.75, 1.25));
    let model = Model::new(family, Data::new(x, y), case.0.clone()).unwrap();
    let posterior = Sampler::new(40_000).seed(1).run(&Engine::cpu(), &model).unwrap();
    assert!(posterior.is_exact());
    assert_none(&reference(&plain, case).disagreements(&posterior));
}

#[test]
fn values_and_derivatives_include_the_density() {
    let (x, y) = data();
    let plain = Problem::bernoulli(x.clone(), y.clone(), SD);
    for (prior, log_density, (low, high)) in cases() {
        let model = Model::new(BinomialLogit, Data::new(x.clone(), y.clone()), prior).unwrap();
        assert_eq!(model.rows(), 25);
        let f = |b: f64| log_normal(b, 0.0, SD) - plain.log_density(&[0.3, b]) - log_density(b);
        let at = [0.3, 0.8].map(|share| low + share * (high - low));
        let points = DMatrix::from_fn(40, 2, |j, k| if k == 0 { 0.3 } else { at[j % 2] });
        for engine in engines() {
            let out = engine.hessians(&model, &points).unwrap();
            assert_close(out.values()[1] - out.values()[0], f(at[1]) - f(at[0]), 1e-10, &engine);
            let [below, middle, above] = [-1e-3, 0.0, 1e-3].map(|step| f(at[1] + step));
            assert_close(out.gradients()[(1, 1)], (above - below) / 2e-3, 1e-5, &engine);
            assert_close(
                out.matrix(1)[(1, 1)],
                (above + below - 2.0 * middle) / 1e-6,
                1e-5,
                &engine,
            );
        }
    }
}

/// With orthogonal columns, the lasso's mode is the soft threshold of least squares.
#[test]
fn the_mode_of_a_lasso_is_exact() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let x = design(40, 5, &mut random).qr().q();
        let y = design(40, 2, &mut random).column(1).into_owned();
        let rate = 2.0 * random.f64();
        let plain = Prior::normal(DVector::zeros(5), DMatrix::identity(5, 5)).unwrap();
        let laplace = Density::laplace(0.0, 1.0 / rate).unwrap();
        let prior = (0..5).fold(plain, |prior, k| prior.coefficient(k, laplace).unwrap());
        let expected = x.tr_mul(&y).map(|b| b.signum() * (b.abs() - rate).max(0.0));
        let model =
            Model::new(GaussianIdentity::new(1.0).unwrap(), Data::new(x, y), prior).unwrap();
        let mode = Engine::cpu().mode(&model).unwrap();
        assert!(
            mode.has_converged() && (mode.point() - &expected).amax() < 1e-9,
            "{mode:?} for {expected}"
        );
    }
}

#[test]
fn priors_that_make_no_sense() {
    let kind = ErrorKind::InvalidInput;
    let laplace = Density::laplace(0.0, 1.0).unwrap();
    let tied =
        Prior::normal(DVector::zeros(2), DMatrix::from_row_slice(2, 2, &[2.0, 1.0, 1.0, 2.0]));
    assert_refused(tied.unwrap().coefficient(1, laplace), kind, &["ties coefficient 1 to 0"]);
    assert_refused(normal_prior().coefficient(2, laplace), kind, &["2 coefficients"]);
    assert_refused(normal_prior().bounds(1, 1.0, 1.0), kind, &["lower"]);
    assert_refused(normal_prior().bounds(1, f64::NAN, 1.0), kind, &["lower"]);
    let uniform = normal_prior().coefficient(1, Density::uniform(0.0, 1.0).unwrap()).unwrap();
    assert_refused(uniform.bounds(1, 2.0, 3.0), kind, &["no mass"]);
    assert_refused(Density::laplace(0.0, 0.0), kind, &["scale"]);
    assert_refused(Density::student_t(-1.0, 0.0, 1.0), kind, &["nu"]);
    assert_refused(Density::uniform(0.0, f64::INFINITY), kind, &["upper"]);
}

#[test]
fn a_coefficient_that_no_row_informs_keeps_its_prior() {
    let densities = [
        (Density::laplace(0.25, 0.5), 0.5 * 2.0_f64.sqrt()),
        (Density::uniform(-0.25, 0.75), 12.0_f64.powf(-0.5)),
    ];
    for (density, sd) in densities {
        let data = Data::new(DMatrix::from_row_slice(1, 2, &[1.0, 0.0]), DVector::zeros(1));
        let prior = normal_prior().coefficient(1, density.unwrap()).unwrap();
        let model = Model::new(GaussianIdentity::new(1.0).unwrap(), data, prior).unwrap();
        assert!(Engine::cpu().mode(&model).unwrap().scale().amax() < 2.0);
        for method in [Method::Grid, Method::Rowwise, Method::Chains] {
            let sampler = Sampler::new(20_000).seed(1).method(method);
            let posterior = sampler.run(&Engine::cpu(), &model).unwrap();
            let own = posterior.summaries()[1];
            assert!((own.mean - 0.25).abs() < 0.05 * sd, "{posterior}");
            assert_close(own.sd, sd, 0.05, &posterior);
            let error = posterior.log_evidence() - log_normal(0.0, 0.0, SD.hypot(1.0));
            assert!(error.abs() < 1e-3 + 4.0 * posterior.log_evidence_se(), "{posterior}");
        }
    }
}
