//! The types of what components import and export.

use crate::ExternType;
use crate::component::abi::{FuncTy, ResourceIndex, Ty};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum ItemTy {
    Func(Arc<FuncTy>),
    Module(Arc<ModuleTy>),
    Instance(Items),
    Component(ComponentTy),
    Resource(ResourceIndex),
    /// Any other type as an item. It stands for itself, and needs no definition.
    Type(Box<ItemTy>),
    /// Only within [`Self::Type`].
    Value(Arc<Ty>),
}

#[derive(Debug)]
pub struct NamedItem {
    pub name: Box<str>,
    pub ty: ItemTy,
    pub implements: Option<String>,
    pub external_id: Option<String>,
}

pub type Items = Arc<[NamedItem]>;

#[derive(Clone, Debug)]
pub struct ComponentTy {
    pub imports: Items,
    pub exports: Items,
}

#[derive(Debug)]
pub struct ModuleTy {
    pub imports: Vec<((String, String), ExternType)>,
    pub exports: Vec<(String, ExternType)>,
}
