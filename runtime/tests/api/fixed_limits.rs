//! The table of fixed limits in docs/embedding.md: each row at its limit, and one past it.

use crate::support::*;
use wager::{Engine, Module, Result};
use wasm_encoder as encode;

#[track_caller]
fn assert_limit<B: AsRef<[u8]>>(limit: usize, module: impl Fn(usize) -> B) -> Result<()> {
    let engine = Engine::default();
    Module::new(&engine, module(limit))?;
    assert!(Module::new(&engine, module(limit + 1)).is_err(), "more than {limit} were accepted");
    Ok(())
}

/// A module with a function type of no parameters, and a section that repeats one encoded item.
fn repeating(id: encode::SectionId, item: &[u8], count: usize) -> Vec<u8> {
    let mut data = Vec::new();
    encode::Encode::encode(&count, &mut data);
    data.extend(item.repeat(count));
    let mut module = encode::Module::new();
    if id != encode::SectionId::Type {
        module.section(&encode::RawSection { id: encode::SectionId::Type as u8, data: &[1, 0x60, 0, 0] });
    }
    module.section(&encode::RawSection { id: id as u8, data: &data });
    module.finish()
}

#[test]
fn declarations() -> Result<()> {
    use encode::SectionId::{Data, Element, Global, Memory, Table, Tag};
    for (limit, id, item) in [
        (1_000_000, Global, &[0x7f, 0, 0x41, 0, 0x0b][..]),
        (1_000_000, Tag, &[0, 0]),
        (100, Memory, &[0, 0]),
        (100_000, Table, &[0x70, 0, 0]),
        (100_000, Element, &[1, 0, 0]),
        (100_000, Data, &[1, 0]),
    ] {
        assert_limit(limit, |count| repeating(id, item, count))?;
    }
    Ok(())
}

#[test]
fn imports_and_exports() -> Result<()> {
    let params = "i32 ".repeat(498);
    // Each function counts 2 and its 498 parameters, and the global 1.
    assert_limit(498, |globals| {
        let imports = r#"(import "" "" (func (type 0)))"#.repeat(1999);
        let exports: String = (0..globals).map(|name| format!(r#"(export "{name}" (global 0))"#)).collect();
        format!("(module (type (func (param {params}))) {imports} (global i32 (i32.const 0)) {exports})")
    })
}

#[test]
fn names() -> Result<()> {
    assert_limit(100_000, |bytes| format!(r#"(module (func (export "{}")))"#, "n".repeat(bytes)))?;
    assert_limit(100_000, |bytes| format!(r#"(module (import "{}" "" (func)))"#, "n".repeat(bytes)))?;
    assert_limit(100_000, |bytes| {
        let mut module = encode::Module::new().finish();
        add_custom_section(&mut module, &"n".repeat(bytes), &[]);
        module
    })
}

#[test]
fn types() -> Result<()> {
    assert_limit(1000, |count| format!("(module (type (func (param {}))))", "i32 ".repeat(count)))?;
    assert_limit(1000, |count| format!("(module (type (func (result {}))))", "i32 ".repeat(count)))?;
    assert_limit(10_000, |count| format!("(module (type (struct (field {}))))", "i32 ".repeat(count)))?;
    assert_limit(63, |depth| {
        let subtypes: String = (0..depth).map(|parent| format!("(type (sub {parent} (struct)))")).collect();
        format!("(module (type (sub (struct))) {subtypes})")
    })
}

#[test]
fn bodies() -> Result<()> {
    assert_limit(50_000, |count| format!("(module (func (param i32) (local {})))", "i32 ".repeat(count - 1)))?;
    assert_limit(10_000, |count| format!("(module (func (try_table {})))", "(catch_all 0)".repeat(count)))
}

#[test]
fn table_elements() -> Result<()> {
    let engine = Engine::default();
    let text = r#"(module (table 10000000 funcref)
      (func (export "grow") (result i32) (table.grow (ref.null func) (i32.const 1))))"#;
    let (mut store, instance) = start(&engine, text)?;
    assert_eq!(call::<_, i32>(&mut store, instance, "grow", ())?, -1);
    assert_fails(start(&engine, "(table 10000001 funcref)"), "maximum of 10000000");
    Ok(())
}
