//! Finds the imports of core modules that are sure to be `context.get` or `context.set`.
//!
//! A module must know them when it is loaded, which is before it is instantiated. So this looks ahead, through bytes
//! that have yet to be validated. It understands what toolchains write; any other import of those is an ordinary call.

use component_parser::{CanonicalFunction, Chunk, ComponentAlias, ComponentExternalKind, ComponentInstance};
use component_parser::{ComponentOuterAliasKind, ComponentTypeRef, ExternalKind, Instance, Parser, Payload, Result};
use wager_compiler::module::Accessor;

/// More than any toolchain gives one module. It bounds the work of matching them with its imports.
const MAX_ACCESSORS: usize = 16;

/// A slot, and whether the function sets it.
type Access = (u32, bool);

#[derive(Clone, Default)]
enum Use {
    #[default]
    None,
    Once(Vec<Accessor>),
    /// It is instantiated again, or elsewhere.
    Unknown,
}

/// The index spaces of a component that is being read.
#[derive(Default)]
struct Spaces<'a> {
    /// For those that it defines, the position among all the modules in the binary.
    modules: Vec<Option<usize>>,
    funcs: Vec<Option<Access>>,
    instances: Vec<Vec<(&'a str, Access)>>,
}

/// Those of each module, in the order of the binary.
pub fn find(frame: &[u8]) -> Vec<Vec<Accessor>> {
    let mut uses = Vec::new();
    if read(frame, &mut uses).is_err() {
        return Vec::new();
    }
    uses.into_iter().map(|it| if let Use::Once(accessors) = it { accessors } else { Vec::new() }).collect()
}

fn read(mut frame: &[u8], uses: &mut Vec<Use>) -> Result<()> {
    let mut open = vec![(Parser::new(0), Spaces::default())];
    while let Some((parser, spaces)) = open.last_mut() {
        let Chunk::Parsed { payload, consumed } = parser.parse(frame, true)? else { break };
        frame = &frame[consumed..];
        match payload {
            Payload::End(_) => _ = open.pop(),
            Payload::ComponentSection { parser, .. } => open.push((parser, Spaces::default())),
            Payload::ModuleSection { .. } => {
                spaces.modules.push(Some(uses.len()));
                uses.push(Use::None);
            }
            Payload::ComponentAliasSection(section) => {
                for alias in section {
                    read_alias(alias?, &mut open, uses);
                }
            }
            payload => spaces.read(payload, uses)?,
        }
    }
    Ok(())
}

fn read_alias(alias: ComponentAlias<'_>, open: &mut [(Parser, Spaces<'_>)], uses: &mut [Use]) {
    if let ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, count, index } = alias
        && let Some((_, outer)) = open.iter().nth_back(count as usize)
    {
        outer.pass_on(ComponentExternalKind::Module, index, uses);
    }
    let Some((_, spaces)) = open.last_mut() else { return };
    match alias {
        ComponentAlias::Outer { kind: ComponentOuterAliasKind::CoreModule, .. }
        | ComponentAlias::InstanceExport { kind: ComponentExternalKind::Module, .. } => spaces.modules.push(None),
        ComponentAlias::CoreInstanceExport { kind, .. } if is_func(kind) => spaces.funcs.push(None),
        _ => {}
    }
}

fn is_func(kind: ExternalKind) -> bool {
    matches!(kind, ExternalKind::Func | ExternalKind::FuncExact)
}

impl<'a> Spaces<'a> {
    fn read(&mut self, payload: Payload<'a>, uses: &mut [Use]) -> Result<()> {
        match payload {
            Payload::ComponentCanonicalSection(section) => {
                for function in section {
                    match function? {
                        CanonicalFunction::Lift { .. } => {}
                        CanonicalFunction::ContextGet { slot, .. } => self.funcs.push(Some((slot, false))),
                        CanonicalFunction::ContextSet { slot, .. } => self.funcs.push(Some((slot, true))),
                        _ => self.funcs.push(None),
                    }
                }
            }
            Payload::InstanceSection(section) => {
                for instance in section {
                    let exports = self.core_instance(&instance?, uses);
                    self.instances.push(exports);
                }
            }
            Payload::ComponentImportSection(section) => {
                for import in section {
                    self.modules.extend(matches!(import?.ty, ComponentTypeRef::Module(_)).then_some(None));
                }
            }
            Payload::ComponentExportSection(section) => {
                for export in section {
                    let export = export?;
                    self.pass_on(export.kind, export.index, uses);
                    self.modules.extend((export.kind == ComponentExternalKind::Module).then_some(None));
                }
            }
            Payload::ComponentInstanceSection(section) => {
                for instance in section {
                    match instance? {
                        ComponentInstance::Instantiate { args, .. } => {
                            args.iter().for_each(|it| self.pass_on(it.kind, it.index, uses))
                        }
                        ComponentInstance::FromExports(exports) => {
                            exports.iter().for_each(|it| self.pass_on(it.kind, it.index, uses))
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the accessors among its exports.
    fn core_instance(&self, instance: &Instance<'a>, uses: &mut [Use]) -> Vec<(&'a str, Access)> {
        match instance {
            Instance::FromExports(exports) => {
                let funcs = exports.iter().filter(|export| is_func(export.kind));
                let accessors = funcs.filter_map(|it| Some((it.name, (*self.funcs.get(it.index as usize)?)?)));
                accessors.take(MAX_ACCESSORS).collect()
            }
            Instance::Instantiate { module_index, args } => {
                let Some(&Some(module)) = self.modules.get(*module_index as usize) else { return Vec::new() };
                let accessors = args.iter().flat_map(|arg| {
                    let exports = self.instances.get(arg.index as usize).into_iter().flatten();
                    exports.map(|&(name, (word, is_setter))| Accessor {
                        module: arg.name.into(),
                        name: name.into(),
                        word,
                        is_setter,
                    })
                });
                uses[module] = match uses[module] {
                    Use::None => Use::Once(accessors.take(MAX_ACCESSORS).collect()),
                    _ => Use::Unknown,
                };
                Vec::new()
            }
        }
    }

    fn pass_on(&self, kind: ComponentExternalKind, index: u32, uses: &mut [Use]) {
        if let (ComponentExternalKind::Module, Some(&Some(module))) = (kind, self.modules.get(index as usize)) {
            uses[module] = Use::Unknown;
        }
    }
}
