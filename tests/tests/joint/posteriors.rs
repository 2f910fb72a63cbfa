//! Modes and chains, against closed forms and quadrature.

use super::{flat, normals, ones};
use envelope_rt::families::*;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::dnorm4;
use envelope_rt::{Data, Density, Engine, Method, Model, Sampler};
use envelope_tests::posterior::{Reference, design, normal};
use envelope_tests::{assert_none, back_ends, vector};

/// By the midpoint rule, from the logarithm of the likelihood times the normalised prior.
fn quadrature(ranges: [[f64; 2]; 2], log_density: impl Fn(f64, f64) -> f64) -> Reference {
    const NODES: usize = 400;
    let widths = ranges.map(|[low, high]| (high - low) / NODES as f64);
    let node = |index: usize| {
        let [a, b] = [(0, index % NODES), (1, index / NODES)]
            .map(|(k, step)| ranges[k][0] + (step as f64 + 0.5) * widths[k]);
        (vec![a, b], (log_density(a, b) + (widths[0] * widths[1]).ln()).max(f64::NEG_INFINITY))
    };
    Reference::of(&Vec::from_iter((0..NODES * NODES).map(node)))
}

#[test]
fn chains_match_quadrature() {
    let prior = |a: f64, b: f64| dnorm4(a, 0.0, 3.0, true) + dnorm4(b, 0.0, 3.0, true);
    let sum = |y: &[f64], row: &dyn Fn(usize, f64) -> f64| {
        y.iter().enumerate().map(|(i, &y)| row(i, y)).sum::<f64>()
    };
    let times = [0.4, 1.1, 0.7, 2.0, 2.0, 2.0, 1.6, 2.0, 0.9, 2.0, 2.0, 1.3];
    let events = times.map(|time| f64::from(time < 2.0));
    let data = |name: &str| {
        Data::new(ones(12), vector(&times))
            .column("event", vector(&events))
            .predictor(name, ones(12))
    };
    let levels =
        Data::new(DMatrix::zeros(3, 0), vector(&[1.0, 2.0, 5.0])).weights(vector(&[4.0, 3.0, 6.0]));
    let cumulative = |a: f64, b: f64| {
        let [low, high] = [a, b].map(|cut| 1.0 / (1.0 + (-cut).exp()));
        4.0 * low.ln() + 3.0 * (high - low).ln() + 6.0 * (1.0 - high).ln()
    };
    let shifted = normals(2, 3.0).coefficient(1, Density::normal(-3.0, 3.0).unwrap()).unwrap();
    let in_order = envelope_rt::nmath::pnorm5(-3.0, 0.0, 18.0_f64.sqrt(), true, true);
    let cases = [
        (
            Model::new(WeibullLog::new(1.0).unwrap(), data("shape"), normals(2, 3.0)),
            quadrature([[-2.0, 8.0], [-3.0, 2.5]], |a, b| {
                prior(a, b) + sum(&times, &|i, y| weibull(y, events[i], a.exp(), b.exp()))
            }),
        ),
        (
            Model::new(
                AsymmetricLaplaceIdentity::new(0.3, 1.0).unwrap(),
                data("sigma"),
                normals(2, 3.0),
            ),
            quadrature([[-2.0, 4.0], [-3.5, 1.0]], |a, b| {
                prior(a, b) + sum(&times, &|_, y| asymmetric_laplace(y, a, 0.3, b.exp()))
            }),
        ),
        (
            Model::new(OrdinalLogit, levels.clone(), normals(2, 3.0)),
            quadrature([[-5.0, 3.0], [-3.01, 4.0]], |a, b| {
                prior(a, b) + 2.0_f64.ln() + cumulative(a, b)
            }),
        ),
        (
            Model::new(OrdinalLogit, levels, shifted),
            quadrature([[-5.0, 3.0], [-3.01, 4.0]], |a, b| {
                prior(a, b + 3.0) - in_order + cumulative(a, b)
            }),
        ),
    ];
    for (model, reference) in cases {
        let model = model.unwrap();
        for engine in back_ends() {
            let posterior =
                Sampler::new(8000).seed(1).method(Method::Auto).run(&engine, &model).unwrap();
            assert!(posterior.convergence().unwrap().shortfall().is_none(), "{posterior}");
            assert_none(&reference.disagreements(&posterior));
        }
    }
}

