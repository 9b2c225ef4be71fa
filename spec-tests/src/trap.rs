//! What the official scripts call each kind of trap.

use wager::Trap;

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
];

/// The message with which an `assert_trap` expects this kind of trap.
pub fn trap_wording(trap: Trap) -> String {
    wordings(trap).next().map_or_else(|| trap.to_string(), str::to_owned)
}

/// Scripts may cut a wording short ("out of bounds") or add a detail ("uninitialized element 7").
pub(crate) fn is_called(trap: Trap, message: &str) -> bool {
    wordings(trap).any(|wording| wording.starts_with(message) || message.starts_with(wording))
}

fn wordings(trap: Trap) -> impl Iterator<Item = &'static str> {
    WORDINGS.iter().filter(move |(kind, _)| *kind == trap).map(|(_, wording)| *wording)
}
