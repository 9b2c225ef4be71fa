//! What a host function gets to see of the store and of the instance that called it.

use super::crossing::StoreInner;
use crate::vm::{self, Handle};
use crate::{AsContext, AsContextMut, Extern, ModuleExport, StoreContext, StoreContextMut};

/// The store, as lent to a host function. GC references that are made through it last until that function returns.
pub struct Caller<'a, T: 'static> {
    store: &'a mut StoreInner<T>,
    /// Nothing if the host made the call. A start function is called by its instance.
    instance: Option<Handle<vm::Instance>>,
}

impl<'a, T> Caller<'a, T> {
    #[inline]
    pub(super) fn new(store: &'a mut StoreInner<T>, instance: Option<Handle<vm::Instance>>) -> Self {
        Self { store, instance }
    }

    #[cfg(feature = "async")]
    pub(super) fn reborrow(&mut self) -> Caller<'_, T> {
        Caller { store: self.store, instance: self.instance }
    }

    fn instance(&self) -> Option<&vm::Instance> {
        Some(self.store.vm.get(self.instance?))
    }

    /// An export of the instance that made the call; `None` also if the host made it.
    pub fn get_export(&mut self, name: &str) -> Option<Extern> {
        let instance = self.instance()?;
        Some(Extern::from_vm(&self.store.vm, instance.entity(instance.module().export(name)?)))
    }

    /// Like [`get_export`](Self::get_export) without the look-up; `None` if the caller is of another module.
    pub fn get_module_export(&mut self, export: &ModuleExport) -> Option<Extern> {
        let instance = self.instance().filter(|instance| instance.module().id == export.module)?;
        Some(Extern::from_vm(&self.store.vm, instance.entity(export.entity)))
    }
}

impl<'a, T> From<Caller<'a, T>> for StoreContextMut<'a, T> {
    fn from(caller: Caller<'a, T>) -> Self {
        Self(caller.store)
    }
}

impl<T> AsContext for Caller<'_, T> {
    type Data = T;

    fn as_context(&self) -> StoreContext<'_, T> {
        StoreContext(self.store)
    }
}

impl<T> AsContextMut for Caller<'_, T> {
    fn as_context_mut(&mut self) -> StoreContextMut<'_, T> {
        StoreContextMut(self.store)
    }
}
