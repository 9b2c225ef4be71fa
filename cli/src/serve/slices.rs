//! Time slices: a guest that computes for long gives its thread to the others in turn.

use std::thread::{self, Thread};
use std::time::Duration;
use wager::{Engine, Store, StoreContextMut, UpdateDeadline};

/// The engine's epoch. A new request waits this long for each guest that spins ahead of it on its thread.
const TICK: Duration = Duration::from_millis(2);

/// Most handlers end within their first slice, and so never yield.
const FIRST_SLICE_TICKS: u64 = 5;

/// The thread that advances the epoch. It sleeps while no guest runs.
pub struct Ticker(Thread);

impl Ticker {
    pub fn start(engine: Engine, is_idle: impl Fn() -> bool + Send + 'static) -> std::io::Result<Self> {
        let ticker = thread::Builder::new().name("wager-epoch".into()).spawn(move || {
            loop {
                while is_idle() {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        })?;
        Ok(Self(ticker.thread().clone()))
    }

    /// Must follow whatever ends the idleness.
    pub fn wake(&self) {
        self.0.unpark();
    }
}

pub fn share_thread<T>(store: &mut Store<T>) {
    store.set_epoch_deadline(FIRST_SLICE_TICKS);
    // Unlike a plain yield, tokio's lets the worker look for new I/O first.
    store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
}

pub fn renew<T>(store: &mut StoreContextMut<'_, T>) {
    store.set_epoch_deadline(FIRST_SLICE_TICKS);
}
