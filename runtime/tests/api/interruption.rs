//! A deadline ends a guest wherever it spends its time. These tests let it pass at a known point, and so need no clock.

use crate::support::*;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::thread;
use wager::*;

fn interruptible(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    in_each_tier_with(|config| config.epoch_interruption(true), test)
}

/// Lets the deadline pass when it is asked for anything, if it is armed.
struct Tripwire {
    engine: Engine,
    is_armed: bool,
    host_calls: usize,
}

impl Tripwire {
    fn trip(&mut self) -> Result<bool> {
        if self.is_armed {
            self.engine.increment_epoch();
        }
        Ok(true)
    }
}

impl ResourceLimiter for Tripwire {
    fn memory_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
        self.trip()
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
        self.trip()
    }
}

fn store(engine: &Engine) -> Store<Tripwire> {
    let mut store = Store::new(engine, Tripwire { engine: engine.clone(), is_armed: false, host_calls: 0 });
    store.limiter(|tripwire| tripwire);
    store.set_epoch_deadline(1);
    store
}

const PRELUDE: &str = r#"
  (type $bytes (array (mut i8))) (type $funcs (array (mut funcref))) (type $refs (array anyref)) (type $unit (struct))
  (import "" "" (func $trip))
  (memory 64) (memory $wide i64 64) (table $table (export "table") 100 funcref)
  (global $bytes (ref $bytes) (array.new_default $bytes (i32.const 100)))
  (global $funcs (ref $funcs) (array.new_default $funcs (i32.const 100)))
  (global $steps (export "steps") (mut i32) (i32.const 0))
  (data $data "0123456789") (elem $elem func $step $step) (elem (table $table) (i32.const 99) func $trip) (tag $tag)
  (func $step (global.set $steps (i32.add (global.get $steps) (i32.const 1))))"#;

/// Runs `body` until it is as compiled as it gets, and then once with the tripwire armed. Returns the steps of that run.
fn trip_in(engine: &Engine, body: &str, warm_up: i32, argument: i32) -> Result<(Store<Tripwire>, Instance, i32)> {
    println!("{body:.200}");
    let mut store = store(engine);
    let trip = Func::wrap(&mut store, |mut caller: Caller<'_, Tripwire>| {
        caller.data_mut().host_calls += 1;
        caller.data_mut().trip().map(drop)
    });
    let text = format!(r#"(module {PRELUDE} (func $run (export "run") (param $n i32) {body}))"#);
    let instance = instantiate(&mut store, &text, &[trip.into()])?;
    for _ in 0..ROUNDS {
        call::<_, ()>(&mut store, instance, "run", warm_up)?;
    }
    let steps = instance.get_global(&mut store, "steps").unwrap();
    steps.set(&mut store, Val::I32(0))?;
    *store.data_mut() = Tripwire { engine: engine.clone(), is_armed: true, host_calls: 0 };
    assert_traps(call::<_, ()>(&mut store, instance, "run", argument), Trap::Interrupt);
    let steps = steps.get(&mut store).unwrap_i32();

    store.data_mut().is_armed = false;
    store.set_epoch_deadline(1);
    store.gc(None)?;
    Ok((store, instance, steps))
}

const STEP: &str = "(global.set $steps (i32.add (global.get $steps) (i32.const 1)))";

#[test]
fn no_bulk_operator_starts_after_the_deadline() -> Result<()> {
    interruptible(|engine| {
        for operator in [
            "(memory.fill (i32.const 0) (i32.const 1) (i32.const 1000))",
            "(memory.fill (i32.const 0) (i32.const 1) (i32.const 3000000))",
            "(memory.copy (i32.const 0) (i32.const 1) (i32.const 1000))",
            "(memory.copy $wide $wide (i64.const 0) (i64.const 1) (i64.const 3000000))",
            "(memory.init $data (i32.const 0) (i32.const 0) (local.get $n))",
            "(drop (memory.grow (local.get $n)))",
            "(table.fill $table (i32.const 0) (ref.null func) (local.get $n))",
            "(table.copy $table $table (i32.const 0) (i32.const 1) (local.get $n))",
            "(table.init $table $elem (i32.const 0) (i32.const 0) (local.get $n))",
            "(drop (table.grow $table (ref.null func) (local.get $n)))",
            "(drop (array.new_default $bytes (i32.const 1000)))",
            "(drop (array.new_data $bytes $data (i32.const 0) (local.get $n)))",
            "(drop (array.new_elem $funcs $elem (i32.const 0) (local.get $n)))",
            "(array.fill $bytes (global.get $bytes) (i32.const 0) (i32.const 1) (local.get $n))",
            "(array.copy $bytes $bytes (global.get $bytes) (i32.const 0) (global.get $bytes) (i32.const 1) (local.get $n))",
            "(array.init_data $bytes $data (global.get $bytes) (i32.const 0) (i32.const 0) (local.get $n))",
            "(array.init_elem $funcs $elem (global.get $funcs) (i32.const 0) (i32.const 0) (local.get $n))",
        ] {
            assert_eq!(trip_in(engine, &format!("(call $trip) {operator} {STEP}"), 2, 2)?.2, 0);
        }
        Ok(())
    })
}

