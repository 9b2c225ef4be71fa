//! Instances: matching a module's imports, starting it, and finding its exports.

use super::crossing::{call_untyped, ensure_can_finish};
use super::gc::allocation_error;
use super::store::{vm_of, vm_of_mut};
use crate::error::Context as _;
use crate::vm::{self, Handle, HostFunc, HostFuncs, Imports};
use crate::{AsContextMut, Error, Export, Extern, ExternType, Func, Global, Memory, Module, ModuleExport, Result};
use crate::{SharedMemory, StoreContext, StoreContextMut, Table, Tag, TypedFunc, WasmParams, WasmResults, ensure};
use anyhow::anyhow;
use std::marker::PhantomData;
use std::sync::Arc;
use wager_compiler::module::{Entity, Import, Printable};

/// An instantiated module in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instance(pub(crate) Handle<vm::Instance>);

impl Instance {
    /// Instantiates a module and runs its start function. `imports` are in the order of [`Module::imports`]; a
    /// [`Linker`](crate::Linker) finds them by name instead.
    ///
    /// # Errors
    /// If an import is missing, mistyped or of another store; if a limit or the address space does not allow the
    /// instance; or if a segment or the start function traps.
    pub fn new(mut store: impl AsContextMut, module: &Module, imports: &[Extern]) -> Result<Self> {
        Self::new_in(vm_of_mut(&mut store), module, imports)
    }

    pub(crate) fn new_in(store: &mut vm::Store, module: &Module, imports: &[Extern]) -> Result<Self> {
        let mut bound = Imports::new(store, module)?;
        let wanted = &module.vm().info().imports;
        ensure!(imports.len() == wanted.len(), "expected {} imports, got {}", wanted.len(), imports.len());
        for (item, import) in imports.iter().zip(wanted) {
            let item = import_into(store, import, item)?;
            bound.push(store, item).map_err(|found| mismatch(module, import, found))?;
        }
        Self::start(store, &bound)
    }

    fn start(store: &mut vm::Store, imports: &Imports<'_>) -> Result<Self> {
        ensure_can_finish(store)?;
        let instance = imports.instantiate(store).map_err(|unwind| allocation_error(store, unwind))?;
        if let Some(start) = imports.module().vm().info().start {
            call_untyped(store, Func(store.get(instance).func(start)), Some(instance), &[], &mut [])?;
        }
        Ok(Self(instance))
    }

