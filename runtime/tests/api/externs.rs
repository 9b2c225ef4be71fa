//! Memories, tables and globals, which the host and the guest must see alike.

use crate::support::*;
use wager::*;

#[test]
fn a_memory_is_read_written_and_grown_from_both_sides() -> Result<()> {
    let text = |ty: &str| {
        format!(
            r#"(module (import "" "" (memory {ty} 1 3))
                 (func (export "bump") (param {ty}) (result i32)
                   (i32.store (local.get 0) (i32.add (i32.load (local.get 0)) (i32.const 1)))
                   (i32.load (local.get 0))))"#
        )
    };
    let test = |engine: &Engine| {
        for (name, ty) in [("i32", MemoryType::new(1, Some(3))), ("i64", MemoryType::new64(1, Some(3)))] {
            let mut store = Store::new(engine, 0u8);
            let memory = Memory::new(&mut store, ty.clone())?;
            let func = instantiate(&mut store, &text(name), &[memory.into()])?.get_func(&mut store, "bump").unwrap();
            let bump = |store: &mut Store<u8>, address: u32| match ty.is_64() {
                false => func.typed::<u32, u32>(&store)?.call(store, address),
                true => func.typed::<u64, u32>(&store)?.call(store, address.into()),
            };
            memory.write(&mut store, 65532, &[10])?;
            for expected in 11..11 + ROUNDS as u32 {
                assert_eq!(bump(&mut store, 65532)?, expected);
                assert_traps(bump(&mut store, 65533), Trap::MemoryOutOfBounds);
            }
            let base = memory.data_ptr(&store);
            assert_eq!(memory.grow(&mut store, 2)?, 1);
            assert_eq!(bump(&mut store, 100_000)?, 1);
            let (bytes, data) = memory.data_and_store_mut(&mut store);
            *data = bytes[100_000];
            assert_eq!((*store.data(), memory.size(&store), memory.data_ptr(&store)), (1, 3, base));
            assert_eq!(memory.ty(&store), ty);

            assert_fails(memory.grow(&mut store, 1), "cannot grow");
            assert_fails(memory.grow(&mut store, u64::MAX), "cannot grow");
            for offset in [memory.data_size(&store) - 1, usize::MAX] {
                assert!(memory.read(&store, offset, &mut [0; 2]).is_err());
                assert!(memory.write(&mut store, offset, &[1; 2]).is_err());
            }
            assert_eq!(memory.data(&store).last(), Some(&0));
        }
        Ok(())
    };
    in_each_mode(test)?;
    in_each_mode_with(|config| config.guard_pages(false), test)
}

#[test]
fn impossible_memories_and_tables_are_errors() {
    let mut store = Store::<()>::default();
    for ty in [
        MemoryType::new(2, Some(1)),
        MemoryType::new(65537, None),
        MemoryType::new64(1 << 48, None),
        MemoryType::new64(u64::MAX, None),
        MemoryType::shared(1, 1),
    ] {
        assert!(Memory::new(&mut store, ty).is_err());
    }
    assert_fails(SharedMemory::new(store.engine(), MemoryType::new(1, None)), "not shared");
    assert_fails(MemoryType::builder().shared(true).build(), "needs a maximum");
    for ty in [TableType::new(RefType::FUNCREF, 2, Some(1)), TableType::new64(RefType::FUNCREF, u64::MAX, None)] {
        assert_fails(Table::new(&mut store, ty, Ref::Func(None)), "exceeds the maximum");
    }
    assert_fails(instantiate(&mut store, "(memory i64 0x1_0000_0000_0000)", &[]), "address space");
    assert_fails(instantiate(&mut store, "(table 0xffff_ffff funcref)", &[]), "exceeds the maximum");
}

#[test]
fn a_memory_grows_no_further_than_its_reservation() -> Result<()> {
    in_each_mode_with(
        |config| config.guard_pages(false).memory_reservation(4 << 16),
        |engine| {
            let text =
                r#"(module (memory 1) (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0))))"#;
            let (mut store, instance) = start(engine, text)?;
            for (delta, expected) in [(4, -1), (3, 1), (1, -1), (0, 4)] {
                assert_eq!(call::<_, i32>(&mut store, instance, "grow", delta)?, expected);
            }
            Ok(())
        },
    )
}

