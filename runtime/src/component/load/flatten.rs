//! Instantiates a component on symbols, to find the steps that any real instantiation takes.
//!
//! Nested components, aliases and bundles of exports exist only here. Validation has checked every index and name, and
//! the kind of what each refers to.

use super::convert::{Converted, Converter};
use super::intrinsics::{Declared, Operand};
use super::items::NamedItem;
use super::parse::{Definition, Parsed, Reference};
use super::plan::Lift;
use super::planner::Planner;
use super::{
    ComponentTy, CoreDef, Export, ExportName, HostDef, Intrinsic, ItemTy, LoadModule, ModuleRef, Options, Plan,
};
use crate::component::abi::{Encoding, Flat, FuncTy, ResourceIndex};
use crate::component::limits::MAX_NESTING;
use crate::component::names::NameMap;
use crate::error::Context as _;
use crate::vm::ModuleBytes;
use crate::{Engine, Result, bail, ensure};
use component_parser::component_types::{ComponentAnyTypeId, ComponentEntityType};
use component_parser::types::Types;
use component_parser::{CanonicalOption, ExternalKind};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone)]
enum Item {
    Module(ModuleRef),
    Func(Func),
    Instance(Rc<NameMap<Item>>),
    Component(Closure),
    Resource(ResourceIndex),
    Type,
}

#[derive(Clone)]
enum Func {
    Imported(u32, Arc<FuncTy>),
    Lifted(Rc<Lift>),
}

/// A component, and the member in which it was defined, whose modules and components it can alias.
#[derive(Clone, Copy)]
struct Closure {
    definitions: usize,
    outer: Option<u32>,
}

enum CoreInstance<'a> {
    Made(u32, ModuleRef),
    Bundle(HashMap<&'a str, CoreDef>),
}

/// The index spaces of one member.
#[derive(Default)]
struct Frame<'a> {
    /// The member that instantiated it.
    parent: Option<u32>,
    outer: Option<u32>,
    modules: Vec<ModuleRef>,
    components: Vec<Closure>,
    funcs: Vec<Func>,
    instances: Vec<Rc<NameMap<Item>>>,
    core_instances: Vec<CoreInstance<'a>>,
    /// Functions, tables, memories, globals and tags.
    core: [Vec<CoreDef>; 5],
    converted: Converted,
}

struct Flattener<'a> {
    components: &'a [Vec<Definition<'a>>],
    types: &'a Types,
    planner: Planner,
    frames: Vec<Frame<'a>>,
    imports: Vec<NamedItem>,
    exports: Vec<NamedItem>,
    imported_funcs: u32,
    imported_modules: u32,
}

pub fn flatten(engine: &Engine, parsed: Parsed<'_>, load_module: LoadModule<'_>) -> Result<Plan> {
    let mut flattener = Flattener {
        components: &parsed.components,
        types: &parsed.types,
        planner: Planner::new(engine, parsed.modules),
        frames: Vec::new(),
        imports: Vec::new(),
        exports: Vec::new(),
        imported_funcs: 0,
        imported_modules: 0,
    };
    let root = Closure { definitions: parsed.components.len() - 1, outer: None };
    let instance = flattener.instantiate(root, None, &NameMap::new())?;
    flattener.planner.flush()?;

    let Planner { steps, mut modules, adapter_binaries, definers, members, .. } = flattener.planner;
    for binary in adapter_binaries {
        modules.push(load_module(ModuleBytes::Whole(binary), &[])?);
    }
    let ty = ComponentTy { imports: flattener.imports.into(), exports: flattener.exports.into() };
    let root_ty = ItemTy::Instance(ty.exports.clone());
    let mut plan = Plan { ty, steps, modules, lifts: Vec::new(), exports: Vec::new(), definers, members };
    add_export(&mut plan, &instance, &root_ty)?;
    Ok(plan)
}

