//! The results that an `assert_return` expects: exact bits, classes of NaN, kinds of reference, or a choice.

use crate::value::{f32_text, f64_text, host_number, kind_of, null_of};
use anyhow::bail;
use std::mem::discriminant;
use wager::{Result, Store, Val};
use wast::WastRet;
use wast::core::{HeapType, NanPattern, V128Const, V128Pattern, WastRetCore as Pattern};
use wast::token::{F32, F64};

pub(crate) fn core<'a, 'text>(expected: &'a WastRet<'text>) -> Result<&'a Pattern<'text>> {
    match expected {
        WastRet::Core(pattern) => Ok(pattern),
        _ => bail!("cannot expect a component value"),
    }
}

pub(crate) fn matches(store: &mut Store<()>, pattern: &Pattern<'_>, value: &Val) -> Result<bool> {
    Ok(match (pattern, value) {
        (Pattern::Either(choices), _) => {
            let verdicts = choices.iter().map(|choice| matches(store, choice, value));
            verdicts.collect::<Result<Vec<_>>>()?.contains(&true)
        }
        (Pattern::I32(expected), Val::I32(actual)) => expected == actual,
        (Pattern::I64(expected), Val::I64(actual)) => expected == actual,
        (Pattern::F32(expected), Val::F32(bits)) => float_matches(expected, u64::from(*bits)),
        (Pattern::F64(expected), Val::F64(bits)) => float_matches(expected, *bits),
        (Pattern::V128(expected), Val::V128(actual)) => vector_matches(expected, actual.as_u128()),
        (
            Pattern::RefNull(heap_type),
            Val::FuncRef(None) | Val::ExternRef(None) | Val::AnyRef(None) | Val::ExnRef(None),
        ) => match heap_type {
            Some(heap_type) => discriminant(&null_of(heap_type)?) == discriminant(value),
            None => true,
        },
        (Pattern::RefFunc(Some(_)), _) => bail!("cannot tell which function a reference is: expect (ref.func)"),
        (Pattern::RefFunc(None), Val::FuncRef(Some(_)))
        | (Pattern::RefExtern(None), Val::ExternRef(Some(_)))
        | (Pattern::RefAny, Val::AnyRef(Some(_))) => true,
        (Pattern::RefExtern(Some(number)), Val::ExternRef(_)) | (Pattern::RefHost(number), Val::AnyRef(_)) => {
            host_number(store, value)? == Some(*number)
        }
        (Pattern::RefEq, Val::AnyRef(Some(any))) => kind_of(store, any)? != "any",
        (Pattern::RefI31, Val::AnyRef(Some(any))) => any.is_i31(&*store)?,
        (Pattern::RefStruct, Val::AnyRef(Some(any))) => any.is_struct(&*store)?,
        (Pattern::RefArray, Val::AnyRef(Some(any))) => any.is_array(&*store)?,
        _ => false,
    })
}

/// A float literal of either width.
trait Float {
    const WIDTH: usize;
    /// All of the exponent and the top bit of the payload.
    const CANONICAL_NAN: u64;
    fn bits(&self) -> u64;
    fn text(&self) -> String;
}

impl Float for F32 {
    const WIDTH: usize = 32;
    const CANONICAL_NAN: u64 = 0x7fc0_0000;
    fn bits(&self) -> u64 {
        self.bits.into()
    }
    fn text(&self) -> String {
        f32_text(self.bits)
    }
}

impl Float for F64 {
    const WIDTH: usize = 64;
    const CANONICAL_NAN: u64 = 0x7ff8_0000_0000_0000;
    fn bits(&self) -> u64 {
        self.bits
    }
    fn text(&self) -> String {
        f64_text(self.bits)
    }
}

fn float_matches<F: Float>(pattern: &NanPattern<F>, bits: u64) -> bool {
    match pattern {
        NanPattern::CanonicalNan => bits & !(1 << (F::WIDTH - 1)) == F::CANONICAL_NAN,
        NanPattern::ArithmeticNan => bits & F::CANONICAL_NAN == F::CANONICAL_NAN,
        NanPattern::Value(value) => bits == value.bits(),
    }
}

