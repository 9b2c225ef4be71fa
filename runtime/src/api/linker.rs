//! Resolving imports by name.

use super::crossing::untyped_host_func;
use super::instance::{check_import, qualified};
use super::store::{vm_of, vm_of_mut};
use crate::error::Context as _;
use crate::vm::{self, HostFunc};
use crate::{
    AsContext, AsContextMut, Caller, Engine, Extern, ExternType, Func, FuncType, ImportType, Instance, InstancePre,
    IntoFunc, Module, Result, Val, ensure,
};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use wager_compiler::module::Printable;

/// Definitions by module and name, from which it supplies the imports of modules.
///
/// Host functions that are defined here belong to no store, so one linker serves all stores whose data is a `T`.
pub struct Linker<T> {
    engine: Engine,
    modules: BTreeMap<Box<str>, BTreeMap<Box<str>, Definition>>,
    allow_shadowing: bool,
    allow_unknown_exports: bool,
    data: PhantomData<fn(T) -> T>,
}

#[derive(Clone)]
enum Definition {
    /// Made for the linker's engine and type of data.
    Host(Arc<HostFunc>),
    /// With its type, which keeps itself registered even if the store goes.
    Extern(Extern, ExternType),
}

/// The error of an import that a [`Linker`] has no definition for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown import: {} has not been defined; expected {ty}", qualified(module, name))]
pub struct UnknownImportError {
    module: String,
    name: String,
    ty: ExternType,
}

impl UnknownImportError {
    /// The name of the module that the import comes from.
    pub fn module(&self) -> &str {
        &self.module
    }

    /// The import's name in that module.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The import's type.
    pub fn ty(&self) -> ExternType {
        self.ty.clone()
    }

    fn new(import: &ImportType<'_>) -> Self {
        Self { module: import.module().into(), name: import.name().into(), ty: import.ty() }
    }
}

impl<T> Linker<T> {
    /// Makes a linker without definitions.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            modules: BTreeMap::new(),
            allow_shadowing: false,
            allow_unknown_exports: false,
            data: PhantomData,
        }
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

    /// Whether [`module`](Self::module) skips every export of a command that is not a function. By default it skips
    /// only those that toolchains add unasked, and any other is an error.
    pub fn allow_unknown_exports(&mut self, allow: bool) -> &mut Self {
        self.allow_unknown_exports = allow;
        self
    }

    /// Gives a definition a second name.
    pub fn alias(&mut self, module: &str, name: &str, as_module: &str, as_name: &str) -> Result<&mut Self> {
        self.insert(as_module, as_name, self.require(module, name)?.clone())
    }

    /// Gives all definitions of one module a second module name.
    pub fn alias_module(&mut self, module: &str, as_module: &str) -> Result<()> {
        let definitions = self.modules.get(module).cloned().unwrap_or_default();
        definitions.into_iter().try_for_each(|(name, definition)| self.insert(as_module, &name, definition).map(drop))
    }

    pub(crate) fn insert_host(&mut self, module: &str, name: &str, func: HostFunc) -> Result<&mut Self> {
        self.insert(module, name, Definition::Host(Arc::new(func)))
    }

    fn insert(&mut self, module: &str, name: &str, definition: Definition) -> Result<&mut Self> {
        ensure!(
            self.allow_shadowing || self.find(module, name).is_none(),
            "{} is defined twice",
            qualified(module, name)
        );
        self.modules.entry(module.into()).or_default().insert(name.into(), definition);
        Ok(self)
    }

    fn find(&self, module: &str, name: &str) -> Option<&Definition> {
        self.modules.get(module)?.get(name)
    }

    fn require(&self, module: &str, name: &str) -> Result<&Definition> {
        self.find(module, name).with_context(|| format!("{} has not been defined", qualified(module, name)))
    }
}

