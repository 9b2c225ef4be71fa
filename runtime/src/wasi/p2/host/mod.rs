//! The interfaces of WASI 0.2: resources, records and error codes, on top of what all versions share.

mod cli;
mod clocks;
mod file_streams;
mod filesystem;
mod io;
mod poll;
mod random;
mod sockets;

pub use poll::{DynPollable, subscribe};

use super::bindings::LinkOptions;
use crate::Result;
use crate::component::Linker;
use crate::wasi::WasiView;
use crate::wasi::background::Turn;
use crate::wasi::host::sockets::lookup::Lookups;
use crate::wasi::host::{link, process};

/// What a guest's calls have in common, apart from its grants and its table.
#[derive(Debug, Default)]
pub(in crate::wasi) struct State {
    pub turn: Turn,
    pub lookups: Lookups,
}

/// Defines the interfaces that the world `wasi:cli/command` imports. A function that waits blocks the guest's thread.
///
/// # Errors
///
/// If `linker` already defines one of them and does not allow shadowing.
pub fn add_to_linker_sync<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    add_to_linker_with_options_sync(linker, &LinkOptions::default())
}

/// Like [`add_to_linker_sync`], for a guest that is called with `call_async`. A function that waits, or works on a
/// file, suspends the guest and leaves the executor's thread free. Any executor will do.
pub fn add_to_linker_async<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    add_to_linker_with_options_async(linker, &LinkOptions::default())
}

/// Like [`add_to_linker_sync`], with the unstable functions that `options` names.
pub fn add_to_linker_with_options_sync<T: WasiView>(linker: &mut Linker<T>, options: &LinkOptions) -> Result<()> {
    define_command::<T, false>(linker, options)
}

/// Like [`add_to_linker_async`], with the unstable functions that `options` names.
pub fn add_to_linker_with_options_async<T: WasiView>(linker: &mut Linker<T>, options: &LinkOptions) -> Result<()> {
    define_command::<T, true>(linker, options)
}

/// Like [`add_to_linker_sync`], for only what the world `wasi:http/proxy` imports beside `wasi:http`: `wasi:io`, the
/// clocks, `wasi:random/random` and the standard streams.
pub fn add_to_linker_proxy_interfaces_sync<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    define_proxy::<T, false>(linker)
}

/// The same for a guest that is called with `call_async`.
pub fn add_to_linker_proxy_interfaces_async<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    define_proxy::<T, true>(linker)
}

fn define_proxy<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    poll::define::<T, ASYNC>(linker)?;
    io::define::<T, ASYNC>(linker)?;
    clocks::define::<T, ASYNC>(linker)?;
    random::define_secure::<T, ASYNC>(linker)?;
    cli::define_streams::<T, ASYNC>(linker)
}

fn define_command<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>, options: &LinkOptions) -> Result<()> {
    define_proxy::<T, ASYNC>(linker)?;
    random::define_insecure::<T, ASYNC>(linker)?;
    process::define::<T, ASYNC>(linker, "0.2.12", "initial-cwd")?;
    filesystem::define::<T, ASYNC>(linker)?;
    sockets::define::<T, ASYNC>(linker, options)
}
