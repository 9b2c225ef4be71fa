//! A fiber owns all that one chain of calls needs, so that the chain can wait, and go on in another thread.
//!
//! A call from outside Wasm takes a fiber from the pool, and gives it back when it ends. The calls that its host
//! functions make share that fiber, unless they come from another stack or are async: those get one of their own.

use super::backtrace::Frame;
use super::entry::Entry;
use super::frames::Fault;
use super::stacks::{StackLimits, Stacks};
use super::suspension::Suspension;
use crate::settings::StackSizes;
use crate::sys::{FloatCheck, FloatMode, Interrupted, Landing};
use crate::vm::Unwind;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use wager_compiler::abi::TrapCode;

/// Idle fibers beside the one that each thread keeps. Each holds address space, and the pages of shallow calls.
const MAX_POOLED: usize = 64;

/// How many fibers may wait for one another. Each has stacks of its own, so nothing else ends a recursion through them.
const MAX_NESTING: u32 = 500;

/// Nothing waits for this lock, so it does no harm if a fork leaves it held.
#[expect(clippy::vec_box, reason = "running code knows a fiber by its address")]
static POOL: Mutex<Vec<Box<Fiber>>> = Mutex::new(Vec::new());

pub(crate) struct Fiber {
    pub(super) stacks: Stacks,
    /// The address of the innermost [`Entry`], or zero.
    pub(super) entry: Cell<usize>,
    /// The calls between tiers since the interpreter last told of one.
    pub crossings: Cell<u32>,
    /// The mode to give back to the host, while the guest runs in the standard one.
    host_floats: Cell<Option<FloatMode>>,
    float_check: FloatCheck,
    /// Where the present unwinding goes on.
    pub(super) landing: Cell<Landing>,
    /// Why the innermost entry is being left without returning, unless its code faulted.
    pub(super) failure: Cell<Option<Unwind>>,
    /// What the signal handler noted of the last fault.
    pub(super) fault: Cell<Fault>,
    /// The frames at the place where the present unwinding started.
    pub(super) backtrace: Cell<Vec<Frame>>,
    pub(super) suspension: Suspension,
    /// The address of the fiber that its thread ran before, or zero. It means something only while this one runs.
    pub(super) outer: Cell<usize>,
    /// How many fibers wait for this one.
    nesting: Cell<u32>,
}

impl Fiber {
    /// An idle fiber, for a call that `outer` waits for.
    pub(super) fn take(
        sizes: StackSizes,
        outer: Option<&Self>,
        at_hand: Option<Box<Self>>,
    ) -> Result<Box<Self>, Unwind> {
        let nesting = outer.map_or(0, |outer| outer.nesting.get() + 1);
        let fiber = match at_hand {
            Some(fiber) if fiber.stacks.has(sizes) => Some(fiber),
            unfit => {
                unfit.into_iter().for_each(Self::give_back);
                Self::take_pooled(sizes)
            }
        };
        if nesting > MAX_NESTING {
            return Err(TrapCode::StackOverflow.into());
        }
        let fiber = fiber.map_or_else(|| Self::new(sizes), Ok)?;
        fiber.nesting.set(nesting);
        Ok(fiber)
    }

    fn take_pooled(sizes: StackSizes) -> Option<Box<Self>> {
        let mut pool = POOL.try_lock().ok()?;
        let position = pool.iter().rposition(|fiber| fiber.stacks.has(sizes))?;
        Some(pool.remove(position))
    }

    fn new(sizes: StackSizes) -> anyhow::Result<Box<Self>> {
        // Under a limit on address space, idle fibers may be what is in the way.
        let stacks = Stacks::new(sizes).or_else(|_| {
            _ = POOL.try_lock().map(|mut pool| pool.clear());
            Stacks::new(sizes)
        });
        let failed = || format!("cannot reserve a Wasm stack of {} bytes", sizes.guest);
        Ok(Box::new(Self {
            stacks: anyhow::Context::with_context(stacks, failed)?,
            entry: Cell::new(0),
            crossings: Cell::new(0),
            host_floats: Cell::new(None),
            float_check: FloatCheck::quickest(),
            landing: Cell::default(),
            failure: Cell::new(None),
            fault: Cell::new(Fault::NONE),
            backtrace: Cell::default(),
            suspension: Suspension::default(),
            outer: Cell::new(0),
            nesting: Cell::new(0),
        }))
    }

