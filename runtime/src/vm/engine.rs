//! What the modules and stores of an engine share. Its public methods are in the API.

use super::pool::{Lease, Pool, Resource};
use super::targets::Targets;
use super::{Epochs, Stats, TypeRegistry, lock};
use crate::settings::{Config, Reservations, Settings};
use anyhow::{Result, ensure};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

/// What modules are loaded into and stores are made from. Clones refer to the same engine, on any thread.
///
/// Modules, types, linkers and stores can be combined only if they are of one engine.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

/// Refers to an [`Engine`] without keeping it alive, as a thread that advances its epoch should.
#[derive(Clone, Debug, Default)]
pub struct EngineWeak(Weak<Shared>);

impl EngineWeak {
    /// The engine, unless all its clones, modules and stores have been dropped.
    pub fn upgrade(&self) -> Option<Engine> {
        self.0.upgrade().map(Engine)
    }
}

struct Shared {
    config: Config,
    types: Arc<TypeRegistry>,
    epochs: Epochs,
    targets: Targets,
    stats: Mutex<Stats>,
    pool: Option<Arc<Pool>>,
}

impl Engine {
    /// `config` has been fitted to the process.
    pub(crate) fn with_config(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            pool: config.pool.as_ref().map(Pool::new),
            config,
            types: TypeRegistry::new()?,
            epochs: Epochs::default(),
            targets: Targets::default(),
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

    /// A reference that does not keep the engine alive.
    pub fn weak(&self) -> EngineWeak {
        EngineWeak(Arc::downgrade(&self.0))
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

    pub(crate) fn targets(&self) -> &Targets {
        &self.0.targets
    }

    pub(crate) fn reservations(&self) -> Reservations {
        self.0.config.reservations
    }

    pub(crate) fn pool(&self) -> Option<&Arc<Pool>> {
        self.0.pool.as_ref()
    }

    /// Takes so many from the pool, if the engine has one.
    #[inline]
    pub(crate) fn lease(&self, resource: Resource, count: usize) -> Result<Option<Lease>> {
        Ok(self.pool().map(|pool| pool.lease(resource, count)).transpose()?)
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
