use envelope_rt::family;
use envelope_rt::nmath::{dnorm4, dpois};

#[family(link = log)]
fn counts(y: f64, mu: f64) -> f64 {
    dpois(y, mu) + dnorm4(y, mu, 1.0, 1.0)
}

fn main() {}
