//! The limit on all of a store's memories, tables and GC heap together.

use crate::support::*;
use wager::*;

const PAGE: usize = 1 << 16;
const MIB: usize = 1 << 20;

const GUEST: &str = r#"
(module (type $bytes (array i8)) (type $box (struct (field i32)))
  (memory 1) (memory $second i64 1) (memory $shared 1 1000 shared) (table 0 anyref)
  (global $kept (mut anyref) (ref.null any))
  (func (export "first") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "second") (param i32) (result i32) (i32.wrap_i64 (memory.grow $second (i64.extend_i32_u (local.get 0)))))
  (func (export "shared") (param i32) (result i32) (memory.grow $shared (local.get 0)))
  (func (export "table") (param i32) (result i32) (table.grow (ref.null any) (local.get 0)))
  (func (export "keep") (param i32) (global.set $kept (array.new_default $bytes (local.get 0))))
  (func (export "grow-with-objects") (param i32) (result i32) (local $box (ref $box))
    (local.set $box (struct.new $box (i32.const 40)))
    (i32.add
      (struct.get $box 0 (ref.cast (ref $box) (table.get (table.grow (struct.new $box (i32.const 2)) (local.get 0)))))
      (struct.get $box 0 (local.get $box)))))"#;

fn total(bytes: usize) -> StoreLimitsBuilder {
    StoreLimitsBuilder::new().total_size(bytes)
}

#[test]
fn memories_and_tables_share_the_total() -> Result<()> {
    in_each_tier(|engine| {
        let mut store = limited(engine, total(10 * PAGE));
        let instance = instantiate(&mut store, GUEST, &[])?;
        let mut grow = |name, delta: i32| call::<_, i32>(&mut store, instance, name, delta);
        for _ in 0..ROUNDS {
            assert_eq!([grow("first", 8)?, grow("second", 8)?, grow("shared", 8)?, grow("table", 57345)?], [-1; 4]);
        }
        assert_eq!([grow("first", 2)?, grow("second", 2)?, grow("shared", 2)?, grow("table", 8192)?], [1, 1, 1, 0]);
        assert_eq!([grow("first", 1)?, grow("second", 1)?, grow("shared", 1)?, grow("table", 1)?], [-1; 4]);
        for fields in ["(memory 1)", "(memory 1 1 shared)", "(table 1 funcref)"] {
            assert_fails(instantiate(&mut store, fields, &[]), "`StoreLimitsBuilder::total_size` allows 655360 bytes");
        }
        Ok(())
    })
}

#[test]
fn a_failed_instantiation_gives_its_share_back() -> Result<()> {
    let mut store = limited(&Engine::default(), total(10 * PAGE).memories(3).instances(1));
    for _ in 0..ROUNDS {
        assert_fails(instantiate(&mut store, "(memory 4) (memory 4 4 shared) (memory 4)", &[]), "total_size");
        assert_fails(
            instantiate(&mut store, "(memory 4) (table 9000 funcref) (table 90000 funcref)", &[]),
            "total_size",
        );
    }
    instantiate(&mut store, "(memory 10)", &[]).map(drop)
}

#[test]
fn an_imported_shared_memory_counts_once_and_at_its_current_size() -> Result<()> {
    let engine = Engine::default();
    let shared = SharedMemory::new(&engine, MemoryType::shared(6, 100))?;
    let importer = r#"(import "" "" (memory 1 100 shared))"#;
    let mut store = limited(&engine, total(10 * PAGE));
    instantiate(&mut store, importer, &[shared.clone().into()])?;
    instantiate(&mut store, importer, &[shared.clone().into()])?;
    shared.grow(2)?;
    assert_fails(instantiate(&mut store, "(memory 3)", &[]), "total_size");
    instantiate(&mut store, "(memory 2)", &[])?;
    assert_fails(instantiate(&mut limited(&engine, total(PAGE)), importer, &[shared.into()]), "total_size");
    Ok(())
}

#[test]
fn the_gc_heap_counts_unless_it_has_its_own_limit() -> Result<()> {
    in_each_tier(|engine| {
        for (limits, is_apart) in [(total(16 * MIB), false), (total(16 * MIB).gc_heap_size(16 * MIB), true)] {
            let mut store = limited(engine, limits);
            let instance = instantiate(&mut store, GUEST, &[])?;
            assert_traps(call::<_, ()>(&mut store, instance, "keep", 8 << 20), Trap::AllocationTooLarge);
            call::<_, ()>(&mut store, instance, "keep", 5 << 20)?;
            assert_eq!(call::<_, i32>(&mut store, instance, "first", 128)? == 1, is_apart);
            call::<_, ()>(&mut store, instance, "keep", 0)?;
            assert_eq!(call::<_, i32>(&mut store, instance, "second", 112)?, 1);
            assert_eq!(call::<_, ()>(&mut store, instance, "keep", 5 << 20).is_ok(), is_apart);
        }
        Ok(())
    })
}

#[test]
fn the_gc_heap_gives_back_what_it_does_not_need() -> Result<()> {
    in_each_tier(|engine| {
        let module = Module::new(engine, GUEST)?;
        for _ in 0..ROUNDS {
            let mut store = limited(engine, total(16 * MIB));
            let instance = Instance::new(&mut store, &module, &[])?;
            call::<_, ()>(&mut store, instance, "keep", 900_000)?;
            store.gc(None)?;
            assert!(store.gc_heap_capacity() > 12 * MIB);
            assert_eq!(call::<_, i32>(&mut store, instance, "grow-with-objects", 1 << 20)?, 42);
            assert!(store.gc_heap_capacity() < 8 * MIB);
        }
        Ok(())
    })
}

#[test]
fn a_memory_can_grow_to_its_stores_limit_whatever_the_last_store_had() -> Result<()> {
    let engine = Engine::default();
    let module = Module::new(&engine, r#"(module (memory (export "memory") i64 1))"#)?;
    for limit in [16 * MIB, 100 << 30, 16 * MIB] {
        let mut store = limited(&engine, total(limit));
        let memory = Instance::new(&mut store, &module, &[])?.get_memory(&mut store, "memory").unwrap();
        memory.grow(&mut store, (limit / PAGE - 1) as u64)?;
        memory.write(&mut store, limit - 1, &[1])?;
        assert_fails(memory.grow(&mut store, 1), "cannot grow");
    }
    instantiate(&mut limited(&engine, total(usize::MAX)), &"(memory i64 1)".repeat(100), &[]).map(drop)
}
