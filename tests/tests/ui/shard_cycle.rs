use envelope_rt::shard;

#[shard]
fn factorial(n: f64) -> f64 {
    if n < 1.0 { 1.0 } else { n * factorial(n - 1.0) }
}

#[shard]
fn even(n: f64) -> f64 {
    if n < 1.0 { 1.0 } else { odd(n - 1.0) }
}

#[shard]
fn odd(n: f64) -> f64 {
    if n < 1.0 { 0.0 } else { even(n - 1.0) }
}

fn main() {}
