//! The garbage collector: precise, moving, and with one heap for each store.
//!
//! Code allocates by bumping a cursor through one half of the heap. When it meets the limit, the live objects are
//! copied to the other half, so garbage costs nothing and cycles need no care.
//!
//! A reference is 32 bits: zero for null, odd for an i31, and otherwise an object's offset in the heap.
//!
//! ```text
//! struct, exception   | type id | fields ...            |
//! array               | type id | length | elements ... |
//! ```
//!
//! Rust reads and writes objects through slices whose bounds are checked. The copier checks nothing, for speed: like
//! running code, it relies on every root and every reference field holding a current reference of the store.

mod collect;
mod copy;
mod heap;
mod large;
mod object;
mod roots;

pub(super) use heap::Heap;
pub(crate) use object::{Object, ObjectMut, i31};
pub(crate) use roots::Root;
pub(super) use roots::Roots;
