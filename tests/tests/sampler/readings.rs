//! Precise readings of one quantity far from the prior's mean, against quadrature over the precision.

use super::{KOLMOGOROV_LIMIT, kolmogorov};
use envelope_rt::families::GaussianIdentity;
use envelope_rt::nalgebra::DMatrix;
use envelope_rt::nmath::{lgammafn, pnorm5};
use envelope_rt::{DispersionPrior, Engine, ErrorKind, Model, Posterior, Prior, Sampler};
use envelope_tests::posterior::normal;
use envelope_tests::{responses, vector};
use std::f64::consts::TAU;

/// The quadrature covers these logarithms of the precision.
const LOG_PRECISIONS: (f64, f64) = (-75.0, 55.0);
const SHAPE: f64 = 1e-3;

/// Readings with a normal prior around 0 on their mean, and the command's vague prior on their precision.
struct Readings {
    y: Vec<f64>,
    prior_sd: f64,
    count: f64,
    /// The mean less the first reading, which keeps digits that the mean itself would lose.
    excess: f64,
    squares: f64,
}

impl Readings {
    fn new(y: Vec<f64>, prior_sd: f64) -> Self {
        let count = y.len() as f64;
        let excess = y.iter().map(|each| each - y[0]).sum::<f64>() / count;
        let squares = y.iter().map(|each| (each - y[0] - excess).powi(2)).sum();
        Readings { y, prior_sd, count, excess, squares }
    }

    fn random(count: usize, mean: f64, spread: f64, random: &mut fastrand::Rng) -> Vec<f64> {
        (0..count).map(|_| mean + spread * normal(random)).collect()
    }

    fn rate(&self) -> f64 {
        1e-20 * self.squares / (self.count - 1.0)
    }

    fn run(&self, draws: usize) -> Result<Posterior, envelope_rt::Error> {
        let prior = Prior::normal(vector(&[0.0]), DMatrix::repeat(1, 1, self.prior_sd.powi(-2)))?;
        let model = Model::new(GaussianIdentity::new(1.0)?, responses(&self.y), prior)?;
        let dispersion = DispersionPrior::independent(SHAPE, self.rate())?;
        Sampler::new(draws).seed(1).unknown_dispersion(dispersion).run(&Engine::cpu(), &model)
    }

    /// The joint log density of the data and the precision's logarithm, at each of these nodes.
    fn logs(&self, nodes: &[f64]) -> Vec<f64> {
        let constant = SHAPE * self.rate().ln()
            - lgammafn(SHAPE)
            - 0.5 * (self.count * TAU.ln() + self.count.ln());
        let at = |log_tau: &f64| {
            // The readings' mean is normal around 0, and independent of their squares.
            let variance = self.prior_sd.powi(2) + (-log_tau).exp() / self.count;
            let of_mean = variance.ln() + (self.y[0] + self.excess).powi(2) / variance;
            let of_squares = (self.count - 1.0) * log_tau - log_tau.exp() * self.squares;
            constant + SHAPE * log_tau - self.rate() * log_tau.exp() + 0.5 * (of_squares - of_mean)
        };
        nodes.iter().map(at).collect()
    }

    fn step(&self) -> f64 {
        (0.1 / self.count.sqrt()).min(0.02)
    }

    /// The nodes, the share of the mass at each, and the log evidence.
    fn quadrature(&self) -> (Vec<f64>, Vec<f64>, f64) {
        let nodes = (0..).map(|index| LOG_PRECISIONS.0 + self.step() * (f64::from(index) + 0.5));
        let nodes: Vec<f64> = nodes.take_while(|node| *node < LOG_PRECISIONS.1).collect();
        let logs = self.logs(&nodes);
        let top = logs.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let log_sum = top + logs.iter().map(|log| (log - top).exp()).sum::<f64>().ln();
        let shares = logs.iter().map(|log| (log - log_sum).exp()).collect();
        (nodes, shares, log_sum + self.step().ln())
    }

    /// The share of the mass in which the readings are believed, rather than the prior.
    fn belief(&self) -> f64 {
        let (nodes, shares, _) = self.quadrature();
        let is_believed = |log_tau: f64| self.count * log_tau.exp() * self.prior_sd.powi(2) > 1.0;
        nodes
            .into_iter()
            .zip(shares)
            .filter(|(node, _)| is_believed(*node))
            .map(|(_, share)| share)
            .sum()
    }

    /// How many standard deviations a coefficient is from its mean at this precision.
    fn score(&self, coefficient: f64, tau: f64) -> f64 {
        let from_data = self.count * tau * (coefficient - self.y[0] - self.excess);
        let precision = self.count * tau + self.prior_sd.powi(-2);
        (from_data + coefficient / self.prior_sd.powi(2)) / precision.sqrt()
    }

