//! Tables, as the host sees them.

use super::store::{vm_of, vm_of_mut};
use super::trap;
use crate::error::Context as _;
use crate::vm::{self, Handle};
use crate::{AsContext, AsContextMut, Ref, Result, TableType, Trap, Val};

/// A table in a store.
#[derive(Clone, Copy, Debug)]
pub struct Table(pub(crate) Handle<vm::Table>);

impl Table {
    /// Makes a table that is filled with `init`.
    ///
    /// # Errors
    /// If `init` is not an element for this table, or the table is larger than its maximum or a limit allows.
    pub fn new(mut store: impl AsContextMut, ty: TableType, init: Ref) -> Result<Self> {
        let store = vm_of_mut(&mut store);
        let ty = ty.to_vm_in(&store.engine)?;
        let value = Val::from(init).to_typed_bits(store, vm::ValType::Ref(ty.element))?;
        Ok(Self(store.new_table(ty, value)?))
    }

    /// The type that the table was made with.
    pub fn ty(&self, store: impl AsContext) -> TableType {
        let store = vm_of(&store);
        TableType::from_vm(&store.engine, store.get(self.0).ty())
    }

    /// The number of elements.
    pub fn size(&self, store: impl AsContext) -> u64 {
        vm_of(&store).get(self.0).len()
    }

    /// The element at `index`; `None` if that is out of bounds.
    pub fn get(&self, mut store: impl AsContextMut, index: u64) -> Option<Ref> {
        let store = vm_of_mut(&mut store);
        let element = store.entities.table_element(self.0, index)?;
        Val::from_typed_bits(store, element).ref_()
    }

    /// Changes the element at `index`.
    ///
    /// # Errors
    /// If that is out of bounds, or the value is not an element for this table.
    pub fn set(&self, store: impl AsContextMut, index: u64, val: Ref) -> Result<()> {
        self.fill(store, index, val, 1)
    }

    /// Changes `len` elements from `dst` on.
    ///
    /// # Errors
    /// As for [`set`](Self::set).
    pub fn fill(&self, mut store: impl AsContextMut, dst: u64, val: Ref, len: u64) -> Result<()> {
        let store = vm_of_mut(&mut store);
        let value = Val::from(val).to_typed_bits(store, store.element_type(self.0))?;
        Ok(store.fill_table(self.0, dst, value, len).map_err(Trap::from_code)?)
    }

    /// Appends `delta` copies of `init`, and returns the old size.
    ///
    /// # Errors
    /// If `init` is not an element for this table, or the table would be larger than its maximum or a limit allows.
    pub fn grow(&self, mut store: impl AsContextMut, delta: u64, init: Ref) -> Result<u64> {
        let store = vm_of_mut(&mut store);
        let value = Val::from(init).to_typed_bits(store, store.element_type(self.0))?;
        store
            .grow_table(self.0, delta, value)
            .map_err(|unwind| trap::into_error(store, unwind))?
            .with_context(|| format!("cannot grow the table by {delta} elements"))
    }

    /// Copies `len` elements, as `table.copy` does.
    ///
    /// # Errors
    /// If either range is out of bounds, or the source's elements are not of the destination's type.
    pub fn copy(
        mut store: impl AsContextMut,
        dst_table: &Self,
        dst_index: u64,
        src_table: &Self,
        src_index: u64,
        len: u64,
    ) -> Result<()> {
        let store = vm_of_mut(&mut store);
        Ok(store.copy_table((dst_table.0, dst_index), (src_table.0, src_index), len)?.map_err(Trap::from_code)?)
    }
}
