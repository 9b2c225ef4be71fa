//! What bounds the memory, the sockets and the time that a guest's messages can take from the host.

use std::time::Duration;

/// One set of headers or trailers.
pub(super) const DEFAULT_FIELDS_BYTES: usize = 128 << 10;

/// What a field counts for besides its name and value: about what its entry in the map takes.
pub(super) const FIELD_OVERHEAD_BYTES: usize = 64;

/// A method, a scheme or an authority. A name in the DNS has at most 253 bytes.
pub(super) const MAX_TOKEN_BYTES: usize = 1024;

/// All the fields, targets and buffers of one guest. It could otherwise have a million of each.
pub(super) const DEFAULT_TOTAL_BYTES: usize = 64 << 20;

/// The outgoing connections of one guest, which take descriptors that all guests share.
pub(super) const DEFAULT_CONNECTIONS: usize = 100;

/// What is read from a server at a time, and so also the largest head of a response. A response counts for this much
/// until it has been read or dropped.
pub(super) const READ_BUFFER_BYTES: usize = 128 << 10;

/// The fields in the head of a response.
pub(super) const MAX_RESPONSE_FIELDS: usize = 1000;

/// For each timeout that a guest does not set on its request.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
