//! Rows and draws that are split over three MPI ranks, one of which has no rows.

use envelope_rt::families::{
    AsymmetricLaplaceIdentity, BinomialLogit, GaussianIdentity, NegativeBinomialLog, OrdinalLogit,
    PoissonIdentity, PoissonLog, StudentTIdentity,
};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::nmath::lgammafn;
use envelope_rt::{
    Data, Density, DispersionPrior, Engine, Error, ErrorKind, Family, Method, Model, Prior, Ranks,
    Sampler,
};
use envelope_tests::posterior::{design, normal};
use envelope_tests::ranks::{launch, on_ranks, share};
use envelope_tests::{assert_close, opencl};
use std::ops::ControlFlow;

const ROWS: usize = 200;

/// The tests of the back ends, by the starts of their names. Those that fix the grid method are left out, and so are
/// those of single rows, which spend their time compiling.
const SUITE: &[&str] = &[
    "bad_input::points_and_grids",
    "bad_input::an_",
    "curvature::a_",
    "curvature::rows_",
    "engine::a_",
    "joint::posteriors::chains_",
    "parameters::the",
    "quick::both_",
    "reference::the_faults",
    "routes::every_way",
    "routes::far_",
    "routes::grids_",
    "routes::rows_",
    "routes::tall_",
    "sampler::chains::a_",
    "sampler::chains::auto_",
    "sampler::chains::warmed_",
    "sampler::priors::values_",
    "sampler::reuse::with_no_data",
    "sampler::rowwise::a_",
    "sampler::rowwise::any_",
    "sampler::rowwise::random_",
    "sampler::rowwise::the_margins",
    "sampler::rowwise::wide_",
];

#[test]
fn the_back_ends_suite_passes_on_ranks() {
    assert!(launch(SUITE) > SUITE.len());
}

fn vague(width: usize) -> Prior {
    Prior::normal(DVector::zeros(width), DMatrix::identity(width, width) / 25.0).unwrap()
}

/// Sorted counts from 0 to about 8, so that each rank lacks some of them.
fn counts() -> (DMatrix<f64>, DVector<f64>) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut y = Vec::from_iter((0..ROWS).map(|_| (1.6 * normal(&mut random) + 3.0).abs().floor()));
    y.sort_by(f64::total_cmp);
    (design(ROWS, 3, &mut random), y.into())
}

/// This rank's rows, with a shared parameter if one is named.
fn part((x, y): &(DMatrix<f64>, DVector<f64>), free: Option<&str>, ranks: &Ranks) -> Data {
    let rows = if ranks.count() == 1 { 0..y.len() } else { share(y.len()) };
    let data = Data::new(x.rows_range(rows.clone()).into(), y.rows_range(rows.clone()).into());
    free.into_iter()
        .fold(data, |data, name| data.predictor(name, DMatrix::repeat(rows.len(), 1, 1.0)))
        .split_over(ranks)
}

/// The whole model, and the split one.
fn both(
    family: impl Family + Clone,
    free: Option<&str>,
    prior: Prior,
    ranks: &Ranks,
) -> [Model; 2] {
    [&Ranks::default(), ranks].map(|ranks| {
        Model::new(family.clone(), part(&counts(), free, ranks), prior.clone()).unwrap()
    })
}

#[test]
fn a_split_model_has_the_plain_formula_s_value_and_counts_its_prior_once() {
    on_ranks(|ranks| {
        let (x, y) = counts();
        let prior = vague(3).coefficient(1, Density::laplace(0.0, 0.5).unwrap()).unwrap();
        let [_, mut model] = both(PoissonLog, None, prior, ranks);
        model.set_offset(&DVector::repeat(model.rows(), 0.25)).unwrap();
        let b = DVector::from_vec(vec![0.7, -0.2, 0.1]);
        let terms = (&x * &b)
            .add_scalar(0.25)
            .zip_map(&y, |eta, y| eta.exp() - y * eta + lgammafn(y + 1.0));
        let expected = terms.sum() + (b[0] * b[0] + b[2] * b[2]) / 50.0 + b[1].abs() / 0.5;
        let points = DMatrix::from_fn(300, 3, |_, k| b[k]);
        // The ranks need not have the same kind of device.
        let device =
            || Engine::builder().fall_back(false).cpu_below(0).cache(None).build().unwrap();
        let mixed = opencl().filter(|_| ranks.rank() == 2).map_or_else(Engine::cpu, |_| device());
        for engine in [Engine::cpu(), mixed] {
            let out = engine.evaluate(&model, &points).unwrap();
            assert_close(out.values()[299], expected, 1e-13, out.report());
            assert!(out.report().to_string().contains("200 x 3"), "{}", out.report());
            assert_close(
                engine.evaluate_one(&model, b.as_slice(), &mut [0.0; 3]).unwrap(),
                expected,
                1e-13,
                "one point",
            );
        }
    });
}

