//! Properties of the planner, on data that are separated or nearly so.

use envelope_rt::nalgebra::DVector;
use envelope_rt::{Engine, Model, Sampler};
use envelope_tests::posterior::{Problem, design, normal, outcomes};

/// A logistic regression whose true coefficients are about `size`.
fn model(rows: usize, columns: usize, size: f64, sd: f64, random: &mut fastrand::Rng) -> Model {
    let x = design(rows, columns, random);
    let truth = DVector::from_fn(columns, |_, _| size * normal(random));
    Problem::bernoulli(x.clone(), outcomes(&(x * truth), random), sd).model
}

#[test]
fn fewer_draws_do_not_cost_much_more() {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..6 {
        let sd = [10.0, 100.0][seed as usize % 2];
        let model = model(random.usize(50..120), random.usize(9..=11), 2.0, sd, &mut random);
        let spent = [1, 10, 100, 1000].map(|draws| {
            Sampler::new(draws).seed(seed).run(&Engine::cpu(), &model).unwrap().evaluations()
        });
        for (index, fewer) in spent.iter().enumerate() {
            assert!(
                spent[index..].iter().all(|more| *fewer <= 3 * more),
                "model {seed}: {spent:?}"
            );
        }
    }
}

#[test]
fn the_prediction_holds_on_separated_data() {
    let mut random = fastrand::Rng::with_seed(2);
    for seed in 0..10 {
        let sd = [10.0, 100.0, 1000.0][seed as usize % 3];
        let model = model(random.usize(20..60), random.usize(3..=8), 100.0, sd, &mut random);
        let sampler = Sampler::new(200).seed(seed);
        let predicted = sampler.cost(&Engine::cpu(), &model).unwrap().evaluations();
        let spent = sampler.run(&Engine::cpu(), &model).unwrap().evaluations() as f64;
        assert!(
            (0.33..3.0).contains(&(predicted / spent)),
            "model {seed}: {predicted} for {spent}"
        );
    }
}