fn add_export(plan: &mut Plan, item: &Item, ty: &ItemTy) -> Result<u32> {
    let export = match (item, ty) {
        (Item::Func(Func::Lifted(lift)), _) => {
            plan.lifts.push(Lift::clone(lift));
            Export::Func(plan.lifts.len() as u32 - 1)
        }
        (Item::Func(Func::Imported(..)), _) => bail!("a function of the host's cannot be exported back to it"),
        (Item::Component(_), _) => bail!("a component cannot be exported to the host"),
        (Item::Module(module), _) => Export::Module(module.clone()),
        (Item::Instance(items), ItemTy::Instance(types)) => {
            let add = |it: &NamedItem| Ok((it.name.clone(), add_export(plan, named(items, &it.name)?, &it.ty)?));
            Export::Instance(types.iter().map(add).collect::<Result<_>>()?)
        }
        _ => Export::Type,
    };
    plan.exports.push((export, ty.clone()));
    Ok(plan.exports.len() as u32 - 1)
}

fn named<'a>(items: &'a NameMap<Item>, name: &str) -> Result<&'a Item> {
    items.get(name).with_context(|| format!("an instance has no item {name:?}"))
}

fn space(kind: ExternalKind) -> usize {
    match kind {
        ExternalKind::Func | ExternalKind::FuncExact => 0,
        ExternalKind::Table => 1,
        ExternalKind::Memory => 2,
        ExternalKind::Global => 3,
        ExternalKind::Tag => 4,
    }
}

impl Frame<'_> {
    fn core(&self, kind: ExternalKind, index: u32) -> CoreDef {
        self.core[space(kind)][index as usize].clone()
    }

    fn push(&mut self, item: Item) {
        match item {
            Item::Module(module) => self.modules.push(module),
            Item::Func(func) => self.funcs.push(func),
            Item::Instance(instance) => self.instances.push(instance),
            Item::Component(component) => self.components.push(component),
            Item::Resource(_) | Item::Type => {}
        }
    }

    fn options(&self, member: u32, listed: &[CanonicalOption]) -> Result<Options> {
        let mut options = Options { member, ..Options::default() };
        for option in listed {
            match *option {
                CanonicalOption::UTF8 => options.encoding = Encoding::Utf8,
                CanonicalOption::UTF16 => options.encoding = Encoding::Utf16,
                CanonicalOption::CompactUTF16 => options.encoding = Encoding::Compact,
                CanonicalOption::Memory(index) => options.memory = Some(self.core(ExternalKind::Memory, index)),
                CanonicalOption::Realloc(index) => options.realloc = Some(self.core(ExternalKind::Func, index)),
                CanonicalOption::PostReturn(index) => options.post_return = Some(self.core(ExternalKind::Func, index)),
                CanonicalOption::Async => options.is_async = true,
                CanonicalOption::Callback(index) => options.callback = Some(self.core(ExternalKind::Func, index)),
                CanonicalOption::CoreType(_) | CanonicalOption::Gc => {
                    bail!("Wager has no GC types in the canonical ABI")
                }
            }
        }
        Ok(options)
    }
}

