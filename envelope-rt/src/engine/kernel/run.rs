//! One launch of a user's kernel.

use super::arguments::{Arguments, TwinArguments};
use super::program::Program;
use crate::backend::arrays::KernelSource;
use crate::engine::Placement;
use crate::engine::arrays::require_same_device;
use crate::{Backend, Engine, Error, ErrorKind};
use std::fmt;

/// Some drivers mishandle launches of more than 2^31 work items.
const MOST_ITEMS: usize = 1 << 30;

impl Program {
    /// A launch of the kernel with this name, on at least this many work items.
    pub fn kernel(&self, name: &str, items: usize) -> Kernel {
        Kernel { program: *self, name: name.to_owned(), items, group: None }
    }
}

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

    /// Runs the kernel to its end on the engine's first device. The work items lie in one dimension, and
    /// their number is rounded up to whole groups. With 0 of them, neither the kernel nor its twin runs.
    ///
    /// `twin` does the same work on the CPU, with slices for the arrays. It runs if the engine has no device,
    /// or if the device cannot build or fit the kernel and the engine may fall back.
    ///
    /// ```
    /// use envelope_rt::nmath::pgamma;
    /// use envelope_rt::{Engine, program};
    ///
    /// let engine = Engine::auto();
    /// let x = engine.array(&[1.0, 800.0])?;
    /// let mut tails = engine.zeros::<f64>(2)?;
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
    /// Every back end returns an error if there is no such kernel, the arguments do not match its
    /// parameters or belong to another engine, the group is empty, or there are over 2^30 work items. The
    /// error is [`ErrorKind::Device`] if the device fails during the launch, which may leave the arrays
    /// half written, or if it cannot build the kernel and the engine may not fall back.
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
        twin: impl FnOnce(TwinArguments<'_, A>),
    ) -> Result<KernelRun, Error> {
        let described = arguments.describe();
        let name = self.program.check(&self.name, &described)?;
        self.check_sizes()?;
        let (home, reason) = engine.home();
        for device in described.iter().filter_map(|argument| argument.device) {
            require_same_device("arguments", device, &home)?;
        }
        let Kernel { program, group, .. } = *self;
        let source = KernelSource { text: program.text(), shards: program.shards(), name, group };
        let mut placement = Placement::on(engine, vec![home], reason);
        // Only the build is retried, since a launch that fails may leave the arrays half written.
        let built = placement
            .retry(|placement| Ok(placement.devices()[0].clone().arrays()?.build(source)?))?;
        let device = built.is_some().then(|| (placement.devices()[0].backend(), placement.name()));
        if let Some(built) = built {
            let values: Vec<_> = described.iter().map(|argument| argument.value).collect();
            // SAFETY: the arguments match the parameters, and the caller vouches for the bounds.
            unsafe { built.run(&values, self.items)? };
        } else if self.items > 0 {
            arguments.lend(twin)?;
        }
        Ok(KernelRun { name, device, reason: placement.reason().to_owned() })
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
    /// The back end and the name of the device, unless the twin ran.
    device: Option<(Backend, String)>,
    reason: String,
}

impl KernelRun {
    /// [`Backend::Cpu`] if the twin ran.
    pub fn backend(&self) -> Backend {
        self.device.as_ref().map_or(Backend::Cpu, |(backend, _)| *backend)
    }

    /// Why it ran there, with the whole log if the build failed.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl fmt::Display for KernelRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        let reason = self.reason.lines().next().unwrap_or_default();
        match &self.device {
            Some((backend, device)) => {
                write!(f, "{name} ran on {} ({device}), because {reason}", backend.name())
            }
            None => write!(f, "{name} ran as its twin on the CPU, because {reason}"),
        }
    }
}
