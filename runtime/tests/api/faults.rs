//! Traps, panics and stack overflow, and the store's life after them.

use crate::support::*;
use std::thread;
use wager::*;

#[test]
fn the_store_works_after_every_kind_of_trap() -> Result<()> {
    let cases = [
        ("(drop (i32.load (i32.const 65536)))", Trap::MemoryOutOfBounds),
        ("(drop (i64.load offset=0xffffffff (i32.const -1)))", Trap::MemoryOutOfBounds),
        ("(memory.fill (i32.const 1) (i32.const 0) (i32.const 65536))", Trap::MemoryOutOfBounds),
        ("(drop (i32.atomic.load (i32.const 1)))", Trap::HeapMisaligned),
        ("(call_indirect (i32.const 2))", Trap::TableOutOfBounds),
        ("(call_indirect (i32.const 1))", Trap::IndirectCallToNull),
        ("(drop (call_indirect (result f32) (i32.const 0)))", Trap::BadSignature),
        ("(drop (i32.div_s (i32.const 0x80000000) (i32.const -1)))", Trap::IntegerOverflow),
        ("(drop (i32.rem_u (i32.const 1) (i32.const 0)))", Trap::IntegerDivisionByZero),
        ("(drop (i32.trunc_f32_s (f32.const nan)))", Trap::BadConversionToInteger),
        ("unreachable", Trap::UnreachableCodeReached),
        ("(drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const 0)))", Trap::AtomicWaitNonSharedMemory),
        ("(drop (array.len (ref.null $bytes)))", Trap::NullReference),
        ("(drop (array.get_u $bytes (array.new_fixed $bytes 0) (i32.const 0)))", Trap::ArrayOutOfBounds),
        ("(drop (array.new_default $bytes (i32.const -1)))", Trap::AllocationTooLarge),
        ("(drop (ref.cast (ref $bytes) (ref.i31 (i32.const 0))))", Trap::CastFailure),
        ("(call $endless)", Trap::StackOverflow),
    ];
    in_each_mode_with(
        |config| config.max_wasm_stack(256 << 10),
        |engine| {
            for (fault, trap) in cases {
                let text = format!(
                    r#"(module (type $bytes (array i8)) (memory 1) (table 2 funcref) (elem (i32.const 0) $endless)
                         (global $calls (mut i32) (i32.const 0))
                         (func $endless (call $endless))
                         (func (export "run") (param i32) (result i32)
                           (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
                           (if (local.get 0) (then {fault}))
                           (global.get $calls)))"#
                );
                let (mut store, instance) = start(engine, &text)?;
                for round in 1..=ROUNDS {
                    assert_traps(call::<_, i32>(&mut store, instance, "run", 1), trap);
                    assert_eq!(call::<_, u32>(&mut store, instance, "run", 0)?, 2 * round as u32);
                }
            }
            Ok(())
        },
    )
}

/// Counts down by turns with the host, and returns how many turns there were.
const PING: &str = r#"
(module (import "" "" (func $pong (param i32) (result i32)))
  (func $inner (param i32) (result i32) (i32.add (call $pong (local.get 0)) (i32.const 1)))
  (func (export "ping") (param i32) (result i32)
    (block (try_table (catch_all 0) (return (call $inner (local.get 0))))) (i32.const -1)))"#;

fn ping_pong(engine: &Engine, at_zero: fn() -> Result<i32>) -> Result<(Store<()>, TypedFunc<i32, i32>)> {
    let mut store = Store::new(engine, ());
    let pong = Func::wrap(&mut store, move |mut caller: Caller<'_, ()>, n: i32| match n {
        0 => at_zero(),
        -1 => Ok(0),
        _ => exported_func(&mut caller, "ping").typed(&caller)?.call(&mut caller, n - 1),
    });
    let ping = instantiate(&mut store, PING, &[pong.into()])?.get_typed_func(&mut store, "ping")?;
    Ok((store, ping))
}

#[test]
fn a_host_panic_passes_through_wasm_frames_to_the_caller() -> Result<()> {
    in_each_mode(|engine| {
        let (mut store, ping) = ping_pong(engine, || panic!("the host failed"))?;
        for depth in 0..ROUNDS as i32 {
            assert_panics(|| ping.call(&mut store, depth), "the host failed");
            assert_eq!(ping.call(&mut store, -1)?, 1);
        }
        Ok(())
    })
}

#[test]
fn host_and_guest_recurse_on_a_small_thread_until_it_traps() -> Result<()> {
    let test = || {
        in_each_mode(|engine| {
            let (mut store, ping) = ping_pong(engine, || Ok(0))?;
            for _ in 0..3 {
                assert_eq!(ping.call(&mut store, 100)?, 101);
                assert_traps(ping.call(&mut store, i32::MAX), Trap::StackOverflow);
            }
            Ok(())
        })
    };
    thread::Builder::new().stack_size(128 << 10).spawn(test)?.join().unwrap()
}

#[test]
fn a_host_function_can_handle_a_trap_and_carry_on() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, ());
        let attempt = Func::wrap(&mut store, |mut caller: Caller<'_, ()>, address: i32| {
            exported_func(&mut caller, "load").typed(&caller).unwrap().call(&mut caller, address).unwrap_or(-1)
        });
        let text = r#"(module (import "" "" (func $attempt (param i32) (result i32))) (memory 1) (data (i32.const 0) "\07")
                        (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
                        (func (export "run") (result i32) (i32.mul (call $attempt (i32.const -8)) (call $attempt (i32.const 0)))))"#;
        let instance = instantiate(&mut store, text, &[attempt.into()])?;
        for _ in 0..ROUNDS {
            assert_eq!(call::<_, i32>(&mut store, instance, "run", ())?, -7);
        }
        Ok(())
    })
}

#[test]
fn a_host_function_can_run_another_store() -> Result<()> {
    let text = r#"(module (import "" "" (func $host (result i32))) (type $box (struct (field i32)))
                    (func (export "run") (result i32) (local $box (ref $box))
                      (local.set $box (struct.new $box (i32.const 20)))
                      (i32.add (call $host) (struct.get $box 0 (local.get $box)))))"#;
    in_each_gc_mode(|engine| {
        let module = Module::new(engine, text)?;
        let mut outer = Store::new(engine, module.clone());
        let nest = Func::wrap(&mut outer, |caller: Caller<'_, Module>| -> Result<i32> {
            let mut inner = Store::new(caller.engine(), ());
            let collect = Func::wrap(&mut inner, |mut caller: Caller<'_, ()>| {
                caller.gc(None).map(|()| WasmBacktrace::capture(&caller).frames().len() as i32)
            });
            let instance = Instance::new(&mut inner, caller.data(), &[collect.into()])?;
            call(&mut inner, instance, "run", ())
        });
        let instance = Instance::new(&mut outer, &module, &[nest.into()])?;
        for _ in 0..ROUNDS {
            assert_eq!(call::<_, i32>(&mut outer, instance, "run", ())?, 41);
        }
        Ok(())
    })
}
