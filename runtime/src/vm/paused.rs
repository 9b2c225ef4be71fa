//! What tiering may see of an instance whose code has called the runtime. It can change nothing that the guest reads.

use super::{Instance, Store};
use std::sync::atomic::Ordering::Relaxed;
use wager_compiler::abi::{DispatchCells, FuncRecord};
use wager_compiler::module::{FuncIndex, GlobalIndex, MemoryIndex, TableIndex};

pub(crate) struct Paused<'a> {
    pub(super) store: &'a Store,
    pub instance: &'a Instance,
    /// The live values of the frame that has called.
    pub transfer: &'a [u64],
    pub dispatch: &'a mut DispatchCells,
}

impl Paused<'_> {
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

    pub fn global(&self, global: GlobalIndex) -> u64 {
        *self.store.get(self.instance.global_value(global)) as u64
    }

    /// Nothing, unless the element is a function that the instance defines.
    pub fn table_function(&self, table: TableIndex, index: u32) -> Option<FuncIndex> {
        let source = self.instance.module().source();
        let record = self.store.get(self.instance.table(table)).get(index.into())? as usize;
        let first = self.instance.context().at::<FuncRecord>(source.layout.func_record(0)) as usize;
        source.info.escaping_funcs.get(record.checked_sub(first)? / size_of::<FuncRecord>()).copied()
    }
}
