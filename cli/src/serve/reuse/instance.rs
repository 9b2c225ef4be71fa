//! One instance: who may poll it, who is woken for it, and what becomes of its requests when it ends.

use super::ledger::{Job, Ledger, Stage};
use super::{event_loop, lock};
use crate::serve::guests::Host;
use crate::serve::handler::Handler;
use crate::serve::streamed::Ending;
use anyhow::anyhow;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, ThreadId};
use tokio::sync::{Notify, OwnedMutexGuard};
use wager::Result;
use wager::wasi::I32Exit;
use wager::wasi::http::p3::bindings::ServicePre;

/// Owns the store. Nothing once the instance has ended.
type Life = Option<Pin<Box<dyn Future<Output = Result<()>> + Send>>>;

pub struct Instance {
    handler: &'static Handler,
    life: Arc<tokio::sync::Mutex<Life>>,
    ledger: Arc<Mutex<Ledger>>,
    alarm: Arc<Alarm>,
}

/// Wakes the instance's own task, unless someone is polling the instance and will see to it.
#[derive(Default)]
struct Alarm {
    is_woken: AtomicBool,
    is_attended: AtomicBool,
    task: Notify,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        if !self.is_attended.load(SeqCst) {
            self.task.notify_one();
        }
    }
}

impl Instance {
    /// The first request waits for it, however long it takes to start.
    pub fn new(handler: &'static Handler, pre: &'static ServicePre<Host>, job: Job) -> (Arc<Self>, Turn) {
        let id = job.label.id;
        let ledger = Arc::new(Mutex::new(Ledger { jobs: vec![job], is_busy: true, ..Ledger::default() }));
        let life: Life = Some(Box::pin(event_loop::run(handler, pre, id, ledger.clone())));
        let life = Arc::new(tokio::sync::Mutex::new(life));
        let guard = life.clone().try_lock_owned().unwrap_or_else(|_| unreachable!("nobody else knows of it"));
        let instance = Arc::new(Self { handler, life, ledger, alarm: Arc::default() });
        (instance.clone(), Turn::new(instance, guard))
    }

    /// If it has room for a request, nobody is polling it, and it last ran on `thread` if that is given.
    pub fn try_turn(self: &Arc<Self>, thread: Option<ThreadId>) -> Option<Turn> {
        let ledger = lock(&self.ledger);
        if !ledger.has_room(self.handler.guests.options) || thread.is_some() && thread != ledger.thread {
            return None;
        }
        Some(Turn::new(self.clone(), self.life.clone().try_lock_owned().ok()?))
    }

    /// Polls it whenever it is woken, until it has ended.
    pub async fn work(self: &Arc<Self>) {
        loop {
            self.alarm.task.notified().await;
            let mut turn = Turn::new(self.clone(), self.life.clone().lock_owned().await);
            turn.poll(false);
            if turn.life.is_none() {
                return;
            }
            drop(turn);
            if self.alarm.is_woken.load(SeqCst) {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Notes the end of a request for the next poll.
    pub fn note(&self, id: u64, ending: Ending) {
        let mut ledger = lock(&self.ledger);
        let Some(job) = ledger.find(id) else { return };
        job.stage = Stage::Ended(ending);
        self.alarm.wake_by_ref();
    }
}

/// The right to poll an instance.
pub struct Turn {
    instance: Arc<Instance>,
    life: OwnedMutexGuard<Life>,
}

impl Turn {
    fn new(instance: Arc<Instance>, life: OwnedMutexGuard<Life>) -> Self {
        instance.alarm.is_attended.store(true, SeqCst);
        Self { instance, life }
    }

    pub fn run(mut self) {
        self.poll(false);
    }

    /// Gives the request back unless the guest starts on it at once, so that none waits behind a guest that spins.
    pub fn offer(mut self, job: Job) -> Result<Arc<Instance>, Box<Job>> {
        let mut ledger = lock(&self.instance.ledger);
        ledger.jobs.push(job);
        ledger.wake_event_loop();
        drop(ledger);
        self.poll(true).map_or_else(|| Ok(self.instance.clone()), |job| Err(Box::new(job)))
    }

    /// Gives the request that was just offered, if that has not been started.
    fn poll(&mut self, mut has_offer: bool) -> Option<Job> {
        let Instance { handler, ledger, alarm, .. } = &*self.instance;
        let waker = Waker::from(alarm.clone());
        let mut refused = None;
        let outcome = loop {
            let Some(life) = self.life.as_mut() else { return refused };
            alarm.is_woken.store(false, SeqCst);
            let polled = catch_unwind(AssertUnwindSafe(|| life.as_mut().poll(&mut Context::from_waker(&waker))));
            let polled = polled.unwrap_or_else(|_| Poll::Ready(Err(anyhow!("the server has panicked"))));
            let mut ledger = lock(ledger);
            ledger.thread = Some(thread::current().id());
            if mem::take(&mut has_offer) {
                refused = ledger.jobs.pop_if(|job| matches!(job.stage, Stage::Waiting(_)));
                ledger.is_busy |= refused.is_some();
            }
            if let Poll::Ready(outcome) = polled {
                break outcome;
            }
            let has_changed = ledger.settle(handler);
            if ledger.is_doomed && ledger.jobs.is_empty() {
                break Ok(());
            }
            if !has_changed {
                return refused;
            }
            // It has another timeout to set.
            ledger.wake_event_loop();
        };
        self.conclude(outcome);
        refused
    }

    fn conclude(&mut self, outcome: Result<()>) {
        let Instance { handler, ledger, alarm, .. } = &*self.instance;
        let mut ledger = lock(ledger);
        if outcome.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(I32Exit(0)))) {
            ledger.settle(handler);
            ledger.lingering = None;
        }
        let Ledger { jobs, lingering, .. } =
            mem::replace(&mut *ledger, Ledger { is_doomed: true, ..Ledger::default() });
        drop(ledger);
        *self.life = None;
        // An idle instance ends by its timeout too, and then has no request to blame.
        if let Err(error) = outcome {
            let fault = handler.describe(error);
            let blamed = if jobs.is_empty() { lingering.as_slice() } else { &jobs };
            blamed.iter().for_each(|job| handler.log(&job.label, &fault));
        }
        alarm.task.notify_one();
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let alarm = &self.instance.alarm;
        alarm.is_attended.store(false, SeqCst);
        if alarm.is_woken.load(SeqCst) {
            alarm.task.notify_one();
        }
    }
}
