//! The types of imports and exports. Methods take an engine only because Wasmtime's do.

use super::{ResourceType, Resources, Type};
use crate::component::abi::FuncTy;
use crate::component::load::{ComponentTy, ItemTy, Items, ModuleTy};
use crate::component::{ComponentType, func};
use crate::{Engine, ExternType, FuncType};
use std::fmt;
use std::sync::Arc;

/// The type of an import or an export.
#[derive(Clone, Debug)]
pub enum ComponentItem {
    /// A function.
    ComponentFunc(ComponentFunc),
    /// A core function, which no component can import or export yet.
    CoreFunc(FuncType),
    /// A core module.
    Module(Module),
    /// A component.
    Component(Component),
    /// An instance of a component.
    ComponentInstance(ComponentInstance),
    /// A type of values.
    Type(Type),
    /// A type of resources.
    Resource(ResourceType),
}

impl ComponentItem {
    pub(in crate::component) fn new(ty: &ItemTy, resources: &Resources) -> Self {
        match ty {
            ItemTy::Func(ty) => Self::ComponentFunc(ComponentFunc::new(ty, resources)),
            ItemTy::Module(ty) => Self::Module(Module(ty.clone())),
            ItemTy::Instance(items) => Self::ComponentInstance(ComponentInstance(items.clone(), resources.clone())),
            ItemTy::Component(ty) => Self::Component(Component::new(ty, resources)),
            ItemTy::Resource(resource) => Self::Resource(resources[resource.0 as usize]),
            ItemTy::Type(ty) => Self::new(ty, resources),
            ItemTy::Value(ty) => Self::Type(Type::new(ty, resources)),
        }
    }
}

/// An import or an export, with the annotations of its name.
#[derive(Clone, Debug)]
pub struct ComponentExtern<'a> {
    /// Its type.
    pub ty: ComponentItem,
    /// The interface that it says that it implements.
    pub implements: Option<&'a str>,
    /// A name for it outside the component model.
    pub external_id: Option<&'a str>,
}

impl ComponentExtern<'_> {
    /// Whether it says that it implements this interface, in a compatible version.
    pub fn is_implements(&self, name: &str) -> bool {
        self.implements.is_some_and(|own| crate::component::names::find(&[(own.into(), ())].into(), name).is_some())
    }
}

fn externs<'a>(
    items: &'a Items,
    resources: &'a Resources,
) -> impl ExactSizeIterator<Item = (&'a str, ComponentExtern<'a>)> {
    items.iter().map(|item| {
        let ty = ComponentItem::new(&item.ty, resources);
        (
            &*item.name,
            ComponentExtern { ty, implements: item.implements.as_deref(), external_id: item.external_id.as_deref() },
        )
    })
}

fn find<'a>(items: &'a Items, resources: &'a Resources, name: &str) -> Option<ComponentExtern<'a>> {
    externs(items, resources).nth(items.iter().position(|item| *item.name == *name)?).map(|(_, item)| item)
}

/// The type of a function. It displays as in WIT.
#[derive(Clone, Debug)]
pub struct ComponentFunc(Arc<FuncTy>, Resources);

impl ComponentFunc {
    pub(in crate::component) fn new(ty: &Arc<FuncTy>, resources: &Resources) -> Self {
        Self(ty.clone(), resources.clone())
    }

    pub(in crate::component) fn check<Params: ComponentType, Results: ComponentType>(&self) -> crate::Result<()> {
        func::typecheck::<Params, Results>(&self.0, &self.1)
    }

    /// Whether it is an `async` function.
    pub fn async_(&self) -> bool {
        self.0.is_async
    }

    /// The names and types of the parameters.
    pub fn params(&self) -> impl ExactSizeIterator<Item = (&str, Type)> + '_ {
        self.0.params.members.iter().map(|param| (&*param.name, Type::new(&param.ty, &self.1)))
    }

    /// The type of the result, if there is one.
    pub fn results(&self) -> impl ExactSizeIterator<Item = Type> + '_ {
        self.0.results.members.iter().map(|result| Type::new(&result.ty, &self.1))
    }
}

impl fmt::Display for ComponentFunc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The type of a core module.
#[derive(Clone, Debug)]
pub struct Module(Arc<ModuleTy>);

impl Module {
    /// What it may import, by module and name.
    pub fn imports<'a>(
        &'a self,
        _engine: &'a Engine,
    ) -> impl ExactSizeIterator<Item = ((&'a str, &'a str), ExternType)> + 'a {
        self.0.imports.iter().map(|((module, name), ty)| ((&**module, &**name), ty.clone()))
    }

    /// What it must export.
    pub fn exports<'a>(&'a self, _engine: &'a Engine) -> impl ExactSizeIterator<Item = (&'a str, ExternType)> + 'a {
        self.0.exports.iter().map(|(name, ty)| (&**name, ty.clone()))
    }
}

/// The type of a component.
#[derive(Clone, Debug)]
pub struct Component(ComponentTy, Resources);

impl Component {
    pub(in crate::component) fn new(ty: &ComponentTy, resources: &Resources) -> Self {
        Self(ty.clone(), resources.clone())
    }

    /// The import with exactly this name.
    pub fn get_import<'a>(&'a self, _engine: &'a Engine, name: &str) -> Option<ComponentExtern<'a>> {
        find(&self.0.imports, &self.1, name)
    }

    /// The imports, in order.
    pub fn imports<'a>(
        &'a self,
        _engine: &'a Engine,
    ) -> impl ExactSizeIterator<Item = (&'a str, ComponentExtern<'a>)> + 'a {
        externs(&self.0.imports, &self.1)
    }

    /// The export with exactly this name.
    pub fn get_export<'a>(&'a self, _engine: &'a Engine, name: &str) -> Option<ComponentExtern<'a>> {
        find(&self.0.exports, &self.1, name)
    }

    /// The exports, in order.
    pub fn exports<'a>(
        &'a self,
        _engine: &'a Engine,
    ) -> impl ExactSizeIterator<Item = (&'a str, ComponentExtern<'a>)> + 'a {
        externs(&self.0.exports, &self.1)
    }
}

/// The type of an instance of a component.
#[derive(Clone, Debug)]
pub struct ComponentInstance(Items, Resources);

impl ComponentInstance {
    /// The export with exactly this name.
    pub fn get_export<'a>(&'a self, _engine: &'a Engine, name: &str) -> Option<ComponentExtern<'a>> {
        find(&self.0, &self.1, name)
    }

    /// The exports, in order.
    pub fn exports<'a>(&'a self, _engine: &'a Engine) -> impl ExactSizeIterator<Item = (&'a str, ComponentExtern<'a>)> {
        externs(&self.0, &self.1)
    }
}
