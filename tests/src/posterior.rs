//! Posteriors written out in plain formulas, and integrated without any help from the runtime.

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Family, Model, Posterior, Prior};
use std::f64::consts::{PI, TAU};

/// A standard normal, by Box and Muller.
pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos()
}

/// An intercept and standard normal predictors.
pub fn design(rows: usize, columns: usize, random: &mut fastrand::Rng) -> DMatrix<f64> {
    DMatrix::from_fn(rows, columns, |_, k| if k == 0 { 1.0 } else { normal(random) })
}

/// Outcomes of a logistic model.
pub fn outcomes(etas: &DVector<f64>, random: &mut fastrand::Rng) -> DVector<f64> {
    etas.map(|eta| f64::from(random.f64() * (1.0 + (-eta).exp()) < 1.0))
}

fn ln_factorial(n: f64) -> f64 {
    (2..=n.round() as u64).map(|k| (k as f64).ln()).sum()
}

/// A model with independent N(0, sd²) priors, and its log-likelihood apart from the model.
pub struct Problem {
    /// What the sampler gets.
    pub model: Model,
    x: DMatrix<f64>,
    sd: f64,
    row: Box<dyn Fn(usize, f64) -> f64>,
}

/// The moments and the evidence of a posterior, with the effective size of the sample behind them.
#[derive(Debug)]
pub struct Reference {
    /// Of each coefficient.
    pub means: Vec<f64>,
    /// Of each coefficient.
    pub sds: Vec<f64>,
    /// The logarithm of the evidence.
    pub log_evidence: f64,
    /// Infinite for quadrature.
    pub size: f64,
}

impl Problem {
    /// `row` takes a row's index and its linear predictor.
    pub fn new(
        family: impl Family,
        x: DMatrix<f64>,
        data: impl Fn(DMatrix<f64>) -> Data,
        sd: f64,
        row: impl Fn(usize, f64) -> f64 + 'static,
    ) -> Self {
        let width = x.ncols();
        let prior =
            Prior::normal(DVector::zeros(width), DMatrix::identity(width, width) / (sd * sd));
        let model = Model::new(family, data(x.clone()), prior.unwrap()).unwrap();
        Problem { model, x, sd, row: Box::new(row) }
    }

    /// Unweighted responses, where `row` takes a response and its linear predictor.
    pub fn plain(
        family: impl Family,
        x: DMatrix<f64>,
        y: DVector<f64>,
        sd: f64,
        row: fn(f64, f64) -> f64,
    ) -> Self {
        let responses = y.clone();
        Problem::new(
            family,
            x,
            |x| Data::new(x, y.clone()),
            sd,
            move |i, eta| row(responses[i], eta),
        )
    }

