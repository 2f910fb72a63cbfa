//! Gaussian models, against dense linear algebra and quadrature over the precision.

use super::{KOLMOGOROV_LIMIT, kolmogorov};
use envelope_rt::families::GaussianIdentity;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::{lgammafn, pnorm5};
use envelope_rt::{Data, DispersionPrior, Engine, Model, Prior, Sampler};
use envelope_tests::posterior::{Reference, design, normal};
use envelope_tests::{assert_none, back_ends, vector};
use std::f64::consts::TAU;

#[derive(Clone)]
struct Linear {
    x: DMatrix<f64>,
    y: DVector<f64>,
    weights: DVector<f64>,
    offset: DVector<f64>,
    mean: DVector<f64>,
    precision: DMatrix<f64>,
}

/// The posterior at one precision.
struct Given {
    log_evidence: f64,
    mean: DVector<f64>,
    variances: DVector<f64>,
}

impl Linear {
    fn random(rows: usize, columns: usize, scale: f64, random: &mut fastrand::Rng) -> Linear {
        let mut normals = |count, sd: f64| DVector::from_fn(count, |_, _| sd * normal(random));
        let y = normals(rows, scale);
        let offset = normals(rows, scale);
        let mean = normals(columns, scale);
        let weights = normals(rows, 0.5).map(f64::exp);
        let root = design(columns + 2, columns, random) / (3.0 * scale);
        Linear {
            x: design(rows, columns, random),
            y,
            weights,
            offset,
            mean,
            precision: root.tr_mul(&root),
        }
    }

    fn model(&self, dispersion: f64) -> Model {
        let data = Data::new(self.x.clone(), self.y.clone()).weights(self.weights.clone());
        let prior = Prior::normal(self.mean.clone(), self.precision.clone()).unwrap();
        Model::new(
            GaussianIdentity::new(dispersion).unwrap(),
            data.offset(self.offset.clone()),
            prior,
        )
        .unwrap()
    }

    fn given(&self, tau: f64, prior_factor: f64) -> Given {
        let w = DMatrix::from_diagonal(&self.weights) * tau;
        let p = &self.precision * prior_factor;
        let y = &self.y - &self.offset;
        let xw = self.x.transpose() * &w;
        let hessian = (&xw * &self.x + &p).cholesky().unwrap();
        let mean = hessian.solve(&(xw * &y + &p * &self.mean));
        let residuals = y - &self.x * &mean;
        let shift = &mean - &self.mean;
        let squares = residuals.dot(&(&w * &residuals)) + shift.dot(&(&p * &shift));
        let determinants =
            w.diagonal().map(|w| (w / TAU).ln()).sum() + p.cholesky().unwrap().ln_determinant();
        let log_evidence = 0.5 * (determinants - hessian.ln_determinant() - squares);
        Given { log_evidence, mean, variances: hessian.inverse().diagonal() }
    }

    /// Checks the evidence, and the margins of the precision and of the last coefficient.
    fn check_unknown(&self, shape: f64, rate: f64, is_conjugate: bool, log_taus: (f64, f64)) {
        self.check_unknown_by(
            self,
            &DMatrix::identity(self.x.ncols(), self.x.ncols()),
            (shape, rate),
            is_conjugate,
            log_taus,
        );
    }

    /// Makes the same checks against a model of full rank whose coefficients are `map` times these.
    fn check_unknown_by(
        &self,
        reference: &Linear,
        map: &DMatrix<f64>,
        (shape, rate): (f64, f64),
        is_conjugate: bool,
        log_taus: (f64, f64),
    ) {
        const NODES: usize = 1200;
        let prior =
            if is_conjugate { DispersionPrior::conjugate } else { DispersionPrior::independent };
        let sampler = Sampler::new(3000).seed(1).unknown_dispersion(prior(shape, rate).unwrap());
        let posterior = sampler.run(&Engine::cpu(), &self.model(123.0)).unwrap();
        assert!(posterior.candidates() < 3600, "{posterior}");

        let step = (log_taus.1 - log_taus.0) / NODES as f64;
        let node = |index| {
            let tau = (log_taus.0 + step * (index as f64 + 0.5)).exp();
            let given = reference.given(tau, if is_conjugate { tau } else { 1.0 });
            let log_prior = shape * (rate * tau).ln() - rate * tau - lgammafn(shape);
            (step * (given.log_evidence + log_prior - posterior.log_evidence()).exp(), given)
        };
        let nodes: Vec<_> = (0..NODES).map(node).collect();
        let mut below = vec![0.0];
        nodes.iter().for_each(|(mass, _)| below.push(below[below.len() - 1] + mass));
        assert!((below[NODES] - 1.0).abs() < 1e-7, "the evidence is off by {}", below[NODES] - 1.0);

        let of_precision = posterior.dispersions().unwrap().iter().map(|dispersion| {
            let place = (-dispersion.ln() - log_taus.0) / step;
            below[place as usize] + place.fract() * nodes[place as usize].0
        });
        assert!(kolmogorov(of_precision) < KOLMOGOROV_LIMIT);
        // Given its own precision, each draw is normal.
        let last = map.nrows() - 1;
        let pairs = posterior.draws() * map.row(last).transpose();
        let of_coefficient =
            pairs.iter().zip(posterior.dispersions().unwrap()).take(1000).map(|(b, dispersion)| {
                let given = reference
                    .given(1.0 / dispersion, if is_conjugate { 1.0 / dispersion } else { 1.0 });
                pnorm5(*b, given.mean[last], given.variances[last].sqrt(), true, false)
            });
        assert!(kolmogorov(of_coefficient) < KOLMOGOROV_LIMIT);
    }
}

