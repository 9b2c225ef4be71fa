//! References to GC objects, which the host holds through roots because objects move.

mod aggregates;
mod references;
mod rooting;

pub use aggregates::{ArrayRefPre, ExnRefPre, StructRefPre};
pub(super) use references::allocation_error;
pub use references::{AnyRef, ArrayRef, EqRef, ExnRef, ExternRef, GcHeapOutOfMemory, I31, StructRef};
pub(super) use rooting::GcKind;
pub use rooting::{GcRef, OwnedRooted, RootScope, Rooted, RootedGcRef};
