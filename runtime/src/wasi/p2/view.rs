//! How the functions of WASI 0.2 find their state in a store's data.

use crate::component::ResourceTable;
use crate::wasi::WasiCtx;

/// A store's data that has what a component needs for WASI.
pub trait WasiView: Send {
    /// Lends the two parts.
    fn ctx(&mut self) -> WasiCtxView<'_>;
}

/// A guest's grants, and the things that it holds.
#[derive(Debug)]
pub struct WasiCtxView<'a> {
    /// What the guest was granted.
    pub ctx: &'a mut WasiCtx,
    /// Its streams, files and sockets. The host's own resources can live here too.
    pub table: &'a mut ResourceTable,
}
