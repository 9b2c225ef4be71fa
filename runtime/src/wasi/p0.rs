//! `wasi_unstable`, the name that WASI had before preview 1.
//!
//! Its functions are those of [preview 1](super::p1), but for the numbers of `whence` and the layouts of `filestat`
//! and `subscription`.

use super::p1::{Snapshot, WasiP1Ctx, link};
use crate::{Linker, Result};

/// The module name of the imports.
pub const MODULE: &str = "wasi_unstable";

/// Defines every function of `wasi_unstable` in `linker`, as [preview 1](super::p1::add_to_linker_sync) does. Both
/// can work on one [`WasiP1Ctx`].
///
/// # Errors
///
/// If `linker` already defines one of the functions and does not allow shadowing.
pub fn add_to_linker_sync<T: 'static>(
    linker: &mut Linker<T>,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    link::blocking(linker, MODULE, Snapshot::Unstable, get)
}

/// The same for a guest that is called with `call_async`, as in [preview 1](super::p1::add_to_linker_async).
///
/// # Errors
///
/// If `linker` already defines one of the functions and does not allow shadowing.
#[cfg(feature = "wasi-async")]
pub fn add_to_linker_async<T: Send + 'static>(
    linker: &mut Linker<T>,
    get: impl Fn(&mut T) -> &mut WasiP1Ctx + Copy + Send + Sync + 'static,
) -> Result<()> {
    link::suspending(linker, MODULE, Snapshot::Unstable, get)
}
