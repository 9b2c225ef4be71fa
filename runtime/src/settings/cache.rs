//! How an engine is given a cache: by its directory alone, or as a [`Cache`] that also counts its hits and misses.

use super::{CacheConfig, Config};
use crate::sys::PrivateDir;
use anyhow::{Context as _, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A directory that keeps what engines learn of their modules, for [`Config::cache`]. Clones share their counts.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let directory = directory.path().join("cache");
/// let mut settings = wager::CacheConfig::new();
/// settings.with_directory(directory);
/// let cache = wager::Cache::new(settings)?;
/// let engine = wager::Engine::new(wager::Config::new().cache(Some(cache.clone())))?;
/// let _first = wager::Module::new(&engine, "(module (func))")?;
/// let _second = wager::Module::new(&engine, "(module (func))")?;
/// assert_eq!((cache.cache_misses(), cache.cache_hits()), (1, 1));
/// # Ok::<(), wager::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cache(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    config: CacheConfig,
    directory: PathBuf,
    hits: AtomicUsize,
    misses: AtomicUsize,
}

impl Cache {
    /// Makes the directory, if it is missing.
    ///
    /// # Errors
    /// If its path is relative, it cannot be made, or other users can write to it.
    pub fn new(config: CacheConfig) -> Result<Self> {
        let directory = config.find_directory()?;
        let directory = PrivateDir::open_or_create(&directory)
            .and_then(|_| directory.canonicalize())
            .with_context(|| format!("cannot keep a cache in `{}`", directory.display()))?;
        Ok(Self(Arc::new(Shared { config, directory, hits: AtomicUsize::new(0), misses: AtomicUsize::new(0) })))
    }

    /// Like [`new`](Self::new), with the settings of [`CacheConfig::from_file`].
    pub fn from_file(path: Option<&Path>) -> Result<Self> {
        Self::new(CacheConfig::from_file(path)?)
    }

    /// Where the entries are.
    pub fn directory(&self) -> &PathBuf {
        &self.0.directory
    }

    /// How many of the modules that were loaded had an entry.
    pub fn cache_hits(&self) -> usize {
        self.0.hits.load(Relaxed)
    }

    /// How many had none.
    pub fn cache_misses(&self) -> usize {
        self.0.misses.load(Relaxed)
    }

    pub(super) fn config(&self) -> &CacheConfig {
        &self.0.config
    }

    pub(crate) fn count(&self, is_hit: bool) {
        if is_hit { &self.0.hits } else { &self.0.misses }.fetch_add(1, Relaxed);
    }
}

impl Config {
    /// Like [`cache_dir`](Self::cache_dir), with the cache's limits. A module that has no entry is also given one as it
    /// is loaded. `None` switches the cache off.
    pub fn cache(&mut self, cache: Option<Cache>) -> &mut Self {
        self.settings.cache_dir = cache.as_ref().map(|cache| cache.directory().clone());
        if let Some(cache) = &cache {
            self.cache_size_limit(cache.files_total_size_soft_limit());
        }
        self.cache = cache;
        self
    }

    /// Keeps each module's validation result, profiles and machine code in this directory, from one process to the next.
    /// There is no cache by default. An entry is written by [`Module::save_cache`](crate::Module::save_cache), and when
    /// a module's last clone and instance are dropped.
    ///
    /// The directory is made when first needed, and is not used if other users can write to it. It holds values that
    /// guests have seen, and machine code that will be run: **never give a guest write access to it**.
    pub fn cache_dir(&mut self, path: impl Into<PathBuf>) -> &mut Self {
        self.settings.cache_dir = Some(path.into());
        self.cache = None;
        self
    }

    /// The size beyond which the cache loses its least recently used entries; 2 GiB by default.
    pub fn cache_size_limit(&mut self, bytes: u64) -> &mut Self {
        self.settings.cache_size_limit = bytes;
        self
    }
}