#[test]
fn the_mode_is_the_whole_model_s_with_kinks_edges_free_parameters_and_levels() {
    on_ranks(|ranks| {
        let levels = counts().1.max() as usize + 1;
        for [whole, split] in [
            both(PoissonLog, None, vague(3).bounds(2, 0.2, 1.0).unwrap(), ranks),
            both(PoissonIdentity, None, vague(3), ranks),
            both(AsymmetricLaplaceIdentity::new(0.3, 1.0).unwrap(), None, vague(3), ranks),
            both(AsymmetricLaplaceIdentity::new(0.3, 1.0).unwrap(), Some("sigma"), vague(4), ranks),
            both(StudentTIdentity::new(3.0, 1.0).unwrap(), None, vague(3), ranks),
            both(NegativeBinomialLog::new(1.0).unwrap(), Some("theta"), vague(4), ranks),
            both(OrdinalLogit, None, vague(3 + levels - 1), ranks),
        ] {
            let [expected, got] = [&whole, &split].map(|model| Engine::cpu().mode(model).unwrap());
            assert!(
                got.has_converged() && (got.point() - expected.point()).amax() < 1e-6,
                "{whole:?}: {got:?}"
            );
            assert_close(got.value(), expected.value(), 1e-11, &whole);
        }
    });
}

/// One Poisson rate under a prior that is flat in its logarithm, whose posterior and evidence are known.
fn rate(ranks: &Ranks) -> (Model, [f64; 3]) {
    let y = DVector::from_fn(10, |row, _| f64::from(row % 3 == 0));
    let prior = Prior::normal(DVector::zeros(1), DMatrix::repeat(1, 1, 1e-10)).unwrap();
    let model = Model::new(PoissonLog, part(&(DMatrix::repeat(10, 1, 1.0), y), None, ranks), prior)
        .unwrap();
    let log_evidence =
        lgammafn(4.0) - 4.0 * 10_f64.ln() + 0.5 * (1e-10 / std::f64::consts::TAU).ln();
    (model, [0.4, 0.2, log_evidence])
}

#[test]
fn both_kinds_of_split_give_the_known_posterior_and_evidence() {
    on_ranks(|ranks| {
        for (method, splits_rows) in
            [Method::Exact, Method::Chains].into_iter().flat_map(|own| [(own, true), (own, false)])
        {
            let (model, [mean, sd, log_evidence]) =
                rate(&if splits_rows { ranks.clone() } else { Ranks::default() });
            let sampler = Sampler::new(20_000).seed(1).method(method);
            let posterior = match splits_rows {
                true => sampler.run(&Engine::cpu(), &model).unwrap(),
                false => sampler.run_split(&Engine::cpu(), &model, ranks).unwrap(),
            };
            let rates = posterior.draws().map(f64::exp);
            let what = (method, splits_rows);
            assert_eq!((rates.nrows(), posterior.is_exact()), (20_000, method == Method::Exact));
            assert_close(rates.mean(), mean, 0.02, what);
            assert_close(rates.variance().sqrt(), sd, 0.04, what);
            assert!(
                (posterior.log_evidence() - log_evidence).abs() < 4.0 * posterior.log_evidence_se(),
                "{what:?}"
            );
            assert!(posterior.convergence().is_none_or(|own| own.shortfall().is_none()));
            // Neighbouring rows come from different ranks if the draws are split.
            let centred = rates.add_scalar(-rates.mean());
            assert!(
                centred.rows(0, 19_999).dot(&centred.rows(1, 19_999)).abs()
                    < 0.03 * centred.norm_squared()
            );
            let same = ranks.together(|| ranks.require_same("draws", rates.sum().to_bits()));
            assert!(same.is_ok(), "{what:?}");
        }
    });
}

