//! The limits of an engine's [pool](crate::PoolingAllocationConfig), and the count of what its stores hold.
//!
//! Whatever is counted keeps a [`Lease`], so it is given back however it ends: with its store, in an instantiation that
//! fails, or in a future that is dropped.

use super::MemoryType;
use crate::settings::PoolingAllocationConfig;
use anyhow::{Result, ensure};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use wager_compiler::abi::{ContextLayout, TRANSFER_SLOTS};
use wager_compiler::module::ModuleInfo;

/// The error of needing more instances, memories, tables, stacks or GC heaps at once than a
/// [pool](crate::PoolingAllocationConfig) allows. The same request can succeed once another store is dropped.
#[derive(Debug, thiserror::Error)]
#[error("maximum concurrent limit of {limit} for {} reached", resource.name())]
pub struct PoolConcurrencyLimitError {
    resource: Resource,
    limit: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Resource {
    Instances,
    ComponentInstances,
    Memories,
    Tables,
    Stacks,
    GcHeaps,
    /// Those that modules keep for their next instances.
    IdleMemories,
}

impl Resource {
    fn name(self) -> &'static str {
        match self {
            Self::Instances => "core instances",
            Self::ComponentInstances => "component instances",
            Self::Memories => "memories",
            Self::Tables => "tables",
            Self::Stacks => "fibers",
            Self::GcHeaps => "GC heaps",
            Self::IdleMemories => "unused memories",
        }
    }

    fn limit(self, limits: &PoolingAllocationConfig) -> u32 {
        match self {
            Self::Instances => limits.total_core_instances,
            Self::ComponentInstances => limits.total_component_instances,
            Self::Memories => limits.total_memories,
            Self::Tables => limits.total_tables,
            Self::Stacks => limits.total_stacks,
            Self::GcHeaps => limits.total_gc_heaps,
            Self::IdleMemories => limits.max_unused_warm_slots,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Pool {
    pub limits: PoolingAllocationConfig,
    /// By resource.
    held: [AtomicUsize; Resource::IdleMemories as usize + 1],
}

/// A share of a pool, which goes back when this is dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    pool: Arc<Pool>,
    resource: Resource,
    count: usize,
}

impl Pool {
    pub(super) fn new(limits: &PoolingAllocationConfig) -> Arc<Self> {
        Arc::new(Self { limits: limits.clone(), held: Default::default() })
    }

    pub(super) fn lease(
        self: &Arc<Self>,
        resource: Resource,
        count: usize,
    ) -> Result<Lease, PoolConcurrencyLimitError> {
        let limit = resource.limit(&self.limits) as usize;
        self.held[resource as usize]
            .try_update(Relaxed, Relaxed, |held| Some(held + count).filter(|&total| total <= limit))
            .map_err(|_| PoolConcurrencyLimitError { resource, limit })?;
        Ok(Lease { pool: self.clone(), resource, count })
    }

    /// For an instance of the module, with the memories and tables that it defines.
    pub(super) fn lease_instance(self: &Arc<Self>, info: &ModuleInfo) -> Result<[Lease; 3]> {
        Ok([
            self.lease(Resource::Instances, 1)?,
            self.lease(Resource::Memories, defined_memories(info))?,
            self.lease(Resource::Tables, defined_tables(info))?,
        ])
    }

    /// Fails if no instance of the module could ever keep to the limits.
    pub(super) fn admit(&self, info: &ModuleInfo) -> Result<()> {
        let limits = &self.limits;
        let memories = info.memories.iter().skip(info.imported.memories as usize);
        let tables = info.tables.iter().skip(info.imported.tables as usize);
        for (what, count, limit) in [
            ("memories", memories.len(), limits.max_memories_per_module),
            ("tables", tables.len(), limits.max_tables_per_module),
        ] {
            ensure!(
                count <= limit as usize,
                "the module defines {count} {what}, and the pool's `max_{what}_per_module` is {limit}"
            );
        }
        for (index, &ty) in memories {
            let index = index.as_u32();
            let bytes = MemoryType::from(ty).bytes_of(ty.initial);
            let limit = limits.max_memory_size;
            // It could outlive its store.
            ensure!(!ty.shared, "memory {index} is shared, which a memory of a pool cannot be");
            ensure!(
                bytes <= limit,
                "memory {index} starts with {bytes} bytes, and the pool's `max_memory_size` is {limit}"
            );
        }
        for (index, ty) in tables {
            let index = index.as_u32();
            let limit = limits.table_elements as u64;
            ensure!(
                ty.initial <= limit,
                "table {index} starts with {} elements, and the pool's `table_elements` is {limit}",
                ty.initial
            );
        }
        let bytes = instance_bytes(info);
        let limit = limits.max_core_instance_size;
        ensure!(bytes <= limit, "an instance needs {bytes} bytes, and the pool's `max_core_instance_size` is {limit}");
        Ok(())
    }

    /// The same for a component with these core instances. Of a module that the host will give, nothing is known yet.
    #[cfg(feature = "component-model")]
    pub fn admit_component(&self, instances: &[Option<&ModuleInfo>]) -> Result<()> {
        let limits = &self.limits;
        let sum = |count: fn(&ModuleInfo) -> usize| instances.iter().flatten().map(|info| count(info)).sum();
        for (what, count, limit) in [
            ("core_instances", instances.len(), limits.max_core_instances_per_component),
            ("memories", sum(defined_memories), limits.max_memories_per_component),
            ("tables", sum(defined_tables), limits.max_tables_per_component),
        ] {
            ensure!(
                count <= limit as usize,
                "the component has {count} {}, and the pool's `max_{what}_per_component` is {limit}",
                what.replace('_', " ")
            );
        }
        let bytes = sum(instance_bytes);
        let limit = limits.max_component_instance_size;
        ensure!(
            bytes <= limit,
            "an instance needs {bytes} bytes, and the pool's `max_component_instance_size` is {limit}"
        );
        Ok(())
    }
}

fn defined_memories(info: &ModuleInfo) -> usize {
    info.memories.len() - info.imported.memories as usize
}

fn defined_tables(info: &ModuleInfo) -> usize {
    info.tables.len() - info.imported.tables as usize
}

/// The transfer area is scratch space of a fixed size, for which a limit from Wasmtime has made no allowance.
fn instance_bytes(info: &ModuleInfo) -> usize {
    ContextLayout::new(info).bytes() - TRANSFER_SLOTS * size_of::<u64>()
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.pool.held[self.resource as usize].fetch_sub(self.count, Relaxed);
    }
}

/// What an engine's stores hold of its pool, as it is whenever a method is called.
#[derive(Clone, Debug)]
pub struct PoolingAllocatorMetrics(pub(crate) Arc<Pool>);

impl PoolingAllocatorMetrics {
    fn held(&self, resource: Resource) -> usize {
        self.0.held[resource as usize].load(Relaxed)
    }

