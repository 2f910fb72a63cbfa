//! A user's first crate. `scripts/check-installation.sh` builds it outside the workspace.

use envelope_rt::{Data, Engine, Error, Model, Prior, Sampler, ToMatrix, ToVector, family};

#[family(link = log, log_concave)]
fn exponential(#[obs(y >= 0.0)] y: f64, mu: f64) -> f64 {
    -mu.ln() - y / mu
}

fn main() -> Result<(), Error> {
    let data = Data::new([[1.0]; 4].to_matrix()?, [1.0, 2.0, 2.0, 3.0].to_vector());
    let prior = Prior::normal([0.0].to_vector(), [[1e-8]].to_matrix()?)?;
    let model = Model::new(ExponentialLog, data, prior)?;
    let posterior = Sampler::new(10_000).seed(1).run(&Engine::auto(), &model)?;
    println!("{posterior}");
    // The rate is gamma, with shape 4 and rate 8.
    let rate = posterior.draws().map(|eta| (-eta).exp()).mean();
    assert!((rate - 0.5).abs() < 0.01, "the mean rate is {rate}");
    Ok(())
}
