use envelope_rt::families::BinomialCauchit;
use envelope_rt::{DispatchTable, dispatch_table, family};

#[family(link = log)]
fn poisson(y: f64, mu: f64) -> f64 {
    y * mu.ln() - mu
}

static TWICE: DispatchTable = dispatch_table![PoissonLog, envelope_rt::families::PoissonLog];
static CONCAVE: DispatchTable = dispatch_table![log_concave: BinomialCauchit];

fn main() {}
