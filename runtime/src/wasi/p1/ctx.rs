//! A guest's state under preview 1: what it was granted, and its descriptors.

use super::table::Descriptors;
use crate::Module;
use crate::wasi::WasiCtx;
use crate::wasi::resource::Resource;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, OnceLock};
use std::{array, mem};

/// One guest's arguments, environment and open files, made by [`build_p1`](crate::wasi::WasiCtxBuilder::build_p1).
///
/// It belongs in a store's data. Dropping it closes the files, unless it has been [shared](Self::share).
#[derive(Debug)]
pub struct WasiP1Ctx {
    pub(super) process: Arc<Process>,
    #[cfg(feature = "wasi-async")]
    pub(super) turn: crate::wasi::background::Turn,
}

/// What a guest's threads have in common.
#[derive(Debug)]
pub(super) struct Process {
    pub granted: WasiCtx,
    /// As `NAME=VALUE`.
    pub environment: Vec<OsString>,
    pub descriptors: Descriptors,
    /// The module whose validation the guest's effects wait for.
    pub held_for: OnceLock<Module>,
}

impl WasiP1Ctx {
    /// A context for another thread of the same guest. Both have one table of descriptors, and the same clocks.
    pub fn share(&self) -> Self {
        Self::of(self.process.clone())
    }

    /// Makes each function that has an effect wait until a module that was [loaded early](Module::from_file_early) is known
    /// to be valid, and fail if it is not. Meanwhile the guest can read regular files, but not its standard input.
    ///
    /// # Errors
    /// If the context has such a module already.
    pub fn hold_effects_of(&mut self, module: &Module) -> crate::Result<()> {
        self.process.held_for.set(module.clone()).map_err(|_| crate::format_err!("effects are held for another module"))
    }

    fn of(process: Arc<Process>) -> Self {
        Self {
            process,
            #[cfg(feature = "wasi-async")]
            turn: Default::default(),
        }
    }
}

impl From<WasiCtx> for WasiP1Ctx {
    fn from(mut granted: WasiCtx) -> Self {
        // They move to the table, so that a guest's closing one closes it.
        let streams = mem::replace(&mut granted.streams, array::from_fn(|_| Resource::Input(Default::default())));
        let directories = mem::take(&mut granted.directories).into_iter().map(Resource::Directory);
        let variables = mem::take(&mut granted.environment).into_iter();
        let environment = variables.map(|(name, value)| [name, value].join(OsStr::new("="))).collect();
        let descriptors = Descriptors::new(streams.into_iter().chain(directories));
        Self::of(Arc::new(Process { granted, environment, descriptors, held_for: OnceLock::new() }))
    }
}
