//! Waiting for a poll set as a future, which can take in the host's streams.

use super::runtime;
use super::watch::Watch;
use crate::wasi::failure::Outcome;
use crate::wasi::readiness::{Interest, PollSet, Readiness};
use crate::wasi::sys::HasFd;
use crate::wasi::waiter::Waiter;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};
use tokio::time::Sleep;

/// What is set up only once it is clear that there will be a wait.
#[derive(Default)]
struct Alarms {
    timer: Option<Pin<Box<Sleep>>>,
    watch: Option<Watch>,
}

impl PollSet {
    pub async fn wait_in_background(&mut self, limit: Duration, waiter: &Waiter) -> Outcome<Vec<Option<Readiness>>> {
        let began = Instant::now();
        if waiter.is_async() {
            // A guest that polls in a loop waits for something that another task may have to bring about.
            waiter.give_way().await;
        }
        let mut alarms = Alarms::default();
        let step = move |context: &mut Context<'_>| loop {
            self.poll_streams(context);
            let answers = self.poll(Duration::ZERO, waiter)?;
            let left = limit.saturating_sub(began.elapsed());
            if left.is_zero() || answers.iter().any(Option::is_some) {
                return Poll::Ready(Ok(answers));
            }
            ready!(alarms.poll(context, self, left))?;
        };
        waiter.wait(poll_fn(step)).await
    }

    fn poll_streams(&mut self, context: &mut Context<'_>) {
        for interest in &mut self.interests {
            if let Interest::Awaited(ready) = interest
                && ready.as_mut().poll(context).is_ready()
            {
                *interest = Interest::Ready(Readiness::SOME);
            }
        }
    }
}

impl Alarms {
    /// Ready when it is worth looking again.
    fn poll(&mut self, context: &mut Context<'_>, set: &PollSet, left: Duration) -> Poll<Outcome> {
        let timer = match &mut self.timer {
            Some(timer) => timer,
            None => self.timer.insert(Box::pin(runtime::sleep(left)?)),
        };
        if timer.as_mut().poll(context).is_ready() {
            self.timer = None;
            return Poll::Ready(Ok(()));
        }
        let watch = match &mut self.watch {
            Some(watch) => watch,
            None if set.files.is_empty() => return Poll::Pending,
            None => {
                let fds: Vec<_> = set.files.iter().map(|(file, events)| (file.fd(), *events)).collect();
                self.watch.insert(Watch::new(&fds)?)
            }
        };
        ready!(watch.poll(context))?;
        self.watch = None;
        Poll::Ready(Ok(()))
    }
}
