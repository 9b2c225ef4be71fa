//! Values of components as JSON, which a test can write and compare briefly.
//!
//! Bytes are a string of the characters up to U+00FF. A case is its name, or an object of its name and its payload.

use serde_json::{Value, json};
use wager::component::{Type, Val};

pub fn to_val(value: &Value, ty: &Type) -> Val {
    let number = || value.as_u64().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let items = || value.as_array().unwrap().iter();
    match ty {
        Type::Bool => Val::Bool(value.as_bool().unwrap()),
        Type::U8 => Val::U8(number() as u8),
        Type::U16 => Val::U16(number() as u16),
        Type::U32 => Val::U32(number() as u32),
        Type::U64 => Val::U64(number()),
        Type::String => Val::String(text(value)),
        Type::List(_) if value.is_string() => Val::List(text(value).chars().map(|byte| Val::U8(byte as u8)).collect()),
        Type::List(list) => Val::List(items().map(|item| to_val(item, &list.ty())).collect()),
        Type::Tuple(tuple) => Val::Tuple(items().zip(tuple.types()).map(|(item, ty)| to_val(item, &ty)).collect()),
        Type::Record(record) => Val::Record(
            record.fields().map(|field| (field.name.into(), to_val(&value[field.name], &field.ty))).collect(),
        ),
        Type::Enum(_) => Val::Enum(text(value)),
        Type::Flags(_) => Val::Flags(items().map(text).collect()),
        Type::Option(option) => Val::Option((!value.is_null()).then(|| to_val(value, &option.ty()).into())),
        Type::Result(_) => Val::Result(if value == "ok" { Ok(None) } else { Err(None) }),
        Type::Variant(_) if value.is_string() => Val::Variant(text(value), None),
        Type::Variant(variant) => {
            let case = variant.cases().find(|case| value.get(case.name).is_some()).unwrap();
            Val::Variant(case.name.into(), Some(to_val(&value[case.name], &case.ty.unwrap()).into()))
        }
        other => unreachable!("no function takes {other:?}"),
    }
}

/// A result is its payload if it is `ok`, and else an object with the key `err`.
pub fn from_val(val: &Val) -> Value {
    let payload = |val: &Option<Box<Val>>| val.as_deref().map_or(Value::Null, from_val);
    match val {
        Val::Bool(value) => json!(value),
        Val::U8(value) => json!(value),
        Val::U16(value) => json!(value),
        Val::U32(value) => json!(value),
        Val::U64(value) => json!(value),
        Val::String(text) | Val::Enum(text) | Val::Variant(text, None) => json!(text),
        Val::List(items) if matches!(items.first(), Some(Val::U8(_))) => {
            let byte = |item: &Val| if let Val::U8(byte) = *item { char::from(byte) } else { unreachable!() };
            json!(items.iter().map(byte).collect::<String>())
        }
        Val::List(items) | Val::Tuple(items) => items.iter().map(from_val).collect(),
        Val::Record(fields) => fields.iter().map(|(name, value)| (name.clone(), from_val(value))).collect(),
        Val::Flags(names) => json!(names),
        Val::Variant(name, value) => json!({ name: payload(value) }),
        Val::Option(value) | Val::Result(Ok(value)) => payload(value),
        Val::Result(Err(error)) => json!({ "err": payload(error) }),
        other => unreachable!("no function gives {other:?}"),
    }
}
