//! What stays on a device or on disk between calls, and what must not pile up.

use super::child::{calls, folder, is_child, logged, text, with_fault};
use super::{assert_right, on_grid, problem, square};
use envelope_rt::families::GaussianIdentity;
use envelope_rt::nalgebra::{DMatrix, DVector};
use envelope_rt::{Data, Engine, Model, Prior, Sampler};

#[test]
fn a_change_uploads_only_what_changed() {
    const ROWS: usize = 1000;
    with_fault("", "", &[], || {
        let data = Data::new(DMatrix::repeat(ROWS, 20, 0.5), DVector::repeat(ROWS, 1.0));
        let prior = Prior::normal(DVector::zeros(20), DMatrix::identity(20, 20)).unwrap();
        let mut model = Model::new(GaussianIdentity::new(1.0).unwrap(), data, prior).unwrap();
        let engine = Engine::opencl().unwrap();
        let point = DMatrix::repeat(1, 20, 0.1);
        // The numbers that a call sends beside its point.
        let sent = |model: &Model| {
            let before = calls("upload").len();
            engine.evaluate(model, &point).unwrap();
            calls("upload")[before..]
                .iter()
                .map(|bytes| bytes.parse::<usize>().unwrap() / 8)
                .sum::<usize>()
                - 20
        };
        assert!(sent(&model) > 21 * ROWS);
        let original = model.clone();
        assert_eq!([sent(&model), sent(&original)], [0, 0]);
        model.set_offset(&DVector::repeat(ROWS, 0.3)).unwrap();
        // The upload includes each column's largest absolute value.
        assert_eq!(sent(&model), ROWS + 21);
        model.set_prior_mean(&DVector::repeat(20, 0.3)).unwrap();
        assert_eq!(sent(&model), 20);
        model.set_response(&DVector::repeat(ROWS, 2.0)).unwrap();
        assert!((ROWS..4 * ROWS).contains(&sent(&model)));
        model.set_parameter("dispersion", 2.0).unwrap();
        assert!((1..4 * ROWS).contains(&sent(&model)));
        assert_eq!((sent(&original), calls("build").len()), (0, 1));
    });
}

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/statm").unwrap();
    4096 * status.split(' ').nth(1).unwrap().parse::<usize>().unwrap()
}

#[test]
fn ten_thousand_calls_leave_nothing_behind() {
    with_fault("", "", &[], || {
        let engine = Engine::opencl().unwrap();
        let mut model = problem(200).model;
        let grid = square(8);
        let mut run = |count: usize| {
            for call in 0..count {
                model.set_offset(&DVector::repeat(200, 1e-4 * call as f64)).unwrap();
                engine.evaluate(&model, &grid).unwrap();
                if call % 20 == 0 {
                    Sampler::new(10).seed(1).run(&engine, &model).unwrap();
                }
            }
            resident_bytes()
        };
        let handles = || calls("acquire").len() - calls("release").len();
        run(500);
        let handles_before = handles();
        let bytes_before = run(500);
        // A leak of one offset per call would come to 16 MB.
        assert!(run(10_000) < bytes_before + (4 << 20));
        assert_eq!(handles(), handles_before);
        drop((engine, model));
        assert_eq!(handles(), 0);
    });
}

#[test]
fn programs_are_cached_across_processes_and_a_bad_cache_costs_a_rebuild() {
    let cache = folder("cache");
    let expect = |fault: &str, part: &str, cache: &str, words: &str| {
        with_fault(fault, part, &[("ENVELOPE_CACHE", cache)], || {
            logged();
            let problem = problem(10);
            let grid = square(5);
            let out = Engine::opencl().unwrap().evaluate(&problem.model, &grid).unwrap();
            assert_right(&problem, &out, 25, on_grid(&grid));
            assert!(logged().contains(words));
            assert_eq!(
                calls("acquire clCreateProgramWithSource").is_empty(),
                words == "from the cache"
            );
        });
    };
    expect("", "cold", text(&cache), "building");
    expect("", "warm", text(&cache), "from the cache");
    expect("updated", "stale", text(&cache), "building");
    expect("binary", "rejected", text(&cache), "building");
    for entry in std::fs::read_dir(&cache).unwrap().filter(|_| !is_child()) {
        let path = entry.unwrap().path();
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(path, &bytes[..bytes.len() - 100]).unwrap();
    }
    expect("", "corrupt", text(&cache), "building");
    expect("", "mended", text(&cache), "from the cache");
    expect("", "unwritable", "/dev/null/cache", "could not cache");
}
