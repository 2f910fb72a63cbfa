//! One context, with its programs, typed buffers and launches. It knows nothing of models.

pub use super::api::Argument;
use super::api::{Context, Event, Kernel, Memory, Outcome, Pinned, Program};
use super::cache;
use super::discovery::{DeviceInfo, Found};
use crate::layout::{Layout, Narrowing, Plain};
use crate::{Error, ErrorKind, Precision, lock};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, OnceLock};

/// Fixed, since PoCL recompiles for each new size that it picks itself.
pub const WORK_GROUP: usize = 128;

/// A slot of its own lets one program build while others run.
type Slot = Arc<OnceLock<Result<Arc<Built>, Error>>>;

pub struct Runner {
    pub info: &'static DeviceInfo,
    precision: Precision,
    cache: Option<PathBuf>,
    /// By the address of their text, which is quicker to compare than the text, and their options.
    programs: Mutex<HashMap<(Range<usize>, String), Slot>>,
    context: Context,
}

pub struct ProgramSource {
    pub text: &'static str,
    pub options: String,
}

pub struct Built {
    /// Each kernel, and the largest size of its work groups.
    kernels: Mutex<HashMap<&'static str, (Kernel, usize)>>,
    program: Program,
    pub uses: AtomicU64,
}

/// Device memory in the layout `L`.
pub struct Buffer<L: Layout>(Memory, PhantomData<L>);

impl<L: Layout> Buffer<L> {
    pub fn argument(&self) -> Argument<'_> {
        Argument::Memory(&self.0)
    }
}

impl<T: Copy + Default> Buffer<Plain<T>> {
    pub fn cast<U: Copy + Default>(self) -> Buffer<Plain<U>> {
        Buffer(self.0, PhantomData)
    }
}

fn failure(info: &DeviceInfo, action: &str, cause: &str) -> Error {
    Error::new(ErrorKind::Device, format!("{} failed to {action}: {cause}", info.name))
}

/// For a kernel whose groups may be this large.
pub fn usual_group(widest: usize) -> usize {
    1 << widest.clamp(1, WORK_GROUP).ilog2()
}

/// Whether a result still has the bits that [`Runner::mark_unwritten`] gave it.
pub fn is_unwritten(number: f64) -> bool {
    number.to_bits() == u64::MAX
}

impl Runner {
    pub fn new(
        (id, info): Found,
        precision: Precision,
        cache: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let context = Context::new(*id).map_err(|cause| failure(info, "start", &cause))?;
        Ok(Runner { info, precision, cache, programs: Mutex::default(), context })
    }

    fn attempt<T>(&self, action: &str, outcome: Outcome<T>) -> Result<T, Error> {
        outcome.map_err(|cause| failure(self.info, action, &cause))
    }

    fn narrowing<L: Layout>(&self) -> Option<Narrowing<L::Element>> {
        L::NARROWING.filter(|_| self.precision == Precision::Single)
    }

    /// In whole words of eight bytes, which is what a fill takes.
    fn bytes<L: Layout>(&self, length: usize) -> usize {
        let each = self.narrowing::<L>().map_or(size_of::<L::Element>(), |_| size_of::<f32>());
        length.saturating_mul(each).saturating_add(7) / 8 * 8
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
        Ok(Buffer(self.attempt(&format!("allocate {bytes} bytes"), memory)?, PhantomData))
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
        if source.is_empty() {
            return Ok(());
        }
        let outcome = match self.narrowing::<L>() {
            None => self.context.write(&buffer.0, start * size_of::<L::Element>(), source),
            Some(Narrowing { narrow, .. }) => {
                let narrowed: Vec<f32> = source.iter().copied().map(narrow).collect();
                self.context.write(&buffer.0, start * size_of::<f32>(), &narrowed)
            }
        };
        self.attempt("receive data", outcome)
    }

