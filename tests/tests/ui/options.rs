use envelope_rt::{family, shard};

#[family(link = [log, log], log_concave = [logit], max_l2 = 0, concave = true)]
fn first(y: f64, mu: f64) -> f64 {
    y - mu
}

#[family]
fn no_link(y: f64, mu: f64) -> f64 {
    y - mu
}

#[family(link = "log")]
fn quoted(y: f64, mu: f64) -> f64 {
    y - mu
}

#[family(link = log)]
struct NotAFunction;

#[family(link = log, mean = y + mu, generate = mu)]
fn misdescribed(y: f64, mu: f64) -> f64 {
    y - mu
}

#[family(link = logit, response = categorical, mean = mu)]
fn levels_with_a_mean(mu: f64) -> f64 {
    mu.ln()
}

#[shard]
struct NotAShard;

#[shard(gradient = 1.0)]
fn unknown_option(x: f64) -> f64 {
    x
}

#[shard(derivative = 1.0)]
fn which_argument(x: f64, y: f64) -> f64 {
    x + y
}

#[shard(derivative(z = 1.0))]
fn no_such_argument(x: f64) -> f64 {
    x
}

fn main() {}
