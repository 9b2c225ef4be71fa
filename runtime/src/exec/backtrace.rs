//! The Wasm frames of a thread, as the guest would list them: the same whatever was compiled or inlined.

use super::entry::entries;
use super::walk::return_addresses;
use crate::tiering::Unit;
use crate::vm::{ModuleSource, Unwind};
use std::cell::Cell;
use std::sync::Arc;
use wager_compiler::artifact::PositionId;
use wager_compiler::module::FuncIndex;

/// A backtrace keeps this many of the innermost frames.
pub(super) const MAX_FRAMES: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub module: Arc<ModuleSource>,
    pub func: FuncIndex,
    /// Of the operator, in the module's bytes.
    pub offset: u32,
}

impl Frame {
    fn new(module: &Arc<ModuleSource>, func: FuncIndex, offset_in_body: u32) -> Self {
        Self { module: module.clone(), func, offset: module.info.funcs[func].body.start + offset_in_body }
    }
}

thread_local! {
    static AT_LAST_TRAP: Cell<Vec<Frame>> = const { Cell::new(Vec::new()) };
}

pub(super) fn push_compiled(frames: &mut Vec<Frame>, unit: &Unit, position: Option<PositionId>) {
    frames.extend(unit.artifact.inlined_frames(position).map(|at| Frame::new(&unit.source, at.func, at.offset)));
}

/// # Safety
/// The address is that of a frame whose module is alive.
pub(super) unsafe fn push_call(frames: &mut Vec<Frame>, return_address: usize) {
    // SAFETY: a module keeps its units.
    if let Some(unit) = unsafe { Unit::containing(return_address) } {
        push_compiled(frames, unit, unit.call_returning_to(return_address).position);
    }
}

fn push_live(frames: &mut Vec<Frame>, store: usize) {
    // SAFETY: this runs within all of the thread's entries, each of which has come back to Rust through its `exit`.
    unsafe {
        for entry in entries().filter(|entry| entry.store == store) {
            if let Some(activation) = entry.activation.get().as_ref() {
                let interpreted = activation.backtrace().take(MAX_FRAMES);
                frames.extend(interpreted.map(|(module, func, offset)| Frame::new(module.source(), func, offset)));
            }
            return_addresses(entry, entry.exit.get())
                .take(MAX_FRAMES)
                .for_each(|(caller, _)| push_call(frames, caller));
            if frames.len() >= MAX_FRAMES {
                break;
            }
        }
    }
    frames.truncate(MAX_FRAMES);
}

/// The store's frames on this thread, innermost first.
pub(crate) fn capture_backtrace(store: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    push_live(&mut frames, store);
    frames
}

/// Keeps the backtrace of a trap: the frames that are gone already, and then those that are still live.
pub(super) fn remember(mut frames: Vec<Frame>, store: usize) {
    push_live(&mut frames, store);
    _ = AT_LAST_TRAP.try_with(|last| last.set(frames));
}

/// Marks the place where unwinding starts. An exception keeps no backtrace, since most are caught.
#[cold]
pub(crate) fn raise(unwind: impl Into<Unwind>) -> Unwind {
    let unwind = unwind.into();
    // SAFETY: the entry is only read here, within it.
    match (&unwind, unsafe { entries() }.next()) {
        (Unwind::Trap(_) | Unwind::Host(_), Some(entry)) => remember(Vec::new(), entry.store),
        _ => _ = take_trap_backtrace(),
    }
    unwind
}

/// Like [`raise`], where the innermost frame is not yet or no longer whole. There is no backtrace then.
#[cold]
pub(crate) fn raise_between_frames(error: anyhow::Error) -> Unwind {
    take_trap_backtrace();
    Unwind::Host(error)
}

/// The frames at the place where the unwinding that [`super::call`] just reported started.
pub(crate) fn take_trap_backtrace() -> Vec<Frame> {
    AT_LAST_TRAP.try_with(Cell::take).unwrap_or_default()
}
