//! Offers each fault to the registered handler, and passes what that declines to the action that was there before.

use super::action::{Delivery, SharedAction, raise};
use super::{Action, FAULTS, Handler, SignalSet, SignalStack};
use std::io;
use std::sync::Once;

/// The action that each signal would have without Wager.
static PREVIOUS: [SharedAction; FAULTS.len()] = [
    SharedAction::new(FAULTS[0]),
    SharedAction::new(FAULTS[1]),
    SharedAction::new(FAULTS[2]),
    SharedAction::new(FAULTS[3]),
];

pub(super) fn prepare_thread() -> io::Result<Option<SignalStack>> {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| PREVIOUS.iter().for_each(install));
    SignalSet::of(&FAULTS).unblock();
    SignalStack::ensure()
}

fn install(previous: &SharedAction) {
    let present = Action::present(previous.signal);
    previous.set(&present);
    // An ignored signal that is sent interrupts no system call.
    let restarts = present.is_ignored() || present.has_flag(libc::SA_RESTART);
    let flags = libc::SA_NODEFER | if restarts { libc::SA_RESTART } else { 0 };
    // The signal stack may have no room for a sample on top of a fault.
    Action::new(previous.signal, Handler::Fault, flags).blocking(SignalSet::of(&[libc::SIGPROF])).install();
}

/// Runs in a signal handler.
pub(super) fn handle(mut delivery: Delivery) {
    if !delivery.offer_as_fault()
        && let Some(previous) = PREVIOUS.iter().find(|previous| previous.signal == delivery.signal())
    {
        pass_on(delivery, previous);
    }
}

/// Does what the system would have done with the signal.
fn pass_on(mut delivery: Delivery, previous: &SharedAction) {
    let signal = delivery.signal();
    let action = previous.get();
    if action.is_ignored() && delivery.was_sent() == Some(true) {
        return;
    }
    if action.is_default() || action.is_ignored() {
        // A fault happens again on return, and then meets this action.
        Action::default_for(signal).install();
        if delivery.was_sent() != Some(false) {
            raise(signal);
        }
        return;
    }
    if action.has_flag(libc::SA_RESETHAND) {
        previous.reset_handler();
    }
    let blocked = if action.has_flag(libc::SA_NODEFER) { action.blocked() } else { action.blocked().with(signal) };
    // The return from this handler restores the thread's mask.
    blocked.block();

    let before = Action::present(signal);
    delivery.pass_to(&action);
    // A handler that installs itself again, or the default action, means to replace only itself.
    let after = Action::present(signal);
    if !after.has_same_handler(&before) {
        previous.set(&after);
        before.install();
    }
}