#[test]
fn code_without_loops_does_little_after_the_deadline() -> Result<()> {
    let skipping = format!("(block {} (br_if 0 (local.get $n)) {})", STEP.repeat(30), STEP.repeat(70));
    let returning = format!(
        "(if (local.get $n) (then (call $run (i32.sub (local.get $n) (i32.const 1)))) (else (call $trip))) {STEP}"
    );
    interruptible(|engine| {
        assert!(trip_in(engine, &format!("(call $trip) {}", STEP.repeat(500)), 1, 1)?.2 < 100);
        assert!(trip_in(engine, &format!("(call $trip) {}", skipping.repeat(10)), 1, 1)?.2 < 100);
        assert!(trip_in(engine, &returning, 3, 5000)?.2 < 100);
        for call in ["(call $trip)", "(call_indirect $table (i32.const 99))"] {
            assert_eq!(trip_in(engine, &call.repeat(20), 1, 1)?.0.data().host_calls, 1);
        }
        Ok(())
    })
}

#[test]
fn an_interrupted_table_or_array_is_as_if_never_made() -> Result<()> {
    interruptible(|engine| {
        let grow = format!("(drop (table.grow $table (ref.func $step) (local.get $n))) {STEP}");
        let (mut store, instance, steps) = trip_in(engine, &grow, 0, 5_000_000)?;
        let table = instance.get_table(&mut store, "table").unwrap();
        assert_eq!((steps, table.grow(&mut store, 10, Ref::Func(None))?), (0, 100));
        assert!(table.get(&mut store, 100).unwrap().is_null());

        let new = format!("(drop (array.new $refs (struct.new $unit) (local.get $n))) {STEP}");
        let (mut store, instance, steps) = trip_in(engine, &new, 1, 5_000_000)?;
        assert_eq!(steps, 0);
        call(&mut store, instance, "run", 5_000_000)
    })
}

#[test]
fn instantiation_is_interrupted() -> Result<()> {
    let engine = Engine::new(Config::new().epoch_interruption(true))?;
    for fields in [
        "(type $bytes (array i8)) (global (ref $bytes) (array.new $bytes (i32.const 1) (i32.const 9000000)))",
        "(func $f) (table 5000000 funcref (ref.func $f))",
        "(func $f) (table 1 funcref) (elem (i32.const 0) func $f)",
        r#"(memory 1) (data (i32.const 0) "data")"#,
    ] {
        let mut store = store(&engine);
        store.data_mut().is_armed = true;
        assert_traps(instantiate(&mut store, fields, &[]), Trap::Interrupt);
        // Without a deadline yet, only code is stopped.
        start(&engine, fields)?;
    }
    Ok(())
}