#[test]
fn a_split_gaussian_model_has_the_whole_one_s_closed_form() {
    on_ranks(|ranks| {
        // Under the independent prior, the precision's mode is found by comparing values, which gives it half the digits.
        for (prior, error) in [
            (DispersionPrior::conjugate(1.0, 2.0), 1e-12),
            (DispersionPrior::independent(1.0, 2.0), f64::EPSILON.sqrt()),
        ] {
            let sampler = Sampler::new(50).seed(1).unknown_dispersion(prior.unwrap());
            let [whole, split] = both(GaussianIdentity::new(1.0).unwrap(), None, vague(3), ranks)
                .map(|model| sampler.run(&Engine::cpu(), &model).unwrap());
            assert_close(split.log_evidence(), whole.log_evidence(), 1e-12, "the evidence");
            let gap = (split.mode() - whole.mode()).amax();
            assert!(gap < error, "{gap}");
        }
    });
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, text: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
fn what_goes_wrong_on_one_rank_is_an_error_on_all_and_leaves_them_usable() {
    on_ranks(|ranks| {
        let is_odd = ranks.rank() == 2;
        let cpu = Engine::cpu();
        let [whole, mut model] = both(PoissonLog, None, vague(3), ranks);
        let origin = DMatrix::zeros(1, 3);

        let mut bad = counts();
        bad.1[ROWS - 1] = -1.0;
        assert_fails(
            Model::new(PoissonLog, part(&bad, None, ranks), vague(3)),
            ErrorKind::InvalidInput,
            "`y` at row 139 is -1",
        );
        let offset = DVector::repeat(model.rows(), if is_odd { f64::NAN } else { 1.0 });
        assert_fails(model.set_offset(&offset), ErrorKind::InvalidInput, "`offset` at row 0");

        let data = || part(&counts(), None, ranks);
        let prior = if is_odd { vague(3).bounds(0, 0.0, 9.0).unwrap() } else { vague(3) };
        assert_fails(
            Model::new(PoissonLog, data(), prior),
            ErrorKind::Ranks,
            "ranks 0 and 2 were given different models",
        );
        let other = if is_odd {
            Model::new(BinomialLogit, data(), vague(3))
        } else {
            Model::new(PoissonLog, data(), vague(3))
        };
        assert_fails(other, ErrorKind::Ranks, "different models");
        assert_fails(
            cpu.evaluate(&model, &origin.add_scalar(f64::from(is_odd))),
            ErrorKind::Ranks,
            "same points",
        );
        let other_call = if is_odd {
            cpu.mode(&model).map(drop)
        } else {
            cpu.evaluate(&model, &origin).map(drop)
        };
        assert_fails(other_call, ErrorKind::Ranks, "out of step");
        assert_fails(
            Sampler::new(100).seed(is_odd.into()).run(&cpu, &model),
            ErrorKind::Ranks,
            "different settings",
        );
        let mut own = whole.clone();
        own.set_offset(&DVector::from_fn(ROWS, |row, _| f64::from(is_odd && row == 7))).unwrap();
        assert_fails(
            Sampler::new(100).run_split(&cpu, &own, ranks),
            ErrorKind::Ranks,
            "different models or data",
        );
        assert_fails(
            Sampler::new(100).method(Method::Grid).run(&cpu, &model),
            ErrorKind::InvalidInput,
            "the grid",
        );
        assert_fails(cpu.loo(&model, &origin), ErrorKind::InvalidInput, "split over ranks");

        // Each call is stopped at a later point than the last.
        for (method, after) in [Method::Exact, Method::Chains]
            .into_iter()
            .flat_map(|own| [0, 100, 2000, 5000].map(|after| (own, after)))
        {
            let stops = move |progress: &envelope_rt::Progress| {
                if is_odd && progress.done() >= after {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            };
            let sampler = Sampler::new(30_000).seed(1).method(method);
            assert_fails(
                sampler.run(&Engine::cpu().on_progress(stops), &model),
                ErrorKind::Cancelled,
                "cancelled",
            );
            assert_fails(
                sampler.run_split(&Engine::cpu().on_progress(stops), &whole, ranks),
                ErrorKind::Cancelled,
                "cancelled",
            );
        }
        let panicking = Engine::cpu().on_progress(move |_| {
            if is_odd { panic!("on purpose") } else { ControlFlow::Continue(()) }
        });
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| panicking.mode(&model))) {
            Ok(outcome) => assert_fails(outcome, ErrorKind::Ranks, "panicked (on rank 2)"),
            Err(_) => assert!(is_odd),
        }

        let [expected, got] =
            [&whole, &model].map(|model| cpu.evaluate(model, &origin).unwrap().values()[0]);
        assert_close(got, expected, 1e-13, "after all those errors");
    });
}
