//! The garbage collector: precise, moving, and with one heap for each store.
//!
//! Code allocates by bumping a cursor through one half of the heap. When it meets the limit, the live objects are
//! copied to the other half, so garbage costs nothing and cycles need no care.

mod collect;
mod copy;
mod heap;
mod large;
mod object;
mod roots;

pub(super) use heap::Heap;
pub(crate) use object::{Object, i31};
pub(crate) use roots::Root;
pub(super) use roots::Roots;
