//! Machines that really have no library, no platform or no double precision, and the choice of device.

use super::child::{folder, has_tool, in_child, is_child, logged, text, with_fault};
use super::{assert_right, on_grid, problem, reference, square};
use envelope_rt::{Backend, Engine, ErrorKind, Sampler, devices, diagnose, has_opencl};
use envelope_tests::{assert_none, opencl};

fn assert_absent(reason: &str, advice: &str) {
    let problem = problem(40);
    let grid = square(400);
    logged();
    let out = Engine::auto().evaluate(&problem.model, &grid).unwrap();
    assert_right(&problem, &out, 20, on_grid(&grid));
    let log = logged();
    assert!(log.contains(reason), "{log}");
    let posterior = Sampler::new(2000).seed(1).run(&Engine::auto(), &problem.model).unwrap();
    assert_none(&reference(&problem).disagreements(&posterior));
    for report in [out.report(), posterior.report()] {
        assert!(report.backend() == Backend::Cpu && report.reason().contains(reason), "{report}");
    }
    let error = Engine::opencl().unwrap_err();
    assert!(error.kind() == ErrorKind::NoDevice && error.to_string().contains(reason), "{error}");
    let diagnosis = diagnose();
    assert!(
        diagnosis.to_string().contains(reason) && diagnosis.advice().concat().contains(advice),
        "{diagnosis}"
    );
}

#[test]
fn no_library() {
    // The dynamic linker stops at the first file of that name, and cannot load this one.
    let libraries = folder("libraries");
    std::fs::write(libraries.join("libOpenCL.so.1"), "").unwrap();
    in_child(
        "",
        &[("LD_LIBRARY_PATH", text(&libraries)), ("OPENCL_DYLIB_PATH", "nowhere")],
        || {
            assert!(!has_opencl() && devices().is_empty());
            assert_absent("no OpenCL library", "ocl-icd-libopencl1");
        },
    );
}

#[test]
fn no_platform() {
    if is_child() || opencl().is_some() {
        in_child(
            "",
            &[("OCL_ICD_VENDORS", text(&folder("vendors"))), ("OCL_ICD_FILENAMES", "")],
            || {
                assert!(!has_opencl() && devices().is_empty());
                assert_absent("no OpenCL driver", "/etc/OpenCL/vendors");
            },
        );
    }
}

#[test]
fn no_double_precision() {
    const RUSTICL: &str = "/etc/OpenCL/vendors/rusticl.icd";
    if has_tool(RUSTICL) {
        in_child("", &[("OCL_ICD_VENDORS", RUSTICL), ("RUSTICL_ENABLE", "llvmpipe")], || {
            assert!(!has_opencl() && devices().len() == 1 && !devices()[0].has_fp64());
            assert_absent("double precision", "has no double precision");
            let diagnosis = envelope_rt::diagnose().to_string();
            assert!(diagnosis.contains("in single precision: agrees with the CPU"), "{diagnosis}");
            let engine = envelope_tests::single::engine().unwrap();
            assert!(!engine.devices()[0].has_fp64());
            envelope_tests::single::check_all(&engine);
            let doubles = engine.batch(&[envelope_rt::nalgebra::DMatrix::<f64>::zeros(1, 1)]);
            assert!(doubles.unwrap_err().to_string().contains("no double precision"));
            let kernel = envelope_rt::program!("kernels/increment.cl").kernel("increment", 1);
            let mut number = engine.array(&[41_u32]).unwrap();
            // SAFETY: one work item changes one number.
            unsafe { kernel.run(&engine, (&mut number,), |_| unreachable!()).unwrap() };
            assert_eq!(number.to_vec().unwrap(), [42]);
        });
    }
}

#[test]
fn the_cpu_engine_loads_no_driver() {
    in_child("", &[("ENVELOPE_DEVICE", "cpu")], || {
        for engine in [Engine::cpu(), Engine::auto()] {
            engine.evaluate(&problem(40).model, &square(400)).unwrap();
            Sampler::new(100_000).run(&engine, &problem(40).model).unwrap();
        }
        assert_eq!(Engine::opencl().unwrap_err().kind(), ErrorKind::NoDevice);
        assert!(!std::fs::read_to_string("/proc/self/maps").unwrap().contains("OpenCL"));
    });
}

#[test]
fn a_device_is_chosen_by_variable_or_builder() {
    if !is_child() && opencl().is_none() {
        return;
    }
    in_child("missing", &[("ENVELOPE_DEVICE", "abacus")], || {
        assert_absent("no device \"abacus\"", "ENVELOPE_DEVICE names no usable device");
        let info = devices().into_iter().find(|info| info.has_fp64()).unwrap();
        for choice in [info.index().to_string(), info.name().to_uppercase()] {
            assert_eq!(
                Engine::builder().device(choice).build().unwrap().devices()[0].name(),
                info.name()
            );
        }
    });
    let index =
        if is_child() { String::new() } else { opencl().unwrap().devices()[0].index().to_string() };
    in_child("named", &[("ENVELOPE_DEVICE", &index)], || {
        let engine = Engine::auto().pilot_above(u64::MAX);
        let report = engine.evaluate(&problem(40).model, &square(400)).unwrap().report().clone();
        assert!(
            report.backend() == Backend::OpenCl && report.reason().contains("ENVELOPE_DEVICE"),
            "{report}"
        );
    });
}

#[test]
fn threads_that_race_discover_once() {
    with_fault("", "", &[], || {
        std::thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(|| assert!(has_opencl()))))
        });
        assert_eq!(super::child::calls("discover 1").len(), 1);
    });
}

#[test]
fn the_diagnosis_tells_a_working_device_from_a_faulty_one() {
    with_fault("", "", &[], || {
        let diagnosis = diagnose();
        assert!(
            !diagnosis.working_devices().is_empty() && diagnosis.advice().is_empty(),
            "{diagnosis}"
        );
        let page = diagnosis.to_string();
        let lines =
            ["Loader: found", "Platform: ", "fp64", "MiB", "expm1: off by", "trial kernel: agrees"];
        assert!(lines.iter().all(|line| page.contains(line)), "{page}");
    });
    with_fault("skip evaluate", "", &[("ENVELOPE_CACHE", "/dev/null/cache")], || {
        let diagnosis = diagnose();
        assert!(
            diagnosis.working_devices().is_empty()
                && diagnosis.to_string().contains("never written")
        );
        assert!(
            ["reinstall", "ENVELOPE_CACHE"]
                .iter()
                .all(|word| diagnosis.advice().concat().contains(word))
        );
    });
}
