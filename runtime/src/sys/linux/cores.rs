//! Which core a thread is on.

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

#[derive(Clone, Copy)]
pub(crate) struct Core(usize);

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::threads::spawn;
    use std::io;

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
