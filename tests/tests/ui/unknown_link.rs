use envelope_rt::{family, shard};

fn plain(eta: f64) -> f64 {
    eta
}

#[shard]
fn binary(eta: f64, other: f64) -> f64 {
    eta + other
}

#[family(link = [logti, plain, binary])]
fn counts(y: f64, mu: f64) -> f64 {
    y - mu
}

fn main() {}
