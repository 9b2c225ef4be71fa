//! What `wasi:sockets` has in every version: the system's sockets, their options, addresses and lookups.
//!
//! The error codes are those of 0.2, from which 0.3 makes its own.

pub mod lookup;
pub mod options;
pub mod socket;
pub mod types;
