//! What the keys ask of the engine, the store and WASI. A plain option of Wager's overrides the key that it stands for.

use crate::http;
use std::path::PathBuf;
use std::time::Duration;
use wager::component::ResourceTable;
use wager::{Config, PoolingAllocationConfig};

#[derive(Default)]
pub struct Settings {
    pub config: Config,
    pub(super) is_pooled: bool,
    pub(super) pool: PoolingAllocationConfig,
    pub(super) pool_memory_size: Option<usize>,
    pub(super) pool_table_elements: Option<usize>,

    pub no_cache: bool,
    pub cache_config: Option<PathBuf>,
    pub coredump: Option<PathBuf>,

    pub fuel: Option<u64>,
    pub timeout: Option<Duration>,
    /// Whether code looks for a deadline even without a timeout.
    pub(super) is_interruptible: bool,
    pub memory_size: Option<usize>,
    pub table_elements: Option<usize>,
    pub instances: Option<usize>,
    pub tables: Option<usize>,
    pub memories: Option<usize>,
    pub traps_on_grow_failure: bool,

    pub unknown_imports_trap: bool,
    pub unknown_imports_default: bool,
    pub no_wasi: bool,
    pub no_preview0: bool,
    pub no_p3: bool,
    pub no_wasi_threads: bool,
    pub inherits_env: bool,
    pub no_stdin: bool,
    pub no_stdout: bool,
    pub no_stderr: bool,
    pub max_random_size: Option<u64>,
    pub cwd: Option<String>,

    pub inherits_network: Option<bool>,
    pub name_lookup: Option<bool>,
    pub tcp: Option<bool>,
    pub udp: Option<bool>,
    pub has_network_error_code: bool,
    pub http: http::Keys,

    pub hostcall_fuel: Option<usize>,
    pub max_resources: Option<usize>,
    pub max_component_handles: Option<usize>,
}

impl Settings {
    /// The timeout for a store, which needs one if its code looks for a deadline.
    pub fn deadline(&self) -> Option<Duration> {
        self.timeout.or(self.is_interruptible.then_some(Duration::MAX))
    }

    pub fn resource_table(&self) -> ResourceTable {
        let mut table = ResourceTable::new();
        if let Some(most) = self.max_resources {
            table.set_max_capacity(most);
        }
        table
    }

    /// Applies what depends on several keys.
    pub(super) fn finish(&mut self) {
        let is_interruptible = self.deadline().is_some();
        self.config.consume_fuel(self.fuel.is_some()).epoch_interruption(is_interruptible);
        if self.is_pooled {
            if let Some(bytes) = self.pool_memory_size.or(self.memory_size) {
                self.pool.max_memory_size(bytes);
            }
            if let Some(elements) = self.pool_table_elements.or(self.table_elements) {
                self.pool.table_elements(elements);
            }
            self.config.allocation_strategy(self.pool.clone());
        }
    }
}
