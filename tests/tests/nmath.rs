//! `nmath` against 60-digit values: as plain Rust, and as each back end compiles it.

use envelope_rt::nmath::*;
use envelope_rt::{Data, Model, family, shard};
use envelope_tests::{
    assert_close, assert_none, csv, etas, is_within, likelihood, responses, vector,
};

const ARGUMENTS: [&str; 5] = ["a1", "a2", "a3", "a4", "a5"];

/// Data must be finite, so an argument travels as a finite number and what to divide it by.
fn as_fraction(value: f64) -> [f64; 2] {
    match value {
        _ if value.is_finite() => [value, 1.0],
        _ if value.is_nan() => [0.0, 0.0],
        _ => [value.signum(), 0.0],
    }
}

struct Subject {
    name: &'static str,
    plain: fn([f64; 5]) -> f64,
    compiled: fn(Data) -> Model,
}

/// For each call, a family that yields its result at eta = 0 if that is finite. If not, the
/// value at eta = 1 is its sign, or 2 for NaN.
/// The stated derivative makes the compiler keep the accurate bodies, and print them whole.
macro_rules! subjects {
    ([$a:ident $b:ident $c:ident $d:ident $e:ident] $($name:ident($($argument:expr),*),)*) => {
        $(mod $name {
            use super::*;

            #[shard(derivative(eta = 0.0))]
            #[allow(unused_variables)]
            pub fn probe($a: f64, $b: f64, $c: f64, $d: f64, $e: f64, eta: f64) -> f64 {
                let result = $name($($argument),*);
                let code = if result.is_nan() { 2.0 } else { result.signum() };
                if result.is_finite() { result * (1.0 - eta) } else { code * eta }
            }

            #[family(link = identity)]
            #[allow(clippy::too_many_arguments)]
            pub fn subject(
                y: f64, #[obs] a2: f64, #[obs] a3: f64, #[obs] a4: f64, #[obs] a5: f64,
                #[obs] under1: f64, #[obs] under2: f64, #[obs] under3: f64, eta: f64,
            ) -> f64 {
                -probe(y / under1, a2 / under2, a3 / under3, a4, a5, eta)
            }
        })*

        const SUBJECTS: &[Subject] = &[$(Subject {
            name: stringify!($name),
            #[allow(unused_variables)]
            plain: |[$a, $b, $c, $d, $e]| $name($($argument),*),
            compiled: |data| likelihood($name::SubjectIdentity, data),
        }),*];
    };
}

subjects! {
    [a b c d e]
    log1p(a),
    expm1(a),
    log1pmx(a),
    log1pexp(a),
    log1mexp(a),
    lgammafn(a),
    gammafn(a),
    digamma(a),
    trigamma(a),
    stirlerr(a),
    logspace_add(a, b),
    lbeta(a, b),
    lchoose(a, b),
    bd0(a, b),
    dnorm4(a, b, c, d == 1.0),
    pnorm5(a, b, c, d == 1.0, e == 1.0),
    qnorm5(a, b, c, d == 1.0, e == 1.0),
    dbinom_raw(a, b, c, d, e == 1.0),
    dbinom(a, b, c, d == 1.0),
    dpois_raw(a, b, c == 1.0),
    dpois(a, b, c == 1.0),
    dgamma(a, b, c, d == 1.0),
    pgamma(a, b, c, d == 1.0, e == 1.0),
    dnbinom_mu(a, b, c, d == 1.0),
    dbeta(a, b, c, d == 1.0),
    dt(a, b, c == 1.0),
    logspace_sub(a, b),
    bessel_i(a, b, c == 1.0),
    bessel_k(a, b, c == 1.0),
    pbinom(a, b, c, d == 1.0, e == 1.0),
    ppois(a, b, c == 1.0, d == 1.0),
    pnbinom_mu(a, b, c, d == 1.0, e == 1.0),
    pbeta(a, b, c, d == 1.0, e == 1.0),
    pt(a, b, c == 1.0, d == 1.0),
    dlogis(a, b, c, d == 1.0),
    plogis(a, b, c, d == 1.0, e == 1.0),
    dlnorm(a, b, c, d == 1.0),
    plnorm(a, b, c, d == 1.0, e == 1.0),
    dweibull(a, b, c, d == 1.0),
    pweibull(a, b, c, d == 1.0, e == 1.0),
}

