//! One context, with its programs, typed buffers and launches. It knows nothing of models.

use super::api::{
    self, Context, DriverResult, Pinned, Queue, RawArgument, RawEvent, RawKernel, RawProgram,
    WorkItems,
};
use super::cache;
use super::discovery::Found;
use super::launch::{Buffer, Launch, Layout};
use crate::backend::DeviceInfo;
use crate::threads::lock;
use crate::{Error, ErrorKind, Precision};
use bytemuck::{cast_slice, cast_slice_mut};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

/// The size of a work group is fixed, since PoCL recompiles for each new size that it picks itself.
pub const WORK_GROUP: usize = 128;

/// This many ranges of points may be under way at once. That keeps both directions of the bus and the kernels busy.
pub const CHANNELS: usize = 4;

/// Results are set to this word before a launch. As a double or as two floats, it is a NaN that no
/// arithmetic makes.
pub const UNWRITTEN: u64 = u64::MAX;

/// Each program has its own slot, so that one can build while others run.
type Slot = Arc<OnceLock<Result<Arc<Built>, Error>>>;

pub struct Runner {
    pub info: &'static DeviceInfo,
    precision: Precision,
    cache: Option<PathBuf>,
    /// The programs, keyed by their options and by the address of their text, which is quicker to compare
    /// than the text.
    programs: Mutex<HashMap<(Range<usize>, String), Slot>>,
    /// The queues of all channels but the first. Each is made on first use.
    further_queues: [OnceLock<DriverResult<Queue>>; CHANNELS - 1],
    context: Context,
}

/// A queue. Its copies and kernels run in order, and overlap those of other channels.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    runner: &'a Runner,
    queue: &'a Queue,
}

pub struct ProgramSource {
    pub text: &'static str,
    /// Further kernels that follow the text. The options must tell which they are.
    pub appendix: &'static str,
    pub options: String,
}

impl ProgramSource {
    pub fn new(text: &'static str, options: String) -> Self {
        ProgramSource { text, appendix: "", options }
    }
}

pub struct Built {
    /// Each kernel, and the largest size of its work groups.
    kernels: Mutex<HashMap<&'static str, (RawKernel, usize)>>,
    program: RawProgram,
    pub uses: AtomicU64,
}

fn failure(info: &DeviceInfo, action: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Device, format!("{} failed to {action}: {cause}", info.name))
}

/// The size of group to use for a kernel whose groups may be this large.
pub fn usual_group(widest: usize) -> usize {
    1 << widest.clamp(1, WORK_GROUP).ilog2()
}

/// Whether a result still has the bits that [`Runner::mark_unwritten`] gave it.
pub fn is_unwritten(number: f64) -> bool {
    number.to_bits() == UNWRITTEN
}

/// Widens a result in single precision, and keeps the mark of one that was never written.
fn widen(number: f32) -> f64 {
    if number.to_bits() == u32::MAX { f64::from_bits(UNWRITTEN) } else { number.into() }
}

impl Runner {
    pub fn new(
        (id, info): Found,
        precision: Precision,
        cache: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let context = Context::new(*id).map_err(|cause| failure(info, "start", &cause))?;
        let further_queues = Default::default();
        Ok(Runner { info, precision, cache, programs: Mutex::default(), further_queues, context })
    }

    fn attempt<T>(&self, action: &str, outcome: DriverResult<T>) -> Result<T, Error> {
        outcome.map_err(|cause| failure(self.info, action, &cause))
    }

    fn is_narrowed<L: Layout>(&self) -> bool {
        L::FOLLOWS_PRECISION && self.precision == Precision::Single
    }

    /// The size of an element on the device.
    fn element_bytes<L: Layout>(&self) -> usize {
        if self.is_narrowed::<L>() { size_of::<f32>() } else { size_of::<L::Element>() }
    }

    /// The size of a buffer, rounded up to the whole words that a fill takes.
    fn bytes<L: Layout>(&self, length: usize) -> usize {
        length.saturating_mul(self.element_bytes::<L>()).saturating_add(7) / 8 * 8
    }

    /// The most numbers in one buffer.
    pub fn most_numbers(&self) -> usize {
        usize::try_from(self.info.largest_buffer / 8).unwrap_or(usize::MAX)
    }

    pub fn buffer<L: Layout>(&self, length: usize) -> Result<Buffer<L>, Error> {
        // OpenCL has no empty buffers.
        let bytes = self.bytes::<L>(length.max(1));
        log::trace!("allocating {bytes} bytes on {}", self.info.name);
        let memory = match self.info.largest_buffer {
            largest if bytes as u64 > largest => {
                Err(format!("its largest buffer is {largest} bytes"))
            }
            _ => self.context.allocate(bytes),
        };
        self.attempt(&format!("allocate {bytes} bytes"), memory).map(Buffer::new)
    }

    pub fn upload<L: Layout>(&self, source: &[L::Element]) -> Result<Buffer<L>, Error> {
        let buffer = self.buffer(source.len())?;
        self.write(&buffer, 0, source).map(|()| buffer)
    }

