//! Values as text.

use crate::support::assert_fails;
use wager::component::types::ComponentItem;
use wager::component::{Component, Val};
use wager::{Engine, Result};

fn parse(ty: &str, text: &str) -> Result<Val> {
    let component =
        Component::new(&Engine::default(), format!(r#"(component (type $t {ty}) (export "t" (type $t)))"#))?;
    let Some((ComponentItem::Type(ty), _)) = component.get_export(None, "t") else { panic!("no type is exported") };
    Val::from_wave(&ty, text)
}

#[test]
fn each_kind_of_value_is_read_and_written() -> Result<()> {
    let name = String::from;
    let some = |value| Some(Box::new(value));
    let integers = vec![Val::S8(-1), Val::U8(2), Val::S16(-3), Val::U16(4), Val::S32(-5), Val::U32(6), Val::S64(-7)];
    for (ty, text, value) in [
        ("(tuple s8 u8 s16 u16 s32 u32 s64)", "(-1, 2, -3, 4, -5, 6, -7)", Val::Tuple(integers)),
        ("u64", "18446744073709551615", Val::U64(u64::MAX)),
        ("(list f32)", "[0.5, nan]", Val::List(vec![Val::Float32(0.5), Val::Float32(f32::NAN)])),
        ("(map string bool)", r#"{"a\n": true}"#, Val::Map(vec![(Val::String(name("a\n")), Val::Bool(true))])),
        (r#"(record (field "x" f64))"#, "{x: -inf}", Val::Record(vec![(name("x"), Val::Float64(f64::NEG_INFINITY))])),
        (r#"(variant (case "a") (case "b" char))"#, "b('c')", Val::Variant(name("b"), some(Val::Char('c')))),
        (r#"(enum "a" "none")"#, "%none", Val::Enum(name("none"))),
        (r#"(flags "a" "b" "c")"#, "{a, c}", Val::Flags(vec![name("a"), name("c")])),
        ("(option (option u8))", "some(none)", Val::Option(some(Val::Option(None)))),
        ("(result (error u8))", "err(1)", Val::Result(Err(some(Val::U8(1))))),
        ("(result (error u8))", "ok", Val::Result(Ok(None))),
    ] {
        assert_eq!(parse(ty, text)?, value);
        assert_eq!(value.to_wave()?, text);
    }
    Ok(())
}

#[test]
fn text_that_does_not_fit_the_type_is_refused() {
    assert_fails(parse(r#"(enum "a")"#, "b"), r#"unknown case "b""#);
    assert_fails(parse(r#"(flags "a")"#, "{b}"), r#"unknown case "b""#);
    assert_fails(parse("u8", "256"), "invalid value");
}