impl<T: 'static> Linker<T> {
    /// Defines a name as something of a store. Modules that import it can be instantiated only in that store, unless
    /// it is a shared memory.
    pub fn define(
        &mut self,
        store: impl AsContext<Data = T>,
        module: &str,
        name: &str,
        item: impl Into<Extern>,
    ) -> Result<&mut Self> {
        let item = item.into();
        self.engine.ensure_same(&vm_of(&store).engine, "store")?;
        item.check_store(vm_of(&store)).with_context(|| format!("cannot define {}", qualified(module, name)))?;
        let ty = item.ty(store);
        self.insert(module, name, Definition::Extern(item, ty))
    }

    /// Defines a host function, as [`Func::new`] makes one.
    pub fn func_new(
        &mut self,
        module: &str,
        name: &str,
        ty: FuncType,
        func: impl Fn(Caller<'_, T>, &[Val], &mut [Val]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<&mut Self> {
        self.insert_host(module, name, untyped_host_func(&self.engine, ty, func)?)
    }

    /// Defines a host function, as [`Func::wrap`] makes one.
    pub fn func_wrap<Params, Args>(
        &mut self,
        module: &str,
        name: &str,
        func: impl IntoFunc<T, Params, Args>,
    ) -> Result<&mut Self> {
        self.insert_host(module, name, func.into_func(&self.engine)?)
    }

    /// Defines all exports of an instance under one module name.
    pub fn instance(
        &mut self,
        mut store: impl AsContextMut<Data = T>,
        module_name: &str,
        instance: Instance,
    ) -> Result<&mut Self> {
        let exports: Vec<_> =
            instance.exports(&mut store).map(|export| (export.name.to_owned(), export.item)).collect();
        for (name, item) in exports {
            self.define(&store, module_name, &name, item)?;
        }
        Ok(self)
    }

    /// Defines a module's exports under one name, by WASI's conventions.
    ///
    /// A *command* exports `_start` and no `_initialize`. It expects to run once, so each call of one of its functions
    /// makes a new instance, and its [other exports](Self::allow_unknown_exports) are not defined. Any other module is
    /// instantiated now, and its `_initialize` is called if it has one.
    pub fn module(
        &mut self,
        mut store: impl AsContextMut<Data = T>,
        module_name: &str,
        module: &Module,
    ) -> Result<&mut Self> {
        if is_command(module) {
            for (func, ty) in self.command_funcs(&store, module)? {
                self.func_new(module_name, &func.name.clone(), ty, move |mut caller, params, results| {
                    let instance = func.command.instantiate(&mut caller)?;
                    func.of(&mut caller, instance).call(&mut caller, params, results)
                })?;
            }
            return Ok(self);
        }
        let instance = self.instantiate(&mut store, module)?;
        if let Some(initialize) = instance.get_func(&mut store, "_initialize") {
            initialize.typed::<(), ()>(&store)?.call(&mut store, ())?;
        }
        self.instance(store, module_name, instance)
    }

    /// The functions that a command exports, with its imports resolved as they are now.
    pub(super) fn command_funcs(
        &self,
        store: impl AsContext,
        module: &Module,
    ) -> Result<Vec<(CommandFunc<T>, FuncType)>> {
        self.engine.ensure_same(&vm_of(&store).engine, "store")?;
        let command = self.instantiate_pre(module)?;
        let mut funcs = Vec::new();
        for export in module.exports() {
            match (export.name(), export.ty()) {
                (name, ExternType::Func(ty)) => {
                    funcs.push((CommandFunc { command: command.clone(), name: name.into() }, ty))
                }
                (name, _) => ensure!(
                    self.allow_unknown_exports || is_toolchain_export(name),
                    "the command's export `{}` is not a function, so its instances cannot share it; \
                     `Linker::allow_unknown_exports` skips it",
                    Printable(name)
                ),
            }
        }
        Ok(funcs)
    }

    /// Defines each function that the module imports and that has no definition as one that fails when it is called.
    pub fn define_unknown_imports_as_traps(&mut self, module: &Module) -> Result<()> {
        for import in module.imports() {
            if let (None, ExternType::Func(ty)) = (self.find(import.module(), import.name()), import.ty()) {
                let error = UnknownImportError::new(&import);
                self.func_new(import.module(), import.name(), ty, move |_, _, _| Err(error.clone().into()))?;
            }
        }
        Ok(())
    }

    /// Defines each import of the module that has no definition as a new item that holds or returns zeros and nulls.
    ///
    /// # Errors
    /// If one has a reference type without null.
    pub fn define_unknown_imports_as_default_values(
        &mut self,
        mut store: impl AsContextMut<Data = T>,
        module: &Module,
    ) -> Result<()> {
        for import in module.imports() {
            if self.find(import.module(), import.name()).is_none() {
                let item = import
                    .ty()
                    .default_value(&mut store)
                    .with_context(|| format!("cannot define {}", qualified(import.module(), import.name())))?;
                self.define(&store, import.module(), import.name(), item)?;
            }
        }
        Ok(())
    }

    /// Instantiates a module with the linker's definitions, and runs its start function.
    ///
    /// # Errors
    /// An [`UnknownImportError`], or as for [`Instance::new`].
    pub fn instantiate(&self, store: impl AsContextMut<Data = T>, module: &Module) -> Result<Instance> {
        self.instantiate_pre(module)?.instantiate(store)
    }

    /// Resolves a module's imports once, for instantiating it many times.
    ///
    /// # Errors
    /// If an import is unknown or mistyped. Memories and tables can still grow, so they are checked at instantiation.
    pub fn instantiate_pre(&self, module: &Module) -> Result<InstancePre<T>> {
        self.engine.ensure_same(module.engine(), "module")?;
        let mut items = Vec::new();
        let mut host_funcs = Vec::new();
        for (ty, import) in module.imports().zip(&module.vm().info().imports) {
            match self.find(&import.module, &import.name).ok_or_else(|| UnknownImportError::new(&ty))? {
                Definition::Host(func) => {
                    check_import(module, import, vm::ExternType::Func(func.ty().id))?;
                    host_funcs.push(func.clone());
                    items.push(None);
                }
                Definition::Extern(item, actual) => {
                    if !matches!(
                        (actual, ty.ty()),
                        (ExternType::Memory(_), ExternType::Memory(_)) | (ExternType::Table(_), ExternType::Table(_))
                    ) {
                        check_import(module, import, actual.to_vm())?;
                    }
                    items.push(Some(item.clone()));
                }
            }
        }
        Ok(InstancePre::new(module, items, host_funcs))
    }

    /// A definition, as something of this store.
    ///
    /// # Errors
    /// If there is none, or it is of another store.
    pub fn get(&self, mut store: impl AsContextMut<Data = T>, module: &str, name: &str) -> Result<Extern> {
        let store = vm_of_mut(&mut store);
        self.engine.ensure_same(&store.engine, "store")?;
        match self.require(module, name)? {
            Definition::Host(func) => Ok(Func::add(store, func.clone())?.into()),
            Definition::Extern(item, _) => item.check_store(store).map(|()| item.clone()),
        }
    }

    /// Like [`get`](Self::get), by the names of an import.
    pub fn get_by_import(&self, store: impl AsContextMut<Data = T>, import: &ImportType<'_>) -> Option<Extern> {
        self.get(store, import.module(), import.name()).ok()
    }

    /// Like [`get`](Self::get), with `None` if the import has no definition.
    pub fn try_get_by_import(
        &self,
        store: impl AsContextMut<Data = T>,
        import: &ImportType<'_>,
    ) -> Result<Option<Extern>> {
        self.find(import.module(), import.name()).map(|_| self.get(store, import.module(), import.name())).transpose()
    }

    /// The definitions that this store can use, in the order of their module names and names.
    pub fn iter<'a: 'p, 'p>(
        &'a self,
        mut store: impl AsContextMut<Data = T> + 'p,
    ) -> impl Iterator<Item = (&'a str, &'a str, Extern)> + 'p {
        let names = self.modules.iter().flat_map(|(module, items)| items.keys().map(move |name| (&**module, &**name)));
        names.filter_map(move |(module, name)| Some((module, name, self.get(&mut store, module, name).ok()?)))
    }

    /// A module's default function: the one named `""`, else `_start`, else one that does nothing.
    pub fn get_default(&self, store: impl AsContextMut<Data = T>, module: &str) -> Result<Func> {
        let Some(name) = ["", "_start"].into_iter().find(|name| self.find(module, name).is_some()) else {
            return Ok(Func::wrap(store, || {}));
        };
        self.get(store, module, name)?
            .into_func()
            .with_context(|| format!("{} is not a function", qualified(module, name)))
    }
}

pub(super) fn is_command(module: &Module) -> bool {
    matches!(module.get_export("_start"), Some(ExternType::Func(_))) && module.get_export("_initialize").is_none()
}

/// Linkers export these whether or not the program asks for it.
fn is_toolchain_export(name: &str) -> bool {
    matches!(name, "memory" | "table") || name.starts_with("__")
}

/// A function that a command exports, apart from any instance.
pub(super) struct CommandFunc<T> {
    pub command: InstancePre<T>,
    pub name: Arc<str>,
}

impl<T> CommandFunc<T> {
    pub fn of(&self, store: impl AsContextMut, instance: Instance) -> Func {
        instance.get_func(store, &self.name).expect("the instance is of the command")
    }
}

impl<T> Default for Linker<T> {
    fn default() -> Self {
        Self::new(&Engine::default())
    }
}

impl<T> Clone for Linker<T> {
    fn clone(&self) -> Self {
        Self { engine: self.engine.clone(), modules: self.modules.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Linker<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Linker").field("modules", &self.modules.keys()).finish_non_exhaustive()
    }
}
