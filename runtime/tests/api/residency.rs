//! What a guest takes of the process's memory and address space. Each test runs in a process of its own.
#![cfg(target_os = "linux")]

use crate::process::{alone, set_limit, status};
use crate::support::*;
use rustix::process::Resource;
use std::time::{Duration, Instant};
use std::{fs, thread};
use wager::*;

const MIB: u64 = 1 << 20;

/// Runs a module's `run`, and asserts that it leaves less than `most` more bytes resident.
fn assert_resident_below(most: u64, engine: &Engine, text: &str) -> Result<()> {
    let before = status("RssAnon")?;
    let (mut store, instance) = start(engine, text)?;
    call::<_, ()>(&mut store, instance, "run", ())?;
    // Time for huge pages to be given, if they wrongly were.
    thread::sleep(Duration::from_millis(50));
    let taken = status("RssAnon")?.saturating_sub(before);
    assert!(taken < most, "{} MiB for {text:.400}", taken / MIB);
    Ok(())
}

/// Repeats `body` with `$i` from `count` down to 1.
fn repeat(count: u32, body: &str) -> String {
    format!(
        "(local.set $i (i32.const {count}))
         (loop {body} (br_if 0 (local.tee $i (i32.sub (local.get $i) (i32.const 1)))))"
    )
}

fn guest(fields: &str, body: &str) -> String {
    format!(r#"(module {fields} (func $run (export "run") (local $i i32) {body}))"#)
}

/// Somewhere in 256 MiB.
const SCATTERED: &str = "(i32.shr_u (i32.mul (local.get $i) (i32.const 2654435761)) (i32.const 4))";

#[test]
#[cfg_attr(emulated, ignore = "the process's memory is also QEMU's")]
fn a_memory_that_is_used_sparsely_takes_little() -> Result<()> {
    let scatter = repeat(500, &format!("(i32.store8 {SCATTERED} (i32.const 1))"));
    let grow = |pages: u32| repeat(4096 / pages, &format!("(drop (memory.grow (i32.const {pages})))"));
    let touch_steps = repeat(1024, "(i32.store (i32.shl (memory.grow (i32.const 4)) (i32.const 16)) (i32.const 1))");
    let read_all = repeat(65535, "(drop (i32.load (i32.shl (local.get $i) (i32.const 12))))");
    alone(|| {
        let engine = Engine::default();
        for (pages, body) in
            [(4096, ""), (0, &grow(4096)), (0, &grow(64)), (0, &grow(1)), (0, &touch_steps), (4096, &read_all)]
        {
            let text = guest(&format!("(memory {pages})"), &format!("{body} {scatter}"));
            assert_resident_below(12 * MIB, &engine, &text)?;
        }
        Ok(())
    })
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end asks for no huge pages")]
#[cfg_attr(all(native, emulated), ignore = "the process's memory is also QEMU's")]
fn huge_pages_go_where_use_is_dense_and_not_to_the_next_store() -> Result<()> {
    let huge_bytes = || -> Result<u64> {
        let rollup = fs::read_to_string("/proc/self/smaps_rollup")?;
        let line = rollup.lines().find_map(|line| line.strip_prefix("AnonHugePages:")).unwrap_or("0");
        Ok(line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>()? << 10)
    };
    alone(|| {
        let mode = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        let has_huge_pages = mode.is_ok_and(|mode| !mode.contains("[never]"));
        let module = Module::new(&Engine::default(), r#"(module (memory (export "memory") 4096))"#)?;
        for dense_bytes in [64 << 20, 0] {
            let before = status("RssAnon")?;
            let mut store = Store::new(module.engine(), ());
            let memory = Instance::new(&mut store, &module, &[])?.get_memory(&mut store, "memory").unwrap();
            memory.data_mut(&mut store)[..dense_bytes].fill(1);
            let wanted = if has_huge_pages { dense_bytes as u64 / 2 } else { 0 };
            let began = Instant::now();
            while huge_bytes()? < wanted {
                assert!(began.elapsed() < Duration::from_secs(300), "no huge pages came");
                thread::sleep(Duration::from_millis(10));
            }
            memory.data_mut(&mut store).iter_mut().step_by(1 << 19).for_each(|byte| *byte = 1);
            let taken = status("RssAnon")?.saturating_sub(before);
            assert!(taken < dense_bytes as u64 * 5 / 4 + 8 * MIB, "{} MiB", taken / MIB);
        }
        Ok(())
    })
}

#[test]
#[cfg_attr(emulated, ignore = "the process's memory is also QEMU's")]
fn null_elements_take_nothing() -> Result<()> {
    let garbage = repeat(20_000, "(drop (array.new_default $bytes (i32.const 10000)))");
    let grow = |step: u32| repeat(9_000_000 / step, &format!("(drop (table.grow (ref.null func) (i32.const {step})))"));
    alone(|| {
        let engine = Engine::default();
        for (fields, body) in [
            ("(table 10000000 funcref)".repeat(4), "(table.set (i32.const 9999999) (ref.func $run))"),
            ("(table 10000000 funcref (ref.null func))".repeat(4), ""),
            ("(table 8000 funcref)".repeat(2000), ""),
            ("(table 1 funcref)".into(), &grow(9_000_000)),
            ("(table 1 funcref)".into(), &grow(1000)),
            ("(type $bytes (array i8)) (table 10000000 anyref) (table 10000000 externref)".into(), &garbage),
        ] {
            assert_resident_below(16 * MIB, &engine, &guest(&fields, body))?;
        }
        Ok(())
    })
}

#[test]
fn a_large_default_array_takes_little_and_survives_collections() -> Result<()> {
    let text = format!(
        r#"(module (type $bytes (array (mut i8))) (type $refs (array (mut anyref))) (type $box (struct (field i32)))
          (global $bytes (ref $bytes) (array.new_default $bytes (i32.const 0x10000000)))
          (global $refs (mut (ref null $refs)) (ref.null none))
          (func (export "fill") (local $i i32)
            (global.set $refs (array.new_default $refs (i32.const 0x1000000)))
            {})
          (func (export "sum") (result i32) (local $i i32) (local $sum i32) {} (local.get $sum)))"#,
        repeat(
            500,
            &format!(
                "(array.set $bytes (global.get $bytes) {SCATTERED} (i32.const 1))
                 (array.set $refs (global.get $refs) (i32.shr_u {SCATTERED} (i32.const 4)) (struct.new $box (i32.const 2)))"
            )
        ),
        repeat(
            1000,
            &format!(
                "(local.set $sum (i32.add (local.get $sum) (array.get_u $bytes (global.get $bytes) {SCATTERED})))
                 (block $null (local.set $sum (i32.add (local.get $sum) (struct.get $box 0 (ref.cast (ref $box)
                   (br_on_null $null (array.get $refs (global.get $refs) (i32.shr_u {SCATTERED} (i32.const 4)))))))))"
            )
        ),
    );
    alone(|| {
        let before = status("RssAnon")?;
        let (mut store, instance) = start(&Engine::default(), &text)?;
        call::<_, ()>(&mut store, instance, "fill", ())?;
        for _ in 0..4 {
            assert_eq!(call::<_, i32>(&mut store, instance, "sum", ())?, 1500);
            assert!(status("RssAnon")? - before < 32 * MIB, "{} MiB", (status("RssAnon")? - before) / MIB);
            store.gc(None)?;
        }
        Ok(())
    })
}

#[test]
fn a_default_array_is_zero_where_garbage_was() -> Result<()> {
    let text = r#"(module (type $bytes (array (mut i8)))
      (func (export "run") (param $n i32) (result i32) (local $array (ref $bytes)) (local $i i32) (local $seen i32)
        (local.set $array (array.new_default $bytes (local.get $n)))
        (loop
          (local.set $seen (i32.or (local.get $seen) (array.get_u $bytes (local.get $array) (local.get $i))))
          (array.set $bytes (local.get $array) (local.get $i) (i32.const 1))
          (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 30000))) (local.get $n))))
        (local.get $seen)))"#;
    let (mut store, instance) = start(&Engine::default(), text)?;
    for length in [3_000_000, 3_000_001, 2_000_000].repeat(5) {
        assert_eq!(call::<_, i32>(&mut store, instance, "run", length)?, 0);
    }
    Ok(())
}

