//! Memories whose pages have one byte. They can end anywhere, so no guard page catches an access past the end.

use crate::support::{ROUNDS, assert_fails, assert_traps, call, in_each_tier, instantiate, limited, start};
use wager::{
    Config, Engine, Extern, Instance, Memory, MemoryType, Module, Result, SharedMemory, Store, StoreLimitsBuilder,
    Trap, WasmCoreDump,
};

fn small_pages(minimum: u64) -> Result<MemoryType> {
    MemoryType::builder().page_size_log2(0).min(minimum).build()
}

#[test]
fn every_kind_of_access_stops_at_the_last_byte() -> Result<()> {
    let accesses = [
        (1, "(drop (i32.load8_u (local.get 0)))"),
        (8, "(i64.store (local.get 0) (i64.const 1))"),
        (7, "(drop (i32.load offset=3 (local.get 0)))"),
        (9, "(drop (i32.load (i32.add (local.get 0) (i32.const 5))))"),
        (16, "(drop (v128.load (local.get 0)))"),
        (8, "(drop (v128.load8x8_s (local.get 0)))"),
        (1, "(drop (i32.atomic.rmw8.add_u (local.get 0) (i32.const 1)))"),
        (11, "(memory.fill (local.get 0) (i32.const 1) (i32.const 11))"),
        (13, "(memory.copy (i32.const 0) (local.get 0) (i32.const 13))"),
        (21, "(memory.fill (local.get 0) (i32.const 1) (global.get $length))"),
        (21, "(memory.copy (local.get 0) (i32.const 0) (global.get $length))"),
        (3, "(memory.init $data (local.get 0) (i32.const 0) (i32.const 3))"),
    ];
    let funcs: String = accesses
        .iter()
        .zip(0..)
        .map(|((_, body), index)| format!(r#"(func (export "{index}") (param i32) {body})"#))
        .collect();
    let rest = r#"(global $length (mut i32) (i32.const 21)) (data $data "abc")
      (func (export "grow") (param i32) (result i32) (drop (memory.grow (local.get 0))) (memory.size))"#;
    in_each_tier(|engine| {
        for is_imported in [false, true] {
            let mut store = Store::new(engine, ());
            let imported = [Memory::new(&mut store, small_pages(30)?)?.into()];
            let import = if is_imported { r#"(import "" "")"# } else { "" };
            let text = format!("(memory {import} 30 (pagesize 1)) {rest} {funcs}");
            let instance = instantiate(&mut store, &text, &imported[..is_imported.into()])?;
            for (delta, size) in [(0, 30), (1, 31), (4066, 4097), (61_438, 65_535), (2, 65_537)] {
                assert_eq!(call::<_, i32>(&mut store, instance, "grow", delta)?, size);
                for (index, (reach, _)) in accesses.iter().enumerate() {
                    for _ in 0..ROUNDS {
                        call::<_, ()>(&mut store, instance, &index.to_string(), size - reach)?;
                    }
                    let beyond = call::<_, ()>(&mut store, instance, &index.to_string(), size - reach + 1);
                    assert_traps(beyond, Trap::MemoryOutOfBounds);
                }
            }
        }
        Ok(())
    })
}

#[test]
#[cfg(compiles)]
fn a_vectorized_loop_writes_up_to_the_last_byte_and_no_further() -> Result<()> {
    let text = r#"(memory (export "memory") 1003 (pagesize 1))
      (func (export "add") (param $end i32) (local $at i32)
        (loop (i32.store8 (local.get $at) (i32.add (i32.load8_u (local.get $at)) (i32.const 1)))
              (br_if 0 (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $end)))))"#;
    let engine = Engine::new(Config::new().blocking_compile(true))?;
    let (mut store, instance) = start(&engine, text)?;
    for _ in 0..250 {
        call::<_, ()>(&mut store, instance, "add", 1003)?;
    }
    assert!(engine.stats().vectorized_loops > 0);
    assert_traps(call::<_, ()>(&mut store, instance, "add", 1024), Trap::MemoryOutOfBounds);
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    memory.grow(&mut store, 30)?;
    assert_eq!(memory.data(&store), [&[251; 1003][..], &[0; 30]].concat());
    Ok(())
}

#[test]
fn the_next_instance_finds_its_data_and_zeros() -> Result<()> {
    // The second is large enough to be mapped, and does not end with a page of the system's.
    for size in [5, 200_001] {
        let engine = Engine::default();
        let text =
            format!(r#"(memory (export "memory") {size} (pagesize 1)) (data (i32.const 0) "{}")"#, "x".repeat(size));
        let module = Module::new(&engine, text)?;
        for _ in 0..3 {
            let mut store = Store::new(&engine, ());
            let memory = Instance::new(&mut store, &module, &[])?.get_memory(&mut store, "memory").unwrap();
            assert_eq!(memory.grow(&mut store, 100_000)?, size as u64);
            assert!(memory.data(&store) == [vec![b'x'; size], vec![0; 100_000]].concat());
            memory.data_mut(&mut store).fill(1);
        }
    }
    Ok(())
}

#[test]
fn limits_count_bytes() -> Result<()> {
    for limits in [StoreLimitsBuilder::new().memory_size(1000), StoreLimitsBuilder::new().total_size(1000)] {
        let mut store = limited(&Engine::default(), limits);
        assert!(Memory::new(&mut store, small_pages(1001)?).is_err());
        let memory = Memory::new(&mut store, small_pages(999)?)?;
        assert_eq!((memory.page_size(&store), memory.page_size_log2(&store)), (1, 0));
        assert_eq!(memory.grow(&mut store, 1)?, 999);
        assert!(memory.grow(&mut store, 1).is_err());
    }
    Ok(())
}

#[test]
fn a_size_is_never_mistaken_for_a_failure_to_grow() -> Result<()> {
    let mut store = Store::<()>::default();
    let memory = Memory::new(&mut store, small_pages(0xffff_fffd)?)?;
    memory.grow(&mut store, 1)?;
    assert!(memory.grow(&mut store, 1).is_err());
    Ok(())
}

#[test]
fn an_import_must_have_the_same_page_size() -> Result<()> {
    let mut store = Store::<()>::default();
    let small = Memory::new(&mut store, small_pages(1)?)?;
    let usual = Memory::new(&mut store, MemoryType::new(1, None))?;
    assert_fails(instantiate(&mut store, r#"(import "" "" (memory 1))"#, &[small.into()]), "(memory 1 (pagesize 1))");
    assert!(instantiate(&mut store, r#"(import "" "" (memory 1 (pagesize 1)))"#, &[usual.into()]).is_err());
    instantiate(&mut store, r#"(import "" "" (memory 1 (pagesize 65536)))"#, &[usual.into()])?;

    let ty = MemoryType::builder().page_size_log2(0).shared(true).min(6).max(Some(8)).build()?;
    let shared = SharedMemory::new(store.engine(), ty)?;
    assert_eq!((shared.page_size(), shared.atomic_notify(4, 1)), (1, Err(Trap::MemoryOutOfBounds)));
    assert_eq!((shared.grow(2)?, shared.atomic_notify(4, 1)), (6, Ok(0)));
    Ok(())
}

#[test]
fn a_core_dump_keeps_the_page_size() -> Result<()> {
    let engine = Engine::new(Config::new().coredump_on_trap(true))?;
    let text = r#"(memory 5 (pagesize 1)) (data (i32.const 2) "abc") (func (export "trap") unreachable)"#;
    let (mut store, instance) = start(&engine, text)?;
    let error = call::<_, ()>(&mut store, instance, "trap", ()).unwrap_err();
    let dump = error.downcast_ref::<WasmCoreDump>().unwrap().serialize(&mut store, "small");
    let types = wasmparser::Validator::new_with_features(engine.get_wasm_features()).validate_all(&dump)?;
    let memory = types.as_ref().memory_at(0);
    assert_eq!((memory.initial, memory.page_size_log2), (5, Some(0)));
    Ok(())
}

#[test]
fn the_builder_refuses_impossible_sizes() {
    for (is_64, log2, most) in [(false, 16, 1 << 16), (false, 0, u32::MAX.into()), (true, 16, (1 << 48) - 1)] {
        let mut builder = MemoryType::builder();
        builder.memory64(is_64).page_size_log2(log2);
        assert!(builder.min(most).build().is_ok());
        assert!(builder.min(most + 1).build().is_err());
        assert!(builder.min(0).max(Some(most + 2)).build().is_err());
    }
    for log2 in [1, 12, 17, 64, 255] {
        assert_fails(MemoryType::builder().page_size_log2(log2).build(), "page size");
    }
}

#[test]
fn default_values_satisfy_the_imports_whose_types_they_have() -> Result<()> {
    let mut store = Store::<()>::default();
    let mut defaults = |types: &[&str]| {
        let text: String = types.iter().map(|ty| format!(r#"(import "" "" ({ty}))"#)).collect();
        let module = Module::new(store.engine(), text)?;
        let items: Vec<Extern> = module.imports().map(|it| it.ty().default_value(&mut store)).collect::<Result<_>>()?;
        Instance::new(&mut store, &module, &items)
    };
    defaults(&[
        "memory 3 (pagesize 1)",
        "memory 1 1 shared",
        "table 2 anyref",
        "global (mut v128)",
        "tag (param i32)",
    ])?;
    defaults(&["func (result i64 externref)"])?;
    assert_fails(defaults(&["table 1 (ref func)"]), "no default value");
    assert_fails(defaults(&["global (ref any)"]), "no default value");
    Ok(())
}
