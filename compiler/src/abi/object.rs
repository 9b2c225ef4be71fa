//! GC references, objects and canonical type ids.
//!
//! A GC reference is 32 bits: zero for null, `value << 1 | 1` for an i31, else an object's offset in the store's heap.
//! `any`, `extern` and `exn` references share this form, so converting between the first two changes nothing.
//! Objects are aligned to four bytes and start with their [`TypeId`].
//!
//! An exception is laid out as a struct: its tag's id in the store, then the payload. Its header is the tag's type.

use crate::repr::{OBJECT_ALIGNMENT, Storage};

/// The start of every heap is inaccessible, so that compiled code needs no null check. No struct is larger.
pub const HEAP_NULL_GUARD_BYTES: u32 = 256 << 10;

pub const ARRAY_LENGTH_OFFSET: u32 = 4;
pub const ARRAY_ELEMENTS_OFFSET: u32 = 8;

/// Identifies a type among all modules of an engine: equivalent types have one id.
///
/// It is the byte offset of the type's [`TypeDisplay`] from the engine's first. Zero is no type, and the low bit is clear.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TypeId(pub u32);

/// Validation allows 63 supertypes, so every cast is one load and one comparison.
pub const DISPLAY_DEPTH: usize = 64;

/// What a cast reads.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct TypeDisplay {
    pub class: TypeClass,
    /// The type's ancestors by depth, root first, then the type itself, then zeros.
    pub ancestors: [TypeId; DISPLAY_DEPTH],
}

/// As bits, so that one mask tests for `eq`.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TypeClass {
    Struct = 1,
    Array = 2,
    /// A function, or an exception with that signature.
    Func = 4,
    /// A value of the host's.
    Host = 8,
}

/// Whether a reference is neither null nor an `i31`.
#[inline(always)]
pub fn is_object(reference: u32) -> bool {
    reference != 0 && reference & 1 == 0
}

pub fn array_bytes(element: Storage, length: u32) -> u64 {
    (u64::from(ARRAY_ELEMENTS_OFFSET) + u64::from(element.bytes()) * u64::from(length))
        .next_multiple_of(u64::from(OBJECT_ALIGNMENT))
}
