//! What the official scripts call each kind of trap.

use wager::{Error, Trap};

/// A trap's first row is the wording that is written for it.
const WORDINGS: &[(Trap, &str)] = &[
    (Trap::StackOverflow, "call stack exhausted"),
    (Trap::MemoryOutOfBounds, "out of bounds memory access"),
    (Trap::HeapMisaligned, "unaligned atomic"),
    (Trap::TableOutOfBounds, "out of bounds table access"),
    (Trap::TableOutOfBounds, "undefined element"),
    (Trap::IndirectCallToNull, "uninitialized element"),
    (Trap::BadSignature, "indirect call type mismatch"),
    (Trap::IntegerOverflow, "integer overflow"),
    (Trap::IntegerDivisionByZero, "integer divide by zero"),
    (Trap::BadConversionToInteger, "invalid conversion to integer"),
    (Trap::UnreachableCodeReached, "unreachable"),
    (Trap::UnreachableCodeReached, "wasm `unreachable` instruction executed"),
    (Trap::AtomicWaitNonSharedMemory, "atomic wait on non-shared memory"),
    (Trap::AtomicWaitNonSharedMemory, "expected shared memory"),
    (Trap::NullReference, "null reference"),
    (Trap::NullReference, "null function reference"),
    (Trap::NullReference, "null structure reference"),
    (Trap::NullReference, "null array reference"),
    (Trap::NullReference, "null i31 reference"),
    (Trap::NullReference, "null exception reference"),
    (Trap::ArrayOutOfBounds, "out of bounds array access"),
    (Trap::AllocationTooLarge, "allocation size too large"),
    (Trap::CastFailure, "cast failure"),
    (Trap::Interrupt, "interrupt"),
    (Trap::OutOfFuel, "out of fuel"),
    (Trap::CannotEnterComponent, "cannot enter component instance"),
    (Trap::CannotLeaveComponent, "cannot leave component instance"),
    (Trap::InvalidChar, "invalid `char` bit pattern"),
    (Trap::InvalidDiscriminant, "invalid variant discriminant"),
    (Trap::StringOutOfBounds, "string content out-of-bounds"),
    (Trap::StringOutOfBounds, "string pointer/length out of bounds of memory"),
    (Trap::ListOutOfBounds, "list content out-of-bounds"),
    (Trap::ListOutOfBounds, "list pointer/length out of bounds of memory"),
    (Trap::ListOutOfBounds, "realloc return: beyond end of memory"),
    (Trap::UnalignedPointer, "unaligned pointer"),
    (Trap::UnalignedPointer, "realloc return: result not aligned"),
    (Trap::UncaughtException, "uncaught exception propagated out of component"),
    (Trap::NoAsyncResult, "async-lifted export failed to produce a result"),
    (Trap::AsyncDeadlock, "deadlock detected: event loop cannot make further progress"),
    (Trap::CannotBlockSyncTask, "cannot block a synchronous task before returning"),
    (Trap::TaskCancelNotCancelled, "`task.cancel` called by task which has not been cancelled"),
    (Trap::TaskCancelOrReturnTwice, "`task.return` or `task.cancel` called more than once"),
    (Trap::SubtaskCancelAfterTerminal, "`subtask.cancel` called after terminal status delivered"),
    (Trap::TaskReturnInvalid, "invalid `task.return` signature and/or options"),
    (Trap::WaitableSetDropHasWaiters, "cannot drop waitable set with waiters"),
    (Trap::SubtaskDropNotResolved, "cannot drop a subtask which has not yet resolved"),
    (Trap::ThreadNewIndirectInvalidType, "start function does not match expected type"),
    (Trap::ThreadNewIndirectUninitialized, "the start function index points to an uninitialized function"),
    (Trap::BackpressureOverflow, "backpressure counter overflow"),
    (Trap::UnsupportedCallbackCode, "unsupported callback code"),
    (Trap::CannotResumeThread, "cannot resume thread which is not suspended"),
    (Trap::ConcurrentFutureStreamOp, "cannot have concurrent operations active on a future/stream"),
    (Trap::StreamOpTooBig, "stream read/write count too large"),
    (Trap::WaitableSyncAndAsync, "waitable cannot be used synchronously while added to a waitable set"),
];

/// How the traps of the canonical ABI start that have no [`Trap`], because they name a handle or a position.
const DETAILED_TRAPS: &[&str] = &[
    "unknown handle index",
    "handle index",
    "cannot give away handle index",
    "cannot remove owned resource while borrowed",
    "borrow handles still remain",
    "cannot cancel a read or write",
    "cannot drop",
    "cannot lift",
    "cannot read from",
    "cannot remove busy",
    "cannot write to",
    "invalid utf-8",
    "incomplete utf-8",
    "unpaired surrogate",
];

/// The message with which an `assert_trap` expects this kind of trap.
pub fn trap_wording(trap: Trap) -> String {
    wordings(trap).next().map_or_else(|| trap.to_string(), str::to_owned)
}

/// Scripts may cut a wording short ("out of bounds") or add a detail ("uninitialized element 7").
pub(crate) fn is_called(error: &Error, message: &str) -> bool {
    let message = message.strip_prefix("wasm trap: ").unwrap_or(message);
    match error.downcast_ref() {
        Some(&trap) => wordings(trap).any(|wording| wording.starts_with(message) || message.starts_with(wording)),
        None => detailed_trap(error).is_some_and(|text| words(&text).zip(words(message)).all(|(a, b)| a == b)),
    }
}

pub(crate) fn is_trap(error: &Error) -> bool {
    error.is::<Trap>() || detailed_trap(error).is_some()
}

fn detailed_trap(error: &Error) -> Option<String> {
    Some(error.root_cause().to_string()).filter(|text| DETAILED_TRAPS.iter().any(|start| text.starts_with(start)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',']).filter(|word| !word.is_empty())
}

fn wordings(trap: Trap) -> impl Iterator<Item = &'static str> {
    WORDINGS.iter().filter(move |(kind, _)| *kind == trap).map(|(_, wording)| *wording)
}
