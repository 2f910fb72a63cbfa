use envelope_rt::family;

#[family(link = log)]
fn unknown(response: f64, lambda: f64, #[param] mu: f64, #[obs] event: bool) -> f64 {
    if event { response } else { lambda - mu }
}

#[family(link = log)]
fn marks(#[obs(y > 0.0, y < 1.0)] y: f64, mu: f64, #[param] #[obs] k: f64) -> f32 {
    (y - mu * k) as f32
}

#[family(link = log)]
fn generic<T>(y: f64, (mu, _): (f64, f64)) {
    let _ = y;
}

fn main() {}
