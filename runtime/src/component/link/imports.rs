//! Finds a definition for each import of a component, and checks its type.

use super::host::HostFunction;
use super::linker::Definition;
use crate::component::abi::ResourceIndex;
use crate::component::load::{ItemTy, Items, ModuleTy};
use crate::component::names::{self, NameMap};
use crate::component::{Component, ResourceType};
use crate::error::Context as _;
use crate::{Engine, Module, Result, bail, ensure, vm};
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use wager_compiler::module::Printable;

/// The error of an import that a [`Linker`](super::Linker) has no definition for.
#[derive(Clone, Debug)]
pub struct UnknownImportError {
    path: Vec<String>,
    description: String,
    other_versions: Vec<String>,
}

impl UnknownImportError {
    pub(super) fn new(path: &[&str], ty: &ItemTy, other_versions: Vec<String>) -> Self {
        let description = if let ItemTy::Func(ty) = ty { format!("`{ty}`") } else { describe(ty).into() };
        Self { path: path.iter().map(|&name| name.into()).collect(), description, other_versions }
    }

    /// The name of the component's import, such as that of an interface.
    pub fn import(&self) -> &str {
        &self.path[0]
    }

    /// The name of the item that is missing from it, unless it is missing as a whole.
    pub fn item(&self) -> Option<&str> {
        self.path[1..].last().map(String::as_str)
    }
}

impl fmt::Display for UnknownImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown import: {} has not been defined; expected {}", quoted(&self.path), self.description)?;
        if !self.other_versions.is_empty() {
            write!(f, ", and no version is compatible among `{}`", self.other_versions.join("`, `"))?;
        }
        Ok(())
    }
}

impl std::error::Error for UnknownImportError {}

fn quoted(path: &[impl AsRef<str>]) -> String {
    format!("`{}`", path.iter().map(|name| Printable(name.as_ref()).to_string()).collect::<Vec<_>>().join("#"))
}

fn describe(ty: &ItemTy) -> &'static str {
    match ty {
        ItemTy::Func(_) => "a function",
        ItemTy::Module(_) => "a core module",
        ItemTy::Instance(_) => "an instance",
        ItemTy::Component(_) => "a component",
        ItemTy::Resource(_) => "a resource",
        ItemTy::Type(_) | ItemTy::Value(_) => "a type",
    }
}

/// Functions and modules are in the order in which the plan numbers them.
pub struct Imports<T: 'static> {
    pub funcs: Vec<Arc<HostFunction<T>>>,
    pub modules: Vec<Module>,
    /// Those that the component defines are still abstract.
    pub resource_types: Vec<ResourceType>,
    pub destructors: Vec<(ResourceIndex, Arc<vm::HostFunc>)>,
    is_known: Vec<bool>,
}

impl<T> Imports<T> {
    pub(super) fn resolve(
        engine: &Engine,
        definitions: &NameMap<Definition<T>>,
        component: &Component,
    ) -> Result<Self> {
        engine.ensure_same(component.engine(), "component")?;
        let resource_types = component.resources().to_vec();
        let is_known = vec![false; resource_types.len()];
        let mut this =
            Self { funcs: Vec::new(), modules: Vec::new(), resource_types, destructors: Vec::new(), is_known };
        this.add_all(&component.plan().ty.imports, definitions, &[])?;
        Ok(this)
    }

    fn add_all(&mut self, imports: &Items, definitions: &NameMap<Definition<T>>, path: &[&str]) -> Result<()> {
        for import in &**imports {
            let path = [path, &[&*import.name]].concat();
            match (&import.ty, names::find(definitions, &import.name)) {
                (ItemTy::Instance(items), Some(Definition::Instance(definitions))) => {
                    self.add_all(items, definitions, &path)?
                }
                (ItemTy::Type(_), _) => {}
                (ty, Some(definition)) => {
                    self.add(ty, definition)
                        .with_context(|| format!("incompatible import type for {}", quoted(&path)))?;
                }
                (ty, None) if self.needs_nothing(ty) => {}
                (ty, None) => {
                    let others = names::other_versions(definitions, &import.name).map(|(name, _)| name.into());
                    bail!(UnknownImportError::new(&path, ty, others.collect()));
                }
            }
        }
        Ok(())
    }

    /// Whether the import has only types that are known already.
    fn needs_nothing(&self, ty: &ItemTy) -> bool {
        match ty {
            ItemTy::Instance(items) => items.iter().all(|item| self.needs_nothing(&item.ty)),
            ItemTy::Resource(resource) => self.is_known[resource.0 as usize],
            ItemTy::Type(_) => true,
            _ => false,
        }
    }

    fn add(&mut self, ty: &ItemTy, definition: &Definition<T>) -> Result<()> {
        match (ty, definition) {
            (ItemTy::Func(ty), Definition::Func(func)) => {
                (func.typecheck)(ty, &self.resource_types)?;
                self.funcs.push(func.clone());
            }
            (ItemTy::Module(ty), Definition::Module(module)) => {
                check_module(ty, module)?;
                self.modules.push(module.clone());
            }
            (&ItemTy::Resource(resource), Definition::Resource(ty, destructor)) => {
                let index = resource.0 as usize;
                if !std::mem::replace(&mut self.is_known[index], true) {
                    self.resource_types[index] = *ty;
                    self.destructors.push((resource, destructor.clone()));
                }
                ensure!(self.resource_types[index] == *ty, "it must be the same resource as an earlier import");
            }
            (_, Definition::Instance(_)) => bail!("expected {}, found an instance", describe(ty)),
            (_, Definition::Func(_)) => bail!("expected {}, found a function", describe(ty)),
            (_, Definition::Module(_)) => bail!("expected {}, found a core module", describe(ty)),
            (_, Definition::Resource(..)) => bail!("expected {}, found a resource", describe(ty)),
        }
        Ok(())
    }
}

/// A module may import less than its type says, and export more.
fn check_module(ty: &ModuleTy, module: &Module) -> Result<()> {
    let matches =
        |sub: &crate::ExternType, sup: &crate::ExternType| sub.to_vm().matches(sup.to_vm(), module.engine().types());
    for (name, wanted) in &ty.exports {
        let found =
            module.get_export(name).with_context(|| format!("the module lacks the export `{}`", Printable(name)))?;
        ensure!(matches(&found, wanted), "the export `{}` is a {found}, not a {wanted}", Printable(name));
    }
    let given: HashMap<_, _> = ty.imports.iter().map(|((module, name), ty)| ((&**module, &**name), ty)).collect();
    for import in module.imports() {
        let name = crate::api::qualified(import.module(), import.name());
        let given = given
            .get(&(import.module(), import.name()))
            .with_context(|| format!("the module may not import {name}"))?;
        ensure!(matches(given, &import.ty()), "the import {name} is given a {given}, not a {}", import.ty());
    }
    Ok(())
}
