//! The values of components, on their way between a script's notation and the engine.

use crate::value::{f32_text, f64_text};
use anyhow::bail;
use wager::Result;
use wager::component::Val;
use wast::component::WastVal;
use wast::core::{NanPattern, WastArgCore, WastRetCore};
use wast::{WastArg, WastRet};

/// Floats are written as for a core function, and are parsed as such.
pub(crate) fn argument(arg: &WastArg<'_>) -> Result<Val> {
    Ok(match arg {
        WastArg::Component(value) => convert(value),
        WastArg::Core(WastArgCore::F32(value)) => convert(&WastVal::F32(*value)),
        WastArg::Core(WastArgCore::F64(value)) => convert(&WastVal::F64(*value)),
        _ => bail!("cannot pass a core value to a component"),
    })
}

/// Components have only one NaN, so each kind stands for any.
pub(crate) fn expected(result: &WastRet<'_>) -> Result<Val> {
    Ok(match result {
        WastRet::Component(value) => convert(value),
        WastRet::Core(WastRetCore::F32(NanPattern::Value(value))) => convert(&WastVal::F32(*value)),
        WastRet::Core(WastRetCore::F64(NanPattern::Value(value))) => convert(&WastVal::F64(*value)),
        WastRet::Core(WastRetCore::F32(_)) => Val::Float32(f32::NAN),
        WastRet::Core(WastRetCore::F64(_)) => Val::Float64(f64::NAN),
        _ => bail!("cannot expect a core value of a component"),
    })
}

fn convert(value: &WastVal<'_>) -> Val {
    let payload = |payload: &Option<Box<WastVal<'_>>>| payload.as_deref().map(|value| Box::new(convert(value)));
    match value {
        WastVal::Bool(value) => Val::Bool(*value),
        WastVal::U8(value) => Val::U8(*value),
        WastVal::S8(value) => Val::S8(*value),
        WastVal::U16(value) => Val::U16(*value),
        WastVal::S16(value) => Val::S16(*value),
        WastVal::U32(value) => Val::U32(*value),
        WastVal::S32(value) => Val::S32(*value),
        WastVal::U64(value) => Val::U64(*value),
        WastVal::S64(value) => Val::S64(*value),
        WastVal::F32(value) => Val::Float32(f32::from_bits(value.bits)),
        WastVal::F64(value) => Val::Float64(f64::from_bits(value.bits)),
        WastVal::Char(value) => Val::Char(*value),
        WastVal::String(text) => Val::String(text.to_string()),
        WastVal::List(items) => Val::List(items.iter().map(convert).collect()),
        WastVal::Record(fields) => {
            Val::Record(fields.iter().map(|(name, value)| (name.to_string(), convert(value))).collect())
        }
        WastVal::Tuple(fields) => Val::Tuple(fields.iter().map(convert).collect()),
        WastVal::Variant(case, value) => Val::Variant(case.to_string(), payload(value)),
        WastVal::Enum(case) => Val::Enum(case.to_string()),
        WastVal::Option(value) => Val::Option(payload(value)),
        WastVal::Result(value) => Val::Result(value.as_ref().map(payload).map_err(payload)),
        WastVal::Flags(names) => Val::Flags(names.iter().map(ToString::to_string).collect()),
    }
}

/// The value in a script's notation. Flags have no order and NaNs no bits, so equal values have the same text.
pub(crate) fn describe(value: &Val) -> String {
    format!("({})", without_parentheses(value))
}

fn without_parentheses(value: &Val) -> String {
    let each = |values: &[Val]| values.iter().map(|value| format!(" {}", describe(value))).collect::<String>();
    let payload = |payload: &Option<Box<Val>>| each(payload.as_deref().map_or(&[], std::slice::from_ref));
    match value {
        Val::Bool(value) => format!("bool.const {value}"),
        Val::U8(value) => format!("u8.const {value}"),
        Val::S8(value) => format!("s8.const {value}"),
        Val::U16(value) => format!("u16.const {value}"),
        Val::S16(value) => format!("s16.const {value}"),
        Val::U32(value) => format!("u32.const {value}"),
        Val::S32(value) => format!("s32.const {value}"),
        Val::U64(value) => format!("u64.const {value}"),
        Val::S64(value) => format!("s64.const {value}"),
        Val::Float32(value) if value.is_nan() => "f32.const nan".to_owned(),
        Val::Float64(value) if value.is_nan() => "f64.const nan".to_owned(),
        Val::Float32(value) => format!("f32.const {}", f32_text(value.to_bits())),
        Val::Float64(value) => format!("f64.const {}", f64_text(value.to_bits())),
        Val::Char(value) => format!("char.const {:?}", value.to_string()),
        Val::String(text) => format!("str.const {text:?}"),
        Val::List(items) | Val::FixedLengthList(items) => format!("list.const{}", each(items)),
        Val::Map(entries) => entries.iter().fold("map.const".to_owned(), |text, (key, value)| {
            text + &format!(" (entry {} {})", describe(key), describe(value))
        }),
        Val::Record(fields) => fields.iter().fold("record.const".to_owned(), |text, (name, value)| {
            text + &format!(" (field {name:?} {})", without_parentheses(value))
        }),
        Val::Tuple(fields) => format!("tuple.const{}", each(fields)),
        Val::Variant(case, value) => format!("variant.const {case:?}{}", payload(value)),
        Val::Enum(case) => format!("enum.const {case:?}"),
        Val::Option(None) => "option.none".to_owned(),
        Val::Option(value) => format!("option.some{}", payload(value)),
        Val::Result(Ok(value)) => format!("result.ok{}", payload(value)),
        Val::Result(Err(value)) => format!("result.err{}", payload(value)),
        Val::Flags(names) => {
            let mut names: Vec<_> = names.iter().map(|name| format!(" {name:?}")).collect();
            names.sort();
            format!("flags.const{}", names.concat())
        }
        Val::Resource(_) => "resource".to_owned(),
        Val::Future(_) => "future".to_owned(),
        Val::Stream(_) => "stream".to_owned(),
        Val::ErrorContext(_) => "error-context".to_owned(),
    }
}
