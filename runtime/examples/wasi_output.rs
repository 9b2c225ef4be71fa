//! A WASI command runs with its input and output in memory, and its exit code comes back as an error.

use wager::wasi::p1::{self, WasiP1Ctx};
use wager::wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wager::wasi::{I32Exit, WasiCtx};
use wager::{Engine, Linker, Module, Result, Store};

/// Copies one read of stdin to stdout, and exits with 3.
const GUEST: &str = r#"
(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  ;; One buffer: 1,024 bytes at address 16.
  (data (i32.const 0) "\10\00\00\00\00\04\00\00")
  (func (export "_start")
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
    (call $exit (i32.const 3))))
"#;

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let mut linker = Linker::<WasiP1Ctx>::new(&engine);
    p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;

    let stdout = MemoryOutputPipe::new(1 << 20);
    let wasi = WasiCtx::builder().arg("echo").stdin(MemoryInputPipe::new("ping")).stdout(stdout.clone()).build_p1();
    let mut store = Store::new(&engine, wasi);
    let instance = linker.instantiate(&mut store, &Module::new(&engine, GUEST)?)?;

    let code = match instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ()) {
        Ok(()) => 0,
        Err(error) => error.downcast::<I32Exit>()?.0,
    };
    let output = String::from_utf8(stdout.drain().into())?;
    println!("the guest wrote {output:?} and exited with {code}");
    assert_eq!((output.as_str(), code), ("ping", 3));
    Ok(())
}