    fn check(&self) {
        let what = (self.count, self.y[0], self.squares, self.prior_sd);
        let posterior = self.run(2000).unwrap();
        let (nodes, shares, log_evidence) = self.quadrature();
        let error = posterior.log_evidence() - log_evidence;
        assert!(error.abs() < 1e-7, "{what:?}: the log evidence is off by {error}");
        assert!(posterior.candidates() < 2400, "{what:?}: {posterior}");

        let mut below = vec![0.0];
        shares.iter().for_each(|share| below.push(below[below.len() - 1] + share));
        let dispersions = posterior.dispersions().unwrap();
        let of_precision = dispersions.iter().map(|dispersion| {
            let place = (-dispersion.ln() - LOG_PRECISIONS.0) / self.step();
            below[place as usize] + place.fract() * shares[place as usize]
        });
        assert!(kolmogorov(of_precision) < KOLMOGOROV_LIMIT, "{what:?}");
        let pairs = posterior.draws().iter().zip(dispersions);
        let scores =
            pairs.map(|(coefficient, dispersion)| self.score(*coefficient, 1.0 / dispersion));
        assert!(
            kolmogorov(scores.map(|z| pnorm5(z, 0.0, 1.0, true, false))) < KOLMOGOROV_LIMIT,
            "{what:?}"
        );

        // The mode belongs to a precision within a node of the highest.
        let (highest, _) = nodes.iter().zip(&shares).max_by(|a, b| a.1.total_cmp(b.1)).unwrap();
        let [low, high] = [-1.0, 1.0]
            .map(|side| self.score(posterior.mode()[0], (highest + side * self.step()).exp()));
        assert!(low.min(high) < 0.01 && low.max(high) > -0.01, "{what:?}: {low} and {high}");
    }
}

#[test]
fn a_sweep_of_means_spreads_and_sizes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut beliefs = [0, 0];
    for count in [3, 5, 12, 60, 1000] {
        for mean in [0.0, 3.0, 160.0, -4e3, 1e6] {
            for spread in [1e-5, 1e-2, 30.0] {
                let prior_sd = 10.0_f64.powf(3.0 * random.f64() - 1.0);
                let readings =
                    Readings::new(Readings::random(count, mean, spread, &mut random), prior_sd);
                readings.check();
                beliefs[usize::from(readings.belief() > 0.5)] += 1;
            }
        }
    }
    assert!(beliefs[0] > 15 && beliefs[1] > 15, "{beliefs:?}");
}

#[test]
fn two_modes_of_comparable_mass() {
    let mut random = fastrand::Rng::with_seed(2);
    for (count, mean, spread) in
        [(4, 1.0, 1e-9), (12, 250.0, 4e-4), (20, -160.0, 1e-7), (200, 1e7, 1e-2)]
    {
        let y = Readings::random(count, mean, spread, &mut random);
        // The tighter the prior, the less the readings are believed.
        let mut sds = [1e-3 * f64::abs(mean), f64::abs(mean)];
        let is_even = |readings: &Readings| (readings.belief() - 0.5).abs() < 0.2;
        let halve = |_| {
            let readings = Readings::new(y.clone(), (sds[0] * sds[1]).sqrt());
            sds[usize::from(readings.belief() > 0.5)] = readings.prior_sd;
            readings
        };
        (0..40).map(halve).find(is_even).unwrap().check();
    }
}

/// The readings are made up. Their references come from a separate quadrature.
#[test]
fn readings_near_160_and_250() {
    let near_160 = [
        -36, 120, 140, 32, 41, -49, -91, -90, -100, 93, -6, 13, -64, -109, -120, -84, 60, 2, -46,
        -24,
    ];
    let near_250 = [-3, 523, 371, 362, 809, -603, -313, -660, -54, 499, -11, 248];
    for (level, millionths, prior_sd, log_evidence, mean, sd) in [
        (160.0, &near_160[..], 10.0, 12.993, 159.9999840994621, 1.8334823294990244e-5),
        (250.0, &near_250[..], 20.0, -21.154, 250.00009732006237, 1.457175434990699e-4),
    ] {
        let y = millionths.iter().map(|each| level + 1e-6 * f64::from(*each)).collect();
        let readings = Readings::new(y, prior_sd);
        readings.check();
        let posterior = readings.run(20_000).unwrap();
        let summary = &posterior.summaries()[0];
        assert!((posterior.log_evidence() - log_evidence).abs() < 1e-3, "{posterior}");
        assert!(
            (summary.mean - mean).abs() < 0.03 * sd && (summary.sd / sd - 1.0).abs() < 0.03,
            "{posterior}"
        );
    }
}

#[test]
fn readings_finer_than_a_double_are_refused() {
    let y = Readings::random(400, 1e12, 1e-3, &mut fastrand::Rng::with_seed(3));
    assert_eq!(Readings::new(y, 1e13).run(10).unwrap_err().kind(), ErrorKind::Imprecise);
}
