//! Async calls. A future runs ordinary, blocking code on a fiber of its own. Where that code has to wait for another
//! future, it polls it, and while that is pending the fiber is suspended and its own future is pending too.
//!
//! A suspended fiber may be resumed by another thread, so no frame on it may hold anything that is not `Send`. That is
//! true of Wasm and of the runtime, but not of the host's code in general. So only two parties may suspend a fiber: the
//! runtime, as it works for the async call itself, and the guest that this call entered, with its async host functions.
//! A blocking call that the host makes in between takes both rights away until it returns.

#[cfg(feature = "async")]
use super::future::block;
use super::thread::Thread;
use crate::vm::Store;
use anyhow::{Result, bail};
use std::cell::Cell;
use std::pin::pin;
use std::task::Poll;
use wager_compiler::abi::StoreCells;

/// Names a store while it is borrowed for something else.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StoreKey(usize);

impl StoreKey {
    #[inline]
    pub fn of(store: &Store) -> Self {
        Self(store.cells() as usize)
    }

    #[cfg(feature = "async")]
    pub(super) fn cells(self) -> *mut StoreCells {
        self.0 as *mut StoreCells
    }
}

/// Who may suspend a fiber now.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Right {
    #[default]
    Nobody,
    /// The runtime, for this store, which no code of the host's has in hand.
    Runtime(StoreKey),
    /// This store's guest.
    Guest(StoreKey),
}

/// A fiber's part in an async call, if it has one.
#[derive(Default)]
pub(super) struct Suspension {
    right: Cell<Right>,
    /// The address of a reference to the call's way of waiting, which lives on the fiber's own stack.
    #[cfg(feature = "async")]
    pub block: Cell<usize>,
}

impl Suspension {
    #[inline(always)]
    pub fn right(&self) -> Right {
        self.right.get()
    }

    #[inline(always)]
    pub fn with_right<T>(&self, right: Right, run: impl FnOnce() -> T) -> T {
        struct Restore<'a>(&'a Cell<Right>, Right);

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }

        let _restore = Restore(&self.right, self.right.replace(right));
        run()
    }

    /// Runs a call into the store's guest, which inherits the right if the runtime has it.
    #[inline(always)]
    pub fn during_call<T>(&self, cells: *mut StoreCells, call: impl FnOnce() -> T) -> T {
        let store = StoreKey(cells as usize);
        self.with_right(
            if self.right.get() == Right::Runtime(store) { Right::Guest(store) } else { Right::Nobody },
            call,
        )
    }

    /// Runs a builtin, which may ask an async limiter.
    #[inline(always)]
    pub fn during_builtin<T>(&self, builtin: impl FnOnce() -> T) -> T {
        let right = if let Right::Guest(store) = self.right.get() { Right::Runtime(store) } else { Right::Nobody };
        self.with_right(right, builtin)
    }
}

fn block_on<F: Future + Send>(needed: Right, what: &str, future: F) -> Result<F::Output> {
    let mut future = pin!(future);
    let mut output = None;
    if !block(needed, &mut |cx| future.as_mut().poll(cx).map(|it| output = Some(it))) {
        bail!("{what} needs an async call, such as `call_async` or `instantiate_async`");
    }
    output.ok_or_else(|| anyhow::anyhow!("the call's future was dropped"))
}

/// Without async calls, nobody has the right to wait.
#[cfg(not(feature = "async"))]
fn block(_: Right, _: &mut dyn FnMut(&mut std::task::Context<'_>) -> Poll<()>) -> bool {
    false
}

/// Waits on behalf of the store's guest, for a host function or a yield that `what` names.
pub(crate) fn block_for_guest<F: Future + Send>(store: StoreKey, what: &str, future: F) -> Result<F::Output> {
    block_on(Right::Guest(store), what, future)
}

/// The same, if an async call is under way. In a blocking one this gives nothing, and the future has not ended.
#[cfg(feature = "component-model")]
pub(crate) fn try_block_for_guest<F: Future + Send + Unpin>(
    store: StoreKey,
    future: &mut F,
) -> Option<Result<F::Output>> {
    let (mut future, mut output) = (pin!(future), None);
    block(Right::Guest(store), &mut |cx| future.as_mut().poll(cx).map(|it| output = Some(it)))
        .then(|| output.ok_or_else(|| anyhow::anyhow!("the call's future was dropped")))
}

/// Waits on behalf of the runtime, for the store's limiter.
#[cfg(feature = "async")]
pub(crate) fn block_for_runtime<F: Future + Send>(store: StoreKey, future: F) -> Result<F::Output> {
    block_on(Right::Runtime(store), "an async limiter", future)
}

/// Lets the executor run other tasks.
pub(super) fn yield_now(store: StoreKey) -> Result<()> {
    let mut has_yielded = false;
    let once_pending = std::future::poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    });
    block_for_guest(store, "a yield", once_pending)
}

/// Whether the caller is the work of one of the store's async calls.
pub(crate) fn is_called_from_future(store: &Store) -> bool {
    let right = Right::Runtime(StoreKey::of(store));
    Thread::with(|thread| thread.fiber_underfoot().is_some_and(|fiber| fiber.suspension.right() == right))
}
