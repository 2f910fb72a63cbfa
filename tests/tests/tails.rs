//! Textbook formulas, which overflow or round to 0 and 1 as written, against the reference table.

use envelope_rt::nmath::{dbinom, dnorm4, dpois, lgammafn, pnorm5};
use envelope_rt::{Family, family, shard};
use envelope_tests::{
    assert_close, assert_none, by_both_routes, csv, engines, etas, likelihood, responses, vector,
};
use envelope_tests_declarations::tails;

include!(concat!(env!("OUT_DIR"), "/Tail.rs"));

#[test]
fn intervals_guesses_and_zeros_match_mpmath() {
    let engines = engines();
    let mut failures = Vec::new();
    let cases: Vec<_> = tails::cases().into_iter().filter(|case| case.is_compiled).collect();
    assert_eq!(cases.len(), BUILDS.len());
    for (case, build) in cases.iter().zip(BUILDS) {
        for &point in &case.points {
            let data = responses(&[point.y]).column("z", vector(&[point.z]));
            let model = build(point.a, data).expect(case.name);
            for engine in &engines {
                let faults =
                    by_both_routes(engine, &model, point.eta).map(|got| case.fault(point, got));
                failures.extend(
                    faults.into_iter().flatten().map(|fault| format!("{engine:?}: {fault}")),
                );
            }
        }
    }
    assert_none(&failures);
}

#[shard]
fn by_division(eta: f64) -> f64 {
    1.0 / (1.0 + (-eta).exp())
}

#[shard]
fn by_odds(eta: f64) -> f64 {
    eta.exp() / (1.0 + eta.exp())
}

#[shard]
fn by_subtraction(eta: f64) -> f64 {
    1.0 - (-eta.exp()).exp()
}

#[shard]
fn by_pnorm(eta: f64) -> f64 {
    pnorm5(eta, 0.0, 1.0, true, false)
}

#[shard]
fn ways(y: f64, wt: f64) -> f64 {
    lgammafn(wt + 1.0) - lgammafn(wt * y + 1.0) - lgammafn(wt * (1.0 - y) + 1.0)
}

#[family(link = [by_division, by_odds, by_subtraction, by_pnorm])]
fn sum(y: f64, wt: f64, mu: f64) -> f64 {
    ways(y, wt) + wt * (y * mu.ln() + (1.0 - y) * (1.0 - mu).ln())
}

#[family(link = [logit, probit])]
fn product(y: f64, wt: f64, mu: f64) -> f64 {
    ways(y, wt) + wt * (mu.powf(y) * (1.0 - mu).powf(1.0 - y)).ln()
}

#[family(link = log)]
fn counts(y: f64, mu: f64) -> f64 {
    (mu.powf(y) * (-mu).exp()).ln() - lgammafn(y + 1.0)
}

#[family(link = log)]
fn amounts(y: f64, wt: f64, mu: f64, #[param] dispersion: f64) -> f64 {
    let shape = wt / dispersion;
    shape * (shape * y / mu).ln() - shape * y / mu - y.ln() - lgammafn(shape)
}

#[family(link = log)]
fn overdispersed(y: f64, mu: f64, #[param(theta > 0.0)] theta: f64) -> f64 {
    let ways = if y == 0.0 { 0.0 } else { -y.ln() - envelope_rt::nmath::lbeta(theta, y) };
    ways + theta * (theta / (theta + mu)).ln() + y * (mu / (theta + mu)).ln()
}

fn matches_table<F: Family>(family: &str, link: &str, make: impl Fn(f64) -> F) {
    let mut failures = Vec::new();
    let mut count = 0;
    let engines = engines();
    for row in csv::read("data/families.csv")
        .iter()
        .filter(|row| (row.text("family"), row.text("link")) == (family, link))
    {
        let data = responses(&[row.number("y")]).weights(vector(&[row.number("wt")]));
        let model =
            likelihood(make(row.pairs("params").first().map_or(0.0, |param| param.1)), data);
        for engine in &engines {
            let eta = etas(&[row.number("eta")]);
            let out = engine.evaluate(&model, &eta).unwrap();
            let hessians = engine.hessians(&model, &eta).unwrap();
            for (column, got) in [
                ("nll", out.values()[0]),
                ("d1", out.gradients()[0]),
                ("d2", hessians.matrix(0)[0]),
            ] {
                if !row.accepts(column, got) {
                    failures.push(format!(
                        "{} {}: {column} is {got:e} on {engine:?} for {}",
                        F::NAME,
                        F::LINK,
                        row.line
                    ));
                }
            }
        }
        count += 1;
    }
    assert_eq!(count, 120);
    assert_none(&failures);
}

