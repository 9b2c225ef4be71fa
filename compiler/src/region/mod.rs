//! Specializes a guest's interpreter on the script that it runs.
//!
//! A dispatch loop is unpredictable by its place in the Wasm, but nearly fixed by its *position* in the script. A
//! *region* is a unit with one copy of the handler for each hot position, joined by direct jumps.
//!
//! ```text
//! dispatch -> lookahead -> recording -> graft -> select -> layout -> graph::build
//! ```
//!
//! [`DispatchLoop::find`] learns from the bytecode where the guest keeps its pc. Generic code for that loop then pauses
//! now and then, and [`Recording::look_ahead`] simulates what it is about to do, on a copy of the state. All that is
//! recorded is a hint: the region guards each word, value and branch that it relies on.

mod dispatch;
mod graft;
mod layout;
mod lookahead;
mod recording;
mod script;
mod select;
mod symbolic;

pub use dispatch::{DispatchLoop, Term};
pub use graft::Sources;
pub use layout::Layout;
pub use lookahead::{Budget, Guest, InstanceId, Outcome, Start};
pub use recording::{RecordedCall, Recording, ScopeId, Seen, Segment, SegmentId, Successor};
pub use script::Script;
pub use select::{NoRegion, Region};
