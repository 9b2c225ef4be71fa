//! Modules, stores and shared memories on several threads.

use crate::support::*;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;
use wager::*;

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Engine, Module, Store<()>, Linker<()>, InstancePre<()>, Extern, Instance, Val, TypedFunc<(), ()>)>(
    );
    crosses_threads::<(OwnedRooted<ExternRef>, WasmBacktrace, WasmCoreDump, FuncType, Config)>();
};

/// Each thread brings its own divisor and call target, so each breaks the bets made on another.
const MIX: &str = r#"
(module
  (import "" "" (func $host (param i64) (result i64)))
  (table funcref (elem $add $xor $triple $rotate $negate $square $shift $host))
  (func $add (param i64) (result i64) (i64.add (local.get 0) (i64.const 7)))
  (func $xor (param i64) (result i64) (i64.xor (local.get 0) (i64.const 0x5555)))
  (func $triple (param i64) (result i64) (i64.mul (local.get 0) (i64.const 3)))
  (func $rotate (param i64) (result i64) (i64.rotl (local.get 0) (i64.const 9)))
  (func $negate (param i64) (result i64) (i64.sub (i64.const 0) (local.get 0)))
  (func $square (param i64) (result i64) (i64.mul (local.get 0) (local.get 0)))
  (func $shift (param i64) (result i64) (i64.shl (local.get 0) (i64.const 2)))
  (func (export "mix") (param $target i32) (param $modulus i64) (param $n i64) (result i64) (local $x i64)
    (loop $next
      (local.set $x (i64.rem_u
        (call_indirect (param i64) (result i64) (i64.add (local.get $x) (local.get $n)) (local.get $target))
        (local.get $modulus)))
      (br_if $next (i64.ne (local.tee $n (i64.sub (local.get $n) (i64.const 1))) (i64.const 0))))
    (local.get $x)))"#;

const TARGETS: [fn(u64) -> u64; 8] =
    [|x| x + 7, |x| x ^ 0x5555, |x| x * 3, |x| x.rotate_left(9), u64::wrapping_neg, |x| x * x, |x| x << 2, |x| !x];

fn mix(prepared: &InstancePre<()>, target: usize, steps: u64) -> Result<()> {
    let mut store = Store::new(prepared.module().engine(), ());
    let instance = prepared.instantiate(&mut store)?;
    let modulus = 1_000_003 + 1000 * target as u64;
    let expected = (1..=steps).rev().fold(0, |x, n| TARGETS[target](x + n) % modulus);
    assert_eq!(call::<_, u64>(&mut store, instance, "mix", (target as u32, modulus, steps))?, expected);
    Ok(())
}

fn prepare_mix(engine: &Engine) -> Result<InstancePre<()>> {
    Linker::new(engine).func_wrap("", "", TARGETS[7])?.instantiate_pre(&Module::new(engine, MIX)?)
}

fn on_threads(count: usize, work: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
    let (work, barrier) = (&work, &Barrier::new(count));
    thread::scope(|scope| {
        let spawn = |index| {
            scope.spawn(move || {
                barrier.wait();
                work(index)
            })
        };
        let workers: Vec<_> = (0..count).map(spawn).collect();
        workers.into_iter().try_for_each(|worker| worker.join().unwrap())
    })
}

#[test]
fn eight_threads_share_a_module_while_it_compiles_and_deoptimizes() -> Result<()> {
    let test = |engine: &Engine, tiers: bool| {
        let prepared = prepare_mix(engine)?;
        // One thread alone first, until there is a bet to lose. The first compile may be of a callee, which has none.
        for _ in 0..100_000 {
            mix(&prepared, 0, 2000)?;
            if !tiers || engine.stats().guards.calls > 0 {
                break;
            }
        }
        on_threads(8, |thread| (0..24).try_for_each(|round| mix(&prepared, (thread + round / 8) % 8, 2000)))?;
        let stats = engine.stats();
        assert_eq!((stats.compilations > 0, stats.deopts > 0), (tiers, tiers), "{stats:?}");
        Ok(())
    };
    let [interpreter, stressed] = modes();
    with_engine(&interpreter, |engine| test(engine, false))?;
    [stressed, Config::new()].iter().try_for_each(|config| with_engine(config, |it| test(it, cfg!(compiles))))
}

