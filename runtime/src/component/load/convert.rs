//! Turns the validator's types into ours, for one instance of a component.
//!
//! Each instance gives the component's resources a meaning of its own, so each converts the types that it uses anew.

use super::items::NamedItem;
use super::planner::Planner;
use super::{ComponentTy, ItemTy, Items, ModuleTy};
use crate::component::abi::{FuncTy, Kind, ResourceIndex, Ty};
use crate::component::limits::MAX_LIST_BYTES;
use crate::{ExternType, FuncType, GlobalType, HeapType, MemoryTypeBuilder, Mutability, RefType, Result};
use crate::{TableType, TagType, ValType, bail, ensure};
use component_parser::component_types::{
    ComponentAnyTypeId, ComponentDefinedType, ComponentDefinedTypeId, ComponentEntityType,
};
use component_parser::component_types::{ComponentFuncTypeId, ComponentItem, ComponentValType, ResourceId};
use component_parser::types::{CoreTypeId, EntityType, Types};
use component_parser::{AbstractHeapType, PrimitiveValType};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Converted {
    pub resources: FxHashMap<ResourceId, ResourceIndex>,
    values: FxHashMap<ComponentDefinedTypeId, Arc<Ty>>,
    funcs: FxHashMap<ComponentFuncTypeId, Arc<FuncTy>>,
}

/// Validation bounds the depth of types, and so its recursion.
pub struct Converter<'a> {
    pub types: &'a Types,
    pub converted: &'a mut Converted,
    pub planner: &'a mut Planner,
}

