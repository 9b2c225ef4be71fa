//! What the modules and stores of an engine share. Its public methods are in the API.

use super::{Epochs, Stats, TypeRegistry, lock};
use crate::settings::{Config, Reservations, Settings};
use anyhow::{Result, ensure};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

/// What modules are loaded into and stores are made from. Clones refer to the same engine, on any thread.
///
/// Modules, types, linkers and stores can be combined only if they are of one engine.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    config: Config,
    types: Arc<TypeRegistry>,
    epochs: Epochs,
    stats: Mutex<Stats>,
}

impl Engine {
    /// `config` has been fitted to the process.
    pub(crate) fn with_config(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            config,
            types: TypeRegistry::new()?,
            epochs: Epochs::default(),
            stats: Mutex::default(),
        })))
    }

    /// The settings that the engine was made with.
    #[inline]
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Whether the two are the same engine.
    pub fn same(a: &Self, b: &Self) -> bool {
        Arc::ptr_eq(&a.0, &b.0)
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.config.settings
    }

    #[inline]
    pub(crate) fn types(&self) -> &Arc<TypeRegistry> {
        &self.0.types
    }

    pub(crate) fn epochs(&self) -> &Epochs {
        &self.0.epochs
    }

    pub(crate) fn reservations(&self) -> Reservations {
        self.0.config.reservations
    }

    pub(crate) fn lock_stats(&self) -> MutexGuard<'_, Stats> {
        lock(&self.0.stats)
    }

    pub(crate) fn ensure_same(&self, other: &Self, what: &str) -> Result<()> {
        ensure!(Self::same(self, other), "the {what} belongs to another engine");
        Ok(())
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&Arc::as_ptr(&self.0)).finish()
    }
}
