//! Starts helper threads, and keeps each off the core of the thread that it helps.
//!
//! Linux often starts or wakes a thread on its caller's core although another is idle, and parts the two only at a later
//! clock tick. Until then they take turns, which costs a short job a large share of its time.

pub(crate) use super::extras::Core;

use std::num::NonZero;
use std::sync::OnceLock;
use std::thread::{self, Builder, JoinHandle};
use std::{io, panic};

/// Those that the process had when this was first asked. Counting them reads several files.
pub(crate) fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| thread::available_parallelism().map_or(1, NonZero::get))
}

pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let_it_leave(Builder::new().name(name.into()).spawn(elsewhere(work)))
}

/// Calls `work` on this thread and on helpers, one for each core but at most `most_threads` in all, and waits for them.
pub(crate) fn run_in_parallel(name: &str, most_threads: usize, work: &(dyn Fn() + Sync)) {
    if most_threads <= 1 {
        return work();
    }
    let threads = cores().min(most_threads);
    thread::scope(|scope| {
        let start = |_| let_it_leave(Builder::new().name(name.into()).spawn_scoped(scope, elsewhere(work)));
        // A thread that cannot start leaves its share to the others.
        let helpers: Vec<_> = (1..threads).flat_map(start).collect();
        work();
        for helper in helpers {
            helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        }
    });
}

fn elsewhere<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    let parent = Core::current();
    move || {
        parent.leave();
        work()
    }
}

/// The new thread may be waiting for this very core.
fn let_it_leave<T>(started: T) -> T {
    thread::yield_now();
    started
}
