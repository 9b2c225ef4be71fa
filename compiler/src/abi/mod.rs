//! Every layout and helper signature that machine code shares with Rust.
//!
//! Addresses are `usize` here because this crate has no unsafe code; the runtime gives them their types.

mod builtin;
mod context;
mod convention;
mod gate;
mod object;
mod trap;
mod watch;

pub use crate::repr::{Field, INT_ARGUMENTS, OBJECT_ALIGNMENT, OBJECT_HEADER_BYTES, PlainPassing, StructLayout};
pub use builtin::Builtin;
pub use context::*;
pub use convention::*;
pub use gate::{DispatchCells, FILTER_SLOTS, GATE_SLOTS, Gate};
pub use object::*;
pub use trap::TrapCode;
pub use watch::{UNIT_PREFIX_BYTES, WatchCell, WatchHeader};

use serde::{Deserialize, Serialize};

/// Where code can be interrupted, a bulk operator polls after at most this many bytes: about a millisecond's worth,
/// if each page faults.
pub const BULK_PIECE_BYTES: u64 = 1 << 20;

/// The engine settings that change what code is emitted, in either tier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CodeSettings {
    /// Charge each operator to [`StoreCells::fuel`].
    pub fuel: bool,
    /// Poll [`StoreCells::interrupted`], and do bulk work in pieces.
    pub interruption: bool,
    /// Check every memory access, so that memories need no guard pages.
    pub bounds_checks: bool,
    /// Replace each NaN that arithmetic produces by the canonical one.
    pub canonical_nans: bool,
}
