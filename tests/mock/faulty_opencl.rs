//! An OpenCL library that passes each call on to the real one, and misbehaves to order.
//!
//! It has only functions of OpenCL 1.2, and calls every device a GPU. `MOCK_LOG` names a file that gets
//! a line for each notable call. `MOCK_FAULT` is one of:
//!
//! | Value | Effect |
//! |---|---|
//! | `start`, `start once` | no context can be made, or not the first |
//! | `memory` | no buffer over 4 KiB can be made |
//! | `small` | the largest buffer is 256 KiB |
//! | `unpinned` | no buffer can be mapped |
//! | `lost N` | after N launches, every call fails, releases included |
//! | `slow` | each work item takes 0.1 ms |
//! | `skip KERNEL` | that kernel does not run |
//! | `gap KERNEL` | its second work group does not run |
//! | `rewrite OLD => NEW` | the compiler changes the source |
//! | `binary` | cached programs are rejected |
//! | `updated` | the driver has another version |
#![cfg(target_os = "linux")]
#![allow(non_snake_case, missing_docs, clippy::missing_safety_doc)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each passes on what the caller vouches for")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex};

/// Every argument of these functions fits an integer register.
type Word = usize;
type Function =
    unsafe extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> Word;

const OUT_OF_RESOURCES: i32 = -5;
const SMALL: usize = 256 << 10;

static FAULT: LazyLock<String> = LazyLock::new(|| std::env::var("MOCK_FAULT").unwrap_or_default());
static LAUNCHES: AtomicUsize = AtomicUsize::new(0);
static CONTEXTS: AtomicUsize = AtomicUsize::new(0);
static KERNELS: Mutex<Vec<(Word, String)>> = Mutex::new(Vec::new());

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Function>;
}

fn real(name: &str, arguments: &[Word]) -> Word {
    static LIBRARY: LazyLock<Word> =
        LazyLock::new(|| unsafe { dlopen(c"libOpenCL.so.1".as_ptr(), 1) as Word });
    let [a, b, c, d, e, f, g, h, i, j] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    let name = CString::new(name).unwrap();
    unsafe { dlsym(*LIBRARY as *mut c_void, name.as_ptr()).unwrap()(a, b, c, d, e, f, g, h, i, j) }
}

fn log(line: String) {
    static FILE: LazyLock<std::fs::File> = LazyLock::new(|| {
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(std::env::var("MOCK_LOG").unwrap())
            .unwrap()
    });
    (&*FILE).write_all((line + "\n").as_bytes()).unwrap();
}

fn fault(kind: &str) -> Option<&'static str> {
    FAULT.strip_prefix(kind).map(str::trim)
}

fn is_lost() -> bool {
    fault("lost").is_some_and(|after| LAUNCHES.load(SeqCst) > after.parse().unwrap())
}

fn text(pointer: Word) -> String {
    unsafe { CStr::from_ptr(pointer as *const c_char).to_string_lossy().into_owned() }
}

/// The last argument takes the status.
fn create(name: &str, arguments: &[Word], fails: bool) -> Word {
    if fails || is_lost() {
        unsafe { *(arguments[arguments.len() - 1] as *mut i32) = OUT_OF_RESOURCES };
        return 0;
    }
    let handle = real(name, arguments);
    if handle != 0 {
        log(format!("acquire {name}"));
    }
    handle
}

fn enqueue(name: &str, arguments: &[Word]) -> Word {
    let status = if is_lost() { OUT_OF_RESOURCES as Word } else { real(name, arguments) };
    if status as i32 == 0 {
        log("acquire event".to_owned());
    }
    status
}

fn release(name: &str, arguments: &[Word]) -> Word {
    log(format!("release {name}"));
    if is_lost() { OUT_OF_RESOURCES as Word } else { real(name, arguments) }
}

macro_rules! export {
    ($($name:ident($($argument:ident),*) = |$own:ident, $all:ident| $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: Word),*) -> Word {
            let $own = stringify!($name);
            let $all = &[$($argument),*];
            $body
        }
    )*};
}