fn lanes_match<F: Float>(lanes: &[NanPattern<F>], vector: u128) -> bool {
    let lane = |index: usize| (vector >> (index * F::WIDTH)) as u64 & (u64::MAX >> (64 - F::WIDTH));
    lanes.iter().enumerate().all(|(index, pattern)| float_matches(pattern, lane(index)))
}

fn vector_matches(pattern: &V128Pattern, vector: u128) -> bool {
    let exact = match pattern {
        V128Pattern::I8x16(lanes) => V128Const::I8x16(*lanes),
        V128Pattern::I16x8(lanes) => V128Const::I16x8(*lanes),
        V128Pattern::I32x4(lanes) => V128Const::I32x4(*lanes),
        V128Pattern::I64x2(lanes) => V128Const::I64x2(*lanes),
        V128Pattern::F32x4(lanes) => return lanes_match(lanes, vector),
        V128Pattern::F64x2(lanes) => return lanes_match(lanes, vector),
    };
    exact.to_le_bytes() == vector.to_le_bytes()
}

/// The pattern as a script would write it.
pub(crate) fn describe(pattern: &Pattern<'_>) -> String {
    let inner = match pattern {
        Pattern::I32(value) => format!("i32.const {value}"),
        Pattern::I64(value) => format!("i64.const {value}"),
        Pattern::F32(value) => format!("f32.const {}", describe_float(value)),
        Pattern::F64(value) => format!("f64.const {}", describe_float(value)),
        Pattern::V128(lanes) => format!("v128.const {}", describe_vector(lanes)),
        Pattern::RefNull(Some(HeapType::Abstract { ty, .. })) => format!("ref.null {ty:?}").to_lowercase(),
        Pattern::RefNull(_) => "ref.null".to_owned(),
        Pattern::RefExtern(Some(number)) => format!("ref.extern {number}"),
        Pattern::RefExtern(None) => "ref.extern".to_owned(),
        Pattern::RefHost(number) => format!("ref.host {number}"),
        Pattern::RefFunc(_) => "ref.func".to_owned(),
        Pattern::RefAny => "ref.any".to_owned(),
        Pattern::RefEq => "ref.eq".to_owned(),
        Pattern::RefArray => "ref.array".to_owned(),
        Pattern::RefStruct => "ref.struct".to_owned(),
        Pattern::RefI31 => "ref.i31".to_owned(),
        Pattern::RefI31Shared => "ref.i31_shared".to_owned(),
        Pattern::Either(choices) => labelled("either", choices, describe),
    };
    format!("({inner})")
}

fn describe_float<F: Float>(pattern: &NanPattern<F>) -> String {
    match pattern {
        NanPattern::CanonicalNan => "nan:canonical".to_owned(),
        NanPattern::ArithmeticNan => "nan:arithmetic".to_owned(),
        NanPattern::Value(value) => value.text(),
    }
}

fn describe_vector(pattern: &V128Pattern) -> String {
    match pattern {
        V128Pattern::I8x16(lanes) => labelled("i8x16", lanes, |lane| format!("{lane:#04x}")),
        V128Pattern::I16x8(lanes) => labelled("i16x8", lanes, |lane| format!("{lane:#06x}")),
        V128Pattern::I32x4(lanes) => labelled("i32x4", lanes, |lane| format!("{lane:#010x}")),
        V128Pattern::I64x2(lanes) => labelled("i64x2", lanes, |lane| format!("{lane:#018x}")),
        V128Pattern::F32x4(lanes) => labelled("f32x4", lanes, describe_float),
        V128Pattern::F64x2(lanes) => labelled("f64x2", lanes, describe_float),
    }
}

fn labelled<T>(label: &str, items: &[T], text: impl Fn(&T) -> String) -> String {
    format!("{label} {}", items.iter().map(text).collect::<Vec<_>>().join(" "))
}
