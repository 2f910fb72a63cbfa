//! Real and simulated data, with posteriors from quadrature and importance sampling.

use envelope_rt::{DispersionPrior, Engine, Method, Posterior, Sampler};
use envelope_tests::cases::{self, Case, numbers};
use envelope_tests::posterior::Reference;
use envelope_tests::{assert_none, has_gpu, is_within, opencl};

fn disagreements(case: &Case, posterior: &Posterior) -> Vec<String> {
    let answers = &case.facts["posterior"];
    let sds = numbers(&answers["sd"]);
    let count = posterior.draws().nrows() as f64;
    let errors = numbers(&answers["mean_se"]).into_iter().zip(&sds).map(|(se, sd)| se / sd);
    let reference = Reference {
        means: numbers(&answers["mean"]),
        size: errors.fold(0.0, f64::max).powi(-2),
        log_evidence: answers["log_evidence"].as_f64().unwrap(),
        sds: sds.clone(),
    };
    let mut found = reference.disagreements(posterior);
    for (k, summary) in posterior.summaries().iter().enumerate() {
        for (key, share, got) in [
            ("q025", 0.025, summary.q025),
            ("q50", 0.5, summary.q50),
            ("q975", 0.975, summary.q975),
        ] {
            let expected = numbers(&answers[key])[k];
            let below = posterior.draws().column(k).iter().filter(|&&b| b < expected).count();
            let se = (share * (1.0 - share) * (1.0 / count + 1.0 / reference.size)).sqrt();
            // The density at an outer quantile is over 0.03 / sd in every case.
            if !is_within(below as f64 / count, share, 4.5 * se)
                || !is_within(got, expected, 150.0 * se * sds[k])
            {
                found.push(format!("{key} of {k} is {got}, expected {expected}"));
            }
        }
        if let Some(mode) = case.facts["mode"][k].as_f64()
            && !is_within(posterior.mode()[k], mode, 1e-7 * sds[k])
        {
            found.push(format!("mode {k} is {}, expected {mode}", posterior.mode()[k]));
        }
    }
    if let Some(summary) = posterior.dispersion_summary() {
        let [mean, sd] =
            ["dispersion_mean", "dispersion_sd"].map(|key| answers[key].as_f64().unwrap());
        let allowed = 4.5 * sd / count.sqrt();
        if !is_within(summary.mean, mean, allowed) || !is_within(summary.sd, sd, allowed) {
            found.push(format!("the dispersion is {summary:?}"));
        }
    }
    found
        .iter()
        .map(|what| format!("{} on {}: {what}", case.name, posterior.report().device()))
        .collect()
}

fn check(cases: Vec<Case>) {
    let mut failures = Vec::new();
    for case in cases {
        let model = case.model();
        let is_large = model.rows() * model.coefficients() > 10_000;
        let mut jobs = vec![(Engine::cpu(), if is_large { 1000 } else { 20_000 })];
        match opencl() {
            Some(engine) if has_gpu() => jobs.push((engine, 200_000)),
            Some(engine) if model.coefficients() <= 5 => jobs.push((engine, 20_000)),
            _ => {}
        }
        for (engine, draws) in jobs {
            let mut sampler = Sampler::new(draws).seed(1);
            let prior = &case.facts["precision_prior"];
            if let (Some(shape), Some(rate)) = (prior["shape"].as_f64(), prior["rate"].as_f64()) {
                sampler =
                    sampler.unknown_dispersion(DispersionPrior::independent(shape, rate).unwrap());
            }
            let posterior = sampler.run(&engine, &model).unwrap();
            assert_eq!(posterior.draws().shape(), (draws, model.coefficients()));
            failures.extend(disagreements(&case, &posterior));
        }
    }
    assert_none(&failures);
}

#[test]
fn the_cases_that_ship() {
    check(cases::shipped());
}

#[test]
fn the_further_cases() {
    let shipped: Vec<_> = cases::shipped().into_iter().map(|case| case.name).collect();
    check(cases::further().into_iter().filter(|case| !shipped.contains(&case.name)).collect());
}

#[test]
fn fourteen_coefficients_take_a_tenth_of_the_classic_grid() {
    for case in cases::simulated_and_real("wide-logit", "cleveland-logit") {
        let posterior = Sampler::new(10_000)
            .method(Method::Grid)
            .seed(1)
            .run(&Engine::cpu(), &case.model())
            .unwrap();
        assert!(posterior.evaluations() <= 500_000, "{posterior}");
        assert!(posterior.evaluations() > posterior.cells() + posterior.candidates());
    }
}
