//! One set of limits for the stores of a program's threads.

use super::store::vm_of_mut;
use crate::{AsContextMut, Engine, MemoryType, Result, SharedMemory, vm};
use std::sync::Arc;

/// Stores that run one program on several threads, as [`wasi::threads`](crate::wasi::threads) makes them.
///
/// - They spend the same fuel, which is at first that of the first store. Each draws a little ahead, so they may run
///   out while a sixty-fourth of it is left.
/// - [`total_size`](crate::ResourceLimiter::total_size) and [`gc_heap_size`](crate::ResourceLimiter::gc_heap_size)
///   count what all of them hold.
/// - When the first store is interrupted, so are the others, for good.
///
/// ```
/// use wager::{Config, Engine, Store, StoreGroup};
///
/// let engine = Engine::new(Config::new().consume_fuel(true))?;
/// let [mut first, mut second] = [(); 2].map(|()| Store::new(&engine, ()));
/// first.set_fuel(1000)?;
/// StoreGroup::new(&mut first)?.add(&mut second)?;
/// assert_eq!(second.get_fuel()?, 1000);
/// # Ok::<(), wager::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct StoreGroup {
    group: Arc<vm::Group>,
    engine: Engine,
}

impl StoreGroup {
    /// A group of one store.
    ///
    /// # Errors
    /// If the store is in a group already.
    pub fn new(mut first: impl AsContextMut) -> Result<Self> {
        let first = vm_of_mut(&mut first);
        Ok(Self { group: first.found_group()?, engine: first.engine.clone() })
    }

    /// Adds a store until it is dropped. It loses any fuel of its own, and needs no deadline of its own.
    ///
    /// # Errors
    /// If it is in a group already or of another engine, or if it has no limiter although the first store had one.
    pub fn add(&self, mut store: impl AsContextMut) -> Result<()> {
        let store = vm_of_mut(&mut store);
        self.engine.ensure_same(&store.engine, "store")?;
        store.join_group(&self.group)
    }

    /// Interrupts every store for good. Unless the engine has [interruption](crate::Config::epoch_interruption) on,
    /// only host functions notice, such as those of WASI.
    pub fn interrupt(&self) {
        self.group.signal.raise();
    }
}

impl SharedMemory {
    /// Like [`new`](Self::new), if the limiter of a store that is going to import the memory allows its first size.
    ///
    /// # Errors
    /// As for `new`, or if the limiter refuses.
    pub fn new_for(mut store: impl AsContextMut, ty: MemoryType) -> Result<Self> {
        let store = vm_of_mut(&mut store);
        store.admit_shared_memory(ty.0)?;
        Self::new(&store.engine, ty)
    }
}
