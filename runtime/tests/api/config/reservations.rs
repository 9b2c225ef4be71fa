//! How far memories and GC heaps grow, under the reservations that hosts of Wasmtime and of Wager set.

use super::Adjust;
use crate::support::{call, start};
use wager::{Config, Engine, Memory, MemoryType, Result, Store};

#[test]
fn a_memory_outgrows_its_reservation_only_if_it_may_move() -> Result<()> {
    let cases: [(Adjust, bool); 5] = [
        (|config| config.memory_reservation(0).memory_reservation_for_growth(0).memory_guard_size(0), true),
        (|config| config.memory_reservation(3 << 16), true),
        (|config| config.memory_reservation(3 << 16).guard_pages(false).memory_may_move(true), true),
        (|config| config.memory_reservation(3 << 16).memory_may_move(false), false),
        (|config| config.memory_reservation(3 << 16).guard_pages(false), false),
    ];
    for (adjust, may_move) in cases {
        let engine = Engine::new(adjust(&mut Config::new()))?;
        assert_eq!(engine.get_memory_may_move(), may_move);
        let mut store = Store::new(&engine, ());
        for ty in [MemoryType::new(1, None), MemoryType::new64(1, None)] {
            let memory = Memory::new(&mut store, ty)?;
            let base = memory.data_ptr(&store);
            memory.grow(&mut store, 2)?;
            assert_eq!(memory.grow(&mut store, 1).is_ok(), may_move);
            assert_eq!(memory.grow(&mut store, 20_000).is_ok(), may_move);
            assert_eq!(memory.data_ptr(&store), base);
        }
    }
    Ok(())
}

#[test]
fn a_gc_heap_outgrows_its_reservation_only_if_it_may_move() -> Result<()> {
    let text = r#"(type $bytes (array i8))
      (func (export "new") (param i32) (result i32) (array.len (array.new_default $bytes (local.get 0))))"#;
    let cases: [(Adjust, bool); 7] = [
        (|config| config.gc_heap_reservation(0), true),
        (|config| config.gc_heap_reservation(1 << 20).gc_heap_may_move(true), true),
        (|config| config.gc_heap_reservation(1 << 20).gc_heap_reservation_for_growth(0), true),
        (|config| config.memory_reservation(1 << 20), true),
        (|config| config.gc_heap_reservation(1 << 20), false),
        (|config| config.gc_heap_reservation(1 << 20).gc_heap_reservation_for_growth(0).gc_heap_may_move(false), false),
        (|config| config.memory_reservation(1 << 20).memory_may_move(false), false),
    ];
    for (adjust, may_move) in cases {
        let (mut store, instance) = start(&Engine::new(adjust(&mut Config::new()))?, text)?;
        assert_eq!(call::<_, i32>(&mut store, instance, "new", 100_000)?, 100_000);
        assert_eq!(call::<_, i32>(&mut store, instance, "new", 4 << 20).is_ok(), may_move);
    }
    Ok(())
}
