//! What a host function gets to see of the store and of the instance that called it.

use super::store::StoreInner;
use crate::vm::{self, Context};
use crate::{AsContext, AsContextMut, Extern, ModuleExport, StoreContext, StoreContextMut};

/// The store, as lent to a host function. GC references that are made through it last until that function returns.
pub struct Caller<'a, T: 'static> {
    store: &'a mut StoreInner<T>,
    /// The instance is the store's, so it is safe to reach from wherever the store is.
    context: Option<usize>,
}

impl<'a, T> Caller<'a, T> {
    /// # Safety
    /// `store` must be part of a `Store<T>`, and `context` must be one of its contexts.
    #[inline]
    pub(super) unsafe fn new(store: &'a mut vm::Store, context: Option<Context>) -> Self {
        Self {
            // SAFETY: the caller's promise.
            store: unsafe { StoreInner::containing(store) },
            context: context.map(Context::address),
        }
    }

    #[cfg(feature = "async")]
    pub(super) fn reborrow(&mut self) -> Caller<'_, T> {
        Caller { store: self.store, context: self.context }
    }

    fn instance(&self) -> Option<&vm::Instance> {
        // SAFETY: the address is that of a context of the borrowed store.
        unsafe { Context::from_address(self.context?) }.instance()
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
