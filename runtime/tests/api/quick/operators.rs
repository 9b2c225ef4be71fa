//! Each scalar operator with its operands in every place that quick code reads them from.

use super::{compare, place_of};
use crate::support::start;
use wager::*;

const INTEGER: &str = "add sub mul div_s div_u rem_s rem_u and or xor shl shr_s shr_u rotl rotr";
const INTEGER_TESTS: &str = "eq ne lt_s lt_u gt_s gt_u le_s le_u ge_s ge_u";
const FLOAT: &str = "add sub mul div min max copysign";
const FLOAT_TESTS: &str = "eq ne lt gt le ge";

/// The type of the operand, and its operators.
const UNARY: [(&str, &str); 4] = [
    (
        "i32",
        "i32.eqz i32.clz i32.ctz i32.popcnt i32.extend8_s i32.extend16_s i64.extend_i32_s i64.extend_i32_u \
         f32.convert_i32_s f32.convert_i32_u f64.convert_i32_s f64.convert_i32_u f32.reinterpret_i32",
    ),
    (
        "i64",
        "i64.clz i64.ctz i64.extend8_s i64.extend16_s i64.extend32_s i32.wrap_i64 f32.convert_i64_s \
         f64.convert_i64_s f64.convert_i64_u f64.reinterpret_i64",
    ),
    (
        "f32",
        "f32.abs f32.neg f32.sqrt f64.promote_f32 i32.reinterpret_f32 i32.trunc_f32_s i32.trunc_f32_u \
         i64.trunc_f32_s i32.trunc_sat_f32_s i32.trunc_sat_f32_u i64.trunc_sat_f32_s",
    ),
    (
        "f64",
        "f64.abs f64.neg f64.sqrt f32.demote_f64 i64.reinterpret_f64 i32.trunc_f64_s i32.trunc_f64_u \
         i64.trunc_f64_s i32.trunc_sat_f64_s i32.trunc_sat_f64_u i64.trunc_sat_f64_s",
    ),
];

fn literals(ty: &str) -> &'static [&'static str] {
    match ty {
        "i32" => &["0", "1", "-1", "33", "200", "0x80000000"],
        "i64" => &["0", "1", "-1", "65", "0x80000000", "-0x80000001", "0x8000000000000000"],
        _ => &["-0", "1.5", "-0.75", "-2147483648", "4294967296", "inf", "nan"],
    }
}

/// The operand in the local `name` as a slot, as the accumulator, and as each of the type's constants.
fn places(ty: &str, name: &str) -> Vec<String> {
    let local = format!("(local.get ${name})");
    let selected = format!("(block (result {ty}) (global.set ${ty} {local}) (global.get ${ty}))");
    [local, selected].into_iter().chain(literals(ty).iter().map(|it| format!("({ty}.const {it})"))).collect()
}

/// Each expression is evaluated for all pairs of the type's constants, in `$a` and `$b`.
fn check(ty: &str, expressions: &[(&str, String)]) -> Result<()> {
    let function = |(index, (result, expression)): (usize, &(&str, String))| {
        // A NaN's bits may differ. Other results are shown whole, from the slot that they were written to.
        let bits = match *result {
            "i32" => "(i64.extend_i32_u (local.get $r))".to_owned(),
            "i64" => "(local.get $r)".to_owned(),
            "f32" => "(i64.extend_i32_u (select (i32.reinterpret_f32 (local.get $r)) (i32.const 1) (f32.eq (local.get $r) (local.get $r))))".to_owned(),
            _ => "(select (i64.reinterpret_f64 (local.get $r)) (i64.const 1) (f64.eq (local.get $r) (local.get $r)))".to_owned(),
        };
        format!(
            "(func $f{index} (param $a {ty}) (param $b {ty}) (result i64) (local $r {result})
               (local.set $r {expression}) (loop) {bits})
             (elem (i32.const {index}) $f{index})"
        )
    };
    let constant = |index: &str| {
        let pick =
            |rest, (at, it)| format!("(select ({ty}.const {it}) {rest} (i32.eq (local.get {index}) (i32.const {at})))");
        literals(ty).iter().enumerate().fold(format!("({ty}.const 0)"), pick)
    };
    let text = format!(
        r#"(module (table {} funcref) (global ${ty} (mut {ty}) ({ty}.const 0)) {}
          (func (export "run") (param i32 i32 i32) (result i64)
            (call_indirect (param {ty} {ty}) (result i64) {} {} (local.get 0))))"#,
        expressions.len(),
        expressions.iter().enumerate().map(function).collect::<String>(),
        constant("1"),
        constant("2"),
    );
    let count = literals(ty).len() as u32;
    compare(
        |_| {},
        |engine| {
            let (mut store, instance) = start(engine, &text)?;
            let run = instance.get_typed_func::<(u32, u32, u32), u64>(&mut store, "run")?;
            let cases = (0..expressions.len() as u32)
                .flat_map(|index| (0..count * count).map(move |pair| (index, pair / count, pair % count)));
            Ok(cases.map(|case| run.call(&mut store, case).map_err(|error| place_of(&error))).collect::<Vec<_>>())
        },
    )
    .map(drop)
}

#[test]
fn binary_operators() -> Result<()> {
    for (ty, operators, tests) in [
        ("i32", INTEGER, INTEGER_TESTS),
        ("i64", INTEGER, INTEGER_TESTS),
        ("f32", FLOAT, FLOAT_TESTS),
        ("f64", FLOAT, FLOAT_TESTS),
    ] {
        let (firsts, seconds) = (places(ty, "a"), places(ty, "b"));
        let pairs = firsts
            .iter()
            .enumerate()
            .flat_map(|(i, a)| seconds.iter().take(if i < 2 { usize::MAX } else { 2 }).map(move |b| (a, b)));
        let mut expressions = Vec::new();
        for (a, b) in pairs {
            expressions.extend(operators.split(' ').map(|op| (ty, format!("({ty}.{op} {a} {b})"))));
            expressions.push((ty, format!("(select {a} {b} ({ty}.eq (local.get $a) (local.get $b)))")));
            for op in tests.split(' ').chain((ty == "i32").then_some("and")) {
                let test = format!("({ty}.{op} {a} {b})");
                expressions
                    .push(("i32", format!("(if (result i32) {test} (then (i32.const 7)) (else (i32.const 9)))")));
                expressions
                    .push(("i32", format!("(block (result i32) (drop (br_if 0 (i32.const 7) {test})) (i32.const 9))")));
                expressions.push(("i32", test));
            }
        }
        check(ty, &expressions)?;
    }
    Ok(())
}

#[test]
fn unary_operators() -> Result<()> {
    for (ty, operators) in UNARY {
        let operands = &places(ty, "a")[..2];
        let expressions =
            operators.split(' ').flat_map(|op| operands.iter().map(move |a| (&op[..3], format!("({op} {a})"))));
        check(ty, &expressions.collect::<Vec<_>>())?;
    }
    Ok(())
}
