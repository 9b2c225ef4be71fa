//! The functions of `wasi_snapshot_preview1`: pointers, numbers and descriptors, on top of what all versions share.

mod buffers;
mod clock;
mod ctx;
mod descriptors;
mod directory;
mod hold;
pub(super) mod link;
mod memory;
mod metadata;
mod open;
mod poll;
mod process;
mod sockets;
mod table;
mod transfer;

pub use ctx::WasiP1Ctx;

use super::abi::{self, LookupFlags};
use super::directory::LastLink;
use super::failure::Outcome;
use super::waiter::Waiter;
use crate::{Linker, Result};
use ctx::Process;
use memory::GuestMemory;

const MODULE: &str = "wasi_snapshot_preview1";

/// All that a WASI function can reach. Each function is a method of the same name.
struct Call<'a> {
    wasi: &'a Process,
    memory: GuestMemory<'a>,
    waiter: Waiter,
    snapshot: Snapshot,
}

/// Which version's encodings a call uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Snapshot {
    Unstable,
    Preview1,
}

fn last_link(lookup: u32) -> Outcome<LastLink> {
    let follows = abi::flags::<LookupFlags>(lookup)?.contains(LookupFlags::SYMLINK_FOLLOW);
    Ok(if follows { LastLink::Target } else { LastLink::Itself })
}

/// Defines every function of `wasi_snapshot_preview1` in `linker`. One that waits blocks the guest's thread.
///
/// `get` finds the [`WasiP1Ctx`] in a store's data. The functions work on the memory that the calling
/// instance exports as `memory`.
///
/// # Errors
///
/// If `linker` already defines one of the functions and does not allow shadowing.
pub fn add_to_linker_sync<T: 'static>(
    linker: &mut Linker<T>,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    link::blocking(linker, MODULE, Snapshot::Preview1, get)
}

/// Like [`add_to_linker_sync`], for a guest that is called with `call_async`. A function that waits, or works on a
/// file, suspends the guest and leaves the executor's thread free. Any executor will do.
///
/// # Errors
///
/// If `linker` already defines one of the functions and does not allow shadowing.
#[cfg(feature = "wasi-async")]
pub fn add_to_linker_async<T: Send + 'static>(
    linker: &mut Linker<T>,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    link::suspending(linker, MODULE, Snapshot::Preview1, get)
}
