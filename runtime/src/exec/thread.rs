//! The little that belongs to a thread and not to a fiber: which fiber it runs, and whether it is ready for faults.

use super::Fiber;
use crate::settings::StackSizes;
use crate::sys::{self, SignalStack, fork};
use crate::vm::{self, Unwind};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// Calls from one place in the host that see to the thread's signals. A thread can block them or lose its signal stack
/// at any time, but finding that out takes two system calls, which a hot call cannot afford.
const CHECKED_CALLS: u8 = u8::MAX;

/// How many places are told apart, by their stack pointers and callees. A thread's destructors run without the signal
/// stack that it had, and may by chance call at the very depth of its hot loop.
const CALL_PLACES: usize = 1024;

/// Has no destructor and needs no initializing, so a signal handler may read it.
pub(super) struct Thread {
    running: Cell<*const Fiber>,
    /// Spares the next call the pool's lock.
    idle: ManuallyDrop<Cell<Option<Box<Fiber>>>>,
    /// Whether [`IdleOwner`] is going to free `idle`.
    can_keep_idle: Cell<bool>,
    checked_calls: [Cell<u8>; CALL_PLACES],
    /// The store whose futures are being polled, or null.
    #[cfg(feature = "component-model")]
    lent: Cell<*mut vm::Store>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            running: Cell::new(ptr::null()),
            idle: ManuallyDrop::new(Cell::new(None)),
            can_keep_idle: Cell::new(false),
            checked_calls: [const { Cell::new(0) }; _],
            #[cfg(feature = "component-model")]
            lent: Cell::new(ptr::null_mut()),
        }
    };

    static IDLE_OWNER: IdleOwner = const { IdleOwner };
}

struct IdleOwner;

impl Drop for IdleOwner {
    fn drop(&mut self) {
        Thread::with(|thread| {
            thread.can_keep_idle.set(false);
            drop(thread.idle.take());
        });
    }
}

impl Thread {
    /// The running fiber must not be suspended during `action`, which could then go on in another thread. Only
    /// `suspension` suspends a fiber, and a call that is not async takes that right away for as long as it lasts.
    ///
    /// The compiler takes a function to stay on one thread. Inlined, this would keep the thread's address across a
    /// suspension between two uses.
    #[inline(never)]
    pub fn with<T>(action: impl FnOnce(&Self) -> T) -> T {
        THREAD.with(action)
    }

    /// For a caller that is never inlined itself. The value has no destructor, so it lasts as long as the thread.
    #[inline(always)]
    pub fn locate() -> *const Self {
        THREAD.with(ptr::from_ref)
    }

    /// Null, or the fiber that [`Self::run`] is borrowing.
    #[inline(always)]
    pub fn running(&self) -> *const Fiber {
        self.running.get()
    }

    /// The fiber whose stack the caller is on.
    #[inline(always)]
    pub fn fiber_underfoot(&self) -> Option<&Fiber> {
        self.fiber().filter(|fiber| fiber.stacks.holds(sys::stack_pointer()))
    }

    /// Makes `fiber` the one whose faults this thread handles, while `switch` runs code on it.
    #[inline(always)]
    pub fn run<T>(&self, fiber: &Fiber, switch: impl FnOnce() -> T) -> T {
        let outer = self.running.get();
        fiber.outer.set(outer as usize);
        // A sample can come between any two instructions, and follows these links.
        compiler_fence(SeqCst);
        self.running.set(fiber);
        let result = switch();
        self.running.set(outer);
        compiler_fence(SeqCst);
        result
    }

    /// Names another store as lent while `run` runs, which is given the one that was.
    #[cfg(feature = "component-model")]
    pub fn with_lent<T>(&self, store: *mut vm::Store, run: impl FnOnce(*mut vm::Store) -> T) -> T {
        struct Restore<'a>(&'a Cell<*mut vm::Store>, *mut vm::Store);

        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }

        let restore = Restore(&self.lent, self.lent.replace(store));
        run(restore.1)
    }

    #[inline(always)]
    pub fn take_fiber(&self, sizes: StackSizes) -> Result<Box<Fiber>, Unwind> {
        match self.idle.take() {
            Some(idle) if idle.stacks.has(sizes) && self.running.get().is_null() => Ok(idle),
            idle => Fiber::take(sizes, self.fiber(), idle),
        }
    }

    /// Takes back a fiber whose call has ended.
    #[inline(always)]
    pub fn release(&self, mut fiber: Box<Fiber>) {
        if fiber.reset() {
            let spare = if self.can_keep_idle.get() { self.idle.replace(Some(fiber)) } else { Some(fiber) };
            spare.into_iter().for_each(Fiber::give_back);
        }
    }

    /// Comes before each switch to a fiber. What it gives must be kept until the thread is back. `callee` is the index
    /// of the function, if that is known.
    #[inline(always)]
    pub fn prepare(&self, callee: u32) -> anyhow::Result<Option<Box<SignalStack>>> {
        let calls = &self.checked_calls[(sys::stack_pointer() / 16 + 67 * callee as usize) % CALL_PLACES];
        if calls.get() == CHECKED_CALLS && self.can_keep_idle.get() {
            return Ok(None);
        }
        calls.set(calls.get().saturating_add(1));
        self.prepare_fully()
    }

    #[cold]
    fn prepare_fully(&self) -> anyhow::Result<Option<Box<SignalStack>>> {
        // On a thread that is ending, this fails.
        self.can_keep_idle.set(IDLE_OWNER.try_with(|_| ()).is_ok());
        fork::pause_with(fork::Stage::Calls, || Box::new(check_next_calls));
        vm::resume_timeouts()?;
        Ok(anyhow::Context::context(super::frames::catch_faults(), "cannot reserve a stack for signals")?.map(Box::new))
    }
}

/// Does now what the thread's first call would. That call tries again, and can report a failure.
pub(crate) fn prepare_thread() {
    _ = Thread::with(Thread::prepare_fully);
}

/// A child has to start the timer again.
fn check_next_calls(side: fork::Side) {
    if side == fork::Side::Child {
        Thread::with(|thread| thread.checked_calls.iter().for_each(|calls| calls.set(0)));
    }
}
