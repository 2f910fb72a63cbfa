//! Hand-written kernels: how they are assembled, and how their arguments are checked.

use envelope_rt::nmath::log1pexp;
use envelope_rt::{Backend, Engine, ErrorKind, Program, program};
use envelope_tests::{assert_close, back_ends, opencl};

const LAYERS: Program = program!("kernels/layers.cl", library = "kernels/library");

#[test]
fn the_least_set_of_shards_comes_in_order() {
    let (nmath, own) = LAYERS.shards().split_at(LAYERS.shards().len() - 3);
    assert_eq!(
        own,
        ["kernels/library/scale.cl", "kernels/library/deeper/inner.cl", "kernels/library/outer.cl"]
    );
    assert_eq!(nmath, ["exp_of_negative", "log1p_of_fraction", "log1pexp"]);
    let text = LAYERS.text();
    let places = [
        "FP_CONTRACT",
        "double shard_log1pexp(",
        "#define SCALE",
        "double inner(",
        "double outer(",
        "void layers(",
    ]
    .map(|part| text.find(part).unwrap());
    assert!(places.is_sorted() && !text.contains(['\r', '\u{feff}']) && !text.contains("dbeta"));
}

#[test]
fn editing_any_file_of_the_library_triggers_a_rebuild() {
    let record = std::env::current_exe().unwrap().with_extension("d");
    let Ok(dependencies) = std::fs::read_to_string(&record) else {
        return envelope_tests::skip("all", "the test runs away from cargo's records");
    };
    for file in ["layers.cl", "inner.cl", "unused.cl"] {
        assert!(dependencies.contains(file), "{file} is not in {dependencies}");
    }
}

#[test]
fn shards_of_both_kinds_run() {
    let expected = |x: f64| 6.0 * (x.exp().ln_1p() + 3.0);
    for engine in back_ends() {
        let inputs: Vec<f64> = (0..301).map(|i| f64::from(i) / 10.0 - 15.0).collect();
        let mut x = engine.array(&inputs).unwrap();
        // SAFETY: the kernel changes the first `count` numbers.
        let run = unsafe {
            LAYERS.kernel("layers", 301).run(&engine, (&mut x, 301_u32), |(x, _)| {
                x.iter_mut().for_each(|x| *x = 6.0 * (log1pexp(*x) + 3.0));
            })
        };
        assert_eq!(run.unwrap().backend() == Backend::Cpu, engine.devices().is_empty());
        for (got, x) in x.to_vec().unwrap().into_iter().zip(inputs) {
            assert_close(got, expected(x), 1e-15, x);
        }
    }
}

#[test]
fn every_type_of_number_arrives() {
    let Some(engine) = opencl() else { return };
    let pair = engine.array(&[0.0, 0.7]).unwrap();
    let mut results = engine.zeros::<f64>(11).unwrap();
    let arguments = (
        -1_i8,
        255_u8,
        -300_i16,
        60_000_u16,
        i32::MIN,
        u32::MAX,
        -1_i64 << 40,
        1_u64 << 63,
        0.25_f32,
        0.1,
        &pair,
        &mut results,
    );
    // SAFETY: one work item reads two numbers and writes 11.
    unsafe {
        LAYERS.kernel("numbers", 1).group(1).run(&engine, arguments, |_| unreachable!()).unwrap()
    };
    let expected = [
        -1.0,
        255.0,
        -300.0,
        6e4,
        -2_f64.powi(31),
        4_294_967_295.0,
        -2_f64.powi(40),
        2_f64.powi(63),
        0.25,
        0.1,
        0.7,
    ];
    assert_eq!(results.to_vec().unwrap(), expected);
}

#[test]
fn wrong_arguments_are_refused_on_every_back_end() {
    for engine in back_ends() {
        let mut x = engine.zeros::<f64>(1).unwrap();
        let mut narrow = engine.zeros::<f32>(1).unwrap();
        let layers = || LAYERS.kernel("layers", 1);
        // SAFETY: none of these starts.
        let mut refusals = unsafe {
            vec![
                (layers().run(&engine, (&mut x,), |_| ()), "takes 2 (x, count)"),
                (
                    layers().run(&engine, (&mut x, 1_u64), |_| ()),
                    "`count` of the kernel `layers` has the type `uint`",
                ),
                (layers().run(&engine, (&mut narrow, 1_u32), |_| ()), "was given `f32`"),
                (layers().run(&engine, (&x, 1_u32), |_| ()), "pass `&mut`"),
                (layers().run(&engine, (1.0, 1_u32), |_| ()), "is an array"),
                (layers().run(&engine, (&mut x, &narrow), |_| ()), "is a number"),
                (layers().group(0).run(&engine, (&mut x, 1_u32), |_| ()), "`group` is 0"),
                (
                    LAYERS.kernel("layers", usize::MAX).run(&engine, (&mut x, 1_u32), |_| ()),
                    "at most 2^30",
                ),
                (LAYERS.kernel("scratch", 1).run(&engine, (&mut x,), |_| ()), "`__local`"),
                (
                    LAYERS.kernel("layer", 1).run(&engine, (&mut x,), |_| ()),
                    "has layers, numbers, scratch",
                ),
            ]
        };
        if !engine.devices().is_empty() {
            // SAFETY: as above.
            refusals.extend(unsafe {
                [
                    (layers().run(&Engine::cpu(), (&mut x, 1_u32), |_| ()), "another engine"),
                    (
                        layers().group(1 << 20).run(&engine, (&mut x, 1_u32), |_| ()),
                        "groups of at most",
                    ),
                ]
            });
        }
        for (outcome, cause) in refusals {
            let error = outcome.unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

#[test]
fn a_kernel_that_does_not_build_gives_way_to_its_twin() {
    let Some(strict) = opencl() else { return };
    let lenient =
        Engine::builder().device(strict.devices()[0].index()).cache(None).build().unwrap();
    let run = |engine: &Engine| {
        let from = engine.array(&[21]).unwrap();
        let mut to = engine.zeros::<i32>(1).unwrap();
        assert_eq!(to.backend(), Backend::OpenCl);
        let kernel = program!("kernels/broken.cl").kernel("double_each", 1);
        // SAFETY: it does not build.
        let outcome =
            unsafe { kernel.run(engine, (&from, &mut to), |(from, to)| to[0] = 2 * from[0]) };
        outcome.map(|run| (run, to.to_vec().unwrap()))
    };
    let error = run(&strict).unwrap_err();
    assert!(error.kind() == ErrorKind::Device && error.to_string().contains("frmo"), "{error}");
    // NVIDIA's compiler ignores `#line`.
    assert!(
        error.to_string().contains("kernels/broken.cl:2") || error.to_string().contains("NVIDIA")
    );
    let (report, doubled) = run(&lenient).unwrap();
    assert!(
        report.backend() == Backend::Cpu && report.reason().contains("frmo") && doubled == [42],
        "{report}"
    );
}
