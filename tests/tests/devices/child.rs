//! Runs part of a test in a process of its own, since drivers are discovered once per process.

use envelope_tests::{DRIVER_LIST, opencl, skip};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, Once};

/// An empty folder, for this test and this name.
pub fn folder(name: &str) -> PathBuf {
    let path = scratch().join(format!("{}-{name}", test_name().replace(':', "_")));
    if !is_child() {
        std::fs::remove_dir_all(&path).ok();
        std::fs::create_dir_all(&path).unwrap();
    }
    path
}

fn scratch() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("devices-scratch")
}

fn test_name() -> String {
    std::thread::current().name().unwrap().to_owned()
}

pub fn is_child() -> bool {
    std::env::var_os("TEST_PART").is_some()
}

/// Runs `body` in a copy of this test that has these variables, and returns what that printed. Each
/// part of a test needs a name of its own.
pub fn in_child(part: &str, variables: &[(&str, &str)], body: impl FnOnce()) -> String {
    if is_child() {
        if std::env::var("TEST_PART").unwrap() == part {
            body();
            println!("the part ran");
        }
        return String::new();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([&test_name(), "--exact", "--nocapture", "--test-threads=2"])
        .env_remove("ENVELOPE_DEVICE");
    command.envs(DRIVER_LIST.iter().map(|list| ("OCL_ICD_FILENAMES", list)));
    let output = command
        .env("TEST_PART", part)
        .env("ENVELOPE_CACHE", "")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && text.contains("the part ran"),
        "{part}: {}\n{text}",
        output.status
    );
    text
}

/// As [`in_child`], with the real library behind the faulty one. `ENVELOPE_MOCK` may name a built one.
pub fn with_fault(fault: &str, part: &str, variables: &[(&str, &str)], body: impl FnOnce()) {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::var_os("ENVELOPE_MOCK").map(PathBuf::from).unwrap_or_else(|| {
            let library = scratch().join("libfaulty_opencl.so");
            let arguments =
                ["--edition=2024", "--crate-type=cdylib", "mock/faulty_opencl.rs", "-o"];
            assert!(
                Command::new("rustc").args(arguments).arg(&library).status().unwrap().success()
            );
            library
        })
    });
    let part = format!("{fault}; {part}");
    if is_child() {
        in_child(&part, &[], body);
    } else if opencl().is_some() {
        let log = folder("mock").join("log");
        let own = [
            ("MOCK_FAULT", fault),
            ("MOCK_LOG", text(&log)),
            ("OPENCL_DYLIB_PATH", text(&LIBRARY)),
        ];
        in_child(&part, &[&own, variables].concat(), body);
    }
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// The rest of each line of the faulty library's log that starts so.
pub fn calls(start: &str) -> Vec<String> {
    let log = std::fs::read_to_string(std::env::var("MOCK_LOG").unwrap()).unwrap_or_default();
    log.lines().filter_map(|line| Some(line.strip_prefix(start)?.trim().to_owned())).collect()
}

/// Whether a tool is installed. Its absence is a skip, or a failure if `ENVELOPE_REQUIRE_TOOLS` is set.
pub fn has_tool(path: &str) -> bool {
    let exists = Path::new(path).exists();
    assert!(exists || std::env::var_os("ENVELOPE_REQUIRE_TOOLS").is_none(), "{path} is missing");
    if !exists {
        skip("all", format!("{path} is missing"));
    }
    exists
}

/// Starts recording the `log` output, and returns what came since the last call.
pub fn logged() -> String {
    struct Recorder(Mutex<String>);

    impl log::Log for Recorder {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            *self.0.lock().unwrap() += &format!("{}\n", record.args());
        }

        fn flush(&self) {}
    }

    static RECORDER: Recorder = Recorder(Mutex::new(String::new()));
    static START: Once = Once::new();
    START.call_once(|| {
        log::set_logger(&RECORDER).unwrap();
        log::set_max_level(log::LevelFilter::Debug);
    });
    std::mem::take(&mut RECORDER.0.lock().unwrap())
}
