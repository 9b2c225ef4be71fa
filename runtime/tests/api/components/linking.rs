//! Finding and checking imports, and looking at a component's type.

use super::{call, start};
use crate::support::assert_fails;
use wager::component::types::ComponentItem;
use wager::component::{Component, Linker, Type, UnknownImportError};
use wager::{Engine, Module, Result};

/// Exports as `run` the function `get` of the interface that it imports.
fn user_of(interface: &str) -> String {
    format!(
        r#"(component
          (import "{interface}" (instance $i (export "get" (func (result u32)))))
          (core func $get (canon lower (func $i "get")))
          (func $run (result u32) (canon lift (core func $get)))
          (export "run" (func $run))
          (instance $out (export "run" (func $run)))
          (export "a:b/out@1.4.0" (instance $out)))"#
    )
}

fn linker() -> Result<Linker<()>> {
    let mut linker = Linker::new(&Engine::default());
    for (version, number) in
        [("0.2.1", 1u32), ("0.2.10", 10), ("0.2.9", 9), ("1.0.0", 100), ("0.0.1", 0), ("2.0.0-rc", 2)]
    {
        linker.instance(&format!("a:b/c@{version}"))?.func_wrap("get", move |_, ()| Ok((number,)))?;
    }
    Ok(linker)
}

#[test]
fn an_import_takes_its_own_version_or_the_highest_compatible_one() -> Result<()> {
    let linker = linker()?;
    let run = |version| {
        let (store, instance) = start(&linker, &user_of(&format!("a:b/c@{version}")))?;
        call::<_, (u32,)>(store, instance, "run", ()).map(|it| it.0)
    };
    assert_eq!([run("0.2.1")?, run("0.2.4")?, run("0.2.11")?, run("1.7.0")?, run("2.0.0-rc")?], [1, 10, 10, 100, 2]);
    for version in ["0.3.0", "0.0.2", "2.0.0", "1.0.0-rc"] {
        let error = run(version).unwrap_err();
        assert_eq!(error.downcast_ref::<UnknownImportError>().unwrap().import(), format!("a:b/c@{version}"));
        assert!(error.to_string().contains("`a:b/c@0.2.10`"), "{error}");
    }
    Ok(())
}

#[test]
fn a_missing_or_mistyped_item_is_named_with_its_types() -> Result<()> {
    let mut linker = linker()?;
    linker.instance("a:b/empty")?;
    linker.instance("a:b/wide")?.func_wrap("get", |_, ()| Ok((1u64,)))?;
    assert_fails(
        start(&linker, &user_of("a:b/empty")),
        "`a:b/empty#get` has not been defined; expected `func() -> u32`",
    );
    assert_fails(
        start(&linker, &user_of("a:b/wide")),
        "`a:b/wide#get`: type mismatch with the results of `func() -> u32`",
    );
    assert_fails(start(&linker, &user_of("a:b/wide")), "the host has `u64`");
    assert_fails(linker.instance("a:b/wide")?.func_wrap("get", |_, ()| Ok(())), "defined twice");

    linker.define_unknown_imports_as_traps(&Component::new(linker.engine(), user_of("a:b/absent"))?)?;
    let (store, instance) = start(&linker, &user_of("a:b/absent"))?;
    assert_fails(call::<_, (u32,)>(store, instance, "run", ()), "`a:b/absent#get` has not been defined");
    Ok(())
}

#[test]
fn exports_are_found_by_compatible_version_and_only_in_their_own_component() -> Result<()> {
    let linker = linker()?;
    let (mut store, instance) = start(&linker, &user_of("a:b/c@1.0.0"))?;
    let out = instance.get_export_index(&mut store, None, "a:b/out@1.0.0").unwrap();
    let (ComponentItem::ComponentFunc(ty), run) = instance.get_export(&mut store, Some(&out), "run").unwrap() else {
        panic!()
    };
    assert_eq!(ty.results().collect::<Vec<_>>(), [Type::U32]);
    assert_eq!(instance.get_typed_func::<(), (u32,)>(&mut store, run)?.call(&mut store, ())?, (100,));
    assert!(instance.get_export_index(&mut store, None, "a:b/out@2.0.0").is_none());

    let (mut store, other) = start(&linker, &user_of("a:b/c@1.0.0"))?;
    assert!(other.get_func(&mut store, run).is_none());
    Ok(())
}

#[test]
fn the_host_can_give_and_take_core_modules() -> Result<()> {
    let text = r#"(component
      (import "m" (core module $m (import "" "a" (global i32)) (import "" "b" (global i32)) (export "f" (func (result i32)))))
      (core module $globals (global (export "a") i32 (i32.const 1)) (global (export "b") i32 (i32.const 2)))
      (core instance $globals (instantiate $globals))
      (core instance $m (instantiate $m (with "" (instance $globals))))
      (func (export "run") (result u32) (canon lift (core func $m "f")))
      (export "again" (core module $m)))"#;
    let mut linker = Linker::<()>::new(&Engine::default());
    let mut with = |fields: &str| {
        let module = Module::new(linker.engine(), format!("(module $given {fields})"))?;
        linker.allow_shadowing(true).root().module("m", &module)?;
        start(&linker, text)
    };
    let (mut store, instance) =
        with(r#"(import "" "b" (global i32)) (func (export "f") (result i32) (global.get 0))"#)?;
    assert_eq!(call::<_, (u32,)>(&mut store, instance, "run", ())?, (2,));
    assert_eq!(instance.get_module(&mut store, "again").unwrap().name(), Some("given"));
    assert_fails(with(""), "lacks the export `f`");
    assert_fails(with(r#"(func (export "f"))"#), "not a (func (result i32))");
    assert_fails(
        with(r#"(import "" "c" (global i32)) (func (export "f") (result i32) unreachable)"#),
        "may not import",
    );
    Ok(())
}

#[test]
fn a_module_and_a_component_are_told_apart() {
    let engine = Engine::default();
    assert_fails(Component::new(&engine, "(module)"), "a core module, not a component");
    assert_fails(Module::new(&engine, "(component)"), "component");
    assert_fails(
        Component::new(&engine, "(component (core module (func (result i32))))"),
        "in the core module at offset",
    );
    assert_fails(Component::new(&engine, "(component (type (list u8 4)))"), "feature");
}
