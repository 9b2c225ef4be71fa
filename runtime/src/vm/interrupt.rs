//! Deadlines. Code only polls flags in its store; epochs and the timer thread raise them when a deadline passes.
//!
//! One flag says that the guest must end, and is seen everywhere, also in bulk work and in waits. The other is also
//! raised for an epoch deadline after which the guest may go on. Code polls that one where it can be resumed.

use super::context::{Cells, SharedCells};
use super::{Store, StoreId, lock};
use crate::sys::fork;
use anyhow::{Context as _, Result};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// A store's cells, of which other threads may raise the interruption flag.
#[derive(Debug)]
pub(crate) struct Signal {
    pub(super) cells: SharedCells,
    pub(super) state: Mutex<SignalState>,
}

#[derive(Debug, Default)]
pub(super) struct SignalState {
    /// By [`Cause`].
    expired: [bool; 3],
    /// Whether the store has a callback for its epoch deadline.
    resumes_after_epoch: bool,
    sleeper: Option<Thread>,
    /// The tasks that wait for the guest's end, each under the address of its future.
    wakers: BTreeMap<usize, Waker>,
}

/// What a store's [epoch callback](crate::Store::epoch_deadline_callback) asks for. A number is that of the ticks until
/// the next deadline.
#[non_exhaustive]
pub enum UpdateDeadline {
    /// End the guest with [`Trap::Interrupt`](crate::Trap::Interrupt).
    Interrupt,
    /// Go on.
    Continue(u64),
    /// Let the executor run other tasks, and then go on. The call must be async.
    #[cfg(feature = "async")]
    Yield(u64),
    /// Wait for this future, such as the executor's own way to yield, and then go on. The call must be async.
    #[cfg(feature = "async")]
    YieldCustom(u64, std::pin::Pin<Box<dyn Future<Output = ()> + Send>>),
}

pub(crate) type EpochCallback = Box<dyn FnMut(&mut Store) -> Result<UpdateDeadline> + Send + Sync>;

#[derive(Clone, Copy)]
enum Cause {
    Epoch,
    Timeout,
    /// Unlike a deadline, it cannot be taken back.
    Request,
}

impl Signal {
    /// One that belongs to no store.
    pub fn detached() -> Arc<Self> {
        Cells::default().signal().clone()
    }

    /// Raises it for good.
    pub fn raise(&self) {
        self.set(Cause::Request, true);
    }

    /// Has `waker` woken when the signal is raised, in place of any other under this key.
    pub fn set_waker(&self, key: usize, waker: Option<Waker>) {
        let _replaced = match waker {
            Some(waker) => lock(&self.state).wakers.insert(key, waker),
            None => lock(&self.state).wakers.remove(&key),
        };
    }

    pub(super) fn flag(&self) -> &AtomicU64 {
        self.cells.interrupted()
    }

    pub fn is_raised(&self) -> bool {
        self.flag().load(SeqCst) != 0
    }

    /// Names the thread that is parked on the store's behalf.
    pub(super) fn wake_on_interrupt(&self, sleeper: Option<Thread>) {
        lock(&self.state).sleeper = sleeper;
    }

    fn set(&self, cause: Cause, expired: bool) {
        self.change(|state| state.expired[cause as usize] = expired);
    }

    fn change(&self, change: impl FnOnce(&mut SignalState)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let [epoch, timeout, request] = state.expired;
        let must_end = timeout || request || epoch && !state.resumes_after_epoch;
        let word = |is_raised| if is_raised { u64::MAX } else { 0 };
        self.flag().store(word(must_end), SeqCst);
        self.cells.deadline_passed().store(word(must_end || epoch), Release);
        if let Some(thread) = &state.sleeper {
            thread.unpark();
        }
        if must_end {
            let wakers = std::mem::take(&mut state.wakers);
            drop(state);
            wakers.into_values().for_each(Waker::wake);
        }
    }
}

/// Stores by their deadline.
#[derive(Debug)]
struct Schedule<T>(BTreeMap<(T, StoreId), Arc<Signal>>);

impl<T: Copy + Ord> Schedule<T> {
    /// Raises the signals that are due, and returns the next deadline.
    fn expire(&mut self, now: T, cause: Cause) -> Option<T> {
        loop {
            let first = self.0.first_entry()?;
            if first.key().0 > now {
                return Some(first.key().0);
            }
            first.remove().set(cause, true);
        }
    }
}

/// An engine's epoch, and the stores that wait for a later one.
#[derive(Debug)]
pub(crate) struct Epochs(Mutex<(u64, Schedule<u64>)>);

impl Default for Epochs {
    fn default() -> Self {
        Self(Mutex::new((0, Schedule(BTreeMap::new()))))
    }
}

impl Epochs {
    pub fn increment(&self) {
        let (epoch, schedule) = &mut *lock(&self.0);
        *epoch += 1;
        schedule.expire(*epoch, Cause::Epoch);
    }
}

/// The timeouts of all engines, served by one thread that starts with the first.
struct Timer {
    schedule: Schedule<Instant>,
    started: bool,
    /// When the thread wakes by itself.
    alarm: Option<Instant>,
}