    pub fn read<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        start: usize,
        target: &mut [L::Element],
    ) -> Result<(), Error> {
        if target.is_empty() {
            return Ok(());
        }
        if let Some(Narrowing { widen, .. }) = self.narrowing::<L>() {
            let mut narrow = vec![0.0; target.len()];
            // SAFETY: every bit pattern is an `f32`.
            let outcome =
                unsafe { self.context.read(&buffer.0, start * size_of::<f32>(), &mut narrow) };
            target.iter_mut().zip(narrow).for_each(|(slot, number)| *slot = widen(number));
            return self.attempt("return results", outcome);
        }
        // SAFETY: the elements of every layout are plain numbers.
        self.attempt("return results", unsafe {
            self.context.read(&buffer.0, start * size_of::<L::Element>(), target)
        })
    }

    pub fn fetch<L: Layout>(
        &self,
        buffer: &Buffer<L>,
        range: Range<usize>,
    ) -> Result<Vec<L::Element>, Error> {
        let mut elements = vec![L::Element::default(); range.len()];
        self.read(buffer, range.start, &mut elements).map(|()| elements)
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
        Pending { runner: self, commands: Vec::new() }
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

    fn build(&self, ProgramSource { text, options }: &ProgramSource) -> Result<Program, Error> {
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
                program.binary().map(|binary| cache::store(folder, &key, &binary))
        {
            log::info!("could not cache a program in {}: {cause}", folder.display());
        }
        Ok(program)
    }

    /// The most work items that a group of this kernel may have.
    pub fn widest_group(&self, built: &Built, name: &'static str) -> Result<usize, Error> {
        self.with_kernel(built, name, |_, widest| Ok(widest))
    }

    /// A kernel's arguments are shared state until it is enqueued, so it is lent under a lock.
    fn with_kernel<T>(
        &self,
        built: &Built,
        name: &'static str,
        task: impl FnOnce(&mut Kernel, usize) -> Result<T, Error>,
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
    /// The arguments must be those that the kernel declares, with buffers that are large enough for all
    /// it reads and writes, also in the further work items that fill the last group.
    pub unsafe fn launch(
        &self,
        built: &Built,
        name: &'static str,
        arguments: &[&[Argument]],
        items: Range<usize>,
    ) -> Result<(), Error> {
        let mut pending = self.pending();
        // SAFETY: the caller vouches for the arguments.
        unsafe { pending.launch(built, name, arguments, items, None)? };
        pending.wait()
    }
}

/// Commands that run in order while the host goes on. One may yet fail, so they must be waited for.
pub struct Pending<'a> {
    runner: &'a Runner,
    commands: Vec<(&'static str, Event)>,
}

impl Pending<'_> {
    fn add(&mut self, action: &'static str, started: Outcome<Event>) -> Result<(), Error> {
        self.commands.push((action, self.runner.attempt(action, started)?));
        Ok(())
    }

    pub fn mark_unwritten<L: Layout>(
        &mut self,
        buffer: &Buffer<L>,
        length: usize,
    ) -> Result<(), Error> {
        self.fill(buffer, u64::MAX, length)
    }

    /// Repeats a word over at least this many elements.
    pub fn fill<L: Layout>(
        &mut self,
        buffer: &Buffer<L>,
        word: u64,
        length: usize,
    ) -> Result<(), Error> {
        let words = self.runner.bytes::<L>(length.max(1)) / 8;
        self.add("fill a buffer", self.runner.context.fill(&buffer.0, word, words))
    }

    /// As [`Runner::launch`], for a kernel that may need a certain size of work group.
    ///
    /// # Safety
    ///
    /// As there.
    pub unsafe fn launch(
        &mut self,
        built: &Built,
        name: &'static str,
        arguments: &[&[Argument]],
        items: Range<usize>,
        group: Option<usize>,
    ) -> Result<(), Error> {
        let runner = self.runner;
        if items.is_empty() {
            return Ok(());
        }
        runner.with_kernel(built, name, |kernel, widest| {
            let group = group.unwrap_or(usual_group(widest));
            let sizes = [items.start, items.len().next_multiple_of(group), group];
            // SAFETY: the caller vouches for the arguments.
            self.add("run a kernel", unsafe {
                runner.context.start(kernel, &arguments.concat(), sizes)
            })
        })
    }

    pub fn wait(&mut self) -> Result<(), Error> {
        self.commands
            .drain(..)
            .try_for_each(|(action, event)| self.runner.attempt(action, event.wait()))
    }
}

impl Drop for Pending<'_> {
    /// A call that ends early leaves nothing running.
    fn drop(&mut self) {
        self.wait().ok();
    }
}