fn check_table(compute: impl Fn(&Subject, [f64; 5]) -> f64) -> Vec<String> {
    let rows = Vec::from_iter(
        ["data/nmath.csv", "data/distributions.csv"].map(csv::read).into_iter().flatten(),
    );
    assert!(
        SUBJECTS.iter().all(|subject| rows.iter().any(|row| row.text("function") == subject.name))
    );
    let check = |row: &csv::Row| {
        let subject = SUBJECTS.iter().find(|subject| subject.name == row.text("function")).unwrap();
        let got = compute(subject, ARGUMENTS.map(|column| row.number(column)));
        (!is_within(got, row.number("value"), row.number("tol")))
            .then(|| format!("got {got:e} for {}", row.line))
    };
    rows.iter().filter_map(check).collect()
}

#[test]
fn every_row_as_plain_rust() {
    assert_none(&check_table(|subject, arguments| (subject.plain)(arguments)));
}

#[test]
fn every_row_as_compiled_for_each_engine() {
    for engine in engines_and_both_kinds_of_math() {
        let failures = check_table(|subject, arguments| {
            let fractions = arguments.map(as_fraction);
            let mut data = responses(&fractions[0][..1]);
            for (index, [over, under]) in fractions.into_iter().enumerate() {
                data = data.column(ARGUMENTS[index], vector(&[over]));
                data = data.column(format!("under{}", index + 1), vector(&[under]));
            }
            let out = engine.evaluate(&(subject.compiled)(data), &etas(&[0.0, 1.0])).unwrap();
            match out.values()[1].round() {
                0.0 => out.values()[0],
                2.0 => f64::NAN,
                sign => sign * f64::INFINITY,
            }
        });
        assert_none(
            &failures.iter().map(|failure| format!("{engine:?} {failure}")).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn every_row_from_a_hand_written_kernel() {
    let Some(engine) = envelope_tests::opencl() else { return };
    let kernel = envelope_rt::program!("kernels/every_function.cl").kernel("one_call", 1);
    let call = |function: usize, arguments: [f64; 5]| {
        let x = engine.array(&arguments).unwrap();
        let mut result = engine.zeros::<f64>(1).unwrap();
        // SAFETY: one work item reads five numbers and writes one.
        unsafe {
            kernel.run(&engine, (function as u32, &x, &mut result), |_| unreachable!()).unwrap()
        };
        result.to_vec().unwrap()[0]
    };
    assert_none(&check_table(|subject, arguments| {
        call(SUBJECTS.iter().position(|other| other.name == subject.name).unwrap(), arguments)
    }));
    assert_close(
        call(SUBJECTS.len(), [0.5, 0.0, 0.0, 0.0, 0.0]),
        0.5 + M_LN_PI,
        1e-15,
        "the other shards",
    );
}

#[test]
fn the_supporting_shards() {
    let x: f64 = 0.3;
    let by_cosines = 0.5 + 2.0 * x + 3.0 * (2.0 * x.acos()).cos() - (3.0 * x.acos()).cos();
    assert_close(chebyshev_eval(x, &[1.0, 2.0, 3.0, -1.0]), by_cosines, 1e-14, "Chebyshev series");
    let (lower, upper) = pnorm_both(1.959963984540054, false);
    assert_close(lower, 0.975, 1e-15, "lower tail");
    assert_close(upper, 0.025, 1e-14, "upper tail");
    assert_close(M_LN_SQRT_2PI.exp() * M_1_SQRT_2PI, 1.0, 1e-15, "square root of two pi");
    assert_close(M_LN_2PI - M_LN_PI, std::f64::consts::LN_2, 1e-15, "logarithms of pi");
    assert_eq!(gammafn(11.0), 3_628_800.0);
}

/// Whichever way the probe of `expm1` and `log1p` goes, the other is tested too.
fn engines_and_both_kinds_of_math() -> Vec<envelope_rt::Engine> {
    let forced = |is_used| {
        envelope_rt::Engine::builder()
            .fall_back(false)
            .cache(None)
            .driver_math(is_used)
            .build()
            .unwrap()
    };
    let on_device = envelope_tests::opencl().map(|_| [true, false].map(forced));
    envelope_rt::__private::cpu_engines()
        .into_iter()
        .chain(on_device.into_iter().flatten())
        .collect()
}
