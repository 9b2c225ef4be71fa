//! Bounds the validator's work on types.
//!
//! It walks a whole type for each instantiation and for each alias into a nested component, which take a few bytes. So
//! those types are walked here first, until the budget is spent. Its parser would also recurse as deep as types are
//! nested, so the parser of core modules, which is a later one, reads them first.

use crate::component::limits::{MAX_NESTED, MAX_VALIDATED_TYPES};
use crate::error::Context as _;
use crate::{Result, ensure};
use component_parser::component_types::{
    ComponentAnyTypeId, ComponentDefinedType, ComponentEntityType, ComponentValType,
};
use component_parser::types::TypesRef;
use component_parser::{ComponentInstance, Instance, Payload, Validator};
use std::ops::Range;
use wasmparser::{BinaryReader, ComponentAlias, ComponentAliasSectionReader, ComponentOuterAliasKind, ComponentType};
use wasmparser::{ComponentTypeDeclaration, ComponentTypeSectionReader, InstanceTypeDeclaration};

const MALFORMED: &str = "malformed component";

#[derive(Default)]
pub struct Budget {
    spent: usize,
    nested: usize,
}

impl Budget {
    /// Comes before the validator sees the payload, which was parsed from `bytes`, and leaves what is invalid to it.
    pub fn charge(&mut self, validator: &Validator, payload: &Payload<'_>, bytes: &[u8]) -> Result<()> {
        let Some(types) = validator.types(0) else { return Ok(()) };
        match payload {
            Payload::InstanceSection(section) => readable(section.clone()).try_for_each(|instance| match instance {
                Instance::Instantiate { module_index, .. } if module_index < types.module_count() => {
                    self.item(types, ComponentEntityType::Module(types.module_at(module_index)))
                }
                _ => Ok(()),
            }),
            Payload::ComponentInstanceSection(section) => {
                readable(section.clone()).try_for_each(|instance| match instance {
                    ComponentInstance::Instantiate { component_index: index, .. }
                        if index < types.component_count() =>
                    {
                        self.item(types, ComponentEntityType::Component(types.component_at(index)))
                    }
                    _ => Ok(()),
                })
            }
            Payload::ComponentAliasSection(section) => {
                let aliases = ComponentAliasSectionReader::new(contents(bytes, section.range())).context(MALFORMED)?;
                aliases.into_iter().try_for_each(|alias| self.alias(validator, &alias.context(MALFORMED)?, 0))
            }
            Payload::ComponentTypeSection(section) => {
                let types = ComponentTypeSectionReader::new(contents(bytes, section.range())).context(MALFORMED)?;
                types.into_iter().try_for_each(|ty| self.aliases_in(validator, &ty.context(MALFORMED)?, 1))
            }
            Payload::ModuleSection { .. } | Payload::ComponentSection { .. } => {
                self.nested += 1;
                ensure!(self.nested <= MAX_NESTED, "the component holds more than {MAX_NESTED} modules and components");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// The parser bounds the depth.
    fn aliases_in(&mut self, validator: &Validator, ty: &ComponentType<'_>, depth: u32) -> Result<()> {
        match ty {
            ComponentType::Component(members) => members.iter().try_for_each(|member| match member {
                ComponentTypeDeclaration::Alias(alias) => self.alias(validator, alias, depth),
                ComponentTypeDeclaration::Type(ty) => self.aliases_in(validator, ty, depth + 1),
                _ => Ok(()),
            }),
            ComponentType::Instance(members) => members.iter().try_for_each(|member| match member {
                InstanceTypeDeclaration::Alias(alias) => self.alias(validator, alias, depth),
                InstanceTypeDeclaration::Type(ty) => self.aliases_in(validator, ty, depth + 1),
                _ => Ok(()),
            }),
            _ => Ok(()),
        }
    }

    /// The alias is within so many types.
    fn alias(&mut self, validator: &Validator, alias: &ComponentAlias<'_>, depth: u32) -> Result<()> {
        if let ComponentAlias::Outer { kind: ComponentOuterAliasKind::Type, count, index } = *alias
            && count > depth
            && let Some(types) = validator.types((count - depth) as usize)
            && index < types.component_type_count()
        {
            self.any(types, types.component_any_type_at(index))?;
        }
        Ok(())
    }

    fn spend(&mut self, count: usize) -> Result<()> {
        self.spent += count;
        ensure!(
            self.spent <= MAX_VALIDATED_TYPES,
            "the types of the component's instances and aliases have more than {MAX_VALIDATED_TYPES} members in all"
        );
        Ok(())
    }

    /// Validation has bounded the depth of the type.
    fn item(&mut self, types: TypesRef<'_>, ty: ComponentEntityType) -> Result<()> {
        self.spend(1)?;
        match ty {
            ComponentEntityType::Module(id) => self.spend(types[id].imports.len() + types[id].exports.len()),
            ComponentEntityType::Instance(id) => types[id].exports.values().try_for_each(|it| self.item(types, it.ty)),
            ComponentEntityType::Component(id) => {
                types[id].imports.values().chain(types[id].exports.values()).try_for_each(|it| self.item(types, it.ty))
            }
            ComponentEntityType::Func(id) => {
                self.values(types, types[id].params.iter().map(|(_, ty)| Some(*ty)).chain([types[id].result]))
            }
            ComponentEntityType::Type { created, .. } => self.any(types, created),
            ComponentEntityType::Value(ty) => self.values(types, [Some(ty)]),
        }
    }

    fn any(&mut self, types: TypesRef<'_>, ty: ComponentAnyTypeId) -> Result<()> {
        match ty {
            ComponentAnyTypeId::Resource(_) => Ok(()),
            ComponentAnyTypeId::Defined(id) => self.defined(types, &types[id]),
            ComponentAnyTypeId::Func(id) => self.item(types, ComponentEntityType::Func(id)),
            ComponentAnyTypeId::Instance(id) => self.item(types, ComponentEntityType::Instance(id)),
            ComponentAnyTypeId::Component(id) => self.item(types, ComponentEntityType::Component(id)),
        }
    }

    fn defined(&mut self, types: TypesRef<'_>, ty: &ComponentDefinedType) -> Result<()> {
        use ComponentDefinedType as Defined;
        match ty {
            Defined::Primitive(_) | Defined::Flags(_) | Defined::Enum(_) | Defined::Own(_) | Defined::Borrow(_) => {
                Ok(())
            }
            Defined::Record(record) => self.values(types, record.fields.values().copied().map(Some)),
            Defined::Variant(variant) => self.values(types, variant.cases.values().map(|case| case.ty)),
            Defined::Tuple(tuple) => self.values(types, tuple.types.iter().copied().map(Some)),
            Defined::Map { key, value, .. } => self.values(types, [Some(*key), Some(*value)]),
            Defined::Result { ok, err, .. } => self.values(types, [*ok, *err]),
            Defined::Future { ty, .. } | Defined::Stream { ty, .. } => self.values(types, [*ty]),
            Defined::List { element: ty, .. }
            | Defined::FixedLengthList { element: ty, .. }
            | Defined::Option { ty, .. } => self.values(types, [Some(*ty)]),
        }
    }

    fn values(
        &mut self,
        types: TypesRef<'_>,
        members: impl IntoIterator<Item = Option<ComponentValType>>,
    ) -> Result<()> {
        for member in members {
            self.spend(1)?;
            if let Some(ComponentValType::Type(id)) = member {
                self.defined(types, &types[id])?;
            }
        }
        Ok(())
    }
}

fn readable<T>(section: impl IntoIterator<Item = component_parser::Result<T>>) -> impl Iterator<Item = T> {
    section.into_iter().map_while(Result::ok)
}

/// `section` has its header too.
fn contents(section: &[u8], range: Range<u64>) -> BinaryReader<'_> {
    BinaryReader::new(&section[section.len() - (range.end - range.start) as usize..], range.start)
}
