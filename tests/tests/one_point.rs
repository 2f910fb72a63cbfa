//! `Engine::evaluate_one`: what it refuses, and that it never allocates.

use envelope_rt::families::{BinomialLogit, GammaInverse};
use envelope_rt::{Engine, ErrorKind, family};
use envelope_tests::{back_ends, likelihood, responses};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn nothing_is_allocated() {
    let model = likelihood(BinomialLogit, responses(&[0.0, 1.0, 1.0].repeat(999)));
    for engine in back_ends() {
        let before = ALLOCATIONS.get();
        let values = [0.0, 1e4].map(|b| engine.evaluate_one(&model, &[b], &mut [0.0]).unwrap());
        assert_eq!(ALLOCATIONS.get(), before);
        assert!((values[0] - 2997.0 * 2_f64.ln()).abs() < 1e-10 && values[1] == 999e4);
    }
}

#[test]
fn outside_the_domain_the_gradient_is_zero() {
    let model = likelihood(GammaInverse::new(1.0).unwrap(), responses(&[2.0]));
    let mut gradient = [7.0];
    let value = Engine::cpu().evaluate_one(&model, &[-1.0], &mut gradient).unwrap();
    assert_eq!((value, gradient), (f64::INFINITY, [0.0]));
}

#[family(link = identity)]
fn spike(y: f64, mu: f64) -> f64 {
    -(y - mu).abs().ln()
}

#[test]
fn each_error_names_its_cause() {
    let model = likelihood(SpikeIdentity, responses(&[2.0]));
    for (point, room, kind, words) in [
        (&[1.0, 1.0][..], 1, ErrorKind::InvalidInput, "`point` has length 2"),
        (&[1.0], 0, ErrorKind::InvalidInput, "`gradient` has length 0"),
        (&[f64::NAN], 1, ErrorKind::InvalidInput, "must be finite"),
        (&[2.0], 1, ErrorKind::Undefined, "f is -inf at `point`"),
    ] {
        let error = Engine::cpu().evaluate_one(&model, point, &mut vec![0.0; room]).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    }
}
