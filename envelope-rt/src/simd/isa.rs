//! Chooses an instruction set at run time.

use super::lanes::{Lanes, Task};
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx512};

/// An instruction set. Holding one proves that this CPU has it.
#[derive(Clone, Copy)]
pub struct Isa(IsaKind);

#[derive(Clone, Copy)]
enum IsaKind {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    Neon,
    Portable,
}

impl Isa {
    pub const PORTABLE: Isa = Isa(IsaKind::Portable);

    /// The widest instruction set that this CPU has.
    pub fn best() -> Isa {
        Isa::available().next().unwrap_or(Isa::PORTABLE)
    }

    /// The instruction sets that this CPU has, the widest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        let kinds = [
            #[cfg(target_arch = "x86_64")]
            (
                IsaKind::Avx512,
                is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq"),
            ),
            #[cfg(target_arch = "x86_64")]
            (IsaKind::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            (IsaKind::Neon, true),
            (IsaKind::Portable, true),
        ];
        kinds.into_iter().filter(|(_, is_present)| *is_present).map(|(kind, _)| Isa(kind))
    }

    /// The number of doubles in one register.
    pub fn lanes(self) -> usize {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            IsaKind::Avx512 => 8,
            #[cfg(target_arch = "x86_64")]
            IsaKind::Avx2 => 4,
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            IsaKind::Neon => 2,
            IsaKind::Portable => 1,
        }
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            IsaKind::Avx512 => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            IsaKind::Avx2 => "AVX2",
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            IsaKind::Neon => "NEON",
            IsaKind::Portable => "portable code",
        }
    }

    /// Lets the compiler vectorise plain loops with these instructions, if the closure is always inlined.
    #[inline]
    pub fn widely(self, loops: impl FnOnce()) {
        struct Plain<F>(F);

        impl<F: FnOnce()> Task for Plain<F> {
            #[inline(always)]
            fn run<R: Lanes>(self) {
                self.0();
            }
        }
        self.run(Plain(loops));
    }

    /// Runs a task whose speed matters less than the time to compile it for AVX-512 too.
    #[inline]
    pub fn run_minor(self, task: impl Task) {
        #[cfg(target_arch = "x86_64")]
        match self.0 {
            // SAFETY: `available` makes these kinds only after detecting their features, and AVX-512
            // implies AVX2 and FMA.
            IsaKind::Avx512 | IsaKind::Avx2 => unsafe { avx2::run(task) },
            IsaKind::Portable => task.run::<f64>(),
        }
        #[cfg(not(target_arch = "x86_64"))]
        self.run(task);
    }

    #[inline]
    pub fn run(self, task: impl Task) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` makes this kind only after detecting its features.
            IsaKind::Avx512 => unsafe { avx512::run(task) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `available` makes this kind only after detecting its features.
            IsaKind::Avx2 => unsafe { avx2::run(task) },
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            IsaKind::Neon => task.run::<super::neon::Neon>(),
            IsaKind::Portable => task.run::<f64>(),
        }
    }
}

/// Asks for a number's line of the cache, where the processor has an instruction for that.
#[inline(always)]
pub fn prefetch(_number: &f64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it reads nothing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_number).cast());
    }
}

/// Copies numbers to memory and leaves them in no cache, where the processor has an instruction for that.
pub fn copy_past_caches(from: &[f64], to: &mut [f64]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has these instructions, and any two numbers are a valid register. The stores are
    // aligned, both slices are cut to their length, and the fence comes before any other access.
    unsafe {
        use std::arch::x86_64::{__m128d, _mm_loadu_pd, _mm_sfence, _mm_stream_pd};
        assert_eq!(from.len(), to.len());
        let (head, middle, tail) = to.align_to_mut::<__m128d>();
        head.copy_from_slice(&from[..head.len()]);
        tail.copy_from_slice(&from[from.len() - tail.len()..]);
        for (slot, pair) in middle.iter_mut().zip(from[head.len()..].chunks_exact(2)) {
            _mm_stream_pd(std::ptr::from_mut(slot).cast(), _mm_loadu_pd(pair.as_ptr()));
        }
        _mm_sfence();
    }
    #[cfg(not(target_arch = "x86_64"))]
    to.copy_from_slice(from);
}
