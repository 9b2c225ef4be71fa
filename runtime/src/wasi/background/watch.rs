//! Has a task woken when one of some descriptors becomes ready.

use super::runtime;
use crate::wasi::sys::{self, Fd};
use rustix::event::PollFlags;
use std::io;
use std::task::{Context, Poll};

/// Good for one wait, after which the caller must look for itself what is ready.
pub(in crate::wasi) struct Watch(sys::Watch);

impl Watch {
    pub fn new(fds: &[(Fd<'_>, PollFlags)]) -> io::Result<Self> {
        let handle = runtime::handle()?;
        let _entered = handle.enter();
        sys::Watch::new(fds).map(Self)
    }

    pub fn poll(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll(context)
    }
}
