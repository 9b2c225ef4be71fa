//! `memory.atomic.wait` and `memory.atomic.notify`: a queue of parked threads for each address.

use super::interrupt::Signal;
use super::{Memory, lock};
use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use wager_compiler::abi::TrapCode;

/// How a wait on a shared memory ended. The numbers are the results of `memory.atomic.wait`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitResult {
    /// Another thread woke this one.
    Ok = 0,
    /// The memory did not hold the expected value.
    Mismatch = 1,
    /// The time ran out.
    TimedOut = 2,
}

pub(super) type Waiters = Mutex<Queue>;

#[derive(Debug, Default)]
pub(super) struct Queue {
    /// By address, then by order of arrival. A thread has been notified when its entry is gone.
    parked: BTreeMap<(u64, u64), Thread>,
    arrivals: u64,
}

impl Memory {
    pub fn notify(&self, address: u64, count: u32) -> Result<u32, TrapCode> {
        self.atomic_address(address, 4)?;
        let mut queue = lock(&self.waiters);
        let woken = queue.parked.extract_if((address, 0)..=(address, u64::MAX), |_, _| true).take(count as usize);
        Ok(woken.map(|(_, thread)| thread.unpark()).count() as u32)
    }

    /// Waits on a value of four or eight `bytes`. The `signal` of the waiting store ends the wait with a trap.
    pub fn wait(
        &self,
        address: u64,
        bytes: u64,
        expected: u64,
        timeout: Option<Duration>,
        signal: Option<&Signal>,
    ) -> Result<WaitResult, TrapCode> {
        let queue = lock(&self.waiters);
        if self.load_for_wait(address, bytes)? != expected {
            return Ok(WaitResult::Mismatch);
        }
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        if let Some(signal) = signal {
            signal.wake_on_interrupt(Some(thread::current()));
        }
        let result = self.park(queue, address, deadline, signal);
        if let Some(signal) = signal {
            signal.wake_on_interrupt(None);
        }
        result
    }

    fn park<'a>(
        &'a self,
        mut queue: MutexGuard<'a, Queue>,
        address: u64,
        deadline: Option<Instant>,
        signal: Option<&Signal>,
    ) -> Result<WaitResult, TrapCode> {
        queue.arrivals += 1;
        let key = (address, queue.arrivals);
        queue.parked.insert(key, thread::current());
        while queue.parked.contains_key(&key) {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let interrupted = signal.is_some_and(Signal::is_raised);
            if interrupted || left == Some(Duration::ZERO) {
                queue.parked.remove(&key);
                return if interrupted { Err(TrapCode::Interrupt) } else { Ok(WaitResult::TimedOut) };
            }
            drop(queue);
            left.map_or_else(thread::park, thread::park_timeout);
            queue = lock(&self.waiters);
        }
        Ok(WaitResult::Ok)
    }
}
