//! The host's definitions for the imports of components.

use super::host::HostFunction;
use super::imports::Imports;
use super::{InstancePre, UnknownImportError};
use crate::api::numeric_host_func;
use crate::component::load::{ItemTy, Items};
use crate::component::names::{self, NameMap};
use crate::component::types::{self, ComponentFunc};
use crate::component::{Component, ComponentNamedList, Instance, Lift, Lower, ResourceType, Val};
use crate::{AsContextMut, Engine, FuncType, Module, Result, StoreContextMut, ValType, bail, ensure, vm};
use std::fmt;
use std::sync::Arc;
use wager_compiler::module::Printable;

pub(super) enum Definition<T: 'static> {
    Instance(NameMap<Self>),
    Func(Arc<HostFunction<T>>),
    Module(Module),
    /// With its destructor.
    Resource(ResourceType, Arc<vm::HostFunc>),
}

impl<T> Clone for Definition<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Instance(items) => Self::Instance(items.clone()),
            Self::Func(func) => Self::Func(func.clone()),
            Self::Module(module) => Self::Module(module.clone()),
            Self::Resource(ty, destructor) => Self::Resource(*ty, destructor.clone()),
        }
    }
}

/// Definitions by name, from which it supplies the imports of components. One linker serves all stores whose data is
/// a `T`.
///
/// An import with a version, such as `wasi:io/poll@0.2.3`, takes the definition with that name, or else the one with the
/// highest version that is compatible: the same major number, or for 0.x the same minor one.
pub struct Linker<T: 'static> {
    engine: Engine,
    definitions: NameMap<Definition<T>>,
    allow_shadowing: bool,
}

impl<T: 'static> Linker<T> {
    /// Makes a linker without definitions.
    pub fn new(engine: &Engine) -> Self {
        Self { engine: engine.clone(), definitions: NameMap::new(), allow_shadowing: false }
    }

    /// The linker's engine.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Whether a definition may replace an earlier one of the same name. By default that is an error.
    pub fn allow_shadowing(&mut self, allow: bool) -> &mut Self {
        self.allow_shadowing = allow;
        self
    }

    /// Where to define what a component imports directly.
    pub fn root(&mut self) -> LinkerInstance<'_, T> {
        LinkerInstance {
            engine: &self.engine,
            definitions: &mut self.definitions,
            allow_shadowing: self.allow_shadowing,
        }
    }

    /// Where to define the items of an instance that a component imports, such as an interface.
    pub fn instance(&mut self, name: &str) -> Result<LinkerInstance<'_, T>> {
        self.root().into_instance(name)
    }

    /// The component's type, with the linker's resources for those that it imports.
    pub fn substituted_component_type(&self, component: &Component) -> Result<types::Component> {
        let imports = Imports::resolve(&self.engine, &self.definitions, component)?;
        Ok(types::Component::new(&component.plan().ty, &imports.resource_types.into()))
    }

    /// Resolves and checks a component's imports once, for instantiating it many times.
    ///
    /// # Errors
    /// An [`UnknownImportError`], or if a definition has another type than its import.
    pub fn instantiate_pre(&self, component: &Component) -> Result<InstancePre<T>> {
        Ok(InstancePre::new(component, Imports::resolve(&self.engine, &self.definitions, component)?))
    }

    /// Instantiates a component with the linker's definitions.
    ///
    /// # Errors
    /// As for [`instantiate_pre`](Self::instantiate_pre) and [`InstancePre::instantiate`].
    pub fn instantiate(&self, store: impl AsContextMut<Data = T>, component: &Component) -> Result<Instance> {
        self.instantiate_pre(component)?.instantiate(store)
    }

    /// Defines each function that the component imports and that has no definition as one that fails when it is called,
    /// and each such resource as one that nothing makes.
    pub fn define_unknown_imports_as_traps(&mut self, component: &Component) -> Result<()> {
        let mut is_known = vec![false; component.plan().definers.len()];
        self.root().define_unknown(&component.plan().ty.imports, &[], &mut is_known)
    }
}

impl<T> Clone for Linker<T> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), definitions: self.definitions.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Linker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linker").field("definitions", &self.definitions.keys()).finish_non_exhaustive()
    }
}

/// The definitions of one instance in a [`Linker`], or of its root.
pub struct LinkerInstance<'a, T: 'static> {
    engine: &'a Engine,
    definitions: &'a mut NameMap<Definition<T>>,
    allow_shadowing: bool,
}

