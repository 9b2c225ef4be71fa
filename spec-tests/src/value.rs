//! Values on their way between a script's notation and the engine.

use anyhow::bail;
use wager::{AnyRef, ExternRef, Result, Rooted, Store, Val};
use wast::WastArg;
use wast::core::{AbstractHeapType, HeapType, WastArgCore};

pub(crate) fn argument(store: &mut Store<()>, arg: &WastArg<'_>) -> Result<Val> {
    let WastArg::Core(arg) = arg else { bail!("cannot pass a component value") };
    Ok(match arg {
        WastArgCore::I32(value) => Val::I32(*value),
        WastArgCore::I64(value) => Val::I64(*value),
        WastArgCore::F32(value) => Val::F32(value.bits),
        WastArgCore::F64(value) => Val::F64(value.bits),
        WastArgCore::V128(value) => Val::V128(u128::from_le_bytes(value.to_le_bytes()).into()),
        WastArgCore::RefNull(heap_type) => null_of(heap_type)?,
        WastArgCore::RefExtern(number) => Val::ExternRef(Some(ExternRef::new(store, *number)?)),
        WastArgCore::RefHost(number) => {
            let host = ExternRef::new(&mut *store, *number)?;
            Val::AnyRef(Some(AnyRef::convert_extern(store, host)?))
        }
    })
}

/// The null of the hierarchy that `heap_type` belongs to.
pub(crate) fn null_of(heap_type: &HeapType<'_>) -> Result<Val> {
    use AbstractHeapType::*;
    let HeapType::Abstract { shared: false, ty } = heap_type else {
        bail!("cannot use a null of a shared or concrete type outside a module");
    };
    Ok(match ty {
        Func | NoFunc => Val::FuncRef(Option::None),
        Extern | NoExtern => Val::ExternRef(Option::None),
        Exn | NoExn => Val::ExnRef(Option::None),
        Any | Eq | Struct | Array | I31 | None => Val::AnyRef(Option::None),
        Cont | NoCont => bail!("cannot use a continuation: Wager has no stack switching"),
    })
}

/// The `N` of a reference that the script made with `ref.extern N` or `ref.host N`.
pub(crate) fn host_number(store: &mut Store<()>, value: &Val) -> Result<Option<u32>> {
    let host = match value {
        Val::ExternRef(Some(host)) => *host,
        Val::AnyRef(Some(any)) => ExternRef::convert_any(&mut *store, *any)?,
        _ => return Ok(None),
    };
    Ok(host.data(&*store)?.and_then(|data| data.downcast_ref().copied()))
}

/// The narrowest result pattern, in a script's notation, that `value` matches. Numbers keep all their bits.
pub fn describe_value(store: &mut Store<()>, value: &Val) -> String {
    let number = host_number(store, value).ok().flatten();
    let inner = match (value, number) {
        (Val::I32(value), _) => format!("i32.const {value}"),
        (Val::I64(value), _) => format!("i64.const {value}"),
        (Val::F32(bits), _) => format!("f32.const {}", f32_text(*bits)),
        (Val::F64(bits), _) => format!("f64.const {}", f64_text(*bits)),
        (Val::V128(value), _) => {
            let lanes = [0, 32, 64, 96].map(|shift| format!("{:#010x}", (value.as_u128() >> shift) as u32));
            format!("v128.const i32x4 {}", lanes.join(" "))
        }
        (Val::FuncRef(None), _) => "ref.null func".to_owned(),
        (Val::ExternRef(None), _) => "ref.null extern".to_owned(),
        (Val::AnyRef(None), _) => "ref.null any".to_owned(),
        (Val::ExnRef(None), _) => "ref.null exn".to_owned(),
        (Val::FuncRef(_), _) => "ref.func".to_owned(),
        (Val::ExternRef(_), Some(number)) => format!("ref.extern {number}"),
        (Val::ExternRef(_), None) => "ref.extern".to_owned(),
        (Val::AnyRef(_), Some(number)) => format!("ref.host {number}"),
        (Val::AnyRef(Some(any)), None) => format!("ref.{}", kind_of(store, any).unwrap_or("any")),
        (Val::ExnRef(_), _) => "ref.exn".to_owned(),
        (other, _) => format!("{other:?}"),
    };
    format!("({inner})")
}

/// The name of the narrowest abstract type that `any` has.
pub(crate) fn kind_of(store: &Store<()>, any: &Rooted<AnyRef>) -> Result<&'static str> {
    Ok(if any.is_i31(store)? {
        "i31"
    } else if any.is_struct(store)? {
        "struct"
    } else if any.is_array(store)? {
        "array"
    } else {
        "any"
    })
}

pub(crate) fn f32_text(bits: u32) -> String {
    let value = f32::from_bits(bits);
    if value.is_nan() { nan_text(value.is_sign_negative(), u64::from(bits) & 0x7f_ffff) } else { format!("{value:?}") }
}

pub(crate) fn f64_text(bits: u64) -> String {
    let value = f64::from_bits(bits);
    if value.is_nan() { nan_text(value.is_sign_negative(), bits & 0xf_ffff_ffff_ffff) } else { format!("{value:?}") }
}

fn nan_text(negative: bool, payload: u64) -> String {
    format!("{}nan:{payload:#x}", if negative { "-" } else { "" })
}