static TIMER: Mutex<Timer> = Mutex::new(Timer { schedule: Schedule(BTreeMap::new()), started: false, alarm: None });
static EARLIER_DEADLINE: Condvar = Condvar::new();

/// Whether a fork has left deadlines without the thread that serves them.
static IS_ORPHANED: AtomicBool = AtomicBool::new(false);

fn running_timer() -> Result<MutexGuard<'static, Timer>> {
    fork::pause_with(fork::Stage::Timer, pause_for_fork);
    let mut timer = lock(&TIMER);
    if !timer.started {
        thread::Builder::new().name("wager-timer".into()).spawn(run_timer).context("cannot start the timer")?;
        timer.started = true;
        IS_ORPHANED.store(false, SeqCst);
    }
    Ok(timer)
}

/// The child starts no thread until it calls a guest, since it may be about to `exec`.
fn pause_for_fork() -> fork::Resume {
    let mut timer = lock(&TIMER);
    Box::new(move |side| {
        if side == fork::Side::Child {
            timer.started = false;
            timer.alarm = None;
            IS_ORPHANED.store(!timer.schedule.0.is_empty(), SeqCst);
        }
    })
}

/// Makes the timeouts that were set before a fork hold in the child too.
pub(crate) fn resume_timeouts() -> Result<()> {
    if IS_ORPHANED.load(SeqCst) { running_timer().map(drop) } else { Ok(()) }
}

fn run_timer() {
    crate::sys::leave_signals_to_the_host();
    let mut timer = lock(&TIMER);
    loop {
        let now = Instant::now();
        timer.alarm = timer.schedule.expire(now, Cause::Timeout);
        timer = match timer.alarm {
            Some(alarm) => EARLIER_DEADLINE.wait_timeout(timer, alarm - now).unwrap_or_else(PoisonError::into_inner).0,
            None => EARLIER_DEADLINE.wait(timer).unwrap_or_else(PoisonError::into_inner),
        };
    }
}

/// One store's deadlines. Whichever passes first interrupts it.
pub(crate) struct Deadlines {
    store: StoreId,
    pub signal: Arc<Signal>,
    pub is_interruptible: bool,
    epoch: Option<u64>,
    instant: Option<Instant>,
    /// Nothing while it runs.
    callback: Option<EpochCallback>,
}

impl Deadlines {
    /// An interruptible store starts out expired, so that forgetting its deadline cannot let a guest run forever.
    pub(super) fn new(store: StoreId, signal: Arc<Signal>, interruptible: bool) -> Self {
        if interruptible {
            signal.set(Cause::Epoch, true);
        }
        Self { store, signal, is_interruptible: interruptible, epoch: None, instant: None, callback: None }
    }

    /// Without one, the epoch deadline ends the guest.
    pub fn set_callback(&mut self, callback: Option<EpochCallback>) {
        self.signal.change(|state| state.resumes_after_epoch = callback.is_some());
        self.callback = callback;
    }

    /// Takes the callback out for a call, unless there is none or the guest must end.
    pub(super) fn take_callback(&mut self) -> Option<EpochCallback> {
        self.callback.take_if(|_| !self.signal.is_raised())
    }

    /// Puts the callback back after its call, unless it has set another, or none.
    pub(super) fn restore_callback(&mut self, callback: EpochCallback) {
        if lock(&self.signal.state).resumes_after_epoch {
            self.callback.get_or_insert(callback);
        }
    }

    /// The signal, once the store has been given a deadline that can pass.
    pub(super) fn armed_signal(&self) -> Option<Arc<Signal>> {
        (self.epoch.is_some() || self.instant.is_some()).then(|| self.signal.clone())
    }

    pub fn instant(&self) -> Option<Instant> {
        self.instant
    }

    pub fn set_epoch(&mut self, epochs: &Epochs, ticks: u64) {
        let (now, schedule) = &mut *lock(&epochs.0);
        let deadline = now.saturating_add(ticks);
        if let Some(old) = self.epoch.replace(deadline) {
            schedule.0.remove(&(old, self.store));
        }
        self.signal.set(Cause::Epoch, ticks == 0);
        if ticks > 0 {
            schedule.0.insert((deadline, self.store), self.signal.clone());
        }
    }

    pub fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
        let mut timer = running_timer()?;
        if let Some(old) = self.instant {
            timer.schedule.0.remove(&(old, self.store));
        }
        if self.epoch.is_none() {
            self.signal.set(Cause::Epoch, false);
        }
        self.signal.set(Cause::Timeout, timeout.is_zero());
        self.instant = Instant::now().checked_add(timeout);
        if let Some(deadline) = self.instant {
            timer.schedule.0.insert((deadline, self.store), self.signal.clone());
            if timer.alarm.is_none_or(|alarm| deadline < alarm) {
                timer.alarm = Some(deadline);
                EARLIER_DEADLINE.notify_one();
            }
        }
        Ok(())
    }

    pub(super) fn cancel(&mut self, epochs: &Epochs) {
        if let Some(epoch) = self.epoch.take() {
            lock(&epochs.0).1.0.remove(&(epoch, self.store));
        }
        if let Some(instant) = self.instant.take() {
            lock(&TIMER).schedule.0.remove(&(instant, self.store));
        }
    }
}
