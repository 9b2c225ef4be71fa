//! The resource `fields`.

use super::{Interface, View};
use crate::Result;
use crate::component::Resource;
use crate::wasi::http::p2::bindings::http::types::HeaderError;
use crate::wasi::http::{FieldMap, WasiHttpHooks, WasiHttpView};
use http::{HeaderName, HeaderValue};

type Fields = Resource<FieldMap>;
type Value = Vec<u8>;
type Outcome<T = ()> = Result<Result<T, HeaderError>>;

pub(super) fn define<T: WasiHttpView + 'static>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<FieldMap>("fields")?;
    types.func("[constructor]fields", new)?;
    types.func("[static]fields.from-list", from_list)?;
    types.func("[method]fields.get", get)?;
    types.func("[method]fields.has", has)?;
    types.func("[method]fields.set", set)?;
    types.func("[method]fields.delete", delete)?;
    types.func("[method]fields.append", append)?;
    types.func("[method]fields.entries", entries)?;
    types.func("[method]fields.clone", clone)
}

fn parse_name(hooks: &mut dyn WasiHttpHooks, name: &str) -> Result<HeaderName, HeaderError> {
    let name = name.parse().map_err(|_| HeaderError::InvalidSyntax)?;
    if hooks.is_forbidden_header(&name) { Err(HeaderError::Forbidden) } else { Ok(name) }
}

fn parse_value(value: &[u8]) -> Result<HeaderValue, HeaderError> {
    HeaderValue::from_bytes(value).map_err(|_| HeaderError::InvalidSyntax)
}

fn new(view: View<'_>, (): ()) -> Result<Fields> {
    Ok(view.table.push(FieldMap::new(view.ctx)?)?)
}

fn from_list(view: View<'_>, (entries,): (Vec<(String, Value)>,)) -> Outcome<Fields> {
    let mut fields = FieldMap::new(view.ctx)?;
    for (name, value) in entries {
        match (parse_name(view.hooks, &name), parse_value(&value)) {
            (Ok(name), Ok(value)) => fields.append(name, value)?,
            (Err(error), _) | (_, Err(error)) => return Ok(Err(error)),
        }
    }
    Ok(Ok(view.table.push(fields)?))
}

fn get(view: View<'_>, (this, name): (Fields, String)) -> Result<Vec<Value>> {
    Ok(view.table.get(&this)?.get_all(&name).iter().map(|value| value.as_bytes().into()).collect())
}

fn has(view: View<'_>, (this, name): (Fields, String)) -> Result<bool> {
    Ok(view.table.get(&this)?.contains_key(&name))
}

/// Checks all of a change, and then has `apply` make it.
fn change(
    view: View<'_>,
    this: &Fields,
    name: &str,
    values: &[Value],
    apply: fn(&mut FieldMap, HeaderName, Vec<HeaderValue>) -> Result<()>,
) -> Outcome {
    let fields = view.table.get_mut(this)?;
    match (parse_name(view.hooks, name), values.iter().map(|value| parse_value(value)).collect()) {
        (Err(error), _) | (_, Err(error)) => Ok(Err(error)),
        _ if !fields.is_mutable() => Ok(Err(HeaderError::Immutable)),
        (Ok(name), Ok(values)) => apply(fields, name, values).map(Ok),
    }
}

fn extend(fields: &mut FieldMap, name: HeaderName, values: Vec<HeaderValue>) -> Result<()> {
    values.into_iter().try_for_each(|value| fields.append(name.clone(), value))
}

fn replace(fields: &mut FieldMap, name: HeaderName, values: Vec<HeaderValue>) -> Result<()> {
    fields.remove(&name)?;
    extend(fields, name, values)
}

fn set(view: View<'_>, (this, name, values): (Fields, String, Vec<Value>)) -> Outcome {
    change(view, &this, &name, &values, replace)
}

fn delete(view: View<'_>, (this, name): (Fields, String)) -> Outcome {
    change(view, &this, &name, &[], replace)
}

fn append(view: View<'_>, (this, name, value): (Fields, String, Value)) -> Outcome {
    change(view, &this, &name, &[value], extend)
}

fn entries(view: View<'_>, (this,): (Fields,)) -> Result<Vec<(String, Value)>> {
    Ok(view.table.get(&this)?.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into())).collect())
}

fn clone(view: View<'_>, (this,): (Fields,)) -> Result<Fields> {
    let copy = view.table.get(&this)?.mutable_copy(view.ctx);
    Ok(view.table.push(copy)?)
}
