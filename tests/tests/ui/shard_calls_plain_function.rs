use envelope_rt::shard;

fn helper(x: f64) -> f64 {
    x
}

#[shard]
fn outer(x: f64) -> f64 {
    helper(x)
}

fn main() {}
