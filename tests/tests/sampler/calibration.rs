//! Tests of the whole distribution, each shown to fail on a sampler that is slightly wrong.

use super::{KOLMOGOROV_LIMIT, Margins, kolmogorov, logit};
use envelope_rt::__private::Tuning;
use envelope_rt::families::BinomialLogit;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Model, Prior, Sampler};
use envelope_tests::back_ends;
use envelope_tests::posterior::{design, normal, outcomes};
use std::collections::HashSet;

fn with_weight_factor(weight_factor: f64, sampler: Sampler) -> Sampler {
    Tuning { weight_factor, ..Tuning::default() }.apply(sampler)
}

/// Simulation-based calibration: coefficients from the prior rank uniformly among the draws given
/// their data. The signs of the axes are arbitrary, so ranks are oriented by the first cell's side.
fn rank_statistic(weight_factor: f64, trials: u64) -> f64 {
    const DRAWS: usize = 15;
    let mut random = fastrand::Rng::with_seed(1);
    let x = design(6, 2, &mut random);
    let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2) / 4.0).unwrap();
    let mut shares = [const { Vec::new() }; 3];
    for seed in 0..trials {
        let truth = DVector::from_fn(2, |_, _| 2.0 * normal(&mut random));
        let data = Data::new(x.clone(), outcomes(&(&x * &truth), &mut random));
        let model = Model::new(BinomialLogit, data, prior.clone()).unwrap();
        let sampler = Sampler::new(DRAWS).seed(seed).tangents_per_axis([2, 1]);
        let mut envelope =
            with_weight_factor(weight_factor, sampler).build(&Engine::cpu(), &model).unwrap();
        let posterior = envelope.draw(DRAWS).unwrap();
        let side = envelope.draw_cells(0..1).unwrap().row_mean().transpose() - posterior.mode();
        let side = if side[0].is_nan() { DVector::repeat(2, 1.0) } else { side };
        let directions =
            [DVector::from_vec(vec![1.0, 0.0]), DVector::from_vec(vec![0.0, 1.0]), side];
        for (shares, direction) in shares.iter_mut().zip(directions) {
            let rank = (posterior.draws() * &direction)
                .iter()
                .filter(|&&b| b < truth.dot(&direction))
                .count();
            shares.push((rank as f64 + random.f64()) / (DRAWS + 1) as f64);
        }
    }
    shares.map(|shares| kolmogorov(shares.into_iter())).into_iter().fold(0.0, f64::max)
}

#[test]
fn simulation_based_calibration() {
    let statistic = rank_statistic(1.0, 8000);
    assert!(statistic < KOLMOGOROV_LIMIT, "{statistic}");
}

#[test]
fn simulation_based_calibration_sees_a_weight_that_is_a_fifth_too_large() {
    let statistic = rank_statistic(1.2, 8000);
    assert!(statistic > KOLMOGOROV_LIMIT, "{statistic}");
}

#[test]
fn the_margins_follow_quadrature() {
    let margins = Margins::new();
    for engine in back_ends() {
        for tangents in [1, 2, 3, 7] {
            let statistic = margins.statistic(&engine, Sampler::new(400_000).tangents(tangents));
            assert!(statistic < KOLMOGOROV_LIMIT, "{engine:?}, {tangents} tangents: {statistic}");
        }
    }
}

#[test]
fn the_margins_see_a_weight_that_is_a_twentieth_too_large() {
    let sampler = with_weight_factor(1.05, Sampler::new(400_000).tangents(2));
    let statistic = Margins::new().statistic(&Engine::cpu(), sampler);
    assert!(statistic > KOLMOGOROV_LIMIT, "{statistic}");
}

#[test]
fn successive_draws_are_uncorrelated() {
    // 25 blocks of cells, whose order would show if the shuffle failed.
    let model = logit(30, 2, 3.0).model;
    let sampler = Sampler::new(40_000).seed(1).tangents(160);
    for engine in back_ends() {
        let posterior = sampler.run(&engine, &model).unwrap();
        for (k, summary) in posterior.summaries().iter().enumerate() {
            let z = posterior.draws().column(k).map(|b| (b - summary.mean) / summary.sd);
            for lag in [1, 2, 3, 32, 1024] {
                let count = z.len() - lag;
                let score = z.rows(0, count).dot(&z.rows(lag, count)) / (count as f64).sqrt();
                assert!(score.abs() < 4.0, "{engine:?}, lag {lag}: {score}");
            }
        }
    }
}

#[test]
fn no_draw_repeats_after_a_short_pass_or_a_second_call() {
    // The second grid is too large to keep, so that each pass weighs it again.
    for (problem, tangents) in [(logit(12, 2, 3.0), 3), (logit(4, 3, 1.0), 96)] {
        let reference = problem.quadrature(&vec![(-8.0, 8.0); problem.model.coefficients()], 40);
        let short = Tuning { mass_factor: 3.0, chunk: Some(1 << 16), ..Tuning::default() };
        for engine in back_ends() {
            let sampler = short.apply(Sampler::new(1500).seed(1).tangents(tangents));
            let mut envelope = sampler.build(&engine, &problem.model).unwrap();
            let [first, second] = [(); 2].map(|()| envelope.draw(1500).unwrap());
            assert!(
                tangents == 3 || first.evaluations() > 2 * first.cells(),
                "one pass was enough"
            );
            let all = first.draws().iter().chain(second.draws());
            assert_eq!(
                all.map(|b| b.to_bits()).collect::<HashSet<_>>().len(),
                2 * first.draws().len()
            );
            envelope_tests::assert_none(
                &[first, second].map(|part| reference.disagreements(&part)).concat(),
            );
        }
    }
}

#[test]
fn the_evidence_errs_by_its_standard_error() {
    let problem = logit(12, 2, 3.0);
    let truth = problem.quadrature(&[(-14.0, 14.0); 2], 150).log_evidence;
    let score = |seed| {
        let posterior =
            Sampler::new(300).seed(seed).tangents(2).run(&Engine::cpu(), &problem.model).unwrap();
        (posterior.log_evidence() - truth) / posterior.log_evidence_se()
    };
    let scores = DVector::from_iterator(400, (0..400).map(score));
    assert!(scores.mean().abs() < 0.2 && (scores.variance().sqrt() - 1.0).abs() < 0.15, "{scores}");
}
