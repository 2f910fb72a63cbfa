use envelope_rt::family;
use envelope_rt::nmath::dt;

#[family(link = identity, log_concave)]
fn student(y: f64, mu: f64, #[param(nu > 0.0)] nu: f64) -> f64 {
    dt(y - mu, nu, true)
}

#[family(link = [logit, cauchit], log_concave = [logit, cauchit])]
fn bernoulli(#[obs(y == 0.0 || y == 1.0)] y: f64, mu: f64) -> f64 {
    y * mu.ln() + (1.0 - y) * (1.0 - mu).ln()
}

fn main() {}
