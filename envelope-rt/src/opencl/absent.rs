//! Stands in for `api.rs` without the feature `opencl`. There is no device, so none of these can exist.

#![allow(dead_code, reason = "the signatures mirror the real ones")]

use super::discovery::{Absence, Platform};

pub type Outcome<T> = Result<T, String>;

#[derive(Clone, Copy)]
enum Never {}

#[derive(Clone, Copy)]
pub struct DeviceId(Never);
pub struct Context(Never);
pub struct Event(Never);
pub struct Memory(Never);
pub struct Program(Never);
pub struct Kernel(Never);
pub struct Pinned(Never);

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Memory(&'a Memory),
    Count(u64),
    Number(f64),
    /// The first so many of these.
    Bytes([u8; 8], usize),
}

pub fn platforms() -> Result<Vec<Platform>, Absence> {
    Err(Absence::Feature)
}

impl Context {
    pub fn new(device: DeviceId) -> Outcome<Self> {
        match device.0 {}
    }

    pub fn allocate(&self, _: usize) -> Outcome<Memory> {
        match self.0 {}
    }

    pub fn write<T>(&self, _: &Memory, _: usize, _: &[T]) -> Outcome<()> {
        match self.0 {}
    }

    pub unsafe fn read<T>(&self, _: &Memory, _: usize, _: &mut [T]) -> Outcome<()> {
        match self.0 {}
    }

    pub fn fill(&self, _: &Memory, _: u64, _: usize) -> Outcome<Event> {
        match self.0 {}
    }

    pub fn pin(&self, _: usize) -> Outcome<Pinned> {
        match self.0 {}
    }

    pub fn build(&self, _: &str, _: &str) -> Outcome<Program> {
        match self.0 {}
    }

    pub unsafe fn load(&self, _: &[u8], _: &str) -> Outcome<Program> {
        match self.0 {}
    }

    pub fn kernel(&self, _: &Program, _: &str) -> Outcome<(Kernel, usize)> {
        match self.0 {}
    }

    pub unsafe fn start(&self, _: &mut Kernel, _: &[Argument], _: [usize; 3]) -> Outcome<Event> {
        match self.0 {}
    }
}

impl Pinned {
    pub fn numbers(&self) -> &[f64] {
        match self.0 {}
    }

    pub fn numbers_mut(&mut self) -> &mut [f64] {
        match self.0 {}
    }
}

impl Event {
    pub fn wait(self) -> Outcome<()> {
        match self.0 {}
    }
}

impl Program {
    pub fn binary(&self) -> Option<Vec<u8>> {
        match self.0 {}
    }
}
