//! What a guest gets of `wasi:http`: the hosts that it may ask, and the sizes of its buffers.

use hyper::http::request::Parts;
use wager::wasi::http::p2::{DEFAULT_OUTGOING_BODY_BUFFER_CHUNKS, DEFAULT_OUTGOING_BODY_CHUNK_SIZE};
use wager::wasi::http::{HostPattern, WasiHttpCtx, WasiHttpHooks};

/// What the keys of `-S` ask for.
#[derive(Default)]
pub struct Keys {
    pub is_on: bool,
    pub fields_size: Option<usize>,
    pub chunk_size: Option<usize>,
    pub buffer_chunks: Option<usize>,
}

#[derive(clap::Args)]
pub struct HttpGrants {
    /// Let a component send HTTP requests to HOST, such as api.example.com or localhost:3000; `-S http` allows all
    #[arg(long = "allow-http", value_name = "[SCHEME://]HOST[:PORT]", value_delimiter = ',')]
    hosts: Vec<HostPattern>,
}

impl HttpGrants {
    pub fn grants_any(&self, keys: &Keys) -> bool {
        keys.is_on || !self.hosts.is_empty()
    }

    /// Where hosts are named, they are the only ones, since programs for Wasmtime pass `-S http` just to link.
    pub fn context(&self, keys: &Keys) -> WasiHttpCtx {
        let mut context = WasiHttpCtx::new();
        if keys.is_on && self.hosts.is_empty() {
            context.allow_all_hosts();
        }
        for host in &self.hosts {
            context.allow_host(host.clone());
        }
        if let Some(bytes) = keys.fields_size {
            context.set_field_size_limit(bytes);
        }
        context
    }
}

/// Applies the keys, and gives `warn` a line for each request that is refused.
pub struct Hooks<W> {
    buffer_chunks: usize,
    chunk_size: usize,
    warn: W,
}

impl<W: FnMut(String) + Send> Hooks<W> {
    pub fn new(keys: &Keys, warn: W) -> Self {
        Self {
            buffer_chunks: keys.buffer_chunks.unwrap_or(DEFAULT_OUTGOING_BODY_BUFFER_CHUNKS),
            chunk_size: keys.chunk_size.unwrap_or(DEFAULT_OUTGOING_BODY_CHUNK_SIZE),
            warn,
        }
    }
}

impl<W: FnMut(String) + Send> WasiHttpHooks for Hooks<W> {
    fn request_denied(&mut self, request: &Parts) {
        let (Some(scheme), Some(authority)) = (request.uri.scheme(), request.uri.authority()) else { return };
        let origin = format!("{scheme}://{authority}");
        // The advice may be pasted into a shell, and a guest's own wildcard or list would grant more than it seems to.
        let is_plain = origin.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._:/[]".contains(&byte));
        let host = if is_plain { &origin } else { "HOST" };
        (self.warn)(format!("refused a request to {origin}: `--allow-http {host}` allows it, and `-S http` alone all"));
    }

    fn p2_outgoing_body_buffer_chunks(&mut self) -> usize {
        self.buffer_chunks
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        self.chunk_size
    }

    fn p3_outgoing_body_chunk_size(&mut self) -> usize {
        self.chunk_size.saturating_mul(self.buffer_chunks)
    }
}
