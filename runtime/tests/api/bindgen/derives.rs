//! Types that derive the component traits, and those of `flags!`.

use super::guest;
use crate::support::assert_fails;
use std::fmt::Debug;
use wager::component::{ComponentType, Instance, Lift, Linker, Lower, flags};
use wager::{Engine, Result, Store};

#[derive(ComponentType, Lift, Lower, Clone, Debug, PartialEq)]
#[component(record)]
struct Pair<A, B> {
    r#type: A,
    #[component(name = "second-half")]
    second: B,
}

#[derive(ComponentType, Lift, Lower, Clone, Debug, PartialEq)]
#[component(variant)]
enum Reading<T>
where
    T: Clone,
{
    #[component(name = "none")]
    Missing,
    #[component(name = "byte")]
    Byte(u8),
    #[component(name = "other")]
    Other(T),
}

#[derive(ComponentType, Lift, Lower, Clone, Debug, PartialEq)]
#[component(enum)]
enum Side {
    // Only the order counts.
    #[component(name = "left")]
    Left = 7,
    #[component(name = "right")]
    Right = 3,
}

flags! {
    /// What may be done with a file.
    Access {
        #[component(name = "read")]
        const READ;
        /// Implies nothing else.
        #[component(name = "write")]
        const WRITE;
        const RUN;
    }
}

const PAIR: &str = r#"(record (field "type" u8) (field "second-half" u32))"#;
const READING: &str = r#"(variant (case "none") (case "byte" u8) (case "other" u32))"#;
const SIDE: &str = r#"(enum "left" "right")"#;
const ACCESS: &str = r#"(flags "read" "write" "RUN")"#;

/// A guest that shows how it holds a type, and makes a value from what it is told to hold.
fn probe(ty: &str, words: usize) -> Result<(Store<()>, Instance)> {
    let flat = "i32 ".repeat(words);
    let last = words - 1;
    let definitions = format!(
        r#"(type $unnamed {ty})
           (export $t "t" (type $unnamed))
           (core module $m
             (import "" "memory" (memory 1))
             (func (export "flatten") (param {flat}) (result i32)
               (i32.store (i32.const 0) (local.get 0))
               (i32.store (i32.const 4) (local.get {last}))
               (i32.const 0))
             (func (export "first") (param i32 i32) (result i32)
               (i32.store (i32.const 0) (local.get 0))
               (i32.store (i32.const 4) (i32.const 1))
               (i32.const 0)))
           (core instance $i (instantiate $m (with "" (instance $allocator))))
           (func (export "flatten") (param "value" $t) (result (tuple u32 u32))
             (canon lift (core func $i "flatten") (memory $memory)))
           (func (export "decode") (param "bytes" (list u64)) (result (list $t))
             (canon lift (core func $i "first") (memory $memory) (realloc $realloc)))
           (func (export "echo") (param "values" (list $t)) (result (list $t))
             (canon lift (core func $i "first") (memory $memory) (realloc $realloc)))"#
    );
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let instance = Linker::new(&engine).instantiate(&mut store, &guest(&engine, &definitions)?)?;
    Ok((store, instance))
}

/// Checks a value against its one or two core values. In memory it has the same ones, four bytes apart.
fn check<T: Lift + Lower + Clone + Debug + PartialEq>(ty: &str, value: T, flat: &[u32]) -> Result<()> {
    let (mut store, instance) = probe(ty, flat.len())?;
    let ends = (flat[0], flat[flat.len() - 1]);
    let flatten = instance.get_typed_func::<(&T,), ((u32, u32),)>(&mut store, "flatten")?;
    assert_eq!(flatten.call(&mut store, (&value,))?.0, ends);

    let values = [value.clone()];
    let decode = instance.get_typed_func::<(&[u64],), (Vec<T>,)>(&mut store, "decode")?;
    assert_eq!(decode.call(&mut store, (&[u64::from(ends.0) | u64::from(ends.1) << 32],))?.0, values);
    let echo = instance.get_typed_func::<(&[T],), (Vec<T>,)>(&mut store, "echo")?;
    assert_eq!(echo.call(&mut store, (&values,))?.0, values);
    Ok(())
}

fn typecheck<T: Lift>(ty: &str, words: usize) -> Result<()> {
    let (mut store, instance) = probe(ty, words).expect("the guest is valid");
    instance.get_typed_func::<(&[u64],), (Vec<T>,)>(&mut store, "decode").map(drop)
}

