use envelope_rt::family;
use envelope_rt::nmath::*;

fn dpois(y: f64, mu: f64, _: bool) -> f64 {
    y - mu
}

#[family(link = log)]
fn counts(y: f64, mu: f64) -> f64 {
    dpois(y, mu, true)
}

fn main() {}