#[test]
fn a_known_dispersion_in_closed_form_and_on_a_grid() {
    let linear = Linear::random(20, 3, 2.0, &mut fastrand::Rng::with_seed(1));
    let model = linear.model(2.5);
    let given = linear.given(0.4, 1.0);
    let reference = Reference {
        means: given.mean.as_slice().to_vec(),
        sds: given.variances.iter().map(|variance| variance.sqrt()).collect(),
        log_evidence: given.log_evidence,
        size: f64::INFINITY,
    };
    for engine in back_ends() {
        let mut envelope = Sampler::new(1).seed(1).build(&engine, &model).unwrap();
        let [first, second] = [(); 2].map(|()| envelope.draw(50_000).unwrap());
        assert_eq!(
            (first.cells(), first.log_evidence_se(), second.candidates()),
            (0, 0.0, 100_000)
        );
        assert_ne!(first.draws(), second.draws());
        let on_grid = Sampler::new(50_000).seed(1).tangents(3).run(&engine, &model).unwrap();
        assert_eq!(on_grid.cells(), 27);
        assert_none(
            &[first, second, on_grid].map(|posterior| reference.disagreements(&posterior)).concat(),
        );
    }
}

#[test]
fn an_unknown_dispersion_at_any_scale_and_shape() {
    let mut random = fastrand::Rng::with_seed(2);
    for (rows, columns, scale) in
        [(30, 3, 1.0), (3, 5, 1.0), (1, 1, 1.0), (12, 2, 1e7), (12, 2, 1e-7)]
    {
        let linear = Linear::random(rows, columns, scale, &mut random);
        let centre = -2.0 * f64::ln(scale);
        for is_conjugate in [false, true] {
            let factor = if is_conjugate { scale * scale } else { 1.0 };
            let linear = Linear { precision: &linear.precision * factor, ..linear.clone() };
            linear.check_unknown(2.0, scale * scale, is_conjugate, (centre - 16.0, centre + 6.0));
        }
    }
    Linear::random(6, 2, 1.0, &mut random).check_unknown(1e-3, 1e-3, false, (-16.0, 10.0));
}

#[test]
fn collinear_columns_under_a_tiny_rate() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..4 {
        let mut linear = Linear::random(30, 4, 1.0, &mut random);
        linear.x.set_column(3, &(linear.x.column(1) + linear.x.column(2)));
        linear.check_unknown(1e-3, 1e-24, false, (-8.0, 4.0));
    }
}

/// Either the prior is wrong or the noise is large, and the precision has a mode for each.
#[test]
fn a_prior_in_conflict_with_the_data() {
    let linear = Linear {
        x: DMatrix::repeat(8, 1, 1.0),
        y: vector(&[9.9, 10.1, 9.8, 10.2, 10.0, 9.95, 10.05, 10.0]),
        weights: DVector::repeat(8, 1.0),
        offset: DVector::zeros(8),
        mean: vector(&[0.0]),
        precision: DMatrix::repeat(1, 1, 0.75),
    };
    linear.check_unknown(1.0, 0.01, false, (-12.0, 8.0));
    let sampler = Sampler::new(2000)
        .seed(1)
        .unknown_dispersion(DispersionPrior::independent(1.0, 0.01).unwrap());
    let summary =
        sampler.run(&Engine::cpu(), &linear.model(1.0)).unwrap().dispersion_summary().unwrap();
    assert!(summary.q025 < 0.1 && summary.q975 > 10.0, "{summary:?}");
}

/// The design is `inner * map`, so the data inform only `map` times the coefficients.
#[test]
fn precise_regressions_far_from_the_prior() {
    let mut random = fastrand::Rng::with_seed(4);
    for (rows, rank, columns) in [(9, 3, 3), (9, 2, 4), (5, 3, 8), (3, 3, 6)] {
        let mut inner = Linear::random(rows, rank, 1.0, &mut random);
        // Whole numbers make the columns exactly collinear.
        inner.x.apply(|x| *x = (4.0 * *x).round());
        let map = DMatrix::from_fn(rank, columns, |j, k| {
            if k < rank { f64::from(j == k) } else { f64::from(random.i8(-2..3)) }
        });
        let truth = DVector::from_fn(rank, |_, _| 300.0 * normal(&mut random));
        inner.y = &inner.offset + &inner.x * &truth + 1e-4 * &inner.y;
        let mut whole = Linear::random(rows, columns, 1.0, &mut random);
        whole = Linear {
            x: &inner.x * &map,
            mean: whole.mean,
            precision: whole.precision,
            ..inner.clone()
        };
        inner.mean = &map * &whole.mean;
        inner.precision = (&map * whole.precision.clone().try_inverse().unwrap() * map.transpose())
            .try_inverse()
            .unwrap();

        // Tighten the prior until the mode that believes it is as high as the one that believes the data.
        let log_taus = (-40.0, 28.0);
        let shape = 1e-3;
        let rate = 1e-9;
        let peak = |factor: f64, nodes: std::ops::Range<i32>| {
            let log = |tau: f64| inner.given(tau, factor).log_evidence - rate * tau;
            nodes.map(|node| log((0.5 * f64::from(node)).exp())).fold(f64::NEG_INFINITY, f64::max)
        };
        let gap = truth - &inner.mean;
        let conflict = 0.5 * gap.dot(&(&inner.precision * &gap));
        let mut factor = 30.0 / conflict;
        for _ in 0..if rows > rank { 3 } else { 0 } {
            factor += (peak(factor, 28..46) - peak(factor, -40..-20)) / conflict;
        }
        inner.precision *= factor;
        whole.precision *= factor;
        for is_conjugate in [false, true] {
            whole.check_unknown_by(&inner, &map, (shape, rate), is_conjugate, log_taus);
        }
    }
}
