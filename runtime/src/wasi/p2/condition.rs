//! What one of Wager's own pollables waits for, said as data.
//!
//! A blocking call can then wait in one `poll`, with no runtime, and an async call needs one timer and one watch for any
//! number of them.

use crate::wasi::background::{Watch, sleep};
use crate::wasi::failure::Outcome;
use crate::wasi::sys::{self, FdKey, HasFd, PollFd};
use crate::wasi::waiter::{Mode, Waiter};
use rustc_hash::FxHashMap;
use rustix::event::PollFlags;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

/// Other crates cannot name it.
pub enum Condition {
    Always,
    /// Never, without a time.
    After(Option<Instant>),
    Events(Arc<dyn HasFd + Send + Sync>, PollFlags),
}

impl Condition {
    /// A wait that fails ends too, and the operation that follows it finds nothing to do.
    pub(super) async fn until_met(self) {
        let mut set = Conditions::default();
        set.add(0, self);
        let waiter = Waiter { interruption: None, mode: Mode::Blocking };
        while set.met(false, &waiter).is_ok_and(|met| met.is_empty()) && set.changed().await.is_ok() {}
    }
}

/// Conditions, each with a number that stands for it.
#[derive(Default)]
pub(super) struct Conditions {
    conditions: Vec<(usize, Condition)>,
    /// Each descriptor once: the system refuses a list that is longer than the limit on open files.
    fds: Vec<(Arc<dyn HasFd + Send + Sync>, PollFlags)>,
    indices: FxHashMap<FdKey, usize>,
}

impl Conditions {
    pub fn add(&mut self, number: usize, condition: Condition) {
        if let Condition::Events(fd, events) = &condition {
            let index = *self.indices.entry(sys::key(fd.fd())).or_insert_with(|| {
                self.fds.push((fd.clone(), PollFlags::empty()));
                self.fds.len() - 1
            });
            self.fds[index].1 |= *events;
        }
        self.conditions.push((number, condition));
    }

    /// How long it is until one is met regardless of the descriptors.
    fn time_left(&self) -> Option<Duration> {
        let left = |(_, condition): &(_, Condition)| match condition {
            Condition::Always => Some(Duration::ZERO),
            Condition::After(time) => time.map(|time| time.saturating_duration_since(Instant::now())),
            Condition::Events(..) => None,
        };
        self.conditions.iter().filter_map(left).min()
    }

    /// The numbers of those that are met. It may be none even if this `blocks` first.
    pub fn met(&self, blocks: bool, waiter: &Waiter) -> Outcome<Vec<usize>> {
        let limit = if blocks { self.time_left().unwrap_or(Duration::MAX) } else { Duration::ZERO };
        let mut fds: Vec<_> = self.fds.iter().map(|(fd, events)| PollFd::from_borrowed_fd(fd.fd(), *events)).collect();
        if !fds.is_empty() || !limit.is_zero() {
            waiter.poll(&mut fds, limit)?;
        }
        let is_met = |condition: &Condition| match condition {
            Condition::Always => true,
            Condition::After(time) => time.is_some_and(|time| time <= Instant::now()),
            Condition::Events(fd, events) => {
                let occurred = fds[self.indices[&sys::key(fd.fd())]].revents();
                occurred.intersects(*events | PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL)
            }
        };
        Ok(self.conditions.iter().filter(|(_, condition)| is_met(condition)).map(|(number, _)| *number).collect())
    }

    /// Waits until it is worth looking again.
    pub async fn changed(&self) -> io::Result<()> {
        let fds: Vec<_> = self.fds.iter().map(|(fd, events)| (fd.fd(), *events)).collect();
        let watch = (!fds.is_empty()).then(|| Watch::new(&fds)).transpose()?;
        let mut timer = pin!(self.time_left().map(sleep).transpose()?);
        poll_fn(|context| {
            if timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(context).is_ready()) {
                return Poll::Ready(Ok(()));
            }
            watch.as_ref().map_or(Poll::Pending, |watch| watch.poll(context))
        })
        .await
    }
}

/// Implements `Pollable` for a type whose condition is always known.
macro_rules! pollable {
    ($type:ty, |$this:pat_param| $condition:expr) => {
        #[async_trait::async_trait]
        impl $crate::wasi::p2::Pollable for $type {
            async fn ready(&mut self) {
                if let Some(condition) = self.condition() {
                    condition.until_met().await;
                }
            }

            fn condition(&self) -> Option<$crate::wasi::p2::condition::Condition> {
                let $this = self;
                Some($condition)
            }
        }
    };
}

pub(super) use pollable;
