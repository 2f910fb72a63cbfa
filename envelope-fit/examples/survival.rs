//! Fits a formula on a CSV file, with a family that is declared here.
//!
//! Run it with `cargo run -p envelope-fit --example survival`.

use envelope_fit::{Regression, Sheet, Specification};
use envelope_rt::{Engine, Sampler, Summary, family};

/// Log-logistic survival times with median `mu`. The column `event` is 1 if the time was observed
/// and 0 if it was right-censored.
#[family(link = log, log_concave)]
pub(crate) fn log_logistic(
    #[obs(y > 0.0)] y: f64,
    #[obs(event == 0.0 || event == 1.0)] event: f64,
    log_mu: f64,
    #[param(shape > 0.0)] shape: f64,
) -> f64 {
    let log_odds = shape * (y.ln() - log_mu);
    event * ((shape / y).ln() + log_odds) - (1.0 + event) * log_odds.exp().ln_1p()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sheet = Sheet::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/trial.csv"))?;
    let specification = Specification::new("time ~ x + g")?.column("event", "seen");
    let family = LogLogisticLog::new(2.5)?;

    let mut remarks = Vec::new();
    let regression = Regression::new(sheet, &specification, family, &mut remarks);
    // The remarks come first, because they may explain an error.
    for remark in &remarks {
        eprintln!("{:?}: {remark}", remark.kind());
    }
    let regression = regression?;

    let posterior = Sampler::new(4000).seed(1).run(&Engine::auto(), regression.centred_model())?;
    let draws = regression.uncentre(posterior.draws().clone())?;
    println!("{:12} {:>7} {:>7} {:>7} {:>7}", "", "mean", "sd", "2.5%", "97.5%");
    for (name, column) in regression.names().iter().zip(draws.column_iter()) {
        let Summary { mean, sd, q025, q975, .. } = Summary::of(column.as_slice())?;
        println!("{name:12} {mean:7.3} {sd:7.3} {q025:7.3} {q975:7.3}");
    }
    Ok(())
}