#[test]
fn values_have_the_canonical_layout() -> Result<()> {
    check(PAIR, Pair { r#type: 5u8, second: 70_000u32 }, &[5, 70_000])?;
    check(READING, Reading::<u32>::Missing, &[0, 0])?;
    check(READING, Reading::<u32>::Byte(200), &[1, 200])?;
    check(READING, Reading::Other(70_000u32), &[2, 70_000])?;
    check(SIDE, Side::Left, &[0])?;
    check(SIDE, Side::Right, &[1])?;
    check(ACCESS, Access::empty(), &[0])?;
    check(ACCESS, Access::WRITE | Access::RUN, &[6])
}

#[test]
fn names_order_and_types_must_agree() {
    type Numbers = Pair<u8, u32>;
    assert_fails(typecheck::<Pair<u8, i32>>(PAIR, 2), "second-half");
    assert_fails(typecheck::<Numbers>(r#"(record (field "type" u8) (field "second" u32))"#, 2), "type mismatch");
    assert_fails(typecheck::<Numbers>(r#"(record (field "type" u8))"#, 1), "type mismatch");
    assert_fails(typecheck::<Numbers>(READING, 2), "type mismatch");
    assert_fails(typecheck::<Reading<f32>>(READING, 2), "other");
    assert_fails(typecheck::<Reading<u32>>(&READING.replace(r#""none""#, r#""none" u8"#), 2), "none");
    assert_fails(typecheck::<Side>(r#"(enum "right" "left")"#, 1), "type mismatch");
    assert_fails(typecheck::<Side>(r#"(flags "left" "right")"#, 1), "type mismatch");
    assert_fails(typecheck::<Access>(r#"(flags "read" "write")"#, 1), "type mismatch");
}

#[test]
fn a_case_out_of_range_traps_and_unknown_flags_are_dropped() -> Result<()> {
    let (mut store, instance) = probe(SIDE, 1)?;
    let decode = instance.get_typed_func::<(&[u64],), (Vec<Side>,)>(&mut store, "decode")?;
    assert_fails(decode.call(&mut store, (&[2],)), "discriminant");

    let (mut store, instance) = probe(ACCESS, 1)?;
    let decode = instance.get_typed_func::<(&[u64],), (Vec<Access>,)>(&mut store, "decode")?;
    assert_eq!(decode.call(&mut store, (&[0xfd],))?.0, [Access::READ | Access::RUN]);
    Ok(())
}

#[test]
fn a_record_may_borrow_and_may_name_the_crate() -> Result<()> {
    use wager as renamed;

    #[derive(ComponentType, Lower)]
    #[component(record, wasmtime_crate = renamed)]
    struct Borrowed<'a> {
        r#type: &'a str,
        #[component(name = "second-half")]
        second: &'a [u8],
    }

    let definitions = r#"
        (type $unnamed (record (field "type" string) (field "second-half" (list u8))))
        (export $t "t" (type $unnamed))
        (core module $m (func (export "lengths") (param i32 i32 i32 i32) (result i32)
          (i32.add (i32.mul (local.get 1) (i32.const 10)) (local.get 3))))
        (core instance $i (instantiate $m))
        (func (export "lengths") (param "value" $t) (result u32)
          (canon lift (core func $i "lengths") (memory $memory) (realloc $realloc)))"#;
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let instance = Linker::new(&engine).instantiate(&mut store, &guest(&engine, definitions)?)?;
    let lengths = instance.get_typed_func::<(Borrowed,), (u32,)>(&mut store, "lengths")?;
    assert_eq!(lengths.call(&mut store, (Borrowed { r#type: "four", second: &[1, 2] },))?, (42,));
    Ok(())
}

#[test]
fn flags_are_a_set() {
    let mut access = Access::default();
    assert_eq!(format!("{access:?}"), "()");
    access |= Access::READ | Access::RUN;
    assert_eq!(format!("{access:?}"), "(READ|RUN)");
    assert_eq!(!access, Access::WRITE);
    assert_eq!(Access::all().as_array(), [7]);
    assert!(access.contains(Access::READ) && !access.contains(Access::READ | Access::WRITE));
    assert!(access.intersects(Access::READ | Access::WRITE) && !access.intersects(Access::WRITE));
    access ^= Access::READ | Access::WRITE;
    assert_eq!(access, Access::WRITE | Access::RUN);
    access &= Access::READ | Access::RUN;
    assert_eq!(access, Access::RUN);
}

#[test]
fn there_may_be_32_flags() -> Result<()> {
    macro_rules! wide {
        ($($flag:ident)*) => {{
            flags! { Wide { $(const $flag;)* } }
            let ty = concat!("(flags", $(" \"", stringify!($flag), "\"",)* ")");
            check(ty, Wide::FF, &[1 << 31])?;
            check(ty, !Wide::A, &[!1])
        }};
    }
    wide!(A B C D E F G H I J K L M N O P Q R S T U V W X Y Z AA BB CC DD EE FF)
}
