//! Runs an author's own kernels, or their twins on the CPU.

mod arguments;
mod program;

pub use arguments::Arguments;
pub use program::{Program, program};

use crate::arrays::require_same_place;
use crate::opencl::by_hand::{MOST_ITEMS, Ready};
use crate::{Backend, Engine, Error, ErrorKind};
use arguments::View;
use std::fmt;

/// One launch of a kernel, from [`Program::kernel`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Kernel {
    program: Program,
    name: String,
    items: usize,
    group: Option<usize>,
}

impl Kernel {
    /// Sets the size of each work group. By default it is 128, or less if the device needs that.
    /// A kernel that has `reqd_work_group_size` needs this call.
    pub fn group(self, items: usize) -> Self {
        Kernel { group: Some(items), ..self }
    }

    /// Runs the kernel to its end on the engine's first device. The work items lie in one dimension, and their
    /// number is rounded up to whole groups. With 0 of them, neither the kernel nor its twin runs.
    ///
    /// `twin` does the same work on the CPU, with slices for the arrays. It runs if the engine has no device,
    /// or if the device cannot build or fit the kernel and the engine may fall back.
    ///
    /// ```
    /// use envelope_rt::nmath::pgamma;
    /// use envelope_rt::{Engine, program};
    ///
    /// let engine = Engine::auto();
    /// let (x, mut tails) = (engine.array(&[1.0, 800.0])?, engine.zeros::<f64>(2)?);
    /// let kernel = program!("examples/kernels/gamma_tails.cl").kernel("log_upper_tails", 2);
    /// // SAFETY: the kernel touches the first `count` entries of each array.
    /// unsafe {
    ///     kernel.run(&engine, (&x, 2_u64, 1.0, &mut tails), |(x, _, shape, tails)| {
    ///         tails.iter_mut().zip(x).for_each(|(tail, &x)| *tail = pgamma(x, shape, 1.0, false, true));
    ///     })?
    /// };
    /// assert!((tails.to_vec()?[1] + 800.0).abs() < 1e-10);
    /// # Ok::<(), envelope_rt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// On every back end: if there is no such kernel, the arguments do not match its parameters or belong to
    /// another engine, the group is empty, or there are over 2^30 work items. [`ErrorKind::Device`] if the
    /// device fails during the launch, which may leave the arrays half written, or if it cannot build the
    /// kernel and the engine may not fall back.
    ///
    /// # Safety
    ///
    /// OpenCL checks no bounds, and a driver may keep arrays in this process's memory. Every work item,
    /// those that fill the last group included, must stay within the arrays and write only to `&mut` ones,
    /// without data races. The arguments must match whatever macros, `typedef`s, attributes or `#if`s
    /// make of the parameters, since the check cannot see through those.
    pub unsafe fn run<A: Arguments>(
        &self,
        engine: &Engine,
        mut arguments: A,
        twin: impl FnOnce(View<'_, A>),
    ) -> Result<KernelRun, Error> {
        let (described, home) = (arguments.describe(), engine.home());
        let name = self.program.check(&self.name, &described)?;
        self.check_sizes()?;
        for place in described.iter().filter_map(|argument| argument.place) {
            require_same_place("arguments", place, home.as_ref().ok().copied())?;
        }
        let source = (self.program.text(), self.program.shards());
        let reason = match home.map(|device| (device, Ready::new(device, source, name, self.group)))
        {
            Ok((device, Ok(ready))) => {
                let on_device: Vec<_> =
                    described.iter().filter_map(|argument| argument.on_device).collect();
                // SAFETY: the arguments match the parameters, and the caller vouches for the bounds.
                unsafe { ready.run(&on_device, self.items)? };
                return Ok(KernelRun {
                    name,
                    device: Some(device.info().name()),
                    reason: engine.reason.clone(),
                });
            }
            Ok((_, Err(failure))) if !engine.falls_back => return Err(failure),
            Ok((_, Err(failure))) => {
                log::warn!("running the twin of `{name}` on the CPU, because {failure}");
                failure.to_string()
            }
            Err(reason) => reason,
        };
        if self.items > 0 {
            arguments.lend(twin)?;
        }
        Ok(KernelRun { name, device: None, reason })
    }

    fn check_sizes(&self) -> Result<(), Error> {
        if self.group == Some(0) {
            return Err(Error::invalid("group", "is 0, but a group needs a work item"));
        }
        if self.items > MOST_ITEMS {
            let message = format!(
                "`items` is {}, but a launch has at most 2^30: give each more to do",
                self.items
            );
            return Err(Error::new(ErrorKind::TooLarge, message).about("items", None));
        }
        Ok(())
    }
}

/// Where a [`Kernel`] ran and why. Its `Display` is one line for people.
#[derive(Clone, Debug)]
pub struct KernelRun {
    name: &'static str,
    device: Option<&'static str>,
    reason: String,
}

impl KernelRun {
    /// [`Backend::Cpu`] if the twin ran.
    pub fn backend(&self) -> Backend {
        self.device.map_or(Backend::Cpu, |_| Backend::OpenCl)
    }

    /// Why it ran there, with the whole log if the build failed.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for KernelRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, reason) = (self.name, self.reason.lines().next().unwrap_or_default());
        match self.device {
            Some(device) => write!(f, "{name} ran on OpenCL ({device}), because {reason}"),
            None => write!(f, "{name} ran as its twin on the CPU, because {reason}"),
        }
    }
}
