//! The engine: settings, the compiler and the types that modules and stores share.

use crate::error::Context as _;
use crate::sys::memory::address_space_limit;
use crate::tiering::{Settings, Tiering, cache};
use crate::vm::{Epochs, Reservations, TypeRegistry};
use crate::{Config, Result, Stats, ensure};
use std::fmt;
use std::sync::Arc;

/// Loads and runs modules under one [`Config`]. Clones share everything, on any thread.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    config: Config,
    tiering: Arc<Tiering>,
    types: Arc<TypeRegistry>,
    epochs: Epochs,
}

impl Engine {
    /// Makes an engine.
    ///
    /// # Errors
    /// If the stack size is zero, or the process has no address space left.
    pub fn new(config: &Config) -> Result<Self> {
        ensure!(config.settings.max_stack > 0, "the size of the Wasm stack cannot be zero");
        let mut config = config.clone();
        config.settings.blocking_compile |= !config.settings.stress.is_empty();
        config.reservations.process_limit = address_space_limit();
        config.settings.code.bounds_checks |= !config.reservations.allow_guard_pages();
        let (types, tiering) = (TypeRegistry::new()?, Tiering::new(config.settings.clone()));
        Ok(Self(Arc::new(Shared { config, tiering, types, epochs: Epochs::default() })))
    }

    /// The settings that the engine was made with.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Whether the two are clones of one engine.
    pub fn same(a: &Self, b: &Self) -> bool {
        Arc::ptr_eq(&a.0, &b.0)
    }

    /// Advances the epoch, which interrupts the stores whose [deadline](crate::Store::set_epoch_deadline) it reaches.
    ///
    /// This takes a lock, so a signal handler must not call it.
    pub fn increment_epoch(&self) {
        self.0.epochs.increment();
    }

    /// What the tiers have done so far, for all the engine's modules.
    pub fn stats(&self) -> Stats {
        self.0.tiering.stats()
    }

    /// Removes all entries from the [cache](Config::cache_dir), whoever wrote them, and no other file.
    ///
    /// # Errors
    /// If the directory exists and cannot be changed, or other users can write to it.
    pub fn clear_cache(&self) -> Result<()> {
        let Some(path) = &self.settings().cache_dir else { return Ok(()) };
        cache::clear(path).with_context(|| format!("cannot clear the cache in `{}`", path.display()))
    }

    pub(crate) fn settings(&self) -> &Settings {
        self.0.tiering.settings()
    }

    pub(crate) fn tiering(&self) -> &Arc<Tiering> {
        &self.0.tiering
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

    pub(super) fn ensure_same(&self, other: &Self, what: &str) -> Result<()> {
        ensure!(Self::same(self, other), "the {what} belongs to another engine");
        Ok(())
    }
}

impl Default for Engine {
    /// # Panics
    /// If the process has no address space left.
    fn default() -> Self {
        Self::new(&Config::new()).expect("cannot make an engine")
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&Arc::as_ptr(&self.0)).finish()
    }
}
