//! The region before each memory, which keeps a stray access away from the instance's context.

use super::{alone, set_limit, status};
use crate::support::{call, start};
use rustix::process::Resource;
use std::fs;
use wager::{Config, Engine, Instance, Memory, MemoryType, Module, Result, Store};

const GUARD_BYTES: usize = 32 << 20;

const COUNTS: &str = r#"
(module (memory (export "memory") 1) (global $count (mut i32) (i32.const 0))
  (func (export "count") (result i32)
    (global.set $count (i32.add (global.get $count) (memory.grow (i32.const 1))))
    (global.get $count)))"#;

/// The number of bytes directly before the memory that can be neither read nor written.
fn inaccessible_bytes_before(store: &Store<()>, memory: Memory) -> Result<usize> {
    let base = memory.data_ptr(store).addr();
    let mut accessible_end = 0;
    for line in fs::read_to_string("/proc/self/maps")?.lines() {
        let fields: Vec<_> = line.split(['-', ' ']).take(3).collect();
        // A mapping that cannot be read has rights that start with a dash.
        if usize::from_str_radix(fields[0], 16)? < base && !fields[2].is_empty() {
            accessible_end = usize::from_str_radix(fields[1], 16)?;
        }
    }
    Ok(base.saturating_sub(accessible_end))
}

/// The second instance is given the first one's mapping, where memories are recycled.
fn assert_guarded(engine: &Engine) -> Result<()> {
    let module = Module::new(engine, COUNTS)?;
    for _ in 0..2 {
        let mut store = Store::new(engine, ());
        let instance = Instance::new(&mut store, &module, &[])?;
        assert_eq!(call::<(), i32>(&mut store, instance, "count", ())?, 1);
        let own = instance.get_memory(&mut store, "memory").unwrap();
        assert_eq!(inaccessible_bytes_before(&store, own)?, GUARD_BYTES);

        let of_host = Memory::new(&mut store, MemoryType::new(1, None))?;
        assert!(inaccessible_bytes_before(&store, of_host)? >= GUARD_BYTES);
    }
    Ok(())
}

#[test]
fn a_guard_lies_between_the_context_and_the_memory() -> Result<()> {
    alone(|| [true, false].into_iter().try_for_each(|on| assert_guarded(&Engine::new(Config::new().guard_pages(on))?)))
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU ignores a limit on address space")]
fn the_guard_takes_nothing_of_a_limited_address_space() -> Result<()> {
    alone(|| {
        set_limit(Resource::As, status("VmSize")? + (1 << 30));
        let engine = Engine::default();
        assert_guarded(&engine)?;
        let before = status("VmSize")?;
        let instances = (0..100).map(|_| start(&engine, COUNTS)).collect::<Result<Vec<_>>>()?;
        let each = status("VmSize")?.saturating_sub(before) as usize / instances.len();
        assert!(each < GUARD_BYTES / 8, "{each} bytes for each instance");
        Ok(())
    })
}
