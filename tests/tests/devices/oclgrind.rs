//! Every kernel under Oclgrind, which reports races and bad accesses but exits with 0 regardless.

use super::child::{folder, has_tool, in_child, is_child, text};
use super::scattered;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{
    __private, Data, Density, Engine, Grid, Method, Model, Precision, Prior, Response, Sampler,
    families, family,
};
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
        (
            "OCLGRIND_GLOBAL_MEM_SIZE",
            if part.starts_with("sliced") { "16384" } else { "100000000" },
        ),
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
    for family in families::TABLE.entries() {
        let is_count = family.condition("y").is_some_and(|condition| condition.contains("floor"));
        let y = vector(if is_count { &[0.0, 3.0, 1.0] } else { &[0.25, 0.5, 0.75] });
        let params = Vec::from_iter(family.parameters().map(|name| (name, 0.7)));
        let data = Data::new(scattered(3), y).offset(DVector::repeat(3, 2.5));
        let data =
            family.columns().fold(data, |data, name| data.column(name, vector(&[0.0, 1.0, 1.0])));
        // Three levels have two cuts, or two sets of coefficients.
        let width = if family.response() == Response::Number { 2 } else { 4 };
        let prior = Prior::normal(DVector::zeros(width), DMatrix::identity(width, width)).unwrap();
        let model =
            families::TABLE.model(family.name(), family.link(), &params, data, prior).unwrap();
        let points = scattered(5).resize_horizontally(width, 1.0)
            + DMatrix::from_fn(5, width, |_, k| k as f64);
        engine.evaluate(&model, &points).unwrap();
        if width > 2 {
            engine.hessians(&model, &points).unwrap();
        }
    }
}

#[family(link = log)]
fn wide(y: f64, eta: f64, mu: f64) -> f64 {
    y * eta - mu
}

/// One warp, and a team of them, at given points and on a factored grid.
fn evaluate_on_tensor_cores() {
    let engine =
        __private::emulating_tensor_cores(Engine::builder().fall_back(false)).build().unwrap();
    let model = |rows, width| {
        Problem::plain(
            WideLog,
            DMatrix::repeat(rows, width, 0.1),
            DVector::zeros(rows),
            1.0,
            |_, _| 0.0,
        )
        .model
    };
    for (rows, width) in [(513, 5), (9, 33)] {
        let points = DMatrix::from_fn(3, width, |j, _| [0.1, -0.2, -1e4][j]);
        engine.hessians(&model(rows, width), &points.rows(0, 2).into_owned()).unwrap();
        engine.evaluate(&model(rows, width), &points).unwrap();
    }
    let axes = [33, 1, 1, 1, 33].map(|length| (0..length).map(f64::from).collect());
    engine.evaluate(&model(9, 5), &Grid::product(axes.to_vec()).unwrap()).unwrap();
}

/// Oclgrind has 32 KiB of local memory, which the largest matrix would not fit.
fn work_on_batches(engine: &Engine) {
    let points = engine.batch_of_rows(&scattered(5)).unwrap();
    engine.batch_hessians(&super::problem(520).model, &points).unwrap();
    let [tall, wide] = [(60, 13), (13, 50)]
        .map(|(rows, columns)| engine.batch(&[DMatrix::repeat(rows, columns, 2.0)]).unwrap());
    assert_eq!(
        tall.product(&wide).unwrap().to_matrices().unwrap(),
        [DMatrix::repeat(60, 50, 52.0)]
    );
    for size in [1, 5, 72] {
        let mut matrices =
            vec![DMatrix::from_fn(size, size, |i, j| f64::from(i + j + 1 == size) * 2.0)];
        matrices.extend((size < 72).then(|| DMatrix::zeros(size, size)));
        let a = engine.batch(&matrices).unwrap();
        let b = engine.batch(&[DMatrix::repeat(size, 1, 4.0)]).unwrap();
        let solutions = a.solve(&b).unwrap().into_parts().0.add_scaled(1.0, &b).unwrap();
        assert_eq!(solutions.to_matrices().unwrap()[0], DMatrix::repeat(size, 1, 6.0));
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
        engine.evaluate(&super::problem(180).model, &grid).unwrap();
        let x = DMatrix::from_row_slice(2, 2, &[1.0, 0.0, 1.0, 1.0]);
        let needs_repairs = Problem::poisson(x, vector(&[5.0, 0.0]), 100.0).model;
        Sampler::new(100).seed(1).tangents(3).run(&engine, &needs_repairs).unwrap();
        let lasso = Prior::normal(DVector::zeros(2), DMatrix::identity(2, 2)).unwrap();
        let lasso = lasso.coefficient(1, Density::laplace(0.0, 1.0).unwrap()).unwrap();
        let data = Data::new(scattered(3), vector(&[5.0, 0.0, 1.0]));
        let model = Model::new(families::PoissonLog, data, lasso).unwrap();
        let shells = __private::Tuning { first_reach: Some(2.0), ..Default::default() };
        shells
            .apply(Sampler::new(30).seed(1).method(Method::Rowwise))
            .run(&engine, &model)
            .unwrap();
        let mut pinned = envelope_rt::ResultBuffer::pinned();
        engine.evaluate_into(&model, &scattered(3), &mut pinned).unwrap();
        // Several parts, and a point for the careful form.
        engine.evaluate(&super::problem(520).model, &(scattered(2) * 1e3)).unwrap();
        evaluate_on_tensor_cores();
        work_on_batches(&engine);
        let single =
            Engine::builder().fall_back(false).precision(Precision::Single).build().unwrap();
        single.hessians(&super::problem(520).model, &scattered(3)).unwrap();
        // This takes the probe, which is in double precision on any engine.
        let kernel = envelope_rt::program!("kernels/every_function.cl").kernel("one_call", 1);
        let x = single.array(&[1.0; 5]).unwrap();
        let mut result = single.zeros::<f64>(1).unwrap();
        // SAFETY: one work item reads five numbers and writes one.
        unsafe {
            kernel.group(1).run(&single, (0_u32, &x, &mut result), |_| unreachable!()).unwrap()
        };
    });
    let (sliced_log, sliced_output) = under_oclgrind("sliced", "", |engine| {
        engine.evaluate(&super::problem(400).model, &scattered(3)).unwrap();
    });
    let (sampler_log, _) = under_oclgrind("sliced sampler", "", |engine| {
        Sampler::new(1).seed(1).run(&engine, &super::problem(400).model).unwrap();
    });
    assert_eq!(log + &sliced_log + &sampler_log, "");
    assert!(is_child() || sliced_output.matches("executed for kernel 'evaluate'").count() == 2);
    let sampler = __private::SAMPLER_KERNELS.split("__kernel void ").skip(1);
    for kernel in sampler
        .map(|rest| rest.split('(').next().unwrap())
        .chain(["evaluate", "expand", "tabulate", "combine", "scan", "probe", "hessians"])
        .chain(["screen", "examine", "locate"])
        .chain([
            "multiply",
            "multiply_large",
            "add_scaled",
            "clear",
            "transpose",
            "unpack",
            "invert",
        ])
    {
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
            drop(engine.evaluate(&super::problem(3).model, &scattered(5)))
        });
        assert!(is_child() || log.contains(complaint), "{part}: {log}");
    }
}
