use envelope_rt::nmath::lchoose;
use envelope_rt::{family, shard};

#[shard(derivative(x = scale))]
fn scaled(x: f64, scale: f64) -> f64 {
    x * scale
}

#[family(link = log)]
fn not_offered(y: f64, mu: f64) -> f64 {
    lchoose(y, mu) + scaled(y, mu)
}

#[shard]
fn long_series(x: f64) -> f64 {
    let mut sum = 0.0;
    for k in 1..1_000_000_000 {
        sum += x / k as f64;
    }
    sum
}

#[family(link = log)]
fn too_long(y: f64, mu: f64) -> f64 {
    y * long_series(mu)
}

#[shard(ln = circular(x + 1.0).ln() - 1.0)]
fn circular(x: f64) -> f64 {
    x.exp()
}

#[family(link = circular)]
fn endless(y: f64, mu: f64) -> f64 {
    y * mu.ln()
}

fn main() {}
