//! A check passes data from the model, and finds the fault in others.

use super::{ones, vague};
use envelope_rt::families::{BinomialLogit, PoissonLog, WeibullLog};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::{dpois, pnorm5};
use envelope_rt::{Data, Engine, Model, Predictive, PredictiveCheck, ToVector};

const ROWS: usize = 2000;

fn check_at(model: &Model, eta: f64) -> PredictiveCheck {
    Predictive::new(model, &DMatrix::repeat(1000, 1, eta), 1)
        .unwrap()
        .check(&Engine::cpu())
        .unwrap()
}

/// Kolmogorov's statistic for the residuals, which is above 1.95 once in 1,000 times if they are normal.
fn misfit(check: &PredictiveCheck) -> f64 {
    let mut shares =
        Vec::from_iter(check.residuals.iter().map(|own| pnorm5(own.value, 0.0, 1.0, true, false)));
    shares.sort_by(f64::total_cmp);
    let count = shares.len() as f64;
    shares
        .iter()
        .zip(0..)
        .map(|(share, rank)| (share - f64::from(rank) / count).abs())
        .fold(0.0, f64::max)
        * count.sqrt()
}

fn chance(check: &PredictiveCheck, name: &str) -> f64 {
    check.statistics.iter().find(|own| own.name == name).unwrap().chance_above
}

#[test]
fn extra_zeros_show_in_a_table_of_frequencies() {
    let counts = DVector::from_fn(12, |count, _| count as f64);
    let check = |extra_zeros: f64| {
        let frequencies = counts.map(|count| {
            (ROWS as f64 * dpois(count, 2.0, false)).round() + extra_zeros * f64::from(count == 0.0)
        });
        let data = Data::new(ones(12), counts.clone()).weights(frequencies.clone());
        let mean = counts.dot(&frequencies) / frequencies.sum();
        let check = check_at(&Model::new(PoissonLog, data, vague(1)).unwrap(), mean.ln());
        assert_eq!(check.residuals.len() as f64, frequencies.sum());
        assert!((check.bins[0].share.observed - frequencies[0] / frequencies.sum()).abs() < 1e-12);
        assert!((check.statistics[0].observed - mean).abs() < 1e-12);
        check
    };
    let sound = check(0.0);
    assert!(misfit(&sound) < 1.95 && (chance(&sound, "sd") - 0.5).abs() < 0.15);
    // The mean of the replicates has the standard error that so many observations give it.
    let mean = sound.statistics[0];
    assert!(((mean.q975 - mean.q025) / (3.92 * (2.0 / ROWS as f64).sqrt()) - 1.0).abs() < 0.12);
    let inflated = check(400.0);
    assert!(misfit(&inflated) > 3.0 && chance(&inflated, "share of zeros") == 0.0);
}

#[test]
fn censored_times_are_no_misfit() {
    let mut random = fastrand::Rng::with_seed(1);
    let times = DVector::from_fn(ROWS, |_, _| (-random.f64().ln()).sqrt());
    let data = Data::new(ones(ROWS), times.map(|time| time.min(0.8)))
        .column("event", times.map(|time| f64::from(time < 0.8)));
    let model = Model::new(WeibullLog::new(2.0).unwrap(), data, vague(1)).unwrap();
    let sound = check_at(&model, 0.0);
    assert_eq!(sound.censored, times.iter().filter(|&&time| time >= 0.8).count());
    assert!(misfit(&sound) < 1.95 && (chance(&sound, "mean") - 0.5).abs() < 0.495);
    assert!(misfit(&check_at(&model, 0.2)) > 3.0);
}

#[test]
fn a_binomial_weight_may_count_people_and_no_result_depends_on_the_threads() {
    let weights = [300.0, 300.0].to_vector();
    let data = Data::new(ones(2), [0.0, 1.0].to_vector()).weights(weights.clone());
    let model = Model::new(BinomialLogit, data, vague(1)).unwrap();
    assert_eq!(chance(&check_at(&model, 0.0), "sd"), 0.0);
    let draws = DMatrix::zeros(500, 1);
    let people = Predictive::new(&model, &draws, 1).unwrap().frequencies(weights).unwrap();
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| people.check(&Engine::cpu()).unwrap())
    });
    assert!(one == three && one.residuals.len() == 600 && misfit(&one) < 1.95);
}