#[test]
fn the_mode_is_found_from_a_start_that_is_far_off() {
    for (centre, spread) in [(1e6, 1e-3), (-3.0, 1e5), (0.0, 1e-6)] {
        let y = vector(&[-1.0, 1.0, 1.0, -1.0]).map(|error| centre + spread * error);
        let data = Data::new(ones(4), y).predictor("dispersion", ones(4));
        let mode = Engine::cpu()
            .mode(&Model::new(GaussianIdentity::new(1.0).unwrap(), data, normals(2, 1e12)).unwrap())
            .unwrap();
        let misses = [(mode.point()[0] - centre) / spread, mode.point()[1] - 2.0 * spread.ln()];
        assert!(mode.has_converged() && misses.iter().all(|miss| miss.abs() < 1e-4), "{mode:?}");
    }
}

#[test]
fn the_mode_may_lie_on_a_kink_or_a_bound() {
    // The median is 3, and the mean loss there is 1.2.
    let data = Data::new(ones(5), vector(&[0.0, 2.0, 3.0, 4.0, 10.0])).predictor("sigma", ones(5));
    let family = AsymmetricLaplaceIdentity::new(0.5, 50.0).unwrap();
    let bounded =
        normals(2, 1e6).bounds(0, 4.0, f64::INFINITY).unwrap().bounds(1, -9.0, -1.0).unwrap();
    for (prior, expected) in [(normals(2, 1e6), [3.0, 1.2_f64.ln()]), (bounded, [4.0, -1.0])] {
        let mode = Engine::cpu().mode(&Model::new(family, data.clone(), prior).unwrap()).unwrap();
        assert!(
            mode.has_converged() && (mode.point() - vector(&expected)).amax() < 1e-5,
            "{mode:?}"
        );
    }
}

#[test]
fn no_nearby_point_is_below_the_mode_of_a_lasso_or_of_a_link_with_a_domain() {
    let mut random = fastrand::Rng::with_seed(3);
    let x = design(80, 4, &mut random);
    let counts = DVector::from_fn(80, |i, _| {
        (x[(i, 1)] + 1.5 * normal(&mut random)).clamp(0.0, 3.0).round()
    });
    let data = Data::new(x.clone(), counts.clone());
    let lasso = |width: usize| {
        (1..width.min(6)).fold(normals(width, 5.0), |prior, k| {
            prior.coefficient(k, Density::laplace(0.0, 0.1).unwrap()).unwrap()
        })
    };
    let amounts = Data::new(x.clone(), counts.add_scalar(0.1)).predictor("dispersion", ones(80));
    for model in [
        Model::new(
            ZeroInflatedPoissonLog::new(0.5).unwrap(),
            data.clone().predictor("zero", x.columns(0, 2).into()),
            lasso(6),
        ),
        Model::new(CategoricalLogit, data, lasso(12)),
        Model::new(GammaInverse::new(1.0).unwrap(), amounts, flat(5)),
    ] {
        let model = model.unwrap();
        let mode = Engine::cpu().mode(&model).unwrap();
        let width = model.coefficients();
        let near = DMatrix::from_fn(400, width, |j, k| {
            mode.point()[k] + f64::from(j % width == k) * 1e-4 * normal(&mut random)
        });
        let lowest = Engine::cpu().evaluate(&model, &near).unwrap().values().min();
        assert!(
            mode.has_converged() && lowest > mode.value() - 1e-9,
            "{model:?} {mode:?} {lowest}"
        );
    }
}
