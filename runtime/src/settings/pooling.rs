//! The settings of Wasmtime's pooling allocator.
//!
//! Every Wager engine uses the memories and stacks of dropped instances again, and sets nothing aside in advance. So
//! what is left of a pool is its limits: on what all the engine's stores hold at once, and on what one module may ask.

use super::Config;

/// Whether an engine limits what its stores hold together.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum InstanceAllocationStrategy {
    /// It does not.
    #[default]
    OnDemand,
    /// It keeps to these limits.
    Pooling(PoolingAllocationConfig),
}

impl InstanceAllocationStrategy {
    /// A pool with the default limits.
    pub fn pooling() -> Self {
        Self::Pooling(PoolingAllocationConfig::default())
    }
}

impl From<PoolingAllocationConfig> for InstanceAllocationStrategy {
    fn from(pool: PoolingAllocationConfig) -> Self {
        Self::Pooling(pool)
    }
}

impl Config {
    /// Sets the limits of a pool, or lifts them. There are none by default.
    pub fn allocation_strategy(&mut self, strategy: impl Into<InstanceAllocationStrategy>) -> &mut Self {
        self.pool = match strategy.into() {
            InstanceAllocationStrategy::OnDemand => None,
            InstanceAllocationStrategy::Pooling(pool) => Some(pool),
        };
        self
    }
}

/// Whether to use something that a system may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Enabled {
    /// If it is there.
    Auto,
    /// Use it, or fail.
    Yes,
    /// Do not use it.
    No,
}

macro_rules! pool_settings {
    ($($(#[$doc:meta])* $name:ident, $getter:ident: $ty:ty = $default:expr;)*) => {
        /// Limits on an engine's instances, for [`Config::allocation_strategy`]. The defaults are Wasmtime's.
        ///
        /// To go beyond a total is a [`PoolConcurrencyLimitError`](crate::PoolConcurrencyLimitError), until a store is
        /// dropped. A module or a component that is beyond a limit by itself, or defines a shared memory, is refused as it
        /// is loaded. The memories and tables that the host makes are neither counted nor limited.
        #[derive(Clone, Debug)]
        pub struct PoolingAllocationConfig { $(pub(crate) $name: $ty,)* }

        impl Default for PoolingAllocationConfig {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl PoolingAllocationConfig {$(
            $(#[$doc])*
            pub fn $name(&mut self, value: $ty) -> &mut Self {
                self.$name = value;
                self
            }

            #[doc = concat!("The value of [`", stringify!($name), "`](Self::", stringify!($name), ").")]
            pub fn $getter(&self) -> $ty {
                self.$name
            }
        )*}
    };
}

pool_settings! {
    /// The most instances at once; 1,000 by default.
    total_core_instances, get_total_core_instances: u32 = 1000;
    /// The most memories that those instances define; 1,000 by default.
    total_memories, get_total_memories: u32 = 1000;
    /// The most tables that those instances define; 1,000 by default.
    total_tables, get_total_tables: u32 = 1000;
    /// The most async calls of guests that have begun and not ended; 1,000 by default.
    total_stacks, get_total_stacks: u32 = 1000;
    /// The most stores that have a GC heap; 1,000 by default.
    total_gc_heaps, get_total_gc_heaps: u32 = 1000;
    /// The most memories that a module may define; one by default.
    max_memories_per_module, get_max_memories_per_module: u32 = 1;
    /// The most tables that a module may define; one by default.
    max_tables_per_module, get_max_tables_per_module: u32 = 1;
    /// The bytes that each memory and each GC heap can grow to; 4 GiB by default.
    max_memory_size, get_max_memory_size: usize = 1 << 32;
    /// The elements that each table can grow to; 20,000 by default.
    table_elements, get_table_elements: usize = 20_000;
    /// The most bytes in which an instance keeps its globals, imports and function references; 1 MiB by default.
    max_core_instance_size, get_max_core_instance_size: usize = 1 << 20;
    /// The most memories of dropped instances that are kept for later ones; 100 by default.
    max_unused_warm_slots, get_max_unused_warm_slots: u32 = 100;

    /// The most instances of components at once, not counting those within them; 1,000 by default.
    total_component_instances, get_total_component_instances: u32 = 1000;
    /// As [`max_core_instance_size`](Self::max_core_instance_size), for all of a component's together; 1 MiB by default.
    max_component_instance_size, get_max_component_instance_size: usize = 1 << 20;
    /// The most core instances that a component may make, at any depth and with its adapters; any number by default.
    max_core_instances_per_component, get_max_core_instances_per_component: u32 = u32::MAX;
    /// The most memories that those may define; any number by default.
    max_memories_per_component, get_max_memories_per_component: u32 = u32::MAX;
    /// The most tables that those may define; any number by default.
    max_tables_per_component, get_max_tables_per_component: u32 = u32::MAX;

    /// Has no effect: a memory is wiped when its store is dropped.
    decommit_batch_size, get_decommit_batch_size: usize = 1;
    /// Has no effect: Wager decides which pages of an unused memory are worth keeping.
    linear_memory_keep_resident, get_memory_keep_resident: usize = 0;
    /// Has no effect: tables are not used again.
    table_keep_resident, get_table_keep_resident: usize = 0;
    /// Has no effect: an unused stack keeps the pages of a shallow call.
    async_stack_keep_resident, get_async_stack_keep_resident: usize = 0;
    /// Wager uses no protection keys, so [`Enabled::Yes`] makes [`Engine::new`](crate::Engine::new) fail.
    memory_protection_keys, get_memory_protection_keys: Enabled = Enabled::No;
    /// Has no effect: Wager uses no protection keys.
    max_memory_protection_keys, get_max_memory_protection_keys: usize = 16;
    /// Wager scans for dirty pages where it can, and cannot promise to. So [`Enabled::Yes`] makes [`Engine::new`](crate::Engine::new) fail.
    pagemap_scan, get_pagemap_scan: Enabled = Enabled::No;
}

impl PoolingAllocationConfig {
    /// The default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether [`memory_protection_keys`](Self::memory_protection_keys) can be on, which it never can.
    pub fn are_memory_protection_keys_available() -> bool {
        false
    }

    /// Whether [`pagemap_scan`](Self::pagemap_scan) can be on, which it never can.
    pub fn is_pagemap_scan_available() -> bool {
        false
    }
}
