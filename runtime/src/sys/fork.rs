//! Brings process-wide state to rest before a `fork`, so that both processes can go on using it.
//!
//! The child has only the thread that forked. A lock that a helper thread held would stay locked there for good.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Once, OnceLock, PoisonError, RwLock};

/// What is paused, in this order. The work that one stage waits for may need the later ones.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Calls,
    Compiler,
    Chores,
    Timer,
    Wakeups,
    Code,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Parent,
    Child,
}

/// Ends a pause, once in each process.
pub(crate) type Resume = Box<dyn FnOnce(Side)>;

static PAUSES: [OnceLock<fn() -> Resume>; Stage::Code as usize + 1] = [const { OnceLock::new() }; _];

thread_local! {
    // It has no destructor, so a thread can fork while it ends.
    static PAUSED: Cell<ManuallyDrop<Vec<Resume>>> = const { Cell::new(ManuallyDrop::new(Vec::new())) };
}

/// Has `pause` run before each fork from now on. The caller must hold no lock that a pause takes.
pub(crate) fn pause_with(stage: Stage, pause: fn() -> Resume) {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| super::family::around_forks(prepare, in_parent, in_child));
    PAUSES[stage as usize].get_or_init(|| pause);
}

/// Makes any fork wait until a helper thread has done this chore.
pub(crate) fn without_fork<T>(chore: impl FnOnce() -> T) -> T {
    static CHORES: RwLock<()> = RwLock::new(());
    pause_with(Stage::Chores, || {
        let none_running = CHORES.write().unwrap_or_else(PoisonError::into_inner);
        Box::new(move |_| drop(none_running))
    });
    let _running = CHORES.read().unwrap_or_else(PoisonError::into_inner);
    chore()
}

extern "C" fn prepare() {
    PAUSED.set(ManuallyDrop::new(PAUSES.iter().filter_map(OnceLock::get).map(|pause| pause()).collect()));
}

extern "C" fn in_parent() {
    resume(Side::Parent);
}

extern "C" fn in_child() {
    resume(Side::Child);
}

fn resume(side: Side) {
    ManuallyDrop::into_inner(PAUSED.take()).into_iter().rev().for_each(|resume| resume(side));
}
