//! The Wasm frames of a store, as the guest would list them: the same whatever was compiled or inlined.

use super::frames::{Fault, Waiting, walk};
use super::thread::Thread;
use super::{Entry, Fiber, Unit};
use crate::vm::{ModuleSource, Store, Unwind};
use std::ops::ControlFlow;
use std::sync::Arc;
use wager_compiler::abi::TrapCode;
use wager_compiler::artifact::PositionId;
use wager_compiler::module::FuncIndex;

/// A backtrace keeps this many of the innermost frames.
pub(crate) const MAX_FRAMES: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub module: Arc<ModuleSource>,
    pub func: FuncIndex,
    /// Of the operator, in the module's bytes.
    pub offset: u32,
}

impl Frame {
    pub fn new(module: &Arc<ModuleSource>, func: FuncIndex, offset_in_body: u32) -> Self {
        Self { module: module.clone(), func, offset: module.info.funcs[func].body.start + offset_in_body }
    }
}

fn push_compiled(frames: &mut Vec<Frame>, unit: &Unit, position: Option<PositionId>) {
    let positions = unit.artifact.inlined_frames(position);
    frames.extend(positions.filter_map(|at| Some(Frame::new(&unit.source_of(at.module)?, at.func, at.offset))));
}

fn push_waiting(frames: &mut Vec<Frame>, waiting: Waiting<'_>) -> ControlFlow<()> {
    match waiting {
        Waiting::Interpreted(interpreted) => interpreted.push_frames(frames, MAX_FRAMES),
        Waiting::Compiled(frame) => push_compiled(frames, frame.unit, frame.call.position),
    }
    frames.truncate(MAX_FRAMES);
    if frames.len() < MAX_FRAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

/// The trap that a fault in `unit` stands for, and the frames that it has ended.
pub(super) fn of_fault<'a>(
    fault: &Fault,
    unit: Option<&Unit>,
    callers: impl Iterator<Item = (&'a Unit, usize)>,
) -> (TrapCode, Vec<Frame>) {
    let site = unit.and_then(|unit| unit.artifact.trap_at(unit.offset_of(fault.pc)));
    let code = match site {
        _ if fault.is_stack_overflow => TrapCode::StackOverflow,
        Some(site) => site.code,
        None => {
            eprintln!("wager: compiled code faulted at {:#x}, where no trap is expected", fault.pc);
            std::process::abort()
        }
    };
    let mut frames = Vec::new();
    if let Some(unit) = unit {
        push_compiled(&mut frames, unit, site.and_then(|site| site.position));
    }
    for (unit, return_address) in callers {
        push_compiled(&mut frames, unit, unit.call_returning_to(return_address).position);
    }
    (code, frames)
}

/// The store's frames, innermost first.
pub(crate) fn capture_backtrace(store: &Store) -> Vec<Frame> {
    let mut frames = Vec::new();
    walk(store, |waiting| push_waiting(&mut frames, waiting));
    frames
}

/// The same without a limit.
pub(crate) fn capture_all_frames(store: &Store) -> Vec<Frame> {
    let mut frames = Vec::new();
    walk(store, |waiting| {
        match waiting {
            Waiting::Interpreted(interpreted) => interpreted.push_frames(&mut frames, usize::MAX),
            Waiting::Compiled(frame) => push_compiled(&mut frames, frame.unit, frame.call.position),
        }
        ControlFlow::Continue(())
    });
    frames
}

impl Fiber {
    /// Keeps the backtrace of a trap in this entry: the frames that are gone already, and then those that still wait.
    pub(super) fn remember(&self, mut frames: Vec<Frame>, entry: &Entry) {
        frames.truncate(MAX_FRAMES);
        entry.walk_store(|waiting| push_waiting(&mut frames, waiting));
        self.backtrace.set(frames);
    }

    /// An exception has come to a stretch of frames. If they do not catch it, `push_frames` adds them to its backtrace.
    /// Most exceptions are caught in the stretch that threw them, and so never get one.
    pub(crate) fn follow_exception(&self, is_caught: bool, push_frames: impl FnOnce(&mut Vec<Frame>)) {
        let mut frames = self.backtrace.take();
        if !is_caught {
            if frames.len() < MAX_FRAMES {
                push_frames(&mut frames);
                frames.truncate(MAX_FRAMES);
            }
            self.backtrace.set(frames);
        }
    }
}

impl Entry {
    pub(super) fn push_compiled_frames(&self, frames: &mut Vec<Frame>) {
        _ = self.unwinding_frames().try_for_each(|frame| push_waiting(frames, Waiting::Compiled(frame)));
    }
}

fn start_unwinding(unwind: Unwind, has_backtrace: bool) -> Unwind {
    Thread::with(|thread| {
        let Some(fiber) = thread.fiber() else { return };
        match fiber.entries().next().filter(|_| has_backtrace) {
            Some(entry) => fiber.remember(Vec::new(), entry),
            None => fiber.backtrace.set(Vec::new()),
        }
    });
    unwind
}

/// Marks the place where unwinding starts. An exception [gathers](Fiber::follow_exception) its backtrace on its way.
#[cold]
pub(crate) fn raise(unwind: impl Into<Unwind>) -> Unwind {
    let unwind = unwind.into();
    let has_backtrace = matches!(unwind, Unwind::Trap(_) | Unwind::Host(_));
    start_unwinding(unwind, has_backtrace)
}

/// Like [`raise`], where the innermost frame is not yet or no longer whole. There is no backtrace then.
#[cold]
pub(crate) fn raise_between_frames(error: anyhow::Error) -> Unwind {
    start_unwinding(Unwind::Host(error), false)
}
