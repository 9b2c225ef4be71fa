//! Bets on numbers: each type at each kind of site.

use super::*;

/// `run` gives what it makes of `$x`, and `$x` itself. `set` puts its argument wherever `body` may fetch it from.
fn module(ty: &str, body: &str) -> String {
    let zero = if ty == "v128" { "i64x2 0 0" } else { "0" };
    format!(
        r#"(module
          (memory 1)
          (global $g (mut {ty}) ({ty}.const {zero}))
          (func (export "set") (param {ty})
            (global.set $g (local.get 0))
            ({ty}.store (i32.const 16) (local.get 0)))
          (func $get (result {ty}) (global.get $g))
          (func $run (export "run") {body}))"#
    )
}

/// Gives an `i32` that depends on `$x`, in a way that makes `$x` worth knowing.
fn paying_use(ty: &str) -> String {
    match ty {
        "i32" => "(i32.div_s (i32.const 1000000) (local.get $x))".into(),
        "i64" => "(i32.wrap_i64 (i64.div_s (i64.const 0x7fff_ffff_ffff) (local.get $x)))".into(),
        "v128" => "(i32x4.extract_lane 3 (i32x4.mul (local.get $x) (v128.const i32x4 3 5 7 9)))".into(),
        _ => format!("({ty}.gt ({ty}.div ({ty}.const 1) (local.get $x)) ({ty}.const 0))"),
    }
}

fn looping(ty: &str, before: &str, within: &str) -> String {
    let used = paying_use(ty);
    let body = format!(
        "(param $p {ty}) (result i32 {ty}) (local $x {ty}) (local $i i32) (local $sum i32)
         {before}
         (loop $again
           {within}
           (local.set $sum (i32.add (local.get $sum) {used}))
           (br_if $again (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 20))))
         (local.get $sum) (local.get $x)"
    );
    module(ty, &body)
}

fn fetching(ty: &str, source: &str) -> String {
    looping(ty, "", &format!("(local.set $x {source})"))
}

/// A type, a value, how that is displayed, and a value that a careless comparison would take for it.
fn cases() -> [(&'static str, Val, &'static str, Val); 10] {
    let vector = |bits: u128| Val::V128(bits.into());
    [
        ("i32", Val::I32(-7), "-7", Val::I32(9)),
        ("i64", Val::I64(7), "7", Val::I64(7 + (1 << 32))),
        ("f32", 1.5f32.into(), "1.5", (-1.5f32).into()),
        ("f32", 0.0f32.into(), "0.0", (-0.0f32).into()),
        ("f32", Val::F32(0x7fa0_0001), "nan:0x200001", Val::F32(0x7fa0_0002)),
        ("f64", (-0.0f64).into(), "-0.0", 0.0f64.into()),
        ("f64", Val::F64(0x7ff8_0000_0000_0001), "nan:0x8000000000001", Val::F64(0x7ff8_0000_0000_0002)),
        ("f64", Val::F64(0xfff0_0000_0000_0001), "-nan:0x1", Val::F64(0xfff8_0000_0000_0001)),
        ("v128", vector(5), "0x00000000000000000000000000000005", vector(5 | 1 << 127)),
        ("v128", vector(5 << 96), "0x00000005000000000000000000000000", vector(5 << 96 | 1)),
    ]
}

fn lose_each(kind: SiteKind, module: impl Fn(&str) -> String) -> Result<()> {
    cases()
        .into_iter()
        .try_for_each(|(ty, usual, shown, odd)| Trial::new(&module(ty))?.lose_constant(kind, usual, shown, odd))
}

fn with_parameter(ty: &str) -> String {
    module(ty, &format!("(param $x {ty}) (result i32 {ty}) {} (local.get $x)", paying_use(ty)))
}

#[test]
fn parameters() -> Result<()> {
    lose_each(SiteKind::Parameter, with_parameter)
}

#[test]
fn locals_at_the_entry_of_a_loop() -> Result<()> {
    // The `select` keeps the parameter from being profiled too.
    let copy = "(local.set $x (select (local.get $p) (global.get $g) (memory.size)))";
    lose_each(SiteKind::LoopEntry, |ty| looping(ty, copy, ""))
}

#[test]
fn globals() -> Result<()> {
    lose_each(SiteKind::Global, |ty| fetching(ty, "(global.get $g)"))
}

#[test]
fn call_results() -> Result<()> {
    lose_each(SiteKind::CallResult, |ty| fetching(ty, "(call $get)"))
}

#[test]
fn whole_loads() -> Result<()> {
    lose_each(SiteKind::Load, |ty| fetching(ty, &format!("({ty}.load (i32.const 16))")))
}

#[test]
fn narrow_loads() -> Result<()> {
    for (ty, bits) in [("i32", 8), ("i32", 16), ("i64", 8), ("i64", 16), ("i64", 32)] {
        let value = |value: i64| if ty == "i32" { Val::I32(value as i32) } else { Val::I64(value) };
        for (sign, shown) in [("s", -3), ("u", (1i64 << bits) - 3)] {
            let mut trial = Trial::new(&fetching(ty, &format!("({ty}.load{bits}_{sign} (i32.const 16))")))?;
            trial.lose_constant(SiteKind::Load, value(-3), &shown.to_string(), value(-3 ^ 1 << (bits - 1)))?;
        }
    }
    Ok(())
}

#[test]
fn a_lost_bet_on_zero_keeps_the_sign() -> Result<()> {
    let mut trial = Trial::new(&with_parameter("f64"))?;
    trial.until_compiled("run", &[0.0f64.into()])?;
    assert_eq!(trial.guest.call(0.0f64.into())?, [1, 0]);
    assert_eq!(trial.guest.call((-0.0f64).into())?, [0, 1 << 63]);
    assert_eq!(trial.stats().deopts, 1);
    Ok(())
}

#[test]
fn a_value_that_has_varied_gets_no_guard() -> Result<()> {
    let mut trial = Trial::new(&with_parameter("i32"))?;
    trial.until_compiled("run", &ints(&[7, 9]))?;
    assert_eq!(trial.stats().guards.values, 0);
    Ok(())
}

#[test]
fn values_are_not_profiled_unless_they_may_be_bet_on() -> Result<()> {
    let mut trial = Trial::with(Config::new().speculate([Speculation::Branches]), &with_parameter("i32"))?;
    trial.until_compiled("run", &ints(&[7]))?;
    assert!(trial.guest.module.profile().functions.iter().all(|function| function.sites.is_empty()));
    trial.assert_no_deopt(&ints(&[9]))
}

#[test]
fn a_function_that_is_hot_after_one_call_waits_for_a_profile_of_its_parameters() -> Result<()> {
    let mut trial = Trial::new(
        r#"(module
          (func $run (export "run") (param $divisor i32) (result i32) (local $turn i32) (local $sum i32)
            (loop $next
              (local.set $sum (i32.add (local.get $sum) (i32.div_u (local.get $turn) (local.get $divisor))))
              (br_if $next (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 2000))))
            (local.get $sum)))"#,
    )?;
    trial.until_compiled("run", &ints(&[7]))?;
    assert_eq!(trial.code("run").unwrap().guards, 1);
    Ok(())
}
