//! Wager's own tokio runtime, which starts with the first wait that needs it.
//!
//! The host's runtime will not do for timers and descriptors: there may be none, it may have been built without them,
//! and a blocking call may be holding its only thread.

use crate::wasi::lock;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{io, panic, process};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

pub(super) fn handle() -> io::Result<Handle> {
    /// With the process that has its threads, which the child of a fork does not.
    static RUNTIME: Mutex<Option<(u32, Handle)>> = Mutex::new(None);
    let mut started = lock(&RUNTIME);
    if let Some((_, handle)) = started.as_ref().filter(|(owner, _)| *owner == process::id()) {
        return Ok(handle.clone());
    }
    // It is built on its own thread, since dropping one after a failure would panic in an async task.
    let (sender, receiver) = std::sync::mpsc::channel();
    thread::Builder::new().name("wager-wasi".into()).spawn(move || {
        match Builder::new_current_thread().enable_all().thread_name("wager-files").build() {
            Ok(runtime) => {
                _ = sender.send(Ok(runtime.handle().clone()));
                runtime.block_on(pending())
            }
            Err(error) => _ = sender.send(Err(error)),
        }
    })?;
    let handle = receiver.recv().map_err(io::Error::other)??;
    *started = Some((process::id(), handle.clone()));
    Ok(handle)
}

/// Runs code of the host's that may expect a runtime: in the caller's if there is one, and else in Wager's.
pub(in crate::wasi) fn in_runtime<T>(run: impl FnOnce() -> T) -> T {
    let own = Handle::try_current().is_err().then(handle).and_then(Result::ok);
    let _entered = own.as_ref().map(Handle::enter);
    run()
}

/// The same for each poll of `future`.
pub(in crate::wasi) async fn with_runtime<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    poll_fn(|context| in_runtime(|| future.as_mut().poll(context))).await
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Unlike tokio's, this also works on a thread that is running a task.
pub(super) fn block_on<T>(future: impl Future<Output = T>) -> io::Result<T> {
    let handle = handle()?;
    let _entered = handle.enter();
    // A task that has used up its budget is woken only after it returns to its executor, which this one does not.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return Ok(output),
            Poll::Pending => thread::park(),
        }
    }
}

pub(in crate::wasi) fn sleep(duration: Duration) -> io::Result<tokio::time::Sleep> {
    let handle = handle()?;
    let _entered = handle.enter();
    Ok(tokio::time::sleep(duration))
}

/// Work in the background. Dropping it cancels it, unless it is blocking work that has begun.
pub(in crate::wasi) struct Task<T>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(future: impl Future<Output = T> + Send + 'static) -> io::Result<Self> {
        Ok(Self(handle()?.spawn(future)))
    }

    pub fn spawn_blocking(job: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        Ok(Self(handle()?.spawn_blocking(job)))
    }

    /// Lets it go on by itself for up to `limit`.
    #[cfg(feature = "component-model")]
    pub fn linger(self, limit: Duration) {
        if let Ok(runtime) = handle() {
            runtime.spawn(async move { tokio::time::timeout(limit, self.finish()).await });
        }
    }

    pub async fn finish(mut self) -> io::Result<T> {
        (&mut self.0).await.map_err(|error| {
            error.try_into_panic().map_or_else(io::Error::from, |payload| panic::resume_unwind(payload))
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
