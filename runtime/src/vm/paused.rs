//! What tiering may see of an instance whose code has called the runtime. It can change nothing that the guest reads.

use super::{Instance, Store};
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::abi::DispatchCells;
use wager_compiler::module::{FuncIndex, GlobalIndex, MemoryIndex, TableIndex, TypeIndex};

pub(crate) struct Paused<'a> {
    pub(super) store: &'a Store,
    pub instance: &'a Instance,
    /// The live values of the frame that has called.
    pub transfer: &'a [u64],
    pub dispatch: &'a mut DispatchCells,
}

impl<'a> Paused<'a> {
    /// # Panics
    /// If the module has no memory. Like [`Self::read_memory`], this is of the first.
    pub fn memory_bytes(&self) -> usize {
        self.store.get(self.instance.memory(MemoryIndex::from_u32(0))).len()
    }

    /// # Panics
    /// If the bytes are out of bounds.
    pub fn read_memory(&self, address: usize, into: &mut [u8]) {
        let handle = self.instance.memory(MemoryIndex::from_u32(0));
        let (memory, range) = (self.store.get(handle), address..address + into.len());
        if memory.ty().shared {
            into.iter_mut().zip(&memory.atomic_bytes()[range]).for_each(|(byte, shared)| *byte = shared.load(Relaxed));
        } else {
            into.copy_from_slice(&self.store.entities.memory_data(handle)[range]);
        }
    }

    /// Where a global of one of the store's instances is, and its low bits.
    pub fn global(&self, instance: &Instance, global: GlobalIndex) -> (usize, u64) {
        let value = instance.global_value(global);
        (value.pointer() as usize, *self.store.get(value) as u64)
    }

    /// Nothing for a function of the host.
    pub fn import(&self, instance: &Instance, func: FuncIndex) -> Option<(&'a Instance, FuncIndex)> {
        Instance::defining(self.store, instance.func(func))
    }

    /// Nothing, unless the element is a function of this type that an instance defines.
    pub fn table_function(
        &self,
        instance: &Instance,
        table: TableIndex,
        index: u32,
        ty: TypeIndex,
    ) -> Option<(&'a Instance, FuncIndex)> {
        let func = instance.table_func(self.store, table, index)?;
        let has_type = self.store.is_subtype(self.store.get(func).type_id, instance.type_id(ty));
        Instance::defining(self.store, func).filter(|_| has_type)
    }

    /// Whether the other instance has no first memory but the paused one's.
    pub fn shares_memory_with(&self, other: &Instance) -> bool {
        let first = MemoryIndex::from_u32(0);
        other.module().info().memories.is_empty() || other.memory(first) == self.instance.memory(first)
    }
}
