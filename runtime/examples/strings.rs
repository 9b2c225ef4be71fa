//! Strings go in and out through the guest's memory, as an address and a length.

use wager::error::Context;
use wager::{Caller, Engine, Linker, Module, Result, Store};

const GUEST: &str = r#"
(module
  (import "host" "reply" (func $reply (param i32 i32)))
  (memory (export "memory") 1)
  (global $free (mut i32) (i32.const 16))
  (data (i32.const 0) "Hello, ")

  (func $allocate (export "allocate") (param $length i32) (result i32)
    (global.get $free)
    (global.set $free (i32.add (global.get $free) (local.get $length))))

  (func (export "greet") (param $name i32) (param $length i32) (local $out i32)
    (local.set $out (call $allocate (i32.add (local.get $length) (i32.const 7))))
    (memory.copy (local.get $out) (i32.const 0) (i32.const 7))
    (memory.copy (i32.add (local.get $out) (i32.const 7)) (local.get $name) (local.get $length))
    (call $reply (local.get $out) (i32.add (local.get $length) (i32.const 7)))))
"#;

/// The guest chooses the address and the length, so neither is trusted.
fn reply(mut caller: Caller<'_, String>, address: u32, length: u32) -> Result<()> {
    let memory = caller.get_export("memory").and_then(|export| export.into_memory()).context("no memory")?;
    let (bytes, reply) = memory.data_and_store_mut(&mut caller);
    let text = bytes.get(address as usize..).and_then(|rest| rest.get(..length as usize)).context("out of bounds")?;
    reply.push_str(str::from_utf8(text)?);
    Ok(())
}

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    linker.func_wrap("host", "reply", reply)?;

    let mut store = Store::new(&engine, String::new());
    let instance = linker.instantiate(&mut store, &Module::new(&engine, GUEST)?)?;
    let memory = instance.get_memory(&mut store, "memory").context("no memory")?;
    let allocate = instance.get_typed_func::<u32, u32>(&mut store, "allocate")?;
    let greet = instance.get_typed_func::<(u32, u32), ()>(&mut store, "greet")?;

    let name = "Zoë";
    let address = allocate.call(&mut store, name.len() as u32)?;
    memory.write(&mut store, address as usize, name.as_bytes())?;
    greet.call(&mut store, (address, name.len() as u32))?;

    println!("{}", store.data());
    assert_eq!(store.data(), "Hello, Zoë");
    Ok(())
}
