//! How a host function that blocks or works for long obeys its store's timeout and epoch deadline.

use super::store::vm_of;
use crate::error::Context as _;
use crate::{Caller, Result, StoreContextMut, sys, vm};
use std::sync::Arc;
use std::task::Poll;

/// A store's timeout and epoch deadline, for use while the store itself is borrowed.
///
/// ```
/// use std::io::Read;
/// use wager::{Caller, Result, Trap};
///
/// fn read_byte(caller: Caller<'_, std::fs::File>) -> Result<i32> {
///     let mut byte = [0];
///     let count = match caller.interruption() {
///         Some(interruption) => interruption.wake_from(|| caller.data().read(&mut byte))?,
///         None => caller.data().read(&mut byte),
///     };
///     if caller.is_interrupted() {
///         return Err(Trap::Interrupt.into());
///     }
///     Ok(if count? == 0 { -1 } else { byte[0].into() })
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Interruption(Arc<vm::Signal>);

impl Interruption {
    /// One that belongs to no store, and occurs only when it is [triggered](Self::trigger).
    pub fn new() -> Self {
        Self(vm::Signal::detached())
    }

    #[cfg(feature = "component-model")]
    pub(crate) fn of(store: &vm::Store) -> Self {
        Self(store.deadlines.signal.clone())
    }

    /// Makes it occur now, from any thread. A store's guest ends as at a timeout, and so does every later call.
    pub fn trigger(&self) {
        self.0.raise();
    }

    /// Waits until it [has occurred](Self::has_occurred). An async host function can race its work against this.
    pub async fn occurred(&self) {
        struct Registration<'a>(&'a vm::Signal);

        impl Registration<'_> {
            fn key(&self) -> usize {
                std::ptr::from_ref(self).addr()
            }
        }

        impl Drop for Registration<'_> {
            fn drop(&mut self) {
                self.0.set_waker(self.key(), None);
            }
        }

        let registration = Registration(&self.0);
        std::future::poll_fn(|context| {
            self.0.set_waker(registration.key(), Some(context.waker().clone()));
            if self.has_occurred() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await
    }

    /// Whether the timeout or the epoch deadline has passed.
    pub fn has_occurred(&self) -> bool {
        self.0.is_raised()
    }

    /// Runs `call`, and wakes it if the store is interrupted: a system call in which it blocks then fails with `EINTR`
    /// or gives a short count. So `call` must not retry, as `write_all` and its like do.
    ///
    /// The first use starts a thread and installs a handler for `SIGURG`, or for a real-time signal if the process
    /// already handles that. The signal is sent only after the interruption.
    ///
    /// # Errors
    /// If the thread cannot be started, or no signal is free.
    pub fn wake_from<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        sys::with_wakeup(self.0.clone(), call).context("cannot watch a blocking call for the timeout")
    }
}

impl Default for Interruption {
    fn default() -> Self {
        Self::new()
    }
}

impl sys::Flag for vm::Signal {
    fn is_raised(&self) -> bool {
        Self::is_raised(self)
    }
}

impl<T> Caller<'_, T> {
    /// The store's deadlines, if the engine has [interruption](crate::Config::epoch_interruption) on, or the store is
    /// in a [group](crate::StoreGroup).
    pub fn interruption(&self) -> Option<Interruption> {
        (self.is_interruptible() || vm_of(self).is_in_group())
            .then(|| Interruption(vm_of(self).deadlines.signal.clone()))
    }
}

impl<T> StoreContextMut<'_, T> {
    /// As [`Caller::interruption`], for the host functions of components.
    pub fn interruption(&self) -> Option<Interruption> {
        self.is_interruptible().then(|| Interruption(vm_of(self).deadlines.signal.clone()))
    }
}