    /// Logistic regression on shares of trials.
    pub fn logit(x: DMatrix<f64>, y: DVector<f64>, trials: DVector<f64>, sd: f64) -> Self {
        let hits = y.component_mul(&trials);
        let all = trials.clone();
        let ways =
            hits.zip_map(&all, |k, n| ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k));
        let softplus = |eta: f64| eta.max(0.0) + (-eta.abs()).exp().ln_1p();
        let row = move |i: usize, eta: f64| {
            ways[i] - hits[i] * softplus(-eta) - (all[i] - hits[i]) * softplus(eta)
        };
        let data = |x| Data::new(x, y.clone()).weights(trials.clone());
        Problem::new(envelope_rt::families::BinomialLogit, x, data, sd, row)
    }

    /// Logistic regression on 0 and 1.
    pub fn bernoulli(x: DMatrix<f64>, y: DVector<f64>, sd: f64) -> Self {
        let trials = y.map(|_| 1.0);
        Problem::logit(x, y, trials, sd)
    }

    /// Poisson regression.
    pub fn poisson(x: DMatrix<f64>, y: DVector<f64>, sd: f64) -> Self {
        let counts = y.clone();
        let constants = y.map(ln_factorial);
        let row = move |i: usize, eta: f64| counts[i] * eta - eta.exp() - constants[i];
        Problem::new(envelope_rt::families::PoissonLog, x, |x| Data::new(x, y.clone()), sd, row)
    }

    /// The logarithm of the likelihood times the normalised prior.
    pub fn log_density(&self, b: &[f64]) -> f64 {
        let prior = b.iter().map(|b| -0.5 * (b / self.sd).powi(2) - self.sd.ln() - 0.5 * TAU.ln());
        let mut etas = vec![0.0; self.x.nrows()];
        for (column, b) in self.x.as_slice().chunks(etas.len()).zip(b) {
            etas.iter_mut().zip(column).for_each(|(eta, x)| *eta += x * b);
        }
        let sum: f64 =
            prior.chain(etas.iter().enumerate().map(|(i, &eta)| (self.row)(i, eta))).sum();
        if sum.is_nan() { f64::NEG_INFINITY } else { sum }
    }

    /// The midpoints of a box cut into `nodes` parts on each axis, with the log mass of each part.
    pub fn lattice(&self, ranges: &[(f64, f64)], nodes: usize) -> Vec<(Vec<f64>, f64)> {
        let steps: Vec<f64> =
            ranges.iter().map(|(low, high)| (high - low) / nodes as f64).collect();
        let log_volume: f64 = steps.iter().map(|step| step.ln()).sum();
        let point = |index: usize| {
            let digit = |k: usize| (index / nodes.pow(k as u32) % nodes) as f64;
            let b: Vec<f64> =
                (0..ranges.len()).map(|k| ranges[k].0 + steps[k] * (digit(k) + 0.5)).collect();
            let log_mass = self.log_density(&b) + log_volume;
            (b, log_mass)
        };
        (0..nodes.pow(ranges.len() as u32)).map(point).collect()
    }

    /// By the midpoint rule.
    pub fn quadrature(&self, ranges: &[(f64, f64)], nodes: usize) -> Reference {
        Reference { size: f64::INFINITY, ..Reference::of(&self.lattice(ranges, nodes)) }
    }

    /// By importance sampling from a t with 4 degrees of freedom. The draws only place that
    /// proposal: whatever they are, the result estimates the true posterior.
    pub fn importance(&self, draws: &DMatrix<f64>, count: usize) -> Reference {
        let mut random = fastrand::Rng::with_seed(7);
        let width = draws.ncols();
        let centre = draws.row_mean().transpose();
        let centred = DMatrix::from_fn(draws.nrows(), width, |i, k| draws[(i, k)] - centre[k]);
        let root = (centred / (draws.nrows() as f64).sqrt()).qr().r().transpose();
        // Gamma(2 + width/2), by its recurrence.
        let start = if width.is_multiple_of(2) { 0.0 } else { (0.75 * PI.sqrt()).ln() };
        let ln_gamma: f64 =
            (0..width / 2).map(|j| (1.0 + 0.5 * width as f64 - j as f64).ln()).sum();
        let log_scale = start + ln_gamma
            - 0.5 * width as f64 * (4.0 * PI).ln()
            - root.diagonal().map(|entry| entry.abs().ln()).sum();
        let point = |_| {
            let chi_squared: f64 = (0..4).map(|_| normal(&mut random).powi(2)).sum();
            let t =
                DVector::from_fn(width, |_, _| normal(&mut random)) * (4.0 / chi_squared).sqrt();
            let log_proposal =
                log_scale - (2.0 + 0.5 * width as f64) * (t.norm_squared() / 4.0).ln_1p();
            let b = (&centre + &root * t).as_slice().to_vec();
            let log_mass = self.log_density(&b) - log_proposal - (count as f64).ln();
            (b, log_mass)
        };
        Reference::of(&(0..count).map(point).collect::<Vec<_>>())
    }
}

impl Reference {
    /// From points with their log masses.
    pub fn of(points: &[(Vec<f64>, f64)]) -> Reference {
        let top = points.iter().map(|(_, log)| *log).fold(f64::NEG_INFINITY, f64::max);
        let weights: Vec<f64> = points.iter().map(|(_, log)| (log - top).exp()).collect();
        let total: f64 = weights.iter().sum();
        let mean = |of: &dyn Fn(&[f64]) -> f64| {
            points.iter().zip(&weights).map(|((b, _), weight)| weight * of(b)).sum::<f64>() / total
        };
        let means: Vec<f64> = (0..points[0].0.len()).map(|k| mean(&|b| b[k])).collect();
        let sds = (0..means.len()).map(|k| mean(&|b| (b[k] - means[k]).powi(2)).sqrt()).collect();
        let size = total * total / weights.iter().map(|weight| weight * weight).sum::<f64>();
        Reference { means, sds, log_evidence: top + total.ln(), size }
    }

    /// What differs by more than 4.5 standard errors.
    pub fn disagreements(&self, posterior: &Posterior) -> Vec<String> {
        let draws = posterior.draws();
        // Chains promise that half of their draws are effective.
        let size = draws.nrows() as f64 * if posterior.is_exact() { 1.0 } else { 0.5 };
        let error = (1.0 / size + 1.0 / self.size).sqrt();
        let mut found = Vec::new();
        let mut compare = |what: String, got: f64, expected: f64, se: f64| {
            if !crate::is_within(got, expected, 4.5 * se) {
                found
                    .push(format!("{what} is {got}, expected {expected} with standard error {se}"));
            }
        };
        for (k, summary) in posterior.summaries().iter().enumerate() {
            let kurtosis =
                draws.column(k).map(|b| ((b - summary.mean) / summary.sd).powi(4)).mean();
            compare(format!("mean {k}"), summary.mean, self.means[k], self.sds[k] * error);
            let sd_error = 0.5 * (kurtosis - 1.0).sqrt() * error;
            compare(format!("sd {k}"), summary.sd, self.sds[k], self.sds[k] * sd_error);
        }
        let se = (posterior.log_evidence_se().powi(2) + 1.0 / self.size).sqrt();
        compare(
            "the log evidence".to_owned(),
            posterior.log_evidence(),
            self.log_evidence,
            se.max(1e-8),
        );
        found
    }
}