impl<T: 'static> LinkerInstance<'_, T> {
    /// Defines a function whose parameters and results are tuples of Rust's types. An error ends the guest.
    pub fn func_wrap<F, Params, Return>(&mut self, name: &str, func: F) -> Result<()>
    where
        F: Fn(StoreContextMut<'_, T>, Params) -> Result<Return> + Send + Sync + 'static,
        Params: ComponentNamedList + Lift + 'static,
        Return: ComponentNamedList + Lower + 'static,
    {
        self.define_typed(name, false, func)
    }

    /// Defines a function of whatever type it is imported with. A call fails unless `func` sets its result to a value of
    /// that type.
    pub fn func_new(
        &mut self,
        name: &str,
        func: impl Fn(StoreContextMut<'_, T>, ComponentFunc, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.define_dynamic(name, false, func)
    }

    /// Defines a core module.
    pub fn module(&mut self, name: &str, module: &Module) -> Result<()> {
        self.engine.ensure_same(module.engine(), "module")?;
        self.insert(name, Definition::Module(module.clone()))
    }

    /// Defines a type of resource. `dtor` is given the representation of each one that a guest owns and drops.
    pub fn resource(
        &mut self,
        name: &str,
        ty: ResourceType,
        dtor: impl Fn(StoreContextMut<'_, T>, u32) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.define_resource(name, ty, false, dtor)
    }

    /// Where to define the items of an instance within this one. Those that it has already stay.
    pub fn instance(&mut self, name: &str) -> Result<LinkerInstance<'_, T>> {
        LinkerInstance { definitions: &mut *self.definitions, ..*self }.into_instance(name)
    }

    /// Like [`instance`](Self::instance), for as long as this one would have lasted.
    pub fn into_instance(mut self, name: &str) -> Result<Self> {
        if !matches!(self.definitions.get(name), Some(Definition::Instance(_))) {
            self.insert(name, Definition::Instance(NameMap::new()))?;
        }
        let Some(Definition::Instance(definitions)) = self.definitions.get_mut(name) else {
            unreachable!("it was just defined")
        };
        Ok(Self { definitions, ..self })
    }

    pub(in crate::component) fn define_typed<P: Lift, R: Lower>(
        &mut self,
        name: &str,
        is_async: bool,
        func: impl Fn(StoreContextMut<'_, T>, P) -> Result<R> + Send + Sync + 'static,
    ) -> Result<()> {
        self.define(name, HostFunction::typed(is_async, func))
    }

    pub(in crate::component) fn define(&mut self, name: &str, func: HostFunction<T>) -> Result<()> {
        self.insert(name, Definition::Func(func.into()))
    }

    pub(in crate::component) fn define_dynamic(
        &mut self,
        name: &str,
        is_async: bool,
        func: impl Fn(StoreContextMut<'_, T>, ComponentFunc, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        self.define(name, HostFunction::dynamic(is_async, func))
    }

    pub(in crate::component) fn define_resource(
        &mut self,
        name: &str,
        ty: ResourceType,
        is_async: bool,
        destructor: impl Fn(StoreContextMut<'_, T>, u32) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let core_type = FuncType::try_new(self.engine, [ValType::I32], [])?;
        let destructor =
            numeric_host_func(&core_type, is_async, move |store, slots| destructor(store, slots[0] as u32));
        self.insert(name, Definition::Resource(ty, destructor.into()))
    }

    fn insert(&mut self, name: &str, definition: Definition<T>) -> Result<()> {
        ensure!(self.allow_shadowing || !self.definitions.contains_key(name), "`{}` is defined twice", Printable(name));
        self.definitions.insert(name.into(), definition);
        Ok(())
    }

    /// `is_known` tells the resources that an earlier import has brought in.
    fn define_unknown(&mut self, imports: &Items, path: &[&str], is_known: &mut [bool]) -> Result<()> {
        struct Unknown;

        for import in &**imports {
            let name = &*import.name;
            let path = [path, &[name]].concat();
            let found = names::find(self.definitions, name);
            match (&import.ty, found) {
                (ItemTy::Instance(items), None | Some(Definition::Instance(_))) => {
                    // What a compatible version has goes on serving.
                    let definition = found.cloned().unwrap_or(Definition::Instance(NameMap::new()));
                    self.definitions.insert(name.into(), definition);
                    self.instance(name)?.define_unknown(items, &path, is_known)?;
                }
                (ItemTy::Resource(resource), _) => {
                    let is_new = !std::mem::replace(&mut is_known[resource.0 as usize], true);
                    if is_new && found.is_none() {
                        self.resource(name, ResourceType::host::<Unknown>(), |_, _| Ok(()))?;
                    }
                }
                (ItemTy::Func(_), None) => {
                    let error = UnknownImportError::new(&path, &import.ty, Vec::new());
                    self.func_new(name, move |_, _, _, _| Err(error.clone().into()))?;
                }
                (ItemTy::Module(_), None) => bail!("cannot stand in for the core module `{name}`"),
                _ => {}
            }
        }
        Ok(())
    }
}