impl Converter<'_> {
    /// One that the instance has not been given is abstract: an import of the outermost, or part of a type.
    pub fn resource(&mut self, id: ResourceId) -> ResourceIndex {
        *self.converted.resources.entry(id).or_insert_with(|| self.planner.add_resource(None))
    }

    pub fn items<'i>(&mut self, items: impl IntoIterator<Item = (&'i String, &'i ComponentItem)>) -> Result<Items> {
        items.into_iter().map(|(name, item)| self.named(name, item)).collect()
    }

    pub fn named(&mut self, name: &str, item: &ComponentItem) -> Result<NamedItem> {
        self.planner.count_name(name)?;
        let ComponentItem { implements, external_id, .. } = item.clone();
        self.planner.count_name(implements.as_deref().unwrap_or_default())?;
        self.planner.count_name(external_id.as_deref().unwrap_or_default())?;
        Ok(NamedItem { name: name.into(), ty: self.item(item.ty)?, implements, external_id })
    }

    fn item(&mut self, ty: ComponentEntityType) -> Result<ItemTy> {
        let types = self.types;
        Ok(match ty {
            ComponentEntityType::Func(id) => ItemTy::Func(self.func(id)?),
            ComponentEntityType::Instance(id) => ItemTy::Instance(self.items(&types[id].exports)?),
            ComponentEntityType::Component(id) => ItemTy::Component(ComponentTy {
                imports: self.items(&types[id].imports)?,
                exports: self.items(&types[id].exports)?,
            }),
            ComponentEntityType::Module(id) => {
                let mut module = ModuleTy { imports: Vec::new(), exports: Vec::new() };
                for (name, &ty) in &types[id].imports {
                    self.planner.count_name(&name.0)?;
                    module.imports.push((name.clone(), self.core_item(&name.1, ty)?));
                }
                for (name, &ty) in &types[id].exports {
                    module.exports.push((name.clone(), self.core_item(name, ty)?));
                }
                ItemTy::Module(module.into())
            }
            ComponentEntityType::Type { created, .. } => ItemTy::Type(Box::new(match created {
                ComponentAnyTypeId::Resource(id) => return Ok(ItemTy::Resource(self.resource(id.resource()))),
                ComponentAnyTypeId::Defined(id) => ItemTy::Value(self.value(ComponentValType::Type(id))?),
                ComponentAnyTypeId::Func(id) => self.item(ComponentEntityType::Func(id))?,
                ComponentAnyTypeId::Instance(id) => self.item(ComponentEntityType::Instance(id))?,
                ComponentAnyTypeId::Component(id) => self.item(ComponentEntityType::Component(id))?,
            })),
            ComponentEntityType::Value(_) => bail!("Wager does not support values as imports or exports"),
        })
    }

    pub fn func(&mut self, id: ComponentFuncTypeId) -> Result<Arc<FuncTy>> {
        if let Some(ty) = self.converted.funcs.get(&id) {
            return Ok(ty.clone());
        }
        let func = &self.types[id];
        let ty = Arc::new(FuncTy {
            params: self.compound(Kind::Tuple, func.params.iter().map(|(name, ty)| (name.as_str(), Some(*ty))))?,
            results: self.compound(Kind::Tuple, func.result.map(|ty| ("", Some(ty))))?,
            is_async: func.async_,
        });
        self.converted.funcs.insert(id, ty.clone());
        Ok(ty)
    }

    fn compound<'n>(
        &mut self,
        kind: Kind,
        members: impl IntoIterator<Item = (&'n str, Option<ComponentValType>)>,
    ) -> Result<Ty> {
        let mut converted = Vec::new();
        for (name, ty) in members {
            self.planner.count_name(name)?;
            converted.push((name.into(), ty.map_or(Ok(self.planner.unit.clone()), |ty| self.value(ty))?));
        }
        let ty = Ty::new(kind, converted);
        // Only lists of a fixed length can add up to this.
        ensure!(ty.size <= MAX_LIST_BYTES, "a value's type exceeds the maximum size of {MAX_LIST_BYTES} bytes");
        Ok(ty)
    }

    /// The type of what a `task.return` takes.
    pub fn results(&mut self, result: Option<ComponentValType>) -> Result<Arc<Ty>> {
        self.compound(Kind::Tuple, result.map(|ty| ("", Some(ty)))).map(Arc::new)
    }

    pub fn value(&mut self, ty: ComponentValType) -> Result<Arc<Ty>> {
        let id = match ty {
            ComponentValType::Primitive(ty) => return Ok(primitive(ty).into()),
            ComponentValType::Type(id) => id,
        };
        if let Some(ty) = self.converted.values.get(&id) {
            return Ok(ty.clone());
        }
        let ty = Arc::new(self.defined(&self.types[id])?);
        self.converted.values.insert(id, ty.clone());
        Ok(ty)
    }

    fn defined(&mut self, ty: &ComponentDefinedType) -> Result<Ty> {
        use ComponentDefinedType as Defined;
        match ty {
            Defined::Primitive(ty) => Ok(primitive(*ty)),
            Defined::Record(ty) => {
                self.compound(Kind::Record, ty.fields.iter().map(|(name, ty)| (name.as_str(), Some(*ty))))
            }
            Defined::Variant(ty) => {
                self.compound(Kind::Variant, ty.cases.iter().map(|(name, case)| (name.as_str(), case.ty)))
            }
            Defined::List { element, .. } => self.compound(Kind::List, [("", Some(*element))]),
            Defined::Map { key, value, .. } => {
                let entry = self.compound(Kind::Tuple, [("", Some(*key)), ("", Some(*value))])?;
                Ok(Ty::new(Kind::Map, [("".into(), entry.into())]))
            }
            Defined::Tuple(ty) => self.compound(Kind::Tuple, ty.types.iter().map(|ty| ("", Some(*ty)))),
            Defined::Flags(names) => self.compound(Kind::Flags, names.iter().map(|name| (name.as_str(), None))),
            Defined::Enum(names) => self.compound(Kind::Enum, names.iter().map(|name| (name.as_str(), None))),
            Defined::Option { ty, .. } => self.compound(Kind::Option, [("none", None), ("some", Some(*ty))]),
            Defined::Result { ok, err, .. } => self.compound(Kind::Result, [("ok", *ok), ("err", *err)]),
            Defined::Own(id) => Ok(Ty::new(Kind::Own(self.resource(id.resource())), [])),
            Defined::Borrow(id) => Ok(Ty::new(Kind::Borrow(self.resource(id.resource())), [])),
            Defined::FixedLengthList { element, length, .. } => {
                self.compound(Kind::FixedLengthList(*length), [("", Some(*element))])
            }
            Defined::Future { ty, .. } => self.compound(Kind::Future, [("", *ty)]),
            Defined::Stream { ty, .. } => self.compound(Kind::Stream, [("", *ty)]),
        }
    }

    fn core_item(&mut self, name: &str, ty: EntityType) -> Result<ExternType> {
        self.planner.count_name(name)?;
        Ok(match ty {
            EntityType::Func(id) | EntityType::FuncExact(id) => self.core_func(id)?.into(),
            EntityType::Tag(id) => TagType::new(self.core_func(id)?).into(),
            EntityType::Global(ty) => {
                let mutability = if ty.mutable { Mutability::Var } else { Mutability::Const };
                GlobalType::new(core_value(ty.content_type)?, mutability).into()
            }
            EntityType::Table(ty) if ty.table64 => {
                TableType::new64(core_ref(ty.element_type)?, ty.initial, ty.maximum).into()
            }
            EntityType::Table(ty) => {
                TableType::new(core_ref(ty.element_type)?, ty.initial as u32, ty.maximum.map(|it| it as u32)).into()
            }
            EntityType::Memory(ty) => {
                let mut memory = MemoryTypeBuilder::new();
                memory.min(ty.initial).max(ty.maximum).memory64(ty.memory64).shared(ty.shared);
                memory.page_size_log2(ty.page_size_log2.unwrap_or(16) as u8).build()?.into()
            }
        })
    }

    fn core_func(&mut self, id: CoreTypeId) -> Result<FuncType> {
        let ty = self.types[id].unwrap_func();
        self.planner.count(ty.params().len() + ty.results().len())?;
        let values =
            |types: &[component_parser::ValType]| types.iter().map(|&ty| core_value(ty)).collect::<Result<Vec<_>>>();
        FuncType::try_new(&self.planner.engine, values(ty.params())?, values(ty.results())?)
    }
}

fn primitive(ty: PrimitiveValType) -> Ty {
    macro_rules! same_names {
        ($($name:ident)*) => {
            match ty {
                $(PrimitiveValType::$name => Kind::$name,)*
            }
        };
    }
    Ty::new(same_names!(Bool S8 U8 S16 U16 S32 U32 S64 U64 F32 F64 Char String ErrorContext), [])
}

fn core_value(ty: component_parser::ValType) -> Result<ValType> {
    Ok(match ty {
        component_parser::ValType::I32 => ValType::I32,
        component_parser::ValType::I64 => ValType::I64,
        component_parser::ValType::F32 => ValType::F32,
        component_parser::ValType::F64 => ValType::F64,
        component_parser::ValType::V128 => ValType::V128,
        component_parser::ValType::Ref(ty) => core_ref(ty)?.into(),
    })
}

fn core_ref(ty: component_parser::RefType) -> Result<RefType> {
    let component_parser::HeapType::Abstract { ty: heap, .. } = ty.heap_type() else {
        bail!("a core module that the host gives or takes cannot name a defined type in its imports or exports");
    };
    macro_rules! same_names {
        ($($name:ident)*) => {
            match heap { $(AbstractHeapType::$name => HeapType::$name,)* }
        };
    }
    Ok(RefType::new(
        ty.is_nullable(),
        same_names!(Func NoFunc Extern NoExtern Any Eq I31 Struct Array None Exn NoExn Cont NoCont),
    ))
}
