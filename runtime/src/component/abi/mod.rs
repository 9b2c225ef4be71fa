//! The canonical ABI: how the values of components lie in core values and in memory.
//!
//! A [`Place`] is where one value lies, in either form, and knows its type's layout. A [`Context`] reads from the places
//! of one side of a call and writes to those of the other. Rust's types, [`Val`](super::Val)s and calls between
//! components all go through those two, so each rule is written once.

mod compounds;
mod context;
mod handles;
mod lists;
mod scalars;
mod slab;
mod strings;
mod traits;
mod transfer;
mod ty;

pub use context::{Context, Place};
pub(super) use context::{Elements, Encoding, Endpoint};
pub(super) use handles::{Entry, Handle, HandleTable};
pub use lists::WasmList;
pub(super) use slab::Slab;
pub use strings::WasmStr;
pub use traits::{Check, ComponentNamedList, ComponentType, Expected, Lift, Lower};
pub(super) use ty::{Flat, FuncTy, Kind, MAX_FLAT_ASYNC_PARAMS, MAX_FLAT_PARAMS, MAX_FLAT_RESULTS, ResourceIndex, Ty};