    pub fn write<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        start: usize,
        source: &[L::Element],
    ) -> Result<(), Error> {
        self.usual_channel().write(buffer, start, [source])
    }

    pub fn read<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        start: usize,
        target: &mut [L::Element],
    ) -> Result<(), Error> {
        self.usual_channel().read(buffer, start, [target])
    }

    fn usual_channel(&self) -> Channel<'_> {
        Channel { runner: self, queue: &self.context.queue }
    }

    /// One of the [`CHANNELS`]. The first is the one that the runner's own methods take.
    pub fn channel(&self, index: usize) -> Result<Channel<'_>, Error> {
        let Some(further) = index.checked_sub(1) else { return Ok(self.usual_channel()) };
        let queue = self.further_queues[further].get_or_init(|| self.context.further_queue());
        let queue = self.attempt("make a queue", queue.as_ref().map_err(String::clone))?;
        Ok(Channel { runner: self, queue })
    }

    /// Whether the device can reach these numbers directly.
    pub fn has_pinned(&self, numbers: &[f64]) -> bool {
        self.precision == Precision::Double && self.context.has_pinned(numbers)
    }

    pub fn fetch<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        range: Range<usize>,
    ) -> Result<Vec<L::Element>, Error> {
        self.usual_channel().fetch(buffer, range)
    }

    pub fn mark_unwritten<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        length: usize,
    ) -> Result<(), Error> {
        let mut pending = self.pending();
        pending.mark_unwritten(buffer, length).and_then(|()| pending.wait())
    }

    /// Host memory that the device reaches quickly, if the driver grants it.
    pub fn pinned(&self, numbers: usize) -> Option<Pinned> {
        self.context.pin(numbers).ok()
    }

    pub fn pending(&self) -> Pending<'_> {
        self.usual_channel().pending()
    }

    /// Builds a program on first use. A failure is remembered too.
    pub fn program(&self, source: &ProgramSource) -> Result<Arc<Built>, Error> {
        let start = source.text.as_ptr().addr();
        let key = (start..start + source.text.len(), source.options.clone());
        let slot = lock(&self.programs).entry(key).or_default().clone();
        let built = |program| {
            Arc::new(Built { kernels: Mutex::default(), program, uses: AtomicU64::new(0) })
        };
        slot.get_or_init(|| self.build(source).map(built)).clone()
    }

    fn build(&self, source: &ProgramSource) -> Result<RawProgram, Error> {
        let text = &[source.text, source.appendix].concat();
        let options = &source.options;
        let DeviceInfo { name, platform, driver, versions, .. } = self.info;
        let key = format!("{name}\n{platform}\n{driver}\n{versions}\n{options}\n{text}");
        if let Some(binary) = self.cache.as_ref().and_then(|folder| cache::load(folder, &key))
            // SAFETY: the cache checked that it is whole, and that this driver made it.
            && let Ok(program) = unsafe { self.context.load(&binary, options) }
        {
            log::debug!("loaded a program for {name} from the cache ({options})");
            return Ok(program);
        }
        log::debug!("building a program for {name} ({options})");
        let program = self.attempt("build a program", self.context.build(text, options))?;
        if let Some(folder) = &self.cache
            && let Some(Err(cause)) =
                api::binary(&program).map(|binary| cache::store(folder, &key, &binary))
        {
            log::info!("could not cache a program in {}: {cause}", folder.display());
        }
        Ok(program)
    }

    /// The most work items that a group of this kernel may have.
    pub fn widest_group(&self, built: &Built, name: &'static str) -> Result<usize, Error> {
        self.with_kernel(built, name, |_, widest| Ok(widest))
    }

    /// Runs a task with a kernel under a lock, because a kernel's arguments are shared state until it is
    /// enqueued.
    fn with_kernel<T>(
        &self,
        built: &Built,
        name: &'static str,
        task: impl FnOnce(&RawKernel, usize) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut kernels = lock(&built.kernels);
        let (kernel, widest) = match kernels.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown
                .insert(self.attempt("find a kernel", self.context.kernel(&built.program, name))?),
        };
        task(kernel, *widest)
    }

    /// Runs a kernel to its end on these work items, which start at a multiple of [`WORK_GROUP`].
    ///
    /// # Safety
    ///
    /// The buffers must be large enough for all that the kernel reads and writes, also in the further
    /// work items that fill the last group.
    pub unsafe fn launch<'a>(
        &self,
        built: &Built,
        arguments: impl Launch<'a>,
        items: Range<usize>,
    ) -> Result<(), Error> {
        let mut pending = self.pending();
        // SAFETY: the caller vouches for the buffers.
        unsafe { pending.launch(built, arguments, items)? };
        pending.wait()
    }
}

