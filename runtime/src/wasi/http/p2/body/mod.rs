//! The bodies of messages, as streams for a guest and as hyper's `Body` for the host. No task stands between the two.

mod incoming;
mod outgoing;

pub use incoming::{HostFutureTrailers, HostIncomingBody};
pub use outgoing::HostOutgoingBody;

use crate::wasi::http::{Error, WasiBody};
use std::sync::Arc;

/// A body that the guest reads.
pub type HyperIncomingBody = WasiBody;

/// A body that the guest writes.
pub type HyperOutgoingBody = WasiBody;

/// What the error of a body's stream holds. The body's trailers fail with the same.
pub(super) type SharedError = Arc<Error>;
