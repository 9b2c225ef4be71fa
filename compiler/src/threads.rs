//! Keeps a helper thread off the core of the thread that it helps.
//!
//! Linux often starts or wakes a thread on its caller's core although another is idle, and parts the two only at a later
//! clock tick. Until then they take turns, which costs a short job a large share of its time.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::io;
use std::thread::{self, Builder, JoinHandle, Scope, ScopedJoinHandle};

#[derive(Clone, Copy)]
pub struct Core(usize);

impl Core {
    pub fn current() -> Self {
        Self(sched_getcpu())
    }

    /// Moves the calling thread to another of its cores, if it is on this one. It is free to come back later.
    pub fn leave(self) {
        if sched_getcpu() == self.0
            && self.0 < CpuSet::MAX_CPU
            && let Ok(allowed) = sched_getaffinity(None)
        {
            let mut others = allowed;
            others.unset(self.0);
            if others.count() > 0 && sched_setaffinity(None, &others).is_ok() {
                _ = sched_setaffinity(None, &allowed);
            }
        }
    }
}

pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    let_it_leave(Builder::new().name(name.into()).spawn(elsewhere(work)))
}

pub fn spawn_scoped<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() -> T + Send + 'scope,
) -> io::Result<ScopedJoinHandle<'scope, T>> {
    let_it_leave(Builder::new().name(name.into()).spawn_scoped(scope, elsewhere(work)))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_leaves_keeps_the_cores_that_it_was_given() -> io::Result<()> {
        let all = sched_getaffinity(None)?;
        let mut one = CpuSet::new();
        one.set(sched_getcpu());
        for given in [all, one] {
            sched_setaffinity(None, &given)?;
            let helper = spawn("helper", || {
                Core::current().leave();
                sched_getaffinity(None)
            })?;
            assert_eq!((helper.join().unwrap()?, sched_getaffinity(None)?), (given, given));
        }
        Ok(())
    }
}