#[cfg(compiles)]
#[test]
fn short_lived_instances_make_their_module_hot_together() -> Result<()> {
    with_engine(Config::new().blocking_compile(true), |engine| {
        let prepared = prepare_mix(engine)?;
        mix(&prepared, 2, 10)?;
        assert_eq!(engine.stats().compilations, 0);
        (0..10_000).try_for_each(|_| mix(&prepared, 2, 10))?;
        assert!((1..10).contains(&engine.stats().compilations));
        Ok(())
    })
}

#[test]
fn a_store_moves_between_threads() -> Result<()> {
    in_each_gc_mode(|engine| {
        let text = r#"(module (type $box (struct (field i32))) (global $box (mut (ref $box)) (struct.new_default $box))
                        (func (export "next") (result i32)
                          (global.set $box (struct.new $box (i32.add (struct.get $box 0 (global.get $box)) (i32.const 1))))
                          (struct.get $box 0 (global.get $box))))"#;
        let (mut store, instance) = start(engine, text)?;
        for expected in 1..ROUNDS as i32 {
            let step = move || call::<_, i32>(&mut store, instance, "next", ()).map(|result| (store, result));
            let result;
            (store, result) = thread::spawn(step).join().unwrap()?;
            assert_eq!(result, expected);
        }
        Ok(())
    })
}

const SHARED: &str = r#"
(module (import "" "" (memory 1 20 shared)) (export "memory" (memory 0))
  (func (export "count") (param $n i32)
    (loop $next
      (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))
      (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (i32.store (i32.shl (memory.grow (i32.const 1)) (i32.const 16)) (i32.const 1)))
  (func (export "wait") (param i64 i64) (result i32) (memory.atomic.wait64 offset=8 (i32.const 0) (local.get 0) (local.get 1)))
  (func (export "notify") (result i32) (memory.atomic.notify (i32.const 16) (i32.const 1))))"#;

fn share(memory: &SharedMemory, module: &Module) -> Result<(Store<()>, Instance)> {
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[memory.clone().into()])?;
    Ok((store, instance))
}

#[test]
fn threads_count_and_grow_in_one_memory() -> Result<()> {
    in_each_mode(|engine| {
        let (memory, module) = (SharedMemory::new(engine, MemoryType::shared(1, 20))?, Module::new(engine, SHARED)?);
        on_threads(8, |_| {
            let (mut store, instance) = share(&memory, &module)?;
            call(&mut store, instance, "count", 5000)
        })?;
        let (mut store, instance) = share(&memory, &module)?;
        let exported = instance.get_shared_memory(&mut store, "memory").unwrap();
        drop((store, memory));
        assert_eq!((exported.size(), exported.data().len()), (9, 9 << 16));
        assert_eq!(exported.atomic_wait32(0, 40_000, Some(Duration::ZERO))?, WaitResult::TimedOut);
        Ok(())
    })
}

#[test]
fn host_and_guest_wait_for_each_other() -> Result<()> {
    in_each_mode(|engine| {
        let (memory, module) = (SharedMemory::new(engine, MemoryType::shared(1, 20))?, Module::new(engine, SHARED)?);
        on_threads(2, |thread| {
            if thread == 0 {
                while memory.atomic_notify(8, 5)? == 0 {
                    thread::yield_now();
                }
                assert_eq!(memory.atomic_wait32(16, 0, None)?, WaitResult::Ok);
                return Ok(());
            }
            let (mut store, instance) = share(&memory, &module)?;
            assert_eq!(call::<_, i32>(&mut store, instance, "wait", (0i64, -1i64))?, 0);
            assert_eq!(call::<_, i32>(&mut store, instance, "wait", (1i64, -1i64))?, 1);
            while call::<_, i32>(&mut store, instance, "notify", ())? == 0 {
                assert_eq!(call::<_, i32>(&mut store, instance, "wait", (0i64, 1000i64))?, 2);
            }
            Ok(())
        })?;
        assert_eq!(memory.atomic_wait64(4, 0, None), Err(Trap::HeapMisaligned));
        assert_eq!(memory.atomic_notify(1 << 16, 1), Err(Trap::MemoryOutOfBounds));
        Ok(())
    })
}
