//! Why Wasm code can trap.

use serde::{Deserialize, Serialize};

macro_rules! trap_codes {
    ($($name:ident,)*) => {
        /// A trap that either tier can raise. Zero is left free, because Cranelift's codes start at one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        pub enum TrapCode { StackOverflow = 1, $($name,)* }

        impl TrapCode {
            pub fn from_u8(code: u8) -> Option<Self> {
                [Self::StackOverflow, $(Self::$name,)*].get(usize::from(code).checked_sub(1)?).copied()
            }
        }
    };
}

trap_codes! {
    MemoryOutOfBounds,
    HeapMisaligned,
    TableOutOfBounds,
    IndirectCallToNull,
    BadSignature,
    IntegerOverflow,
    IntegerDivisionByZero,
    BadConversionToInteger,
    UnreachableCodeReached,
    Interrupt,
    OutOfFuel,
    AtomicWaitNonSharedMemory,
    NullReference,
    ArrayOutOfBounds,
    AllocationTooLarge,
    CastFailure,
}
