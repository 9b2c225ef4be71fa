//! What a guest was granted of HTTP, and how the functions of `wasi:http` find it in a store.

use super::budget::Budget;
use super::limits::{DEFAULT_CONNECTIONS, DEFAULT_FIELDS_BYTES, DEFAULT_TOTAL_BYTES};
use super::{HostPattern, WasiHttpHooks};
use crate::component::ResourceTable;
use http::request::Parts;
use std::fmt;
use std::sync::Arc;

/// A store's data that has what `wasi:http` needs.
pub trait WasiHttpView: Send {
    /// Borrows that.
    fn http(&mut self) -> WasiHttpCtxView<'_>;
}

/// The parts of a store's data that `wasi:http` works on.
pub struct WasiHttpCtxView<'a> {
    /// The host's own behaviour, or [`default_hooks`](super::default_hooks).
    pub hooks: &'a mut dyn WasiHttpHooks,
    /// The same table as for the rest of WASI.
    pub table: &'a mut ResourceTable,
    /// The grants and the limits.
    pub ctx: &'a mut WasiHttpCtx,
}

type Check = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

/// One guest's grants and limits. A clone has the same, for another guest.
///
/// An outgoing request fails with `HTTP-request-denied` unless one of the grants allows it. Only then does it reach
/// [`WasiHttpHooks::send_request`].
pub struct WasiHttpCtx {
    grants: Vec<Check>,
    pub(super) field_size_limit: usize,
    pub(super) memory: Budget,
    pub(super) connections: Budget,
}

impl WasiHttpCtx {
    /// One that allows no outgoing request.
    pub fn new() -> Self {
        Self {
            grants: Vec::new(),
            field_size_limit: DEFAULT_FIELDS_BYTES,
            memory: Budget::new(DEFAULT_TOTAL_BYTES),
            connections: Budget::new(DEFAULT_CONNECTIONS),
        }
    }

    /// Allows requests to any host, including this machine and its private network.
    pub fn allow_all_hosts(&mut self) -> &mut Self {
        self.allow_requests(|_| true)
    }

    /// Allows requests to the hosts that match.
    pub fn allow_host(&mut self, pattern: HostPattern) -> &mut Self {
        self.allow_requests(move |request| pattern.matches(&request.uri))
    }

    /// Allows the requests that `check` accepts. Their URI has a scheme, a host and no user.
    pub fn allow_requests(&mut self, check: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> &mut Self {
        self.grants.push(Arc::new(check));
        self
    }

    /// The most bytes in a set of headers or trailers that the guest makes, where each field counts 64 more; 128 KiB at
    /// first. A guest of 0.2 that goes beyond it traps, and one of 0.3 gets `size-exceeded`.
    pub fn set_field_size_limit(&mut self, limit: usize) {
        self.field_size_limit = limit;
    }

    /// The most bytes in all the guest's fields, URIs and buffers of bodies; 64 MiB at first. A guest that goes beyond it
    /// traps.
    pub fn set_total_size_limit(&mut self, limit: usize) {
        self.memory.limit = limit;
    }

    /// The most outgoing requests under way at once; 100 at first. Another fails with `connection-limit-reached`.
    pub fn set_connection_limit(&mut self, limit: usize) {
        self.connections.limit = limit;
    }

    pub(super) fn allows(&self, request: &Parts) -> bool {
        self.grants.iter().any(|check| check(request))
    }
}

impl Default for WasiHttpCtx {
    fn default() -> Self {
        Self::new()
    }
}

impl Clone for WasiHttpCtx {
    fn clone(&self) -> Self {
        Self {
            grants: self.grants.clone(),
            field_size_limit: self.field_size_limit,
            memory: Budget::new(self.memory.limit),
            connections: Budget::new(self.connections.limit),
        }
    }
}

impl fmt::Debug for WasiHttpCtx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("WasiHttpCtx");
        fields.field("grants", &self.grants.len()).field("field_size_limit", &self.field_size_limit);
        fields.field("memory", &self.memory).field("connections", &self.connections).finish()
    }
}