    /// The number of instances.
    pub fn core_instances(&self) -> u64 {
        self.held(Resource::Instances) as u64
    }

    /// The number of memories that they define.
    pub fn memories(&self) -> usize {
        self.held(Resource::Memories)
    }

    /// The number of tables that they define.
    pub fn tables(&self) -> usize {
        self.held(Resource::Tables)
    }

    /// The number of async calls of guests that have begun and not ended.
    pub fn stacks(&self) -> usize {
        self.held(Resource::Stacks)
    }

    /// The number of stores that have a GC heap.
    pub fn gc_heaps(&self) -> usize {
        self.held(Resource::GcHeaps)
    }

    /// The number of memories that are kept for later instances.
    pub fn unused_warm_memories(&self) -> u32 {
        self.held(Resource::IdleMemories) as u32
    }

    /// Zero, since such a memory keeps no page.
    pub fn unused_memory_bytes_resident(&self) -> usize {
        0
    }

    /// Zero, since no table is kept.
    pub fn unused_warm_tables(&self) -> u32 {
        0
    }

    /// Zero, since no table is kept.
    pub fn unused_table_bytes_resident(&self) -> usize {
        0
    }

    /// Zero, since unused stacks belong to the process and not to a pool.
    pub fn unused_warm_stacks(&self) -> u32 {
        0
    }

    /// `None`, since unused stacks belong to the process and not to a pool.
    pub fn unused_stack_bytes_resident(&self) -> Option<usize> {
        None
    }

    /// The number of instances of components, not counting those within them.
    pub fn component_instances(&self) -> u64 {
        self.held(Resource::ComponentInstances) as u64
    }
}
