use envelope_rt::{Family, family};

#[family(link = log)]
fn many(y: f64, mu: f64) -> f64 {
    let mut total = 0.0;
    while total < y {
        total += 1.0;
    }
    let twice = |x: f64| 2.0 * x;
    let sign = match y > 0.0 {
        true => 1.0,
        false => -1.0,
    };
    assert!(y >= 0.0);
    for k in 0..y as usize {
        total += (k / 2) as f64;
    }
    for _ in (0..9).step_by(2) {}
    'outer: for _ in 0..9 {
        break 'outer;
    }
    total += {
        total = mu;
        1.0
    };
    let _ = ("text", 1.0_f32, 1 << 2);
    #[cfg(any())]
    let y = 0.0;
    fn nested() {}
    nested();
    sign * twice(total) * mu.next_up()
}

// The rejected declaration still has its type, so this adds no error.
const _: usize = ManyLog::MAX_L2;

fn main() {}