#[test]
fn reservations_follow_the_limits() -> Result<()> {
    alone(|| {
        let mut store = limited(&Engine::default(), StoreLimitsBuilder::new().total_size(16 << 20));
        let before = status("VmSize")?;
        instantiate(&mut store, "(type (struct)) (memory i64 1) (memory i64 1)", &[])?;
        assert!(status("VmSize")? - before < 200 * MIB);
        Ok(())
    })
}

const GROWER: &str = r#"
(module (type $bytes (array i8)) (memory 1) (memory $wide i64 1) (memory 1 65536 shared) (table 100000 funcref)
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "allocate") (param i32) (result i32) (array.len (array.new_default $bytes (local.get 0)))))"#;

fn under_address_space_limit(room: u64) -> Result<()> {
    let limit = status("VmSize")? + room;
    set_limit(Resource::As, limit);
    in_each_mode(|engine| {
        let module = Module::new(engine, GROWER)?;
        let new = || {
            let mut store = Store::new(engine, ());
            Instance::new(&mut store, &module, &[]).map(|instance| (store, instance))
        };
        let mut others = (0..20).map(|_| new()).collect::<Result<Vec<_>>>()?;
        for (store, instance) in &mut others {
            assert_eq!(call::<_, i32>(&mut *store, *instance, "allocate", 100)?, 100);
            assert_traps(call::<_, i32>(store, *instance, "load", 65533), Trap::MemoryOutOfBounds);
        }
        // Whichever memory wants it gets the room, and a dropped one gives it back.
        let pages = (((limit - status("VmSize")?) / 2).min(3 << 30) >> 16) as u32;
        for _ in 0..4 {
            let (mut store, instance) = new()?;
            assert_eq!(call::<_, i32>(&mut store, instance, "grow", pages)?, 1);
            assert_eq!(call::<_, i32>(&mut store, instance, "load", pages << 16)?, 0);
        }
        // A guest that takes all it can leaves the host room to go on.
        let (mut store, instance) = new()?;
        for pages in [1024, 16] {
            while call::<_, i32>(&mut store, instance, "grow", pages)? > 0 {}
        }
        assert!(Vec::<u8>::new().try_reserve(16 << 20).is_ok());
        Ok(())
    })
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU ignores a limit on address space")]
fn guests_run_in_little_address_space() -> Result<()> {
    alone(|| under_address_space_limit(3 << 30))
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU ignores a limit on address space")]
fn guests_run_in_address_space_for_a_few_guarded_memories() -> Result<()> {
    alone(|| under_address_space_limit(30 << 30))
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end has no guard pages")]
#[cfg_attr(all(native, emulated), ignore = "QEMU ignores a limit on address space")]
fn a_limit_that_comes_after_the_engine_names_the_remedy() -> Result<()> {
    alone(|| {
        let engine = Engine::default();
        set_limit(Resource::As, status("VmSize")? + (3 << 30));
        assert_fails(start(&engine, "(memory 1)"), "`Config::guard_pages(false)`");
        start(&engine, "(type (struct)) (memory i64 1)").map(drop)
    })
}
