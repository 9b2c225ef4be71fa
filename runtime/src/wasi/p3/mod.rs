//! WASI 0.3 for components, whose functions are `async` and pass streams and futures.
//!
//! It has the same grants and the same [`WasiView`] as 0.2, and one linker can have both. The same definitions serve a
//! blocking call and an async one on any executor. While one of the guest's tasks waits, its others go on.

pub mod bindings;
mod cli;
mod clocks;
mod filesystem;
mod input;
mod link;
mod output;
mod random;
mod sockets;
mod transfer;

use super::WasiView;
use super::background::Turn;
use crate::Result;
use crate::component::Linker;
use bindings::LinkOptions;

/// What a guest's calls have in common, apart from its grants and its table.
#[derive(Debug, Default)]
pub(super) struct State {
    /// Not that of 0.2, whose calls stop the event loop while they wait, and with it any job that is next in turn.
    turn: Turn,
    openers: filesystem::Openers,
}

/// Defines the interfaces that the world `wasi:cli/command` imports.
///
/// # Errors
///
/// If `linker` already defines one of them and does not allow shadowing.
pub fn add_to_linker<T: WasiView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    cli::define(linker)?;
    clocks::define(linker)?;
    filesystem::define(linker)?;
    random::define(linker)?;
    sockets::add_to_linker(linker)?;
    Ok(())
}

/// The same as [`add_to_linker`], since Wager has no unstable function of 0.3.
pub fn add_to_linker_with_options<T: WasiView + 'static>(linker: &mut Linker<T>, _: &LinkOptions) -> Result<()> {
    add_to_linker(linker)
}

/// Defines only what the world `wasi:http/service` needs besides HTTP: no files and no sockets.
pub fn add_to_linker_service_interfaces<T: WasiView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    cli::define(linker)?;
    clocks::define(linker)?;
    random::define(linker)
}
