//! Deadlines. Code polls only one flag in its store; epochs and the timer thread raise it when a deadline passes.

use super::{StoreId, lock};
use crate::sys::fork;
use anyhow::{Context as _, Result};
use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use wager_compiler::abi::StoreCells;

/// A store's cells, of which other threads may raise the interruption flag.
#[derive(Debug, Default)]
pub(crate) struct Signal {
    cells: UnsafeCell<StoreCells>,
    state: Mutex<SignalState>,
}

// SAFETY: only the store touches the cells, but for the flag, which is atomic.
unsafe impl Sync for Signal {}

#[derive(Debug, Default)]
struct SignalState {
    /// By [`Cause`].
    expired: [bool; 2],
    sleeper: Option<Thread>,
}

#[derive(Clone, Copy)]
enum Cause {
    Epoch,
    Timeout,
}

impl Signal {
    #[inline]
    pub fn cells(&self) -> *mut StoreCells {
        self.cells.get()
    }

    pub(super) fn flag(&self) -> &AtomicU64 {
        // SAFETY: this borrows the atomic field alone.
        unsafe { &(*self.cells()).interrupted }
    }

    pub fn is_raised(&self) -> bool {
        self.flag().load(SeqCst) != 0
    }

    /// Names the thread that is parked on the store's behalf.
    pub(super) fn wake_on_interrupt(&self, sleeper: Option<Thread>) {
        lock(&self.state).sleeper = sleeper;
    }

    fn set(&self, cause: Cause, expired: bool) {
        let mut state = lock(&self.state);
        state.expired[cause as usize] = expired;
        self.flag().store(if state.expired.contains(&true) { u64::MAX } else { 0 }, SeqCst);
        state.sleeper.as_ref().inspect(|thread| thread.unpark());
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
            crate::exec::check_next_calls();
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
#[derive(Debug)]
pub(crate) struct Deadlines {
    store: StoreId,
    pub signal: Arc<Signal>,
    pub(super) is_interruptible: bool,
    epoch: Option<u64>,
    instant: Option<Instant>,
}

impl Deadlines {
    /// An interruptible store starts out expired, so that forgetting its deadline cannot let a guest run forever.
    pub(super) fn new(store: StoreId, interruptible: bool) -> Self {
        let signal = Arc::<Signal>::default();
        if interruptible {
            signal.set(Cause::Epoch, true);
        }
        Self { store, signal, is_interruptible: interruptible, epoch: None, instant: None }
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
