//! Instances of components, and their exports.

use super::abi::HandleTable;
use super::concurrent::MemberTasks;
use super::func::Lifted;
use super::load::{Export, ModuleRef};
use super::state::State;
use super::types::{ComponentItem, Resources};
use super::{Component, ComponentExportIndex, ComponentNamedList, ExportLookup, Func, InstancePre, Lift, Lower};
use super::{ResourceType, TypedFunc};
use crate::api::{NumericFunc, vm_of};
use crate::error::Context as _;
use crate::vm::{self, StoreId};
use crate::{AsContext, AsContextMut, Global, Module, Result};
use std::any::Any;
use std::sync::Arc;

/// What a store keeps of a root instance.
pub(super) struct InstanceData {
    pub component: Component,
    /// The [`InstancePre`] that made it.
    pub pre: Arc<dyn Any + Send + Sync>,
    pub imported_modules: Arc<[Module]>,
    pub resource_types: Resources,
    pub destructors: Vec<Option<NumericFunc>>,
    pub members: Vec<MemberData>,
    /// One for each of the plan's lifts, once instantiation has ended.
    pub funcs: Vec<Arc<Lifted>>,
    pub status: Status,
    pub _lease: Option<vm::Lease>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Idle,
    Running,
    Failed,
}

#[derive(Default)]
pub(super) struct MemberData {
    pub handles: HandleTable,
    /// The context of its running thread, if it can see that.
    pub context: Option<[Global; 2]>,
    pub tasks: MemberTasks,
}

/// An instantiated [`Component`] in a store. After a call into it has failed, every later one does.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    pub(super) store: StoreId,
    pub(super) root: u32,
}

impl Instance {
    #[inline]
    #[track_caller]
    pub(super) fn data(self, store: &vm::Store) -> &InstanceData {
        store.assert_owns(self.store);
        let Some(state) = State::peek(store) else { unreachable!("the store has made an instance") };
        &state.instances()[self.root as usize]
    }

    /// The export with this name or index, if it is a function.
    pub fn get_func(&self, store: impl AsContextMut, name: impl ExportLookup) -> Option<Func> {
        let component = &self.data(vm_of(&store)).component;
        let &Export::Func(index) = component.export(name.lookup(component, None)?) else { return None };
        Some(Func { instance: *self, index })
    }

    /// The same, [checked](Func::typed) against Rust's types.
    pub fn get_typed_func<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift>(
        &self,
        mut store: impl AsContextMut,
        name: impl ExportLookup,
    ) -> Result<TypedFunc<Params, Results>> {
        self.get_func(&mut store, name).context("the instance exports no such function")?.typed(store)
    }

    /// The export with this name or index, if it is a core module.
    pub fn get_module(&self, store: impl AsContextMut, name: impl ExportLookup) -> Option<Module> {
        let InstanceData { component, imported_modules, .. } = self.data(vm_of(&store));
        match *component.export(name.lookup(component, None)?) {
            Export::Module(ModuleRef::Static(index)) => Some(component.modules()[index as usize].clone()),
            Export::Module(ModuleRef::Imported(index, _)) => Some(imported_modules[index as usize].clone()),
            _ => None,
        }
    }

    /// The export with this name or index, if it is the type of a resource.
    pub fn get_resource(&self, store: impl AsContextMut, name: impl ExportLookup) -> Option<ResourceType> {
        let InstanceData { component, resource_types, .. } = self.data(vm_of(&store));
        let item = component.export_type(name.lookup(component, None)?, resource_types);
        if let ComponentItem::Resource(ty) = item { Some(ty) } else { None }
    }

    /// As [`Component::get_export`], with this instance's resources.
    pub fn get_export(
        &self,
        store: impl AsContextMut,
        instance: Option<&ComponentExportIndex>,
        name: &str,
    ) -> Option<(ComponentItem, ComponentExportIndex)> {
        let InstanceData { component, resource_types, .. } = self.data(vm_of(&store));
        let index = name.lookup(component, instance)?;
        Some((component.export_type(index, resource_types), index))
    }

    /// As [`Component::get_export_index`].
    pub fn get_export_index(
        &self,
        store: impl AsContextMut,
        instance: Option<&ComponentExportIndex>,
        name: &str,
    ) -> Option<ComponentExportIndex> {
        name.lookup(&self.data(vm_of(&store)).component, instance)
    }

    /// What made this instance, and can make others like it.
    pub fn instance_pre<T: 'static>(&self, store: impl AsContext<Data = T>) -> InstancePre<T> {
        InstancePre::from_any(self.data(vm_of(&store)).pre.clone())
    }
}
