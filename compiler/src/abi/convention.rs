//! How Wasm values travel between functions in machine code.
//!
//! Functions use Cranelift's `tail` convention with the context as first argument. Nothing is passed on the stack:
//! what does not fit in registers goes through the callee's transfer area. So one hand-written stub can stand in for a
//! function of any signature, and a tail call never resizes a frame.

use crate::module::FuncIndex;
use crate::repr::{INT_ARGUMENTS, Kind};

/// Float and vector arguments in registers.
pub const VECTOR_ARGUMENTS: usize = 8;

/// Where an argument or a result is during a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// An integer register. The upper half of a 32-bit value is undefined.
    Int(u8),
    /// A vector register. What lies above a scalar is undefined.
    Vector(u8),
    /// Slots of the transfer area. The upper half of a 32-bit value is undefined.
    Transfer(u16),
}

#[inline]
fn locations(kinds: &[Kind], ints: usize, vectors: usize) -> impl Iterator<Item = (Kind, Location)> {
    let (mut int, mut vector, mut slot) = (0, 0, 0);
    kinds.iter().map(move |&kind| {
        let location = if kind.is_float_or_vector() && vector < vectors {
            vector += 1;
            Location::Vector(vector as u8 - 1)
        } else if !kind.is_float_or_vector() && int < ints {
            int += 1;
            Location::Int(int as u8 - 1)
        } else {
            slot += kind.slots() as u16;
            Location::Transfer(slot - kind.slots() as u16)
        };
        (kind, location)
    })
}

/// Overflowing arguments are in the callee's transfer area.
#[inline]
pub fn argument_locations(params: &[Kind]) -> impl Iterator<Item = (Kind, Location)> {
    locations(params, INT_ARGUMENTS, VECTOR_ARGUMENTS)
}

/// One register of each class. A tail call may end in another instance, so overflowing results are in the transfer
/// area of the context that is returned in the second integer register.
#[inline]
pub fn result_locations(results: &[Kind]) -> impl Iterator<Item = (Kind, Location)> {
    locations(results, 1, 1)
}

/// Whether a function with these results also returns the context that holds some of them.
#[inline]
pub fn results_overflow(results: &[Kind]) -> bool {
    result_locations(results).any(|(_, location)| matches!(location, Location::Transfer(_)))
}

/// What a caller leaves in the context's `callee` if it has no record to name. Being odd, it is not the address of one.
pub fn callee_by_index(func: FuncIndex) -> i32 {
    2 * func.as_u32() as i32 + 1
}

/// A compiled function touches its stack at least this often, so a larger guard region catches every overflow.
pub const UNPROBED_FRAME_BYTES: usize = 64 << 10;

/// Every unit starts at a multiple of this.
pub const CODE_ALIGNMENT: u32 = 32;
