//! `--invoke` for a component: finds the function that a call in WAVE names, and reads and writes its values.

use anyhow::{Context, anyhow, bail};
use wager::Result;
use wager::component::types::{ComponentFunc, ComponentItem};
use wager::component::wasm_wave::untyped::UntypedFuncCall;
use wager::component::{Component, ComponentExportIndex, Val};

/// A function that a component exports.
pub struct Function {
    /// The instances that lead to it, and then its own name.
    path: Vec<String>,
    pub index: ComponentExportIndex,
    pub ty: ComponentFunc,
}

impl Function {
    /// The component's functions, at any depth.
    pub fn all(component: &Component) -> Vec<Self> {
        let mut functions = Vec::new();
        for (name, _) in component.component_type().exports(component.engine()) {
            Self::gather(component, None, vec![name.into()], &mut functions);
        }
        functions
    }

    /// Validation bounds the depth of instances.
    fn gather(component: &Component, within: Option<&ComponentExportIndex>, path: Vec<String>, found: &mut Vec<Self>) {
        match path.last().and_then(|name| component.get_export(within, name)) {
            Some((ComponentItem::ComponentFunc(ty), index)) => found.push(Self { path, index, ty }),
            Some((ComponentItem::ComponentInstance(instance), index)) => {
                for (name, _) in instance.exports(component.engine()) {
                    Self::gather(component, Some(&index), [&path[..], &[name.into()]].concat(), found);
                }
            }
            _ => {}
        }
    }

    /// Such as `demo:shapes/geometry@1.0.0#area`, which no other function has.
    pub fn full_name(&self) -> String {
        self.path.join("#")
    }

    /// Whether `name` is the function's own, alone or after its interface's with or without the package.
    fn answers_to(&self, name: &str) -> bool {
        let Some(qualifier) = self.path.last().and_then(|own| name.strip_suffix(own)) else { return false };
        let [.., interface, _] = &self.path[..] else { return qualifier.is_empty() };
        let interface = interface.split_once('@').map_or(&**interface, |(name, _)| name);
        let is_interface = |name: &str| name == interface || interface.rsplit('/').next() == Some(name);
        qualifier.is_empty() || qualifier.strip_suffix(['.', '#']).is_some_and(is_interface)
    }
}

/// The function that the text calls, and its arguments.
pub fn parse_call(component: &Component, text: &str) -> Result<(Function, Vec<Val>)> {
    let (name, list) = text.split_at(text.find('(').unwrap_or(text.len()));
    let function = find(component, name.trim())?;
    let arguments = parse_arguments(&function.ty, if list.is_empty() { "()" } else { list })
        .with_context(|| format!("cannot call `{}: {}` as `{text}`", function.full_name(), function.ty))?;
    Ok((function, arguments))
}

fn find(component: &Component, name: &str) -> Result<Function> {
    let mut functions = Function::all(component);
    let exact = look_up(component, name);
    if let Some(position) = functions.iter().position(|function| Some(function.index) == exact) {
        return Ok(functions.swap_remove(position));
    }
    let mut found: Vec<_> = functions.extract_if(.., |function| function.answers_to(name)).collect();
    if found.len() > 1 {
        bail!("`{name}` could be any of {}", super::list(found.iter().map(Function::full_name)));
    }
    found.pop().with_context(|| format!("the component exports no function `{name}`: {}", advice(&functions)))
}

/// For a user who has named none of these.
pub fn advice(functions: &[Function]) -> String {
    if functions.is_empty() {
        return "it exports no function".into();
    }
    format!("choose one with --invoke; its functions are {}", super::list(functions.iter().map(Function::full_name)))
}

/// By a full name, or by Wasmtime's form of it, `demo:shapes/geometry.area@1.0.0`. A compatible version will do.
fn look_up(component: &Component, name: &str) -> Option<ComponentExportIndex> {
    let reordered = name.split_once('@').filter(|_| !name.contains('#')).and_then(|(name, version)| {
        let (interface, function) = name.split_once('.')?;
        Some(format!("{interface}@{version}#{function}"))
    });
    let mut path = reordered.as_deref().unwrap_or(name).split('#');
    path.try_fold(None, |within, name| component.get_export_index(within.as_ref(), name).map(Some))?
}

fn parse_arguments(ty: &ComponentFunc, list: &str) -> Result<Vec<Val>> {
    // WAVE has no names for some functions, such as a resource's.
    let call = format!("f{list}");
    let types: Vec<_> = ty.params().map(|(_, ty)| ty).collect();
    UntypedFuncCall::parse(&call).and_then(|call| call.to_wasm_params(&types)).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once(" at ").map_or(&*message, |(cause, _)| cause);
        match call.get(error.span()).filter(|text| !text.is_empty() && error.span().start > 0) {
            Some(text) => anyhow!("{cause} at `{text}`"),
            None => anyhow!("{cause}"),
        }
    })
}

pub fn show(result: Option<Val>) -> Result<String> {
    let Some(mut value) = result else { return Ok("()".into()) };
    name_resources(&mut value);
    value.to_wave()
}

/// A resource has no text form, and should not cost the rest of the result.
fn name_resources(value: &mut Val) {
    match value {
        Val::Resource(_) => *value = Val::Enum("<resource>".into()),
        Val::List(items) | Val::Tuple(items) => items.iter_mut().for_each(name_resources),
        Val::Map(entries) => entries.iter_mut().for_each(|(_, value)| name_resources(value)),
        Val::Record(fields) => fields.iter_mut().for_each(|(_, value)| name_resources(value)),
        Val::Variant(_, Some(payload))
        | Val::Option(Some(payload))
        | Val::Result(Ok(Some(payload)) | Err(Some(payload))) => name_resources(payload),
        _ => {}
    }
}
