//! What a small component cannot make the host do.

use super::resources::definer;
use super::{LIBC, OPTIONS, call, start};
use crate::support::assert_fails;
use wager::component::{Component, Linker, Val};
use wager::{Engine, Result};

/// Each level instantiates the one before it so many times.
fn tower(base: &str, levels: usize, width: usize) -> String {
    let level = |index: usize| {
        let instances = "(instance (instantiate $inner))".repeat(width);
        format!("(component $c{} (alias outer 1 {index} (component $inner)) {instances})", index + 1)
    };
    format!(
        "(component (component {base}) {} (instance (instantiate {levels})))",
        (0..levels).map(level).collect::<String>()
    )
}

#[test]
fn nesting_cannot_multiply_instances_or_types_without_bound() -> Result<()> {
    let engine = Engine::default();
    start(&Linker::<()>::new(&engine), &tower("(core module $m) (core instance (instantiate $m))", 8, 2))?;
    assert_fails(Component::new(&engine, tower("", 60, 2)), "more than 10000 instances");
    assert_fails(Component::new(&engine, tower("", 120, 1)), "more than 100 deep");
    let cases: String = (0..5000).map(|index| format!("\"n{index}\" ")).collect();
    let types = format!(
        r#"(core module $m (func (export "f") (param i32))) (core instance $m (instantiate $m))
        (func (param "x" (enum {cases})) (canon lift (core func $m "f")))"#
    );
    assert_fails(Component::new(&engine, tower(&types, 10, 2)), "more than 1000000 definitions");
    Ok(())
}

#[test]
fn overlapping_lists_cannot_make_the_host_allocate_without_bound() -> Result<()> {
    // A hundred thousand times the same megabyte.
    let text = format!(
        r#"(component {LIBC}
          (core module $m (import "" "memory" (memory 1))
            (func (export "f") (result i32) (local $at i32)
              (loop (i64.store (local.tee $at (i32.add (local.get $at) (i32.const 8))) (i64.const 0x100000_00100000))
                    (br_if 0 (i32.lt_u (local.get $at) (i32.const 800000))))
              (i64.store (i32.const 0) (i64.const 0x186a0_00000008))
              (i32.const 0)))
          (core instance $m (instantiate $m (with "" (instance $libc))))
          (func (export "strings") (result (list string)) (canon lift (core func $m "f") {OPTIONS}))
          (func (export "lists") (result (list (list u8))) (canon lift (core func $m "f") {OPTIONS})))"#
    );
    let linker = Linker::<()>::new(&Engine::default());
    let limit = "more than the host's limit of 134217728 bytes";
    let (store, instance) = start(&linker, &text)?;
    assert_fails(call::<_, (Vec<String>,)>(store, instance, "strings", ()), limit);
    let (mut store, instance) = start(&linker, &text)?;
    assert_fails(instance.get_func(&mut store, "lists").unwrap().call(&mut store, &[], &mut [Val::U8(0)]), limit);
    Ok(())
}

#[test]
fn handles_have_a_limit_for_the_whole_store() -> Result<()> {
    let (mut store, first) = definer(&Engine::default())?;
    store.set_max_component_handles(3);
    let second = first.instance_pre(&store).instantiate(&mut store)?;
    for (instance, handle) in [(first, 1), (first, 2), (second, 1)] {
        assert_eq!(call::<_, (u32,)>(&mut store, instance, "leak", (0u32,))?, (handle,));
    }
    assert_fails(call::<_, (u32,)>(&mut store, second, "leak", (0u32,)), "at most 3 handles");
    Ok(())
}

#[test]
fn validation_is_bounded_too() {
    let engine = Engine::default();
    let doubled: String = (0..17).map(|index| format!("(type (tuple {index} {index}))")).collect();
    let types = format!("(type u8) {doubled}");
    for multiplied in [
        format!(r#"(component {types} (export "t" (type 17))) {}"#, "(instance (instantiate 0))".repeat(20)),
        format!("{types} (component {})", "(alias outer 1 17 (type))".repeat(20)),
        format!("{types} (component (type (instance {})))", "(alias outer 2 17 (type))".repeat(20)),
    ] {
        assert_fails(Component::new(&engine, format!("(component {multiplied})")), "more than 2000000 members");
    }
    let many = format!("(component {})", "(core module)".repeat(40)).repeat(40);
    assert_fails(Component::new(&engine, format!("(component {many})")), "more than 1000 modules");

    // A type section of 2^21 bytes, with one instance type that declares one instance type, and so on.
    let section =
        [&b"\0asm\x0d\0\x01\0\x07\x80\x80\x80\x01\x01"[..], &b"\x42\x01\x01".repeat(1 << 20)[..(1 << 21) - 1]];
    assert_fails(Component::new(&engine, section.concat()), "too deep");
}