    /// The module that this is an instance of.
    pub fn module<'a, T: 'static>(&self, store: impl Into<StoreContext<'a, T>>) -> &'a Module {
        &store.into().0.vm.get(self.0).module
    }

    /// The exports, in the module's order.
    pub fn exports<'a, T: 'static>(
        &'a self,
        store: impl Into<StoreContextMut<'a, T>>,
    ) -> impl ExactSizeIterator<Item = Export<'a>> + 'a {
        let store = &store.into().0.vm;
        let instance = store.get(self.0);
        let exports = instance.module().info().exports.iter();
        exports
            .map(|export| Export { name: &export.name, item: Extern::from_vm(store, instance.entity(export.entity)) })
    }

    /// The export with this name.
    pub fn get_export(&self, store: impl AsContextMut, name: &str) -> Option<Extern> {
        let store = vm_of(&store);
        Some(self.entity(store, store.get(self.0).module().export(name)?))
    }

    /// Like [`get_export`](Self::get_export) without the look-up; `None` if the export is of another module.
    pub fn get_module_export(&self, store: impl AsContextMut, export: &ModuleExport) -> Option<Extern> {
        self.export_in(vm_of(&store), export)
    }

    pub(crate) fn export_in(&self, store: &vm::Store, export: &ModuleExport) -> Option<Extern> {
        (store.get(self.0).module().id == export.module).then(|| self.entity(store, export.entity))
    }

    fn entity(&self, store: &vm::Store, entity: Entity) -> Extern {
        Extern::from_vm(store, store.get(self.0).entity(entity))
    }

    /// The export with this name, if it is a function.
    pub fn get_func(&self, store: impl AsContextMut, name: &str) -> Option<Func> {
        self.get_export(store, name)?.into_func()
    }

    /// The exported function with this name, [checked](Func::typed) against Rust's types.
    pub fn get_typed_func<Params: WasmParams, Results: WasmResults>(
        &self,
        mut store: impl AsContextMut,
        name: &str,
    ) -> Result<TypedFunc<Params, Results>> {
        let func = self.get_func(&mut store, name);
        let name = Printable(name);
        let func = func.with_context(|| format!("the instance exports no function `{name}`"))?;
        func.typed(store).with_context(|| format!("the function `{name}` has another type"))
    }

    /// The export with this name, if it is a table.
    pub fn get_table(&self, store: impl AsContextMut, name: &str) -> Option<Table> {
        self.get_export(store, name)?.into_table()
    }

    /// The export with this name, if it is a memory that is not shared.
    pub fn get_memory(&self, store: impl AsContextMut, name: &str) -> Option<Memory> {
        self.get_export(store, name)?.into_memory()
    }

    /// The export with this name, if it is a shared memory.
    pub fn get_shared_memory(&self, store: impl AsContextMut, name: &str) -> Option<SharedMemory> {
        self.get_export(store, name)?.into_shared_memory()
    }

    /// The export with this name, if it is a global.
    pub fn get_global(&self, store: impl AsContextMut, name: &str) -> Option<Global> {
        self.get_export(store, name)?.into_global()
    }

    /// The export with this name, if it is a tag.
    pub fn get_tag(&self, store: impl AsContextMut, name: &str) -> Option<Tag> {
        self.get_export(store, name)?.into_tag()
    }
}

/// Fails unless `item` can be used in this store.
fn import_into(store: &mut vm::Store, import: &Import, item: &Extern) -> Result<vm::Extern> {
    item.to_vm(store).with_context(|| format!("cannot import {}", qualified(&import.module, &import.name)))
}

/// `found` must be a type of the module's engine.
pub(super) fn check_import(module: &Module, import: &Import, found: vm::ExternType) -> Result<()> {
    let matches = found.matches(module.vm().entity_type(import.entity), module.engine().types());
    if matches { Ok(()) } else { Err(mismatch(module, import, found)) }
}

#[cold]
fn mismatch(module: &Module, import: &Import, found: vm::ExternType) -> Error {
    let expected = ExternType::from_vm(module.engine(), module.vm().entity_type(import.entity));
    let found = ExternType::from_vm(module.engine(), found);
    let name = qualified(&import.module, &import.name);
    anyhow!("incompatible import type for {name}: expected {expected}, found {found}")
}

pub(crate) fn qualified(module: &str, name: &str) -> String {
    format!("`{}::{}`", Printable(module), Printable(name))
}

/// A module whose imports a [`Linker`](crate::Linker) has resolved, ready to be instantiated in many stores.
pub struct InstancePre<T> {
    module: Module,
    /// For each import; `None` stands for the next of the host functions.
    items: Arc<[Option<Extern>]>,
    host_funcs: Arc<[Arc<HostFunc>]>,
    data: PhantomData<fn(T) -> T>,
}

impl<T: 'static> InstancePre<T> {
    pub(super) fn new(module: &Module, items: Vec<Option<Extern>>, host_funcs: Vec<Arc<HostFunc>>) -> Self {
        Self { module: module.clone(), items: items.into(), host_funcs: host_funcs.into(), data: PhantomData }
    }

    /// The module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Makes an instance and runs its start function.
    ///
    /// # Errors
    /// As for [`Instance::new`].
    pub fn instantiate(&self, mut store: impl AsContextMut<Data = T>) -> Result<Instance> {
        let store = vm_of_mut(&mut store);
        let mut imports = Imports::new(store, &self.module)?;
        let mut host_funcs = HostFuncs::add(store, self.host_funcs.clone())?;
        for (item, import) in self.items.iter().zip(&self.module.vm().info().imports) {
            let item = match item {
                Some(item) => import_into(store, import, item)?,
                None => vm::Extern::Func(host_funcs.next().expect("each gap has its host function")),
            };
            imports.push(store, item).map_err(|found| mismatch(&self.module, import, found))?;
        }
        Instance::start(store, &imports)
    }
}

impl<T> Clone for InstancePre<T> {
    fn clone(&self) -> Self {
        Self {
            module: self.module.clone(),
            items: self.items.clone(),
            host_funcs: self.host_funcs.clone(),
            data: self.data,
        }
    }
}
