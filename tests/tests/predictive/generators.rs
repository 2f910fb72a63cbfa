//! Means and generators against the likelihoods, which say the same thing in another way.

use super::{built_in, ones, typical_eta, vague};
use envelope_rt::families::{self, TABLE};
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, FamilyInfo, Model, Predictive, Response, ToVector, family};

const DRAWS: usize = 50_000;
const WEIGHT: f64 = 6.0;

/// Returns responses in ascending order, each with the width that it stands for and that range's upper end.
fn support(family: FamilyInfo) -> Vec<[f64; 3]> {
    let atoms = |count: u32, unit: f64| {
        Vec::from_iter((0..=count).map(|k| [f64::from(k) / unit, 1.0, f64::from(k) / unit]))
    };
    let mapped = |map: fn(f64) -> f64| {
        let at = |k: i32, shift: f64| map((f64::from(k) + shift) / 400.0);
        Vec::from_iter((-6000..6000).map(|k| [at(k, 0.0), at(k, 0.5) - at(k, -0.5), at(k, 0.5)]))
    };
    match (family.name(), family.condition("y").unwrap_or_default()) {
        _ if family.response() != Response::Number => atoms(3, 1.0),
        ("binomial" | "beta_binomial", _) => atoms(WEIGHT as u32, WEIGHT),
        ("poisson_rate", _) => atoms(200, WEIGHT),
        ("hurdle_gamma", _) => [atoms(0, 1.0), mapped(f64::exp)].concat(),
        ("beta", _) => mapped(|t| 1.0 / (1.0 + (-t).exp())),
        (_, condition) if condition.contains("floor") => atoms(200, 1.0),
        (_, "y > 0.0") => mapped(f64::exp),
        _ => mapped(f64::sinh),
    }
}

#[test]
fn every_family_generates_its_own_distribution_and_knows_its_mean() {
    let engine = Engine::cpu();
    for family in TABLE.entries() {
        let support = support(family);
        let rows = support.len();
        let weight = if family.weights_are_frequencies() { 1.0 } else { WEIGHT };
        let data =
            Data::new(ones(rows), DVector::from_iterator(rows, support.iter().map(|own| own[0])))
                .weights(DVector::repeat(rows, weight))
                .offset(DVector::repeat(rows, 0.2))
                .column("event", DVector::repeat(rows, 1.0))
                .column("censored", DVector::zeros(rows));
        let point = match family.response() {
            Response::Number => vec![typical_eta(family)],
            Response::Ordinal => vec![0.3, -0.5, 0.4, 1.0],
            _ => vec![0.3, -0.5, 0.4],
        };
        let model = built_in(family, data, vague(point.len()));
        let points = |count| DMatrix::from_fn(count, point.len(), |_, k| point[k]);
        let densities = engine.pointwise(&model, &points(1)).unwrap();

        let draws = points(DRAWS);
        let new = Data::unobserved(ones(1)).weights([weight].to_vector()).offset([0.2].to_vector());
        let predictive = Predictive::new(&model, &draws, 1).unwrap().at(new).unwrap();
        let mut generated = predictive.replicates(&engine).unwrap().as_slice().to_vec();
        generated.sort_by(f64::total_cmp);
        let [mut total, mut mean] = [0.0; 2];
        for ([y, width, end], density) in support.into_iter().zip(&densities) {
            total += width * density.exp();
            mean += width * density.exp() * y;
            // By Kolmogorov's distribution, a sound generator strays so far once in 10,000 times.
            let share = generated.partition_point(|&new| new <= end) as f64 / DRAWS as f64;
            assert!((share - total).abs() < 2.2 / (DRAWS as f64).sqrt(), "{family:?} at {y}");
        }
        let found = predictive.means(&engine).unwrap()[0];
        assert!(
            (total - 1.0).abs() < 1e-4 && (found - mean).abs() < 1e-4,
            "{family:?}: {total}, {found}, {mean}"
        );
    }
}

/// Waiting times at `desks` desks, of which some were cut short.
#[family(link = log, mean = eta.exp() / desks, generate = |random| random.exponential() * eta.exp() / desks)]
fn wait(
    #[obs(y >= 0.0)] y: f64,
    #[obs(desks >= 1.0)] desks: f64,
    #[obs] event: f64,
    eta: f64,
) -> f64 {
    event * (desks.ln() - eta) - desks * y / eta.exp()
}

#[family(link = log)]
fn bare(y: f64, mu: f64) -> f64 {
    -mu.ln() - y / mu
}

