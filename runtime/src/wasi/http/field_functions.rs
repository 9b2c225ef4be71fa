//! The functions of the resource `fields`, in which the versions differ only by their errors.

use super::interface::Interface;
use super::p2::bindings::http::types::HeaderError;
use super::{FieldMap, WasiHttpCtxView as View, WasiHttpHooks, WasiHttpView};
use crate::Result;
use crate::component::{Lower, Resource};
use http::{HeaderName, HeaderValue};

type Fields = Resource<FieldMap>;
type Value = Vec<u8>;
type Outcome<E, T = ()> = Result<Result<T, E>>;

/// A version's `header-error`.
pub(super) trait Refusal: From<HeaderError> + Lower + 'static {
    /// For fields beyond their limit. Without it, the guest traps.
    const TOO_LARGE: Option<Self>;
}

impl Refusal for HeaderError {
    const TOO_LARGE: Option<Self> = None;
}

pub(super) fn define<T: WasiHttpView + 'static, E: Refusal>(types: &mut Interface<'_, T>) -> Result<()> {
    types.resource::<FieldMap>("fields")?;
    types.func("[constructor]fields", new)?;
    types.func("[static]fields.from-list", from_list::<E>)?;
    types.func("[method]fields.get", get)?;
    types.func("[method]fields.has", has)?;
    types.func("[method]fields.set", set::<E>)?;
    types.func("[method]fields.delete", delete::<E>)?;
    types.func("[method]fields.append", append::<E>)?;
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

fn from_list<E: Refusal>(view: View<'_>, (entries,): (Vec<(String, Value)>,)) -> Outcome<E, Fields> {
    let mut fields = FieldMap::new(view.ctx)?;
    for (name, value) in entries {
        if let Err(error) = change(&mut fields, view.hooks, &name, &[value], Change::Extend)? {
            return Ok(Err(error));
        }
    }
    Ok(Ok(view.table.push(fields)?))
}

fn values_of(fields: &FieldMap, name: &str) -> Vec<Value> {
    fields.get_all(name).iter().map(|value| value.as_bytes().into()).collect()
}

fn get(view: View<'_>, (this, name): (Fields, String)) -> Result<Vec<Value>> {
    Ok(values_of(view.table.get(&this)?, &name))
}

fn has(view: View<'_>, (this, name): (Fields, String)) -> Result<bool> {
    Ok(view.table.get(&this)?.contains_key(&name))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Extend,
    Replace,
}

/// Checks all of a change, and then makes it.
fn change<E: Refusal>(
    fields: &mut FieldMap,
    hooks: &mut dyn WasiHttpHooks,
    name: &str,
    values: &[Value],
    kind: Change,
) -> Outcome<E> {
    let (name, values): (_, Vec<_>) =
        match (parse_name(hooks, name), values.iter().map(|value| parse_value(value)).collect()) {
            (Err(error), _) | (_, Err(error)) => return Ok(Err(error.into())),
            _ if !fields.is_mutable() => return Ok(Err(HeaderError::Immutable.into())),
            (Ok(name), Ok(values)) => (name, values),
        };
    if let Some(error) = E::TOO_LARGE
        && !fields.has_room(&name, &values, kind == Change::Replace)
    {
        return Ok(Err(error));
    }
    if kind == Change::Replace {
        fields.remove(&name)?;
    }
    values.into_iter().try_for_each(|value| fields.append(name.clone(), value)).map(Ok)
}

fn set<E: Refusal>(view: View<'_>, (this, name, values): (Fields, String, Vec<Value>)) -> Outcome<E> {
    change(view.table.get_mut(&this)?, view.hooks, &name, &values, Change::Replace)
}

fn delete<E: Refusal>(view: View<'_>, (this, name): (Fields, String)) -> Outcome<E> {
    change(view.table.get_mut(&this)?, view.hooks, &name, &[], Change::Replace)
}

pub(super) fn get_and_delete<E: Refusal>(view: View<'_>, (this, name): (Fields, String)) -> Outcome<E, Vec<Value>> {
    let values = values_of(view.table.get(&this)?, &name);
    Ok(delete(view, (this, name))?.map(|()| values))
}

fn append<E: Refusal>(view: View<'_>, (this, name, value): (Fields, String, Value)) -> Outcome<E> {
    change(view.table.get_mut(&this)?, view.hooks, &name, &[value], Change::Extend)
}

pub(super) fn entries(view: View<'_>, (this,): (Fields,)) -> Result<Vec<(String, Value)>> {
    Ok(view.table.get(&this)?.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into())).collect())
}

fn clone(view: View<'_>, (this,): (Fields,)) -> Result<Fields> {
    let copy = view.table.get(&this)?.mutable_copy(view.ctx);
    Ok(view.table.push(copy)?)
}
