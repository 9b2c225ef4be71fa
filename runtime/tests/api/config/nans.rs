//! Canonical NaNs. The expected bits are Wasmtime's.

use crate::support::{ROUNDS, in_each_tier_with, start};
use wager::{Engine, Result, Val};

/// A float type, with its integer and vector types and some of its values.
struct Width {
    float: &'static str,
    int: &'static str,
    lanes: &'static str,
    canonical: u64,
    /// Negative and signalling, with a payload.
    odd: u64,
    one: u64,
}

const SINGLE: Width =
    Width { float: "f32", int: "i32", lanes: "f32x4", canonical: 0x7fc0_0000, odd: 0xff80_1234, one: 0x3f80_0000 };
const DOUBLE: Width = Width {
    float: "f64",
    int: "i64",
    lanes: "f64x2",
    canonical: 0x7ff8 << 48,
    odd: 0xfff0_1234 << 32,
    one: 0x3ff0 << 48,
};

impl Width {
    fn value(&self, bits: u64) -> Val {
        if self.float == "f32" { Val::F32(bits as u32) } else { Val::F64(bits) }
    }
}

/// Each expression is of `X`, which is tried as a parameter, as a literal, and as what only the compiler can fold.
fn check(engine: &Engine, input: &Width, bits: u64, output: &Width, cases: &[(String, u64)]) -> Result<()> {
    let Width { float, int, .. } = input;
    let literal = format!("({float}.reinterpret_{int} ({int}.const {bits}))");
    let operands = ["(local.get 0)", &literal, "(local.get 1)"];
    let variants = || cases.iter().flat_map(|(text, expected)| operands.map(|it| (text.replace('X', it), *expected)));
    let func = |((body, _), index)| {
        let result = output.float;
        format!(
            r#"(func (export "{index}") (param {float}) (result {result}) (local {float}) (local.set 1 {literal}) {body})"#
        )
    };
    let (mut store, instance) = start(engine, &variants().zip(0..).map(func).collect::<String>())?;
    for (index, (body, expected)) in variants().enumerate() {
        let func = instance.get_func(&mut store, &index.to_string()).unwrap();
        for _ in 0..ROUNDS {
            let mut result = [Val::I32(0)];
            func.call(&mut store, &[input.value(bits)], &mut result)?;
            let found = result[0].f32().map_or_else(|| result[0].unwrap_f64().to_bits(), |it| it.to_bits().into());
            assert!(found == expected, "{body} gives {found:#x}");
        }
    }
    Ok(())
}

/// An operator as a scalar one, if there is one, and in the last lane of a vector.
fn forms(width: &Width, op: &str, operands: usize, expected: u64) -> Vec<(String, u64)> {
    let Width { float, lanes, .. } = width;
    let last = if *float == "f32" { 3 } else { 1 };
    let vector =
        format!("({lanes}.extract_lane {last} ({lanes}.{op} {}))", format!("({lanes}.splat X)").repeat(operands));
    let scalar = format!("({float}.{op} {})", "X".repeat(operands));
    let is_scalar_too = !op.starts_with("relaxed") && !op.starts_with('p');
    [vector].into_iter().chain(is_scalar_too.then_some(scalar)).map(|text| (text, expected)).collect()
}

fn canonically(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_tier_with(|config| config.cranelift_nan_canonicalization(true), test)
}

#[test]
fn arithmetic_gives_the_canonical_nan_and_moves_keep_any() -> Result<()> {
    canonically(|engine| {
        for width in [&SINGLE, &DOUBLE] {
            let mut cases = Vec::new();
            for (ops, operands, expected) in [
                ("sqrt ceil floor trunc nearest", 1, width.canonical),
                ("add sub mul div min max", 2, width.canonical),
                ("relaxed_madd relaxed_nmadd", 3, width.canonical),
                ("pmin pmax", 2, width.odd),
                ("abs neg", 1, width.odd ^ 1 << width.odd.ilog2()),
            ] {
                cases.extend(ops.split(' ').flat_map(|op| forms(width, op, operands, expected)));
            }
            cases.push((format!("({}.copysign X X)", width.float), width.odd));
            cases.push((format!("({0}.mul X ({0}.const 1))", width.float), width.canonical));
            check(engine, width, width.odd, width, &cases)?;
            check(engine, width, 0, width, &forms(width, "div", 2, width.canonical))?;
            check(engine, width, width.one, width, &forms(width, "div", 2, width.one))?;
        }
        Ok(())
    })
}

#[test]
fn conversions_give_the_canonical_nan() -> Result<()> {
    canonically(|engine| {
        let demotions = [
            ("(f32.demote_f64 X)".into(), SINGLE.canonical),
            ("(f32x4.extract_lane 1 (f32x4.demote_f64x2_zero (f64x2.splat X)))".into(), SINGLE.canonical),
            ("(f32x4.extract_lane 2 (f32x4.demote_f64x2_zero (f64x2.splat X)))".into(), 0),
        ];
        check(engine, &DOUBLE, DOUBLE.odd, &SINGLE, &demotions)?;
        let promotions = ["(f64.promote_f32 X)", "(f64x2.extract_lane 1 (f64x2.promote_low_f32x4 (f32x4.splat X)))"];
        check(engine, &SINGLE, SINGLE.odd, &DOUBLE, &promotions.map(|text| (text.into(), DOUBLE.canonical)))
    })
}

#[test]
#[cfg(compiles)]
fn a_vectorized_loop_gives_the_canonical_nan() -> Result<()> {
    for (width, bytes) in [(&SINGLE, 4), (&DOUBLE, 8)] {
        let float = width.float;
        let text = format!(
            r#"(memory (export "memory") 1)
            (func (export "square") (param $end i32) (local $at i32)
              (loop ({float}.store offset=8192 (local.get $at) ({float}.mul ({float}.load (local.get $at)) ({float}.load (local.get $at))))
                    (br_if 0 (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const {bytes}))) (local.get $end)))))"#
        );
        let engine = Engine::new(wager::Config::new().cranelift_nan_canonicalization(true).blocking_compile(true))?;
        let (mut store, instance) = start(&engine, &text)?;
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        let array =
            |nan: u64| [nan, width.one, width.one].map(|it| it.to_le_bytes()[..bytes].to_vec()).concat().repeat(333);
        memory.write(&mut store, 0, &array(width.odd))?;
        for _ in 0..250 {
            crate::support::call::<_, ()>(&mut store, instance, "square", 999 * bytes as i32)?;
            assert!(memory.data(&store)[8192..].starts_with(&array(width.canonical)));
        }
        assert!(engine.stats().vectorized_loops > 0);
    }
    Ok(())
}