#[test]
fn a_large_memory_is_zero_wherever_it_grows_and_for_the_next_instance() -> Result<()> {
    let engine = Engine::default();
    for pages in [0, 128, 200] {
        let module = Module::new(&engine, format!(r#"(memory (export "memory") {pages})"#))?;
        for _ in 0..2 {
            let mut store = Store::new(&engine, ());
            let memory = Instance::new(&mut store, &module, &[])?.get_memory(&mut store, "memory").unwrap();
            let mut checked = 0;
            for delta in [1, 150, 2] {
                memory.grow(&mut store, delta)?;
                let fresh = &mut memory.data_mut(&mut store)[checked..];
                assert!(fresh.chunks(1 << 16).all(|page| page == [0; 1 << 16]));
                fresh.fill(1);
                checked += fresh.len();
            }
        }
    }
    Ok(())
}

#[test]
fn the_guest_calls_what_the_host_put_in_a_table() -> Result<()> {
    in_each_mode(|engine| {
        let text = r#"(module (table (export "table") 1 100 funcref)
                        (func (export "call") (param i32) (result i32) (call_indirect (result i32) (local.get 0))))"#;
        let (mut store, instance) = start(engine, text)?;
        let table = instance.get_table(&mut store, "table").unwrap();
        assert_traps(call::<_, i32>(&mut store, instance, "call", 0), Trap::IndirectCallToNull);
        for n in 1..=ROUNDS as u32 {
            let func = Func::wrap(&mut store, move || n);
            assert_eq!(table.grow(&mut store, 1, func.into())?, u64::from(n));
            Table::copy(&mut store, &table, 0, &table, n.into(), 1)?;
            for index in [0, n] {
                assert_eq!(call::<_, u32>(&mut store, instance, "call", index)?, n);
            }
        }
        let size = table.size(&store);
        assert!(table.get(&mut store, size).is_none());
        assert_traps(table.set(&mut store, size, Ref::Func(None)), Trap::TableOutOfBounds);
        assert_traps(table.fill(&mut store, 1, Ref::Func(None), u64::MAX), Trap::TableOutOfBounds);
        assert_fails(table.set(&mut store, 0, Ref::Extern(None)), "type mismatch");
        assert_fails(table.grow(&mut store, 100, Ref::Func(None)), "cannot grow");
        let externs = Table::new(&mut store, TableType::new(RefType::EXTERNREF, 1, None), Ref::Extern(None))?;
        assert_fails(Table::copy(&mut store, &table, 0, &externs, 0, 1), "type mismatch");
        Ok(())
    })
}

#[test]
fn the_guest_sees_each_value_that_the_host_gives_a_global() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, ());
        let imported = Global::new(&mut store, GlobalType::new(ValType::I64, Mutability::Var), Val::I64(0))?;
        let text = r#"(module (import "" "" (global $a (mut i64)))
                        (global $b (export "b") (mut i32) (i32.const 0)) (global (export "c") f32 (f32.const 1.5))
                        (func (export "add") (global.set $a (i64.add (global.get $a) (i64.extend_i32_s (global.get $b))))))"#;
        let instance = instantiate(&mut store, text, &[imported.into()])?;
        let [own, constant] = ["b", "c"].map(|name| instance.get_global(&mut store, name).unwrap());
        for step in [-1, 5] {
            own.set(&mut store, Val::I32(step))?;
            (0..ROUNDS).try_for_each(|_| call(&mut store, instance, "add", ()))?;
        }
        assert_eq!(imported.get(&mut store).unwrap_i64(), 4 * ROUNDS as i64);
        assert_eq!(constant.get(&mut store).unwrap_f32(), 1.5);
        assert_fails(constant.set(&mut store, 2f32.into()), "immutable");
        assert_fails(own.set(&mut store, Val::I64(0)), "expected i32, found i64");
        Ok(())
    })
}
