//! Every kernel under Oclgrind, which reports races and bad accesses but exits with 0 regardless.

use crate::child::{folder, has_tool, in_child, is_child, text};
use crate::scattered;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Grid, Prior, Sampler, families};
use envelope_tests::posterior::Problem;
use envelope_tests::vector;

const LIBRARY: &str = "/usr/lib/oclgrind/liboclgrind-rt.so";

/// Returns Oclgrind's log, and the output with the kernels' instruction counts.
fn under_oclgrind(part: &str, options: &str, body: impl FnOnce(Engine)) -> (String, String) {
    let log = folder(part).join("log");
    let variables = [
        ("OPENCL_DYLIB_PATH", LIBRARY),
        ("OCLGRIND_LOG", text(&log)),
        ("OCLGRIND_BUILD_OPTIONS", options),
        // So little that 400 rows take two slices.
        ("OCLGRIND_GLOBAL_MEM_SIZE", if part == "sliced" { "16384" } else { "100000000" }),
        ("OCLGRIND_DATA_RACES", "1"),
        ("OCLGRIND_CHECK_API", "1"),
        ("OCLGRIND_INST_COUNTS", "1"),
    ];
    let output = in_child(part, &variables, || {
        let engine = Engine::opencl().unwrap();
        assert_eq!(engine.devices()[0].platform(), "Oclgrind");
        body(engine);
    });
    (std::fs::read_to_string(log).unwrap_or_default(), output)
}

fn evaluate_every_family(engine: &Engine) {
    for (family, link) in families::TABLE.names() {
        let y = match family {
            "poisson" | "negative_binomial" => vector(&[0.0, 3.0, 1.0]),
            _ => vector(&[0.25, 0.5, 0.75]),
        };
        let params: &[_] = match family {
            "gamma" | "gaussian" | "inverse_gaussian" => &[("dispersion", 0.5)],
            "negative_binomial" => &[("theta", 2.0)],
            "beta" => &[("phi", 3.0)],
            "student_t" => &[("nu", 4.0), ("sigma", 1.0)],
            "weibull" => &[("shape", 1.5)],
            "tobit" => &[("sigma", 1.0)],
            _ => &[],
        };
        let data = Data::new(scattered(3), y).offset(DVector::repeat(3, 2.5));
        let data = ["event", "censored"]
            .iter()
            .fold(data, |data, name| data.column(*name, vector(&[0.0, 1.0, 1.0])));
        let prior = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2)).unwrap();
        engine
            .evaluate(
                &families::TABLE.model(family, link, params, data, prior).unwrap(),
                &scattered(5),
            )
            .unwrap();
    }
}

#[test]
fn every_kernel_is_clean() {
    if !has_tool(LIBRARY) {
        return;
    }
    let (log, output) = under_oclgrind("clean", "", |engine| {
        evaluate_every_family(&engine);
        // Two tiles of rows, and two work groups.
        let grid =
            Grid::product(vec![vec![-1.0, 0.0, 0.5], (0..43).map(f64::from).collect()]).unwrap();
        engine.evaluate(&crate::problem(180).model, &grid).unwrap();
        let x = DMatrix::from_row_slice(2, 2, &[1.0, 0.0, 1.0, 1.0]);
        let needs_repairs = Problem::poisson(x, vector(&[5.0, 0.0]), 100.0).model;
        Sampler::new(100).seed(1).tangents(3).run(&engine, &needs_repairs).unwrap();
    });
    let (sliced_log, sliced_output) = under_oclgrind("sliced", "", |engine| {
        let model = crate::problem(400).model;
        engine.evaluate(&model, &scattered(3)).unwrap();
        Sampler::new(1).seed(1).run(&engine, &model).unwrap();
    });
    assert_eq!(log + &sliced_log, "");
    assert!(is_child() || sliced_output.matches("executed for kernel 'evaluate'").count() == 2);
    let sampler = envelope_rt::__private::SAMPLER_KERNELS.split("__kernel void ").skip(1);
    for kernel in sampler.map(|rest| rest.split('(').next().unwrap()).chain(["evaluate", "probe"]) {
        assert!(
            is_child() || output.contains(&format!("executed for kernel '{kernel}'")),
            "{kernel} did not run"
        );
    }
}

#[test]
fn a_planted_fault_is_caught() {
    if !has_tool(LIBRARY) {
        return;
    }
    for (part, options, complaint) in
        [("race", "-Dbarrier(x)=", "data race"), ("bounds", "-Dmin(a,b)=(a)", "Invalid read")]
    {
        let (log, _) = under_oclgrind(part, options, |engine| {
            drop(engine.evaluate(&crate::problem(3).model, &scattered(5)))
        });
        assert!(is_child() || log.contains(complaint), "{part}: {log}");
    }
}