#[test]
fn an_authors_family_predicts_from_the_columns_that_its_options_name() {
    let engine = Engine::cpu();
    let one = || [1.0].to_vector();
    let data = Data::new(ones(1), one()).column("desks", one()).column("event", one());
    let model = Model::new(WaitLog, data.clone(), vague(1)).unwrap();
    let draws = DMatrix::repeat(DRAWS, 1, 8.0_f64.ln());
    let at = |new: Data| Predictive::new(&model, &draws, 1)?.at(new);
    let with_desks = |desks: f64| Data::unobserved(ones(1)).column("desks", [desks].to_vector());
    let prediction = at(with_desks(4.0)).unwrap().predictions(&engine).unwrap().remove(0);
    assert!(
        (prediction.mean.unwrap().mean - 2.0).abs() < 1e-12
            && (prediction.mu.unwrap().mean - 8.0).abs() < 1e-12
    );
    assert!((prediction.interval.unwrap()[1] + 2.0 * 0.025_f64.ln()).abs() < 0.2);

    let bare = Model::new(BareLog, data, vague(1)).unwrap();
    let bare = Predictive::new(&bare, &draws, 1).unwrap();
    for (error, expected) in [
        (at(Data::unobserved(ones(1))).err(), "`desks` is missing"),
        (at(with_desks(0.0)).err(), "needs `desks >= 1.0`"),
        (at(Data::unobserved(DMatrix::zeros(1, 2))).err(), "`x` must be 1 x 1"),
        (at(with_desks(1.0)).unwrap().check(&engine).err(), "`y` at row 0 is NaN"),
        (at(with_desks(1.0).predictor("k", ones(1))).err(), "`k` has a predictor in the new rows"),
        (
            at(Data::new(ones(1), -one()).column("desks", one())).unwrap().check(&engine).err(),
            "needs `y >= 0.0`",
        ),
        (bare.predictions(&engine).err(), "mean = mu"),
        (bare.check(&engine).err(), "generate = |random|"),
    ] {
        let message = error.unwrap().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[family(link = logit, response = ordinal)]
fn careless(lower: f64, upper: f64, levels: f64) -> f64 {
    (0.9 * (upper - lower) + 0.1 / levels).ln()
}

#[test]
fn levels_need_cuts_in_order_and_responses_that_the_model_knows() {
    let engine = Engine::cpu();
    let data = |y: [f64; 3]| Data::new(DMatrix::zeros(3, 0), y.to_vector());
    let model = Model::new(CarelessLogit, data([10.0, 20.0, 30.0]), vague(2)).unwrap();
    let draws = DMatrix::from_row_slice(2, 2, &[-1.0, 1.0, 1.0, 0.9]);
    let predictive = Predictive::new(&model, &draws, 1).unwrap();
    let prediction = predictive.predictions(&engine).unwrap().remove(0);
    assert!(prediction.undefined == 1 && (prediction.mean.unwrap().mean - 20.0).abs() < 1e-12);
    let error = predictive.at(data([10.0, 25.0, 30.0])).unwrap().check(&engine).unwrap_err();
    assert!(error.to_string().contains("row 1 is 25.0, which is not a level"), "{error}");
}

#[test]
fn impossible_and_infinite_means_are_reported() {
    let engine = Engine::cpu();
    let data = Data::new(ones(1), [1.0].to_vector()).column("event", [1.0].to_vector());
    let risk = Model::new(families::BinomialLog, data.clone(), vague(1)).unwrap();
    let draws = DMatrix::from_vec(4, 1, vec![0.1, 0.5_f64.ln(), 0.2, 0.25_f64.ln()]);
    let predictive = Predictive::new(&risk, &draws, 1).unwrap();
    let prediction = predictive.predictions(&engine).unwrap().remove(0);
    assert!(prediction.undefined == 2 && (prediction.mean.unwrap().mean - 0.375).abs() < 1e-12);
    assert!(
        predictive.replicates(&engine).unwrap_err().to_string().contains("no response for row 0")
    );

    // The second coefficient is the logarithm of the shape, and the mean needs a shape above 1.
    let times = Model::new(
        families::LoglogisticLog::new(1.0).unwrap(),
        data.predictor("shape", ones(1)),
        vague(2),
    )
    .unwrap();
    let draws = DMatrix::from_row_slice(3, 2, &[0.0, -1.0, 0.0, 2.0_f64.ln(), 0.0, 1.0]);
    let mean =
        Predictive::new(&times, &draws, 1).unwrap().predictions(&engine).unwrap()[0].mean.unwrap();
    assert!(mean.mean.is_infinite() && (mean.q50 - std::f64::consts::FRAC_PI_2).abs() < 1e-12);
}
