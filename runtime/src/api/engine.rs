//! Making an engine, and what a host can ask of one.

mod getters;

use crate::error::Context as _;
use crate::settings::Processor;
use crate::sys::memory::address_space_limit;
use crate::tiering::cache;
use crate::{Config, Engine, PoolingAllocatorMetrics, Result, Stats, Stress, Tier, ensure, exec, sys};

impl Engine {
    /// Makes an engine.
    ///
    /// # Errors
    /// If a setting asks for what Wager does not do, the stack size is zero, or the process has no address space left.
    pub fn new(config: &Config) -> Result<Self> {
        ensure!(config.stack_sizes.guest > 0, "the size of the Wasm stack cannot be zero");
        config.ensure_supported()?;
        let mut config = config.clone();
        config.settings.stress.extend(config.gc_zeal.map(|_| Stress::Gc));
        config.settings.blocking_compile |= !config.settings.stress.is_empty() || !config.settings.parallel_compilation;
        config.reservations.process_limit = address_space_limit();
        config.settings.code.bounds_checks |= !sys::IS_NATIVE || !config.reservations.allow_guard_pages();
        if !cfg!(compiles) || !config.has_compiler || config.processor() != Processor::Host {
            config.settings.tier = Tier::Interpreter;
        }
        config.settings.target.for_valgrind = sys::is_under_valgrind();
        if config.settings.perf_map {
            sys::show_code_to_perf();
        }
        Self::with_config(config)
    }

    /// Readies this thread for guests now, which its first call would do otherwise: it installs the signal handlers and
    /// gives the thread a stack for them. If that fails, so does the first call, which says why.
    pub fn tls_eager_initialize() {
        exec::prepare_thread();
    }

    /// What the engine's stores hold of its [pool](Config::allocation_strategy), if it has one.
    pub fn pooling_allocator_metrics(&self) -> Option<PoolingAllocatorMetrics> {
        self.pool().cloned().map(PoolingAllocatorMetrics)
    }

    /// Advances the epoch, which interrupts the stores whose [deadline](crate::Store::set_epoch_deadline) it reaches.
    ///
    /// This takes a lock, so a signal handler must not call it.
    pub fn increment_epoch(&self) {
        self.epochs().increment();
    }

    /// What the tiers have done so far, for all the engine's modules.
    pub fn stats(&self) -> Stats {
        self.lock_stats().clone()
    }

    /// Removes all entries from the [cache](Config::cache_dir), whoever wrote them, and no other file.
    ///
    /// # Errors
    /// If the directory exists and cannot be changed, or other users can write to it.
    pub fn clear_cache(&self) -> Result<()> {
        let Some(path) = &self.settings().cache_dir else { return Ok(()) };
        cache::clear(path).with_context(|| format!("cannot clear the cache in `{}`", path.display()))
    }
}

impl Default for Engine {
    /// # Panics
    /// If the process has no address space left.
    fn default() -> Self {
        Self::new(&Config::new()).expect("cannot make an engine")
    }
}
