//! An interpreter that is a side module: it imports its memory and its globals, and each trip calls into a library.

use super::Op::{Add, Divide};
use super::{Guest, LONG, SCRIPT, TRIPS, in_each_mode, looping, trained};
use crate::support::instantiate;
use wager::{Engine, Instance, Module, Result, Store};

const LIBRARY: &str = r#"(module
  (memory (export "memory") 1)
  (global $counter (export "counter") (mut i32) (i32.const 0))
  (global (export "address") (mut i32) (i32.const 0x40))
  (global (export "base") i32 (i32.const 0x400))
  (func (export "visit") (param i32 i32) (result i32) (local.get 1))
  (func (export "scramble") (param i32) (result i32)
    (i32.store (i32.const 0x440) (local.get 0))
    (global.set $counter (i32.add (global.get $counter) (i32.const 3)))
    (i32.mul (local.get 0) (i32.const 5))))"#;

/// `$counter` and `$same` are one global.
const IMPORTS: &str = r#"
  (import "" "scramble" (func $scramble (param i32) (result i32)))
  (import "" "memory" (memory 1))
  (import "" "counter" (global $counter (mut i32)))
  (import "" "counter" (global $same (mut i32)))
  (import "" "address" (global $address (mut i32)))
  (import "" "base" (global $base i32))
  (func (export "move") (param i32) (global.set $address (local.get 0)))"#;

const HELPER: &str = "(global.set $counter (local.get 0))
  (i32.add (call $scramble (local.get 0)) (global.get $counter))
  (global.set $same (i32.const 11))
  (i32.add (global.get $counter))
  (i32.add (i32.load (i32.add (global.get $base) (global.get $address))))";

fn linked(engine: &Engine) -> Result<Guest> {
    let text = include_str!("interpreter.wat").replace("(; memory ;)", IMPORTS);
    let module = Module::new(engine, text.replace("(i32.div_s (i32.const 100000000) (local.get 0))", HELPER))?;
    let mut store = Store::new(engine, ());
    let library = instantiate(&mut store, LIBRARY, &[])?;
    let imports: Vec<_> = module.imports().map(|it| library.get_export(&mut store, it.name()).unwrap()).collect();
    let instance = Instance::new(&mut store, &module, &imports)?;
    let mut guest = Guest { store, module, instance };
    guest.write(SCRIPT, &looping(&[(Divide, 0), (Add, 1)]))?;
    Ok(guest)
}

#[test]
fn a_region_goes_on_past_a_call_into_a_library_and_guards_an_imported_address() -> Result<()> {
    in_each_mode(
        |config| config,
        |engine| {
            let (mut guest, mut oracle) = trained(engine, linked)?;
            let profile = guest.module.profile();
            assert!(
                profile.regions.iter().any(|region| region.is_in_service && region.positions >= 6),
                "{:?}",
                profile.regions
            );
            assert_eq!(guest.run(LONG)?, oracle.run(LONG)?);
            for it in [&mut guest, &mut oracle] {
                crate::support::call::<_, ()>(&mut it.store, it.instance, "move", 0x44)?;
            }
            assert_eq!(guest.exiting(|guest| guest.run(TRIPS))?, oracle.run(TRIPS)?);
            Ok(())
        },
    )
}
