//! Validates a component, and reads it into lists of definitions.
//!
//! Types other than resources leave no definition: the validator has resolved them wherever they are used.

use super::budget::Budget;
use super::intrinsics::Declared;
use crate::error::Context as _;
use crate::{Engine, Module, Result, bail, ensure};
use component_parser::WasmFeatures;
use component_parser::component_types::{
    ComponentAnyTypeId, ComponentEntityType, ComponentFuncTypeId, ComponentItem, ResourceId,
};
use component_parser::types::{Types, TypesRef};
use component_parser::{
    CanonicalFunction, CanonicalOption, Chunk, ComponentAlias, ComponentExternalKind, ComponentInstance,
};
use component_parser::{
    ComponentOuterAliasKind, ComponentType, ExternalKind, Parser, Payload, ValidPayload, Validator,
};
use std::ops::Range;

/// Something in one of a component's index spaces.
#[derive(Clone, Copy)]
pub enum Reference {
    Module(u32),
    Func(u32),
    Instance(u32),
    Component(u32),
    Resource(ResourceId),
    Type,
}

pub enum Definition<'a> {
    Module(u32),
    Component(usize),
    Import(&'a str, ComponentItem),
    Export(&'a str, Reference, ComponentItem),
    Instantiate { component: u32, args: Vec<(&'a str, Reference)>, ty: ComponentEntityType },
    Bundle(Vec<(&'a str, Reference)>),
    CoreInstance(component_parser::Instance<'a>),
    Alias { instance: u32, name: &'a str },
    CoreAlias { kind: ExternalKind, instance: u32, name: &'a str },
    OuterModule { count: u32, index: u32 },
    OuterComponent { count: u32, index: u32 },
    Resource { id: ResourceId, destructor: Option<u32> },
    Lift { core: u32, ty: ComponentFuncTypeId, options: Box<[CanonicalOption]> },
    Lower { func: u32, options: Box<[CanonicalOption]> },
    ResourceNew(ResourceId),
    ResourceRep(ResourceId),
    ResourceDrop(ResourceId),
    Intrinsic(Declared),
}

pub struct Parsed<'a> {
    /// The definitions of each component. The outermost is the last.
    pub components: Vec<Vec<Definition<'a>>>,
    pub modules: Vec<Module>,
    pub types: Types,
}

/// `frame` is the binary without its core modules, which `load` finds by their place in the whole.
pub fn parse<'a>(
    engine: &Engine,
    mut frame: &'a [u8],
    load: &mut dyn FnMut(Range<u64>) -> Result<Module>,
) -> Result<Parsed<'a>> {
    ensure!(!Parser::is_core_wasm(frame), "this is a core module, not a component");
    ensure!(Parser::is_component(frame), "this is not a WebAssembly component");
    let features = engine.settings().features | engine.config().component_features;
    ensure!(features.component_model(), "components are switched off in this engine");
    let features = features.iter_names().filter_map(|(name, _)| WasmFeatures::from_name(name)).collect();
    let mut budget = Budget::default();
    let mut validator = Validator::new_with_features(features);
    let mut parser = Parser::new(0);
    parser.set_features(features);
    let mut open = vec![(parser, Vec::new())];
    let mut components = Vec::new();
    let mut modules = Vec::new();
    while let Some((parser, definitions)) = open.last_mut() {
        let Chunk::Parsed { payload, consumed } = parser.parse(frame, true).context("malformed component")? else {
            break;
        };
        budget.charge(&validator, &payload, &frame[..consumed])?;
        frame = &frame[consumed..];
        let valid = validator.payload(&payload).context("invalid component")?;
        match (payload, valid) {
            (Payload::End(_), ValidPayload::End(types)) => {
                components.push(std::mem::take(definitions));
                open.pop();
                let Some((_, outer)) = open.last_mut() else { return Ok(Parsed { components, modules, types }) };
                outer.push(Definition::Component(components.len() - 1));
            }
            (Payload::ComponentSection { parser, .. }, _) => open.push((parser, Vec::new())),
            (Payload::ModuleSection { parser, unchecked_range: range }, _) => {
                let place = || format!("in the core module at offset {:#x}", range.start);
                let module = load(range.clone()).with_context(place)?;
                declare(&mut validator, parser, &module, range.end).context("invalid component")?;
                definitions.push(Definition::Module(modules.len() as u32));
                modules.push(module);
            }
            (payload, _) => {
                let Some(types) = validator.types(0) else { break };
                read_section(payload, types, definitions)?;
            }
        }
    }
    bail!("malformed component: it does not end")
}

/// Shows the validator as much of a module as makes up its type. Loading has validated all of it.
fn declare(validator: &mut Validator, parser: Parser, module: &Module, end: u64) -> component_parser::Result<()> {
    for payload in parser.parse_all(module.vm().source().declarations()) {
        match payload? {
            Payload::StartSection { .. }
            | Payload::ElementSection(_)
            | Payload::CodeSectionStart { .. }
            | Payload::DataSection(_)
            | Payload::End(_) => break,
            payload => _ = validator.payload(&payload)?,
        }
    }
    validator.end(end).map(drop)
}

/// `types` are as they are after the section.
fn read_section<'a>(payload: Payload<'a>, types: TypesRef<'_>, definitions: &mut Vec<Definition<'a>>) -> Result<()> {
    match payload {
        Payload::InstanceSection(section) => {
            for instance in section {
                definitions.push(Definition::CoreInstance(instance?));
            }
        }
        Payload::ComponentInstanceSection(section) => {
            let first = types.component_instance_count() - section.count();
            for (index, instance) in (first..).zip(section) {
                definitions.push(match instance? {
                    ComponentInstance::Instantiate { component_index, args } => Definition::Instantiate {
                        component: component_index,
                        args: args.iter().map(|arg| (arg.name, reference(types, arg.kind, arg.index))).collect(),
                        ty: ComponentEntityType::Instance(types.component_instance_at(index)),
                    },
                    ComponentInstance::FromExports(exports) => Definition::Bundle(
                        exports.iter().map(|it| (it.name.name, reference(types, it.kind, it.index))).collect(),
                    ),
                });
            }
        }
        Payload::ComponentAliasSection(section) => {
            for alias in section {
                definitions.extend(read_alias(alias?));
            }
        }
        Payload::ComponentTypeSection(section) => {
            let first = types.component_type_count() - section.count();
            for (index, ty) in (first..).zip(section) {
                if let ComponentType::Resource { dtor, .. } = ty? {
                    definitions.push(Definition::Resource { id: resource(types, index)?, destructor: dtor });
                }
            }
        }
        Payload::ComponentCanonicalSection(section) => {
            let functions = section.into_iter().collect::<Result<Vec<_>, _>>()?;
            let is_core = |function: &CanonicalFunction| !matches!(function, CanonicalFunction::Lift { .. });
            let mut index = types.function_count() - functions.iter().filter(|it| is_core(it)).count() as u32;
            for function in functions {
                let count = u32::from(is_core(&function));
                definitions.push(read_canonical(function, types, index)?);
                index += count;
            }
        }
        Payload::ComponentImportSection(section) => {
            for import in section {
                let name = import?.name.name;
                let item = types.component_item_for_import(name).context("an import has no type")?;
                definitions.push(Definition::Import(name, item.clone()));
            }
        }
        Payload::ComponentExportSection(section) => {
            for export in section {
                let export = export?;
                let item = types.component_item_for_export(export.name.name).context("an export has no type")?;
                definitions.push(Definition::Export(
                    export.name.name,
                    reference(types, export.kind, export.index),
                    item.clone(),
                ));
            }
        }
        _ => {}
    }
    Ok(())
}

fn read_alias(alias: ComponentAlias<'_>) -> Option<Definition<'_>> {
    Some(match alias {
        ComponentAlias::InstanceExport { kind: ComponentExternalKind::Type, .. } => return None,
        ComponentAlias::InstanceExport { instance_index, name, .. } => {
            Definition::Alias { instance: instance_index, name }
        }
        ComponentAlias::CoreInstanceExport { kind, instance_index, name } => {
            Definition::CoreAlias { kind, instance: instance_index, name }
        }
        ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, count, index } => {
            Definition::OuterModule { count, index }
        }
        ComponentAlias::Outer { kind: ComponentOuterAliasKind::Component, count, index } => {
            Definition::OuterComponent { count, index }
        }
        ComponentAlias::Outer { .. } => return None,
    })
}

/// `index` is that of the core function, if it defines one.
fn read_canonical<'a>(function: CanonicalFunction, types: TypesRef<'_>, index: u32) -> Result<Definition<'a>> {
    Ok(match function {
        CanonicalFunction::Lift { core_func_index, type_index, options } => {
            match types.component_any_type_at(type_index) {
                ComponentAnyTypeId::Func(ty) => Definition::Lift { core: core_func_index, ty, options },
                _ => bail!("a function is lifted to another kind of type"),
            }
        }
        CanonicalFunction::Lower { func_index, options } => Definition::Lower { func: func_index, options },
        CanonicalFunction::ResourceNew { resource: index } => Definition::ResourceNew(resource(types, index)?),
        CanonicalFunction::ResourceRep { resource: index } => Definition::ResourceRep(resource(types, index)?),
        CanonicalFunction::ResourceDrop { resource: index } => Definition::ResourceDrop(resource(types, index)?),
        _ => Definition::Intrinsic(Declared::read(function, types, index)?),
    })
}

fn resource(types: TypesRef<'_>, index: u32) -> Result<ResourceId> {
    match types.component_any_type_at(index) {
        ComponentAnyTypeId::Resource(id) => Ok(id.resource()),
        _ => bail!("the type {index} is not a resource"),
    }
}

fn reference(types: TypesRef<'_>, kind: ComponentExternalKind, index: u32) -> Reference {
    match kind {
        ComponentExternalKind::Module => Reference::Module(index),
        ComponentExternalKind::Func => Reference::Func(index),
        ComponentExternalKind::Instance => Reference::Instance(index),
        ComponentExternalKind::Component => Reference::Component(index),
        ComponentExternalKind::Type => resource(types, index).map_or(Reference::Type, Reference::Resource),
        // Validation refuses values.
        ComponentExternalKind::Value => Reference::Type,
    }
}