#[test]
fn one_huge_fill_or_copy_stops_halfway() -> Result<()> {
    const BYTES: usize = 3 << 30;
    interruptible(|engine| {
        // Each writes a one at `first` early, and at `last` only in the end.
        for (ty, operator, first, last) in [
            ("i32", "memory.fill (i32.const 1) (i32.const 1)", 1, BYTES),
            ("i64", "memory.fill (i64.const 1) (i32.const 1)", 1, BYTES),
            ("i32", "memory.copy (i32.const 1) (i32.const 0)", BYTES, 1),
            ("i64", "memory.copy (i64.const 1) (i64.const 0)", BYTES, 1),
        ] {
            let length = if ty == "i32" { "(i32.wrap_i64 (local.get 0))" } else { "(local.get 0)" };
            let text = format!(
                r#"(module (memory (export "memory") {ty} 50000)
                     (func (export "run") (param i64) ({operator} {length})))"#
            );
            let (mut store, instance) = start(engine, &text)?;
            let memory = instance.get_memory(&mut store, "memory").unwrap();
            [0, BYTES - 1].into_iter().try_for_each(|address| memory.write(&mut store, address, &[1]))?;
            // SAFETY: the byte is within the memory, which outlives the thread.
            let progress = unsafe { AtomicU8::from_ptr(memory.data_ptr(&store).add(first)) };
            store.set_epoch_deadline(1);
            (0..ROUNDS).try_for_each(|_| call::<_, ()>(&mut store, instance, "run", 0u64))?;
            thread::scope(|scope| {
                scope.spawn(|| {
                    while progress.load(Relaxed) == 0 {
                        thread::yield_now();
                    }
                    engine.increment_epoch();
                });
                assert_traps(call::<_, ()>(&mut store, instance, "run", BYTES as u64), Trap::Interrupt);
            });
            assert_eq!(memory.data(&store)[last], 0);
        }
        Ok(())
    })
}

#[test]
fn a_table_copied_in_pieces_gives_the_same_result() -> Result<()> {
    const LENGTH: usize = 400_000;
    const COUNT: usize = 300_000;
    let text = format!(
        r#"(module (table $a {LENGTH} i31ref) (table $b {LENGTH} i31ref)
          (func (export "number") (local $i i32)
            (loop $next
              (table.set $a (local.get $i) (ref.i31 (local.get $i)))
              (br_if $next (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const {LENGTH})))))
          (func (export "within") (param i32 i32) (table.copy $a $a (local.get 0) (local.get 1) (i32.const {COUNT})))
          (func (export "across") (table.copy $b $a (i32.const 0) (i32.const 0) (i32.const {LENGTH})))
          (func (export "get") (param i32) (result i32) (i31.get_u (table.get $b (local.get 0)))))"#
    );
    interruptible(|engine| {
        let (mut store, instance) = start(engine, &text)?;
        store.set_epoch_deadline(1);
        for (to, from) in [(7, 100_000), (100_000, 7)] {
            call::<_, ()>(&mut store, instance, "number", ())?;
            call::<_, ()>(&mut store, instance, "within", (to as u32, from as u32))?;
            call::<_, ()>(&mut store, instance, "across", ())?;
            let mut expected: Vec<_> = (0..LENGTH as u32).collect();
            expected.copy_within(from..from + COUNT, to);
            for index in (0..LENGTH).step_by(997) {
                assert_eq!(call::<_, u32>(&mut store, instance, "get", index as u32)?, expected[index]);
            }
        }
        Ok(())
    })
}

#[test]
fn work_in_pieces_gives_the_same_result() -> Result<()> {
    let text = r#"(module (memory (export "memory") 100)
      (func (export "copy") (param i32 i32 i32) (memory.copy (local.get 0) (local.get 1) (local.get 2)))
      (func (export "fill") (param i32 i32 i32) (memory.fill (local.get 0) (local.get 1) (local.get 2))))"#;
    const COUNT: usize = 3_333_333;
    let mut random = vec![0; 100 << 16];
    fastrand::Rng::with_seed(1).fill(&mut random);
    interruptible(|engine| {
        let (mut store, instance) = start(engine, text)?;
        store.set_epoch_deadline(1);
        let memory = instance.get_memory(&mut store, "memory").unwrap();
        for (to, from) in [(0, 1), (1, 0), (7, 2_000_000), (2_000_000, 7), (5, 5)].repeat(3) {
            let mut expected = random.clone();
            memory.write(&mut store, 0, &expected)?;
            call::<_, ()>(&mut store, instance, "copy", (to as u32, from as u32, COUNT as u32))?;
            expected.copy_within(from..from + COUNT, to);
            assert!(memory.data(&store) == expected);

            // Out of bounds, not even the first piece is written.
            let outside = call::<_, ()>(&mut store, instance, "fill", (to as u32, 9, 1 << 30));
            assert_traps(outside, Trap::MemoryOutOfBounds);
            call::<_, ()>(&mut store, instance, "fill", (from as u32, 8, COUNT as u32))?;
            expected[from..from + COUNT].fill(8);
            assert!(memory.data(&store) == expected);
        }
        Ok(())
    })
}
