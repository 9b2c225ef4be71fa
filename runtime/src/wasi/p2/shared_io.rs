//! A reader or writer that several handles use, from several tasks and from none.
//!
//! It remembers only the waker of its latest poll. So it is always polled with the same one, which wakes every handle.

use crate::wasi::background::in_runtime;
use crate::wasi::lock;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker, ready};
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;

pub(super) struct SharedIo<T> {
    state: Arc<Mutex<T>>,
    changed: Arc<Notify>,
    wakes_all: Waker,
    /// This handle's place among those that wait.
    waiting: Option<Pin<Box<OwnedNotified>>>,
}

struct WakeAll(Arc<Notify>);

impl Wake for WakeAll {
    fn wake(self: Arc<Self>) {
        self.0.notify_waiters();
    }
}

impl<T> SharedIo<T> {
    pub fn new(state: T) -> Self {
        let changed = Arc::new(Notify::new());
        let wakes_all = Arc::new(WakeAll(changed.clone())).into();
        Self { state: Arc::new(Mutex::new(state)), changed, wakes_all, waiting: None }
    }

    pub fn handle(&self) -> Self {
        let Self { state, changed, wakes_all, .. } = self;
        Self { state: state.clone(), changed: changed.clone(), wakes_all: wakes_all.clone(), waiting: None }
    }

    /// Takes one step, and does not wait.
    pub fn step<R>(&self, step: impl FnOnce(&mut T, &mut Context<'_>) -> Poll<R>) -> Poll<R> {
        let outcome = in_runtime(|| step(&mut lock(&self.state), &mut Context::from_waker(&self.wakes_all)));
        if outcome.is_ready() {
            self.changed.notify_waiters();
        }
        outcome
    }

    /// Takes one step, and has the task woken when another may get further.
    pub fn poll<R>(
        &mut self,
        context: &mut Context<'_>,
        step: impl FnOnce(&mut T, &mut Context<'_>) -> Poll<R>,
    ) -> Poll<R> {
        self.waiting = None;
        let changed = self.changed.clone().notified_owned();
        let outcome = self.step(step);
        if outcome.is_pending() {
            ready!(self.waiting.insert(Box::pin(changed)).as_mut().poll(context));
            context.waker().wake_by_ref();
        }
        outcome
    }
}