impl<'a> Flattener<'a> {
    fn frame(&mut self, member: u32) -> &mut Frame<'a> {
        &mut self.frames[member as usize]
    }

    fn converter(&mut self, member: u32) -> Converter<'_> {
        Converter {
            types: self.types,
            converted: &mut self.frames[member as usize].converted,
            planner: &mut self.planner,
        }
    }

    /// The member, the one that instantiated it, and so on.
    fn ancestors(&self, member: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(member), |&member| self.frames[member as usize].parent)
    }

    fn instantiate(&mut self, component: Closure, parent: Option<u32>, args: &NameMap<Item>) -> Result<Item> {
        let member = self.planner.add_member()?;
        self.frames.push(Frame { parent, outer: component.outer, ..Frame::default() });
        ensure!(self.ancestors(member).count() <= MAX_NESTING, "components are nested more than {MAX_NESTING} deep");
        let mut exports = NameMap::new();
        for definition in &self.components[component.definitions] {
            self.planner.count(1)?;
            let item = match *definition {
                Definition::Import(name, ref declared) if parent.is_none() => {
                    let import = self.converter(member).named(name, declared)?;
                    let item = self.import_from_host(&import.ty)?;
                    self.imports.push(import);
                    item
                }
                Definition::Import(name, ref declared) => {
                    self.planner.count_name(name)?;
                    self.bind(member, declared.ty, named(args, name)?.clone())?
                }
                Definition::Export(name, reference, ref declared) => {
                    self.planner.count_name(name)?;
                    let item = self.resolve(member, reference);
                    exports.insert(name.into(), self.bind(member, declared.ty, item.clone())?);
                    if parent.is_none() {
                        let export = self.converter(member).named(name, declared)?;
                        self.exports.push(export);
                    }
                    item
                }
                Definition::Instantiate { component, ref args, ty } => {
                    let component = self.frame(member).components[component as usize];
                    let args = self.resolve_all(member, args)?;
                    let instance = self.instantiate(component, Some(member), &args)?;
                    self.bind(member, ty, instance)?
                }
                _ => self.define(member, definition)?,
            };
            self.frame(member).push(item);
        }
        Ok(Item::Instance(exports.into()))
    }

    /// A core definition goes straight into its index space, and gives [`Item::Type`].
    fn define(&mut self, member: u32, definition: &'a Definition<'a>) -> Result<Item> {
        let (kind, core) = match *definition {
            Definition::Module(index) => return Ok(Item::Module(ModuleRef::Static(index))),
            Definition::Component(definitions) => {
                return Ok(Item::Component(Closure { definitions, outer: Some(member) }));
            }
            Definition::Bundle(ref items) => return Ok(Item::Instance(self.resolve_all(member, items)?.into())),
            Definition::Alias { instance, name } => {
                self.planner.count_name(name)?;
                return named(&self.frame(member).instances[instance as usize], name).cloned();
            }
            Definition::OuterModule { count, index } => {
                return Ok(Item::Module(self.outer(member, count)?.modules[index as usize].clone()));
            }
            Definition::OuterComponent { count, index } => {
                return Ok(Item::Component(self.outer(member, count)?.components[index as usize]));
            }
            Definition::Lift { core, ty, ref options } => {
                let ty = self.converter(member).func(ty)?;
                let frame = self.frame(member);
                let lift =
                    Lift { ty, core: frame.core(ExternalKind::Func, core), options: frame.options(member, options)? };
                return Ok(Item::Func(Func::Lifted(lift.into())));
            }
            Definition::Resource { id, destructor } => {
                let resource = self.planner.add_resource(Some(member));
                self.frame(member).converted.resources.insert(id, resource);
                if let Some(func) = destructor.map(|index| self.frame(member).core(ExternalKind::Func, index)) {
                    self.planner.add_destructor(resource, func)?;
                }
                return Ok(Item::Resource(resource));
            }
            Definition::CoreInstance(ref instance) => {
                let instance = self.core_instance(member, instance)?;
                self.frame(member).core_instances.push(instance);
                return Ok(Item::Type);
            }
            Definition::CoreAlias { kind, instance, name } => (kind, self.core_export(member, instance, name)?),
            Definition::Lower { func, ref options } => (ExternalKind::Func, self.lower(member, func, options)?),
            Definition::ResourceNew(id) | Definition::ResourceRep(id) | Definition::ResourceDrop(id) => {
                let resource = self.converter(member).resource(id);
                let (results, func): (&[_], _) = match definition {
                    Definition::ResourceNew(_) => (&[Flat::I32], HostDef::ResourceNew(member, resource)),
                    Definition::ResourceRep(_) => (&[Flat::I32], HostDef::ResourceRep(member, resource)),
                    _ => (&[], HostDef::ResourceDrop(member, resource)),
                };
                (ExternalKind::Func, self.planner.add_host_func(&[Flat::I32], results, func)?)
            }
            Definition::Intrinsic(ref declared) => (ExternalKind::Func, self.intrinsic(member, declared)?),
            Definition::Import(..) | Definition::Export(..) | Definition::Instantiate { .. } => {
                unreachable!("`instantiate` does these itself")
            }
        };
        self.frame(member).core[space(kind)].push(core);
        Ok(Item::Type)
    }

    fn outer(&mut self, member: u32, count: u32) -> Result<&Frame<'a>> {
        self.planner.count(count as usize)?;
        let outer =
            std::iter::successors(Some(member), |&member| self.frames[member as usize].outer).nth(count as usize);
        Ok(&self.frames[outer.context("an outer alias leaves the component")? as usize])
    }

    fn resolve(&mut self, member: u32, reference: Reference) -> Item {
        let frame = self.frame(member);
        match reference {
            Reference::Module(index) => Item::Module(frame.modules[index as usize].clone()),
            Reference::Func(index) => Item::Func(frame.funcs[index as usize].clone()),
            Reference::Instance(index) => Item::Instance(frame.instances[index as usize].clone()),
            Reference::Component(index) => Item::Component(frame.components[index as usize]),
            Reference::Resource(id) => Item::Resource(self.converter(member).resource(id)),
            Reference::Type => Item::Type,
        }
    }

    fn resolve_all(&mut self, member: u32, items: &[(&str, Reference)]) -> Result<NameMap<Item>> {
        let resolve = |&(name, item): &(&str, _)| {
            self.planner.count_name(name).map(|()| (name.into(), self.resolve(member, item)))
        };
        items.iter().map(resolve).collect()
    }

    /// Notes which resources the item has where its type, as the member sees it, names any.
    fn bind(&mut self, member: u32, ty: ComponentEntityType, item: Item) -> Result<Item> {
        match (ty, &item) {
            (
                ComponentEntityType::Type { created: ComponentAnyTypeId::Resource(id), .. },
                &Item::Resource(resource),
            ) => {
                self.frame(member).converted.resources.insert(id.resource(), resource);
            }
            (ComponentEntityType::Instance(id), Item::Instance(items)) => {
                for (name, export) in &self.types[id].exports {
                    self.planner.count_name(name)?;
                    self.bind(member, export.ty, named(items, name)?.clone())?;
                }
            }
            _ => {}
        }
        Ok(item)
    }

    fn import_from_host(&mut self, ty: &ItemTy) -> Result<Item> {
        Ok(match ty {
            ItemTy::Func(ty) => {
                self.imported_funcs += 1;
                Item::Func(Func::Imported(self.imported_funcs - 1, ty.clone()))
            }
            ItemTy::Module(ty) => {
                self.imported_modules += 1;
                self.planner.may_throw |= self.planner.engine.settings().features.exceptions();
                Item::Module(ModuleRef::Imported(self.imported_modules - 1, ty.clone()))
            }
            ItemTy::Instance(items) => {
                let import = |item: &NamedItem| Ok((item.name.clone(), self.import_from_host(&item.ty)?));
                Item::Instance(Rc::new(items.iter().map(import).collect::<Result<_>>()?))
            }
            ItemTy::Component(_) => bail!("a component cannot be imported from the host"),
            ItemTy::Resource(resource) => Item::Resource(*resource),
            ItemTy::Type(_) | ItemTy::Value(_) => Item::Type,
        })
    }

    fn lower(&mut self, member: u32, func: u32, options: &[CanonicalOption]) -> Result<CoreDef> {
        let options = self.frame(member).options(member, options)?;
        let func = self.frame(member).funcs[func as usize].clone();
        let ty = match &func {
            Func::Imported(_, ty) => ty.clone(),
            Func::Lifted(callee) => callee.ty.clone(),
        };
        let (params, results) = ty.lowered_as(options.is_async);
        self.planner.members[member as usize].may_park |= ty.is_async && !options.is_async;
        match func {
            Func::Imported(func, _) => {
                self.planner.add_host_func(&params, results, HostDef::Import { func, ty: ty.clone(), options })
            }
            Func::Lifted(callee) => {
                // Without calls between a member and those within it, no member can be entered twice.
                let is_within = |inner, outer| self.ancestors(inner).any(|ancestor| ancestor == outer);
                let is_reentrant = is_within(member, callee.options.member) || is_within(callee.options.member, member);
                let is_task = ty.is_async || self.planner.members[callee.options.member as usize].has_threads;
                if is_task && !is_reentrant {
                    let task = HostDef::Task { caller: options, callee: Lift::clone(&callee) };
                    return self.planner.add_host_func(&params, results, task);
                }
                self.planner.add_adapter(options, &callee, is_reentrant)
            }
        }
    }

    fn intrinsic(&mut self, member: u32, declared: &Declared) -> Result<CoreDef> {
        let Declared { intrinsic, operand, ref options, ref params, ref results } = *declared;
        let options = self.frame(member).options(member, options)?;
        let plan = &mut self.planner.members[member as usize];
        plan.has_context |= matches!(intrinsic, Intrinsic::ContextGet(_) | Intrinsic::ContextSet(_));
        plan.has_threads |= intrinsic.needs_thread();
        plan.may_park |= intrinsic.may_block() && !options.is_async;
        let ty = match operand {
            Operand::None => None,
            Operand::Results(result) => Some(self.converter(member).results(result)?),
            Operand::Type(ty) => Some(self.converter(member).value(ty)?),
            Operand::Table(index) => {
                let table = self.frame(member).core(ExternalKind::Table, index);
                return self.planner.add_host_func(params, results, HostDef::NewThread(member, table));
            }
        };
        self.planner.add_host_func(params, results, HostDef::Intrinsic(intrinsic, ty, options))
    }

    fn core_instance(&mut self, member: u32, instance: &component_parser::Instance<'a>) -> Result<CoreInstance<'a>> {
        match instance {
            component_parser::Instance::FromExports(exports) => {
                exports.iter().try_for_each(|export| self.planner.count_name(export.name))?;
                let frame = self.frame(member);
                Ok(CoreInstance::Bundle(exports.iter().map(|it| (it.name, frame.core(it.kind, it.index))).collect()))
            }
            component_parser::Instance::Instantiate { module_index, args } => {
                args.iter().try_for_each(|arg| self.planner.count_name(arg.name))?;
                let args: HashMap<_, _> = args.iter().map(|arg| (arg.name, arg.index)).collect();
                let module = self.frame(member).modules[*module_index as usize].clone();
                let loaded = if let ModuleRef::Static(index) = module {
                    Some(self.planner.modules[index as usize].clone())
                } else {
                    None
                };
                let mut import = |module: &str, name: &str| {
                    self.planner.count_name(module)?;
                    self.core_export(member, *args.get(module).context("a core module lacks an argument")?, name)
                };
                let imports = match &module {
                    ModuleRef::Imported(_, ty) => {
                        ty.imports.iter().map(|((module, name), _)| import(module, name)).collect::<Result<_>>()
                    }
                    ModuleRef::Static(_) => {
                        let words = loaded.as_ref().map_or(0, |it| it.vm().info().accessed_words());
                        let imports: Vec<_> = loaded.iter().flat_map(|it| it.imports()).collect();
                        let own =
                            imports[..imports.len() - words as usize].iter().map(|it| import(it.module(), it.name()));
                        own.chain((0..words).map(|slot| Ok(CoreDef::Context(member, slot)))).collect()
                    }
                }?;
                Ok(CoreInstance::Made(self.planner.instantiate(module.clone(), imports)?, module))
            }
        }
    }

    fn core_export(&mut self, member: u32, instance: u32, name: &str) -> Result<CoreDef> {
        self.planner.count_name(name)?;
        let export = match self.frames[member as usize].core_instances[instance as usize] {
            CoreInstance::Bundle(ref items) => items.get(name).cloned(),
            CoreInstance::Made(instance, ModuleRef::Imported(..)) => {
                Some(CoreDef::Export { instance, name: ExportName::Text(name.into()) })
            }
            CoreInstance::Made(instance, ModuleRef::Static(module)) => {
                let export = self.planner.modules[module as usize].get_export_index(name);
                export.map(|export| CoreDef::Export { instance, name: ExportName::Index(export) })
            }
        };
        export.with_context(|| format!("a core instance has no export {name:?}"))
    }
}
