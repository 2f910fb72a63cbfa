use envelope_rt::family;

fn helper(x: f64) -> f64 {
    x
}

const SCALE: f64 = 2.0;

/// Shares only its name with the built-in.
fn dpois(y: f64, mu: f64, _: bool) -> f64 {
    y - mu
}

#[family(link = log)]
fn counts(y: f64, mu: f64) -> f64 {
    helper(mu) * SCALE + dpois(y, mu, true)
}

fn main() {}
