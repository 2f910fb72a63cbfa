//! The examples' results, on the CPU and on OpenCL.
#![allow(dead_code, reason = "the examples' own `main`s")]

#[path = "../examples/byte_counts.rs"]
mod byte_counts;
#[path = "../examples/gamma_tails.rs"]
mod gamma_tails;
#[path = "../examples/newton.rs"]
mod newton;

use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Backend, Engine};

fn engines() -> Vec<Engine> {
    let opencl = Engine::builder().fall_back(false).cache(None).build();
    match &opencl {
        Ok(engine) => println!("OpenCL tests use {engine:?}"),
        Err(error) => assert!(std::env::var_os("ENVELOPE_REQUIRE_OPENCL").is_none(), "{error}"),
    }
    [Engine::cpu()].into_iter().chain(opencl).collect()
}

#[test]
fn byte_counts_match_a_plain_loop() {
    let scrambled = |i: u64| (i.wrapping_mul(i).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as u8;
    let bytes: Vec<u8> = (0..(1 << 24) + 70_001).map(scrambled).collect();
    let inputs = [0, 1, 63, 1 << 14, (1 << 14) + 1, 100_003, 1 << 24, bytes.len()]
        .map(|length| &bytes[..length]);
    let engines = engines();
    for input in inputs.into_iter().chain([[255; 70_000].as_slice()]) {
        let mut expected = vec![0; 256];
        input.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
        for engine in &engines {
            let (counts, report) = byte_counts::count(engine, input).unwrap();
            assert_eq!(counts, expected, "{} bytes: {report}", input.len());
            assert_eq!(report.contains("twin"), engine.devices().is_empty());
        }
    }
}

#[test]
fn gamma_tails_match_the_closed_form() {
    let statistics = [1e-3, 1.0, 3.9, 9.49, 100.0, 1e4, 1e6];
    for engine in engines() {
        let (tails, run) = gamma_tails::log_p_values(&engine, &statistics, 4.0).unwrap();
        assert_eq!(run.backend() == Backend::Cpu, engine.devices().is_empty());
        for (statistic, tail) in statistics.iter().zip(tails) {
            let expected = (statistic / 2.0).ln_1p() - statistic / 2.0;
            assert!((tail - expected).abs() < 1e-14 * statistic, "{run}: {tail} for {expected}");
        }
    }
}

#[test]
fn newton_finds_both_lines_and_their_covariances() {
    let (model, starts) = newton::two_lines().unwrap();
    let gradient = |point: DVector<f64>| {
        let mut gradient = DVector::zeros(2);
        Engine::cpu().evaluate_one(&model, point.as_slice(), gradient.as_mut_slice()).unwrap();
        gradient
    };
    for engine in engines() {
        let some = starts.rows_with_step(0, 820, 4).into_owned();
        let (modes, report) = newton::modes(&engine, &model, &some).unwrap();
        assert_eq!(report.device_points(), if engine.devices().is_empty() { 0 } else { 820 });
        // A few starts end at the saddle between the two.
        assert!(modes.len() == 2 && modes[0].starts + modes[1].starts > 800);
        for line in [[1.0, 2.0], [-1.0, -1.0]].map(|line| DVector::from_row_slice(&line)) {
            let mode = modes.iter().find(|mode| (&mode.point - &line).amax() < 0.1).unwrap();
            let differences = DMatrix::identity(2, 2)
                .column_iter()
                .map(|axis| {
                    (gradient(&mode.point + axis * 1e-6) - gradient(&mode.point - axis * 1e-6))
                        / 2e-6
                })
                .collect::<Vec<_>>();
            let product = &mode.covariance * DMatrix::from_columns(&differences);
            assert!(
                gradient(mode.point.clone()).amax() < 1e-7 && product.is_identity(1e-6),
                "{report}: {product}"
            );
        }
    }
}
