//! All that a guest was granted, in the form that every version of WASI works on.

use super::builder::WasiCtxBuilder;
use super::clocks::WasiClocksCtx;
use super::directory::Directory;
use super::random::WasiRandomCtx;
use super::resource::Resource;
use super::sockets::WasiSocketsCtx;
use std::ffi::OsString;
use std::sync::Arc;

/// One guest's arguments, environment, streams, directories, clocks and random source.
///
/// It has no descriptors, since each version of WASI numbers things in its own way. Preview 1 adds them when it turns
/// this into a [`WasiP1Ctx`](super::p1::WasiP1Ctx).
#[derive(Debug)]
pub struct WasiCtx {
    pub(super) arguments: Vec<OsString>,
    pub(super) environment: Vec<(OsString, OsString)>,
    pub(super) initial_cwd: Option<String>,
    /// Input, output and error.
    pub(super) streams: [Resource; 3],
    pub(super) directories: Vec<Arc<Directory>>,
    pub(super) clocks: WasiClocksCtx,
    pub(super) random: WasiRandomCtx,
    pub(super) sockets: WasiSocketsCtx,
    #[cfg_attr(not(feature = "wasi-async"), expect(dead_code, reason = "only an async call has a choice"))]
    pub(super) may_block_on_files: bool,
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    pub(super) p2: super::p2::State,
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    pub(super) p3: super::p3::State,
}

impl WasiCtx {
    /// A builder that grants nothing yet.
    pub fn builder() -> WasiCtxBuilder {
        WasiCtxBuilder::new()
    }

    /// What [`WasiCtxBuilder::initial_cwd`] has set.
    pub fn initial_cwd(&self) -> Option<&str> {
        self.initial_cwd.as_deref()
    }

    /// The guest's clocks.
    pub fn clocks(&mut self) -> &mut WasiClocksCtx {
        &mut self.clocks
    }

    /// The guest's sources of random bytes.
    pub fn random(&mut self) -> &mut WasiRandomCtx {
        &mut self.random
    }

    /// What the guest may do on the network.
    pub fn sockets(&mut self) -> &mut WasiSocketsCtx {
        &mut self.sockets
    }
}

impl Default for WasiCtx {
    fn default() -> Self {
        Self::builder().build()
    }
}
