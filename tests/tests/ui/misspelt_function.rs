use envelope_rt::{family, nmath};

#[family(link = log)]
fn counts(y: f64, mu: f64) -> f64 {
    nmath::dpoiss(y, mu, true)
}

fn main() {}
