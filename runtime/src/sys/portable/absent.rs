//! What the layers above name but this back end lacks. A type without values stands for each thing that never exists
//! here, so the code that would use one is checked by the compiler and then dropped.

use super::FloatMode;
use crate::sys::{Direct, Flag, FrameLink, Landing, Link, Preserved, Recording};
use std::convert::Infallible;
use std::io;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

/// Defines methods that cannot be called, since their type has no values.
macro_rules! never {
    ($type:ty { $($(#[$attribute:meta])* fn $name:ident($($parameter:ty),*) -> $result:ty;)* }) => {
        impl $type {
            $($(#[$attribute])* pub fn $name(&self, $(_: $parameter),*) -> $result {
                match self.0 {}
            })*
        }
    };
}

#[derive(Clone)]
pub(crate) struct CodeSpace(Infallible);

impl CodeSpace {
    pub fn new(_: &[usize], _: usize) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this build runs no machine code"))
    }
}

never!(CodeSpace {
    fn stub(usize) -> usize;
    fn add(usize, &[Link]) -> io::Result<CodeBlock>;
    fn add_thunk(i32, i32, usize) -> io::Result<CodeBlock>;
    fn finish_redirects() -> io::Result<()>;
});

pub(crate) struct CodeBlock(Infallible);

impl CodeBlock {
    pub fn start_of(_: usize) -> Option<usize> {
        None
    }
}

never!(CodeBlock {
    fn start() -> usize;
    fn write(usize, &[u8], &[Link]) -> io::Result<()>;
    fn expect_hot() -> ();
    fn read(impl Iterator<Item = u32>) -> Vec<u8>;
    fn redirect(u32, usize) -> io::Result<()>;
    fn redirect_thunk(usize) -> io::Result<()>;
});

pub(crate) fn is_generated_code(_: usize) -> bool {
    false
}

pub(crate) fn can_patch_while_running(_: usize) -> bool {
    false
}

pub(crate) fn is_under_valgrind() -> bool {
    false
}

pub(crate) fn show_code_to_perf() {}

// Only machine code would call these.
pub(crate) fn c_library() -> [usize; 2] {
    [0; 2]
}

pub(crate) fn preserving_stub<H: Preserved>() -> usize {
    0
}

pub(crate) fn direct_stub<H: Direct>() -> Option<usize> {
    None
}

/// # Safety
/// Only the handler of a direct stub may call this, and there is none.
pub(crate) unsafe fn unwind(_: *const Landing) -> ! {
    unreachable!("there is no direct stub")
}

pub(crate) struct Interrupted<'a>(Infallible, PhantomData<&'a ()>);

never!(Interrupted<'_> {
    fn pc() -> usize;
    fn stack_pointer() -> usize;
    fn frame_pointer() -> *const FrameLink;
    fn registers() -> std::iter::Empty<usize>;
    fn return_address(impl Fn(usize) -> Option<usize>) -> Option<usize>;
    fn is_frameless(impl Fn(usize) -> Option<usize>) -> bool;
    fn may_be_linking(usize) -> bool;
    fn is_float_exception() -> bool;
});

impl Interrupted<'_> {
    pub fn make_floats_standard(&mut self) -> Option<FloatMode> {
        match self.0 {}
    }

    /// # Safety
    /// It has no conditions here.
    pub unsafe fn redirect(&mut self, _: Landing) {
        match self.0 {}
    }
}

pub(crate) enum SignalStack {}

/// # Safety
/// It has no conditions here, where nothing faults.
pub(crate) unsafe fn catch_faults(_: unsafe fn(Interrupted<'_>, usize) -> bool) -> io::Result<Option<SignalStack>> {
    Ok(None)
}

/// Nothing can wake a blocked thread.
pub(crate) fn with_wakeup<T>(_: Arc<dyn Flag>, call: impl FnOnce() -> T) -> io::Result<T> {
    Ok(call())
}

/// Takes no samples.
pub(crate) struct SampleTimer(PhantomData<*const ()>);

impl SampleTimer {
    pub fn start(_: &Arc<Recording>, _: &str) -> io::Result<Self> {
        Ok(Self(PhantomData))
    }
}

pub(in crate::sys) fn shortest_tick() -> Duration {
    Duration::ZERO
}

#[derive(Clone, Copy)]
pub(in crate::sys) struct ThreadClock;

impl ThreadClock {
    pub fn current() -> Self {
        Self
    }

    pub fn read(self) -> Duration {
        Duration::ZERO
    }
}
