use envelope_rt::family;

const PI: f64 = 3.0;

#[family(link = log)]
fn rounded(y: f64, mu: f64) -> f64 {
    y - PI * mu
}

fn main() {}
