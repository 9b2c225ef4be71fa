//! Takes a thread's samples from the handler of `SIGPROF`.

use super::{Action, Handler, SignalSet, SignalStack, Timer};
use crate::sys::Recording;
use crate::sys::sampling::Probe;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

/// Samples the thread that started it, and cannot leave that thread.
pub(crate) struct SampleTimer {
    // The fields are dropped in this order, so the signals stop before their stack goes.
    _timer: Timer,
    _unblocked: Unblocked,
    _stack: Option<SignalStack>,
}

/// Lets the thread receive the timer's signal, and blocks it again on drop if it had been blocked.
struct Unblocked {
    was_blocked: bool,
}

impl Unblocked {
    fn new() -> Self {
        Self { was_blocked: SignalSet::of(&[libc::SIGPROF]).unblock().contains(libc::SIGPROF) }
    }
}

impl Drop for Unblocked {
    fn drop(&mut self) {
        if self.was_blocked {
            SignalSet::of(&[libc::SIGPROF]).block();
        }
    }
}

impl SampleTimer {
    pub fn start(recording: &Arc<Recording>, thread_name: &str) -> io::Result<Self> {
        if !Action::present(libc::SIGPROF).is_free_for(Handler::Sample) {
            return Err(io::Error::other("the process has another handler for SIGPROF"));
        }
        // The handler stays, because a signal may still be on its way when its timer is gone.
        Action::new(libc::SIGPROF, Handler::Sample, libc::SA_RESTART).install();
        let stack = SignalStack::ensure()?;
        let timer = Timer::start(|| Rc::new(Probe::new(recording, thread_name)))?;
        Ok(Self { _timer: timer, _unblocked: Unblocked::new(), _stack: stack })
    }
}
