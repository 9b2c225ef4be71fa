//! `--invoke`: from words on the command line to Wasm values, and back.

use anyhow::{Context, bail, ensure};
use std::ffi::OsString;
use wager::{FuncType, Result, Val, ValType};

pub fn parameters(name: &str, signature: &FuncType, words: &[OsString]) -> Result<Vec<Val>> {
    let types: Vec<_> = signature.params().map(|ty| ty.to_string()).collect();
    ensure!(
        words.len() >= types.len(),
        "`{name}` takes the arguments ({}), but the command line has {}",
        types.join(", "),
        words.len()
    );
    let parameters = signature.params().zip(words.iter().map(|word| word.to_string_lossy()));
    parameters.map(|(ty, word)| parse(&ty, &word).with_context(|| format!("cannot pass `{word}` as {ty}"))).collect()
}

fn parse(ty: &ValType, word: &str) -> Result<Val> {
    Ok(match ty {
        ValType::I32 => Val::I32(integer(word, u32::BITS)? as i32),
        ValType::I64 => Val::I64(integer(word, u64::BITS)? as i64),
        ValType::F32 => Val::F32(word.parse::<f32>()?.to_bits()),
        ValType::F64 => Val::F64(word.parse::<f64>()?.to_bits()),
        ValType::V128 => Val::V128(integer(word, u128::BITS)?.into()),
        _ => bail!("only numbers can be written on the command line"),
    })
}

/// Wasm integers have no sign, so the signed and the unsigned range are both accepted.
fn integer(word: &str, bits: u32) -> Result<u128> {
    let (negative, digits) = word.strip_prefix('-').map_or((false, word), |digits| (true, digits));
    let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |digits| (16, digits));
    let magnitude = u128::from_str_radix(digits, radix)?;
    let largest = if negative { 1 << (bits - 1) } else { u128::MAX >> (u128::BITS - bits) };
    ensure!(magnitude <= largest, "it does not fit in {bits} bits");
    Ok(if negative { magnitude.wrapping_neg() } else { magnitude })
}

pub fn show(value: &Val) -> String {
    match value {
        Val::I32(value) => value.to_string(),
        Val::I64(value) => value.to_string(),
        Val::F32(bits) => f32::from_bits(*bits).to_string(),
        Val::F64(bits) => f64::from_bits(*bits).to_string(),
        Val::V128(value) => format!("{:#034x}", value.as_u128()),
        Val::FuncRef(None) | Val::ExternRef(None) | Val::AnyRef(None) | Val::ExnRef(None) => "null".to_owned(),
        _ => "<reference>".to_owned(),
    }
}