impl<'a> Channel<'a> {
    pub fn pending(self) -> Pending<'a> {
        Pending { runner: self.runner, queue: self.queue, commands: Vec::new() }
    }

    pub fn fetch<L: Layout>(
        self,
        buffer: &Buffer<L>,
        range: Range<usize>,
    ) -> Result<Vec<L::Element>, Error> {
        let mut elements = vec![L::Element::default(); range.len()];
        self.read(buffer, range.start, [&mut *elements]).map(|()| elements)
    }

    /// Copies the sources, end to end, to the elements from `start` on.
    pub fn write<'s, L: Layout<Element: 's>>(
        self,
        buffer: &Buffer<L>,
        start: usize,
        sources: impl IntoIterator<Item = &'s [L::Element]>,
    ) -> Result<(), Error> {
        let Channel { runner, queue } = self;
        let sources: Vec<_> = sources.into_iter().filter(|source| !source.is_empty()).collect();
        let offset = start * runner.element_bytes::<L>();
        let outcome = if runner.is_narrowed::<L>() && !sources.is_empty() {
            let doubles = sources.into_iter().flat_map(cast_slice::<_, f64>);
            let floats: Vec<f32> = doubles.map(|&number| number as f32).collect();
            queue.write(buffer.raw(), offset, vec![cast_slice(&floats)])
        } else {
            queue.write(buffer.raw(), offset, sources.into_iter().map(cast_slice).collect())
        };
        runner.attempt("receive data", outcome)
    }

    /// Fills the targets in turn, from the element `start` on.
    pub fn read<'t, L: Layout<Element: 't>>(
        self,
        buffer: &Buffer<L>,
        start: usize,
        targets: impl IntoIterator<Item = &'t mut [L::Element]>,
    ) -> Result<(), Error> {
        let Channel { runner, queue } = self;
        let targets: Vec<_> = targets.into_iter().filter(|target| !target.is_empty()).collect();
        let offset = start * runner.element_bytes::<L>();
        let outcome = if runner.is_narrowed::<L>() && !targets.is_empty() {
            let mut floats = vec![0.0; targets.iter().map(|target| target.len()).sum()];
            let outcome = queue.read(buffer.raw(), offset, vec![cast_slice_mut(&mut floats)]);
            let doubles = targets.into_iter().flat_map(cast_slice_mut::<_, f64>);
            doubles.zip(floats).for_each(|(slot, number)| *slot = widen(number));
            outcome
        } else {
            queue.read(buffer.raw(), offset, targets.into_iter().map(cast_slice_mut).collect())
        };
        runner.attempt("return results", outcome)
    }
}

/// Commands that run in order while the host goes on. One may yet fail, so they must be waited for.
pub struct Pending<'a> {
    runner: &'a Runner,
    queue: &'a Queue,
    commands: Vec<(&'static str, RawEvent)>,
}

impl Pending<'_> {
    fn add(&mut self, action: &'static str, started: DriverResult<RawEvent>) -> Result<(), Error> {
        self.commands.push((action, self.runner.attempt(action, started)?));
        Ok(())
    }

    pub fn mark_unwritten<L: Layout>(
        &mut self,
        buffer: &Buffer<L>,
        length: usize,
    ) -> Result<(), Error> {
        self.fill(buffer, UNWRITTEN, length)
    }

    /// Repeats a word over at least this many elements.
    pub fn fill<L: Layout>(
        &mut self,
        buffer: &Buffer<L>,
        word: u64,
        length: usize,
    ) -> Result<(), Error> {
        let bytes = self.runner.bytes::<L>(length.max(1));
        self.add("fill a buffer", self.queue.fill(buffer.raw(), word, bytes))
    }

    /// Starts a kernel as [`Runner::launch`] does, but does not wait for it.
    ///
    /// # Safety
    ///
    /// The buffers must be as large as [`Runner::launch`] requires.
    pub unsafe fn launch<'a, A: Launch<'a>>(
        &mut self,
        built: &Built,
        arguments: A,
        items: Range<usize>,
    ) -> Result<(), Error> {
        // SAFETY: the struct and the kernel are generated from one description, and the caller vouches for
        // the buffers.
        unsafe { self.launch_named(built, A::KERNEL, &arguments.arguments(), items, None) }
    }

    /// Starts the kernel of this name without waiting. `group` is the size of its work groups, if it needs
    /// a certain one.
    ///
    /// # Safety
    ///
    /// The arguments must be those that the kernel declares, with buffers as large as [`Runner::launch`]
    /// requires.
    pub unsafe fn launch_named(
        &mut self,
        built: &Built,
        name: &'static str,
        arguments: &[RawArgument],
        items: Range<usize>,
        group: Option<usize>,
    ) -> Result<(), Error> {
        let runner = self.runner;
        if items.is_empty() {
            return Ok(());
        }
        runner.with_kernel(built, name, |kernel, widest| {
            let group = group.unwrap_or(usual_group(widest));
            let count = items.len().next_multiple_of(group);
            let items = WorkItems { first: items.start, count, group };
            // SAFETY: the caller vouches for the arguments.
            self.add("run a kernel", unsafe { self.queue.start(kernel, arguments, items) })
        })
    }

    pub fn wait(&mut self) -> Result<(), Error> {
        self.commands
            .drain(..)
            .try_for_each(|(action, event)| self.runner.attempt(action, api::wait(&event)))
    }
}

impl Drop for Pending<'_> {
    /// Waits for the commands, so that a call that ends early leaves nothing running.
    fn drop(&mut self) {
        self.wait().ok();
    }
}
