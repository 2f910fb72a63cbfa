use envelope_rt::family;

#[family(link = log)]
fn constant(y: f64, #[param] k: f64) -> f64 {
    -y * k
}

#[family(link = inverse)]
fn cancelled(y: f64, mu: f64) -> f64 {
    y + 0.0 * mu
}

fn main() {}