export! {
    clGetPlatformIDs(a, list, c) = |name, all| {
        log(format!("discover {}", usize::from(list != 0)));
        real(name, all)
    };
    clGetPlatformInfo(a, b, c, d, e) = |name, all| real(name, all);
    clGetDeviceIDs(a, b, c, d, e) = |name, all| real(name, all);
    clGetDeviceInfo(a, key, c, value, e) = |name, all| {
        let status = real(name, all);
        match key as u32 {
            _ if value == 0 => {}
            0x1000 => unsafe { *(value as *mut u64) = 4 },
            // The faults are written for the portable kernel, so the device claims an older generation.
            0x4000 => unsafe { *(value as *mut u32) = 7 },
            0x1010 if fault("small").is_some() => unsafe { *(value as *mut usize) = SMALL },
            0x102D if fault("updated").is_some() => unsafe { *(value as *mut u8) = b'~' },
            _ => {}
        }
        status
    };
    clGetProgramInfo(a, b, c, d, e) = |name, all| real(name, all);
    clGetProgramBuildInfo(a, b, c, d, e, f) = |name, all| real(name, all);
    clGetKernelWorkGroupInfo(a, b, c, d, e, f) = |name, all| real(name, all);
    clSetKernelArg(a, b, c, d) = |name, all| real(name, all);
    clWaitForEvents(a, b) = |name, all| real(name, all);
    clCreateContext(a, b, c, d, e, f) = |name, all| {
        let is_first = CONTEXTS.fetch_add(1, SeqCst) == 0;
        create(name, all, fault("start").is_some_and(|times| times != "once" || is_first))
    };
    clCreateCommandQueue(a, b, c, d) = |name, all| create(name, all, false);
    clCreateBuffer(a, b, size, d, e) = |name, all| {
        create(name, all, (fault("memory").is_some() && size > 4096) || (fault("small").is_some() && size > SMALL))
    };
    clCreateProgramWithBinary(a, b, c, d, e, f, g) = |name, all| create(name, all, fault("binary").is_some());
    clCreateProgramWithSource(context, count, texts, lengths, status) = |name, _all| {
        let bytes = unsafe { std::slice::from_raw_parts(*(texts as *const *const u8), *(lengths as *const usize)) };
        let mut source = String::from_utf8_lossy(bytes).into_owned();
        if let Some((old, new)) = fault("rewrite").and_then(|rule| rule.split_once(" => ")) {
            source = source.replace(old, new);
        }
        let source = CString::new(source).unwrap();
        create(name, &[context, count, [source.as_ptr()].as_ptr() as Word, 0, status], false)
    };
    clBuildProgram(a, b, c, options, e, f) = |name, all| {
        log(format!("build {}", text(options)));
        real(name, all)
    };
    clCreateKernel(a, which, c) = |name, all| {
        let kernel = create(name, all, false);
        KERNELS.lock().unwrap().push((kernel, text(which)));
        kernel
    };
    clEnqueueReadBuffer(a, b, c, d, e, f, g, h, i) = |name, all| enqueue(name, all);
    clEnqueueMapBuffer(a, b, c, d, e, f, g, h, i, j) = |name, all| create(name, all, fault("unpinned").is_some());
    clEnqueueUnmapMemObject(a, b, c, d, e, f) = |name, all| enqueue(name, all);
    clEnqueueFillBuffer(a, b, c, d, e, f, g, h, i) = |name, all| enqueue(name, all);
    clEnqueueWriteBuffer(a, b, c, d, size, f, g, h, i) = |name, all| {
        log(format!("upload {size}"));
        enqueue(name, all)
    };
    clEnqueueNDRangeKernel(queue, kernel, c, first, count, group, g, h, event) = |name, all| {
        let which = KERNELS.lock().unwrap().iter().rfind(|(known, _)| *known == kernel).unwrap().1.clone();
        let [start, items, step] = [first, count, group].map(|size| unsafe { *(size as *const usize) });
        log(format!("launch {which} {items}"));
        LAUNCHES.fetch_add(1, SeqCst);
        if fault("slow").is_some() {
            std::thread::sleep(std::time::Duration::from_micros(100 * items as u64));
        }
        let part = |start: usize, items: usize, event| {
            let sizes = [start, items];
            let [first, count] = [&sizes[0], &sizes[1]].map(|size| &raw const *size as Word);
            enqueue(name, &[queue, kernel, c, first, count, group, g, h, event])
        };
        if fault("skip") == Some(&which) {
            enqueue("clEnqueueMarkerWithWaitList", &[queue, 0, 0, event])
        } else if fault("gap") == Some(&which) && items > 2 * step {
            part(start, step, 0);
            part(start + 2 * step, items - 2 * step, event)
        } else {
            enqueue(name, all)
        }
    };
    clReleaseContext(a) = |name, all| release(name, all);
    clReleaseCommandQueue(a) = |name, all| release(name, all);
    clReleaseMemObject(a) = |name, all| release(name, all);
    clReleaseProgram(a) = |name, all| release(name, all);
    clReleaseKernel(a) = |name, all| release(name, all);
    clReleaseEvent(a) = |name, all| release(name, all);
}
