//! What waits without a system call on the guest's thread: async calls, and streams that the host implements.
//!
//! Timers, descriptors and work on files are served by a runtime of Wager's own, so any executor will do. Each of them
//! ends when its future is dropped.

mod host_streams;
mod poll;
mod runtime;
mod watch;

pub(super) use host_streams::{HostInput, HostOutput};
#[cfg(feature = "component-model")]
pub(super) use runtime::with_runtime;
pub(super) use runtime::{Task, in_runtime, sleep};
pub(super) use watch::Watch;

use super::failure::{Failure, Outcome};
use super::sys::Fd;
use super::waiter::{Mode, Waiter};
use crate::Interruption;
use rustix::event::PollFlags;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

/// Held by the job that a guest has handed off. A job outlives a call that is dropped or interrupted, and the guest's
/// next call must not overtake it.
pub(super) type Turn = Arc<tokio::sync::Mutex<()>>;

/// Tells a job to stop once nobody waits for it.
struct Abandon(Interruption);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.trigger();
    }
}

impl Waiter {
    /// Waits for `future`, unless the guest's time is up first.
    pub async fn wait<T>(&self, future: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let mut future = pin!(future);
        let mut interrupted = pin!(async {
            match &self.interruption {
                Some(interruption) => interruption.occurred().await,
                None => pending().await,
            }
        });
        let first = poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Pending => interrupted.as_mut().poll(context).map(|()| Err(Failure::Interrupted)),
            ready => ready,
        });
        if self.is_async() { first.await } else { runtime::block_on(first)? }
    }

    /// Waits until one of `events` may have occurred.
    pub async fn watch(&self, fd: Fd<'_>, events: PollFlags) -> Outcome {
        let watch = Watch::new(&[(fd, events)])?;
        self.wait(async { Ok(poll_fn(|context| watch.poll(context)).await?) }).await
    }

    /// Waits for any job that an earlier call has left behind.
    pub async fn settle(&self) -> Outcome {
        match &self.mode {
            Mode::Async { turn, .. } if turn.try_lock().is_err() => {
                self.wait(async { Ok(turn.lock().await) }).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    pub(in crate::wasi) async fn hand_off<T: Send + 'static>(
        &self,
        turn: &Turn,
        job: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let abandon = Abandon(Interruption::new());
        let waiter = Self { interruption: Some(abandon.0.clone()), mode: Mode::Worker };
        self.wait(async {
            let turn = turn.clone().lock_owned().await;
            let task = Task::spawn_blocking(move || {
                let _turn = turn;
                job(&waiter)
            });
            task?.finish().await?
        })
        .await
    }
}
