//! The state of a thread that differs between the host's code and the guest's, and the switch between the two.

use super::entry::THREAD;
use super::stacks::Stacks;
use crate::sys::{self, FloatMode};

/// Calls from one place in the host that see to the thread's signals. A thread can block them or lose its signal stack
/// at any time, but finding that out takes two system calls, which a hot call cannot afford.
const CHECKED_CALLS: u8 = u8::MAX;

/// How many places are told apart, by their stack pointers.
pub(super) const CALL_PLACES: usize = 1024;

/// Counts a call into Wasm from outside it, and tells whether it is to see to the thread's signals.
#[inline(always)]
pub(super) fn is_check_due() -> bool {
    THREAD.with(|thread| {
        let calls = &thread.checked_calls[sys::stack_pointer() / 16 % CALL_PLACES];
        let is_due = calls.get() != CHECKED_CALLS;
        if is_due {
            calls.set(calls.get() + 1);
        }
        is_due
    })
}

/// Makes this thread's next calls into Wasm take the careful way, as its first ones did.
pub(crate) fn check_next_calls() {
    THREAD.with(|thread| thread.checked_calls.iter().for_each(|calls| calls.set(0)));
}

/// The host's code has called the guest's, or is returning to it.
#[inline(always)]
pub(super) fn switch_to_guest() {
    if let Some(mode) = FloatMode::make_standard() {
        THREAD.with(|thread| thread.host_floats.set(Some(mode)));
    }
    Stacks::with(Stacks::take_back_from_host);
}

/// The guest's code has ended, or is about to call the host's.
#[inline(always)]
pub(super) fn switch_to_host() {
    THREAD.with(|thread| {
        if let Some(mode) = thread.host_floats.get() {
            thread.host_floats.set(None);
            mode.restore();
        }
    });
}

/// Runs code of the host's for the guest. It must not unwind.
#[inline(always)]
pub(super) fn as_host<T>(run: impl FnOnce() -> T) -> T {
    switch_to_host();
    let result = run();
    switch_to_guest();
    result
}