#[test]
fn links_written_out() {
    matches_table("binomial", "logit", |_| SumByDivision);
    matches_table("binomial", "logit", |_| SumByOdds);
    matches_table("binomial", "cloglog", |_| SumBySubtraction);
    matches_table("binomial", "probit", |_| SumByPnorm);
}

#[test]
fn densities_written_out() {
    matches_table("binomial", "logit", |_| ProductLogit);
    matches_table("binomial", "probit", |_| ProductProbit);
    matches_table("poisson", "log", |_| CountsLog);
    matches_table("gamma", "log", |dispersion| AmountsLog::new(dispersion).unwrap());
    matches_table("negative_binomial", "log", |theta| OverdispersedLog::new(theta).unwrap());
}

#[family(link = loglog)]
fn trials(y: f64, mu: f64) -> f64 {
    dbinom(y, 3.0, mu, true)
}

#[family(link = log)]
fn zero_inflated(y: f64, mu: f64, #[param] share: f64) -> f64 {
    (share * f64::from(y == 0.0) + (1.0 - share) * dpois(y, mu, false)).ln()
}

#[family(link = identity)]
fn contaminated(y: f64, mu: f64) -> f64 {
    (0.9 * dnorm4(y, mu, 1.0, false) + 0.1 * dnorm4(y, mu, 2.0, false)).ln()
}

#[family(link = log)]
fn zero_truncated(y: f64, mu: f64) -> f64 {
    dpois(y, mu, true) - (1.0 - (-mu).exp()).ln()
}

/// Minus half the Poisson deviance, whose first term is 0 * ln 0 at a count of 0.
#[family(link = log)]
fn deviance(#[obs(y >= 0.0)] y: f64, mu: f64) -> f64 {
    y - mu - y * (y / mu).ln()
}

/// These exponentials are exactly 0 and 1 at y = 0, so neither test can be settled in advance.
#[family(link = log)]
fn exact_zeros(#[obs(y >= 0.0)] y: f64, mu: f64) -> f64 {
    let power = (y / mu).powf(1.5);
    let chance = 1.0 - (-y * mu).exp();
    (if power > 0.0 { power.ln() } else { -mu }) + if chance > 0.0 { chance.ln() } else { -mu }
}

#[test]
fn mixtures_and_truncation_reach_their_limits() {
    let ln = f64::ln;
    let wide_normal = 125_000.0 + ln(2.0) + 0.5 * ln(std::f64::consts::TAU) - ln(0.1);
    let limits = [
        (likelihood(DevianceLog, responses(&[0.0])), 0.0, [1.0, 1.0]),
        (likelihood(ExactZerosLog, responses(&[0.0])), 0.0, [2.0, 2.0]),
        (likelihood(ZeroInflatedLog::new(0.25).unwrap(), responses(&[0.0])), 800.0, [ln(4.0), 0.0]),
        (likelihood(TrialsLoglog, responses(&[1.0])), 800.0, [1600.0 - ln(3.0), 2.0]),
        (likelihood(TrialsLoglog, responses(&[0.0])), -800.0, [0.0, 0.0]),
        (likelihood(ZeroInflatedLog::new(0.25).unwrap(), responses(&[0.0])), 30.0, [ln(4.0), 0.0]),
        (
            likelihood(ZeroInflatedLog::new(0.25).unwrap(), responses(&[2.0])),
            -800.0,
            [1600.0 + ln(2.0 / 0.75), -2.0],
        ),
        (likelihood(ContaminatedIdentity, responses(&[0.0])), 1000.0, [wide_normal, 250.0]),
        (likelihood(ZeroTruncatedLog, responses(&[2.0])), -800.0, [800.0 + ln(2.0), -1.0]),
    ];
    for engine in engines() {
        for (model, eta, [value, slope]) in &limits {
            let out = engine.evaluate(model, &etas(&[*eta])).unwrap();
            assert_close(out.values()[0], *value, 1e-14, (&engine, model));
            assert_close(out.gradients()[0], *slope, 1e-14, (&engine, model));
        }
    }
}