    /// Pools a fiber whose stacks have been trimmed. If the pool is full, the one that has waited longest goes.
    pub(super) fn give_back(self: Box<Self>) {
        let Ok(mut pool) = POOL.try_lock() else { return };
        let oldest = (pool.len() == MAX_POOLED).then(|| pool.remove(0));
        pool.push(self);
        drop(pool);
        drop(oldest);
    }

    /// Makes a fiber that has ended its call fit for the next, which will be a thread's outermost unless it is told.
    #[inline(always)]
    pub(super) fn reset(&mut self) -> bool {
        self.nesting.set(0);
        self.stacks.trim()
    }

    #[inline]
    pub fn limits(&self) -> StackLimits {
        self.stacks.limits()
    }

    /// The address of the code that faulted last.
    pub fn faulted_at(&self) -> usize {
        self.fault.get().pc
    }

    /// Raises the slot limit, unless the guest has had all that it may.
    #[cold]
    pub fn grow_slot_stack(&self) -> bool {
        self.stacks.grow_slots(|| self.entries().map(Entry::interpreted_depth).sum())
    }

    /// Whether the interpreter's stack has grown beyond the size that was asked for.
    pub fn has_outgrown_slot_stack(&self) -> bool {
        self.stacks.has_outgrown_slots()
    }

    /// Lowers the native limit, unless the guest has had all that it may.
    #[cold]
    pub fn grow_native_stack(&self) {
        self.stacks.grow_native(|| self.entries().count());
    }

    /// The host's code has called the guest's, or is returning `result` to it. Passing that through spares the usual
    /// path the saving of registers.
    #[inline(always)]
    pub(super) fn switch_to_guest<T>(&self, is_in_host: &AtomicBool, result: T) -> T {
        is_in_host.store(false, Relaxed);
        if self.float_check.is_standard() && !self.stacks.is_lent() { result } else { self.undo_changes(result) }
    }

    #[cold]
    #[inline(never)]
    fn undo_changes<T>(&self, result: T) -> T {
        if let Some(mode) = FloatMode::make_standard() {
            self.host_floats.set(Some(mode));
        }
        self.stacks.take_back_from_host();
        std::hint::black_box(result)
    }

    /// The guest's code has ended, or is about to call the host's.
    #[inline(always)]
    pub(super) fn switch_to_host(&self, is_in_host: &AtomicBool) {
        is_in_host.store(true, Relaxed);
        // The signal handler reads that flag, and writes the mode.
        compiler_fence(SeqCst);
        if let Some(mode) = self.host_floats.get() {
            self.host_floats.set(None);
            mode.restore();
        }
    }

    /// For the handler of a floating-point exception. If it was the guest's, the check at the crossing has missed a mode
    /// that differs only in its masks, and this makes up for it.
    pub(super) fn mask_float_exceptions(&self, interrupted: &mut Interrupted<'_>) -> bool {
        let is_guests = self.entries().next().is_some_and(|entry| !entry.is_in_host().load(Relaxed));
        let hosts = is_guests.then(|| interrupted.make_floats_standard()).flatten();
        if hosts.is_some() {
            self.host_floats.set(hosts);
        }
        hosts.is_some()
    }

    /// Runs code of the host's for the guest. It must not unwind, but may suspend the fiber.
    #[inline(always)]
    pub(super) fn as_host<T>(&self, is_in_host: &AtomicBool, run: impl FnOnce() -> T) -> T {
        self.switch_to_host(is_in_host);
        self.switch_to_guest(is_in_host, run())
    }
}
