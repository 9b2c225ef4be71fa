//! The limits of a pool.

use crate::support::{assert_fails, assert_traps, call, in_each_mode_with, instantiate, start};
use wager::{
    Config, Engine, ExternRef, Instance, Memory, MemoryType, Module, PoolConcurrencyLimitError,
    PoolingAllocationConfig, Result, Store, Trap,
};

type Adjust = fn(&mut PoolingAllocationConfig) -> &mut PoolingAllocationConfig;

fn pooled(adjust: Adjust) -> Result<Engine> {
    Engine::new(Config::new().allocation_strategy(adjust(&mut PoolingAllocationConfig::new()).clone()))
}

#[track_caller]
fn assert_full<T>(result: Result<T>, expected: &str) {
    let Err(error) = result else { panic!("the pool has room") };
    assert!(
        error.downcast_ref::<PoolConcurrencyLimitError>().is_some_and(|it| it.to_string().contains(expected)),
        "{error:?}"
    );
}

#[test]
fn a_total_holds_across_stores_until_one_is_dropped() -> Result<()> {
    let cases: [(Adjust, &str); 4] = [
        (|pool| pool.total_core_instances(2), "2 for core instances"),
        (|pool| pool.total_memories(2), "2 for memories"),
        (|pool| pool.total_tables(2), "2 for tables"),
        (|pool| pool.total_gc_heaps(2), "2 for GC heaps"),
    ];
    for (adjust, expected) in cases {
        let engine = pooled(adjust)?;
        let metrics = engine.pooling_allocator_metrics().unwrap();
        let held = || [metrics.core_instances() as usize, metrics.memories(), metrics.tables(), metrics.gc_heaps()];
        let text = "(type $s (struct)) (memory 1) (table 1 funcref) (global anyref (struct.new $s))";
        let mut stores = vec![start(&engine, text)?, start(&engine, text)?];
        assert_full(start(&engine, text), expected);
        assert_eq!(held(), [2; 4]);
        stores.pop();
        stores.push(start(&engine, text)?);
        stores.clear();
        assert_eq!(held(), [0; 4]);
    }
    assert!(Engine::default().pooling_allocator_metrics().is_none());
    Ok(())
}

#[test]
fn threads_never_hold_more_than_the_total() -> Result<()> {
    let engine = pooled(|pool| pool.total_core_instances(50))?;
    let module = Module::new(&engine, "(module)")?;
    let take = || {
        let mut store = Store::new(&engine, ());
        ((0..40).filter(|_| Instance::new(&mut store, &module, &[]).is_ok()).count(), store)
    };
    let taken = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(take)).map(|thread| thread.join().unwrap()));
    assert_eq!(taken.iter().map(|(count, _)| count).sum::<usize>(), 50);
    Ok(())
}

#[test]
fn an_instantiation_that_leaves_nothing_holds_nothing() -> Result<()> {
    let engine = pooled(|pool| pool.total_core_instances(1).max_memory_size(1 << 20))?;
    let mut store = Store::new(&engine, ());
    let text = "(type $a (array i8)) (memory 1) (global anyref (array.new_default $a (i32.const 2000000)))";
    assert_traps(instantiate(&mut store, text, &[]), Trap::AllocationTooLarge);
    instantiate(&mut store, "(memory 1)", &[]).map(drop)
}

#[test]
fn of_what_the_host_makes_only_the_heap_counts() -> Result<()> {
    let engine = pooled(|pool| pool.total_memories(0).max_memory_size(0).total_gc_heaps(0))?;
    let mut store = Store::new(&engine, ());
    let memory = Memory::new(&mut store, MemoryType::new(1, None))?;
    instantiate(&mut store, r#"(import "" "" (memory 1))"#, &[memory.into()])?;
    assert_eq!(memory.grow(&mut store, 1)?, 1);
    assert_full(ExternRef::new(&mut store, ()), "GC heaps");
    Ok(())
}

#[test]
fn a_module_beyond_a_limit_is_refused() -> Result<()> {
    let engine = pooled(|pool| pool.max_memory_size(2 << 16).table_elements(5).max_core_instance_size(4096))?;
    Module::new(&engine, r#"(import "" "" (memory 9)) (import "" "" (table 9 funcref)) (memory 2) (table 5 funcref)"#)?;
    for (text, expected) in [
        ("(memory 1) (memory 1)", "`max_memories_per_module` is 1"),
        ("(table 1 funcref) (table 1 funcref)", "`max_tables_per_module` is 1"),
        ("(memory 3)", "`max_memory_size` is 131072"),
        ("(memory 131073 (pagesize 1))", "`max_memory_size` is 131072"),
        ("(memory 1 1 shared)", "shared"),
        ("(table 6 funcref)", "`table_elements` is 5"),
        (&"(global i32 (i32.const 0))".repeat(300), "`max_core_instance_size` is 4096"),
    ] {
        assert_fails(Module::new(&engine, text), expected);
    }
    Ok(())
}

#[test]
fn memories_and_tables_grow_no_further_than_the_pool_allows() -> Result<()> {
    let mut pool = PoolingAllocationConfig::new();
    pool.max_memory_size((3 << 16) + 100).table_elements(3).max_memories_per_module(2);
    let text = r#"(memory $a 1) (memory $b i64 1) (table 1 funcref)
      (func (export "first") (result i32) (memory.grow $a (i32.const 1)))
      (func (export "second") (result i32) (i32.wrap_i64 (memory.grow $b (i64.const 1))))
      (func (export "table") (result i32) (table.grow (ref.null func) (i32.const 1)))"#;
    in_each_mode_with(
        |config| config.allocation_strategy(pool.clone()),
        |engine| {
            let module = Module::new(engine, text)?;
            // The second instance gets the memory of the first.
            for _ in 0..2 {
                let mut store = Store::new(engine, ());
                let instance = Instance::new(&mut store, &module, &[])?;
                for name in ["first", "second", "table"] {
                    for expected in [1, 2, -1, -1] {
                        assert_eq!(call::<_, i32>(&mut store, instance, name, ())?, expected, "{name}");
                    }
                }
            }
            Ok(())
        },
    )
}

#[test]
fn only_so_many_unused_memories_are_kept() -> Result<()> {
    let engine = pooled(|pool| pool.max_unused_warm_slots(2))?;
    let metrics = engine.pooling_allocator_metrics().unwrap();
    let module = Module::new(&engine, "(memory 1)")?;
    let mut store = Store::new(&engine, ());
    for _ in 0..5 {
        Instance::new(&mut store, &module, &[])?;
    }
    drop(store);
    assert_eq!(metrics.unused_warm_memories(), 2);
    drop(module);
    assert_eq!(metrics.unused_warm_memories(), 0);
    Ok(())
}

#[test]
#[cfg(feature = "async")]
fn an_async_call_holds_a_stack_until_it_ends_or_is_dropped() -> Result<()> {
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll, Waker};

    fn poll<T>(future: Pin<&mut impl Future<Output = Result<T>>>) -> Result<Option<T>> {
        match future.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => outcome.map(Some),
            Poll::Pending => Ok(None),
        }
    }

    let engine = pooled(|pool| pool.total_stacks(1))?;
    let mut linker = wager::Linker::new(&engine);
    linker.func_wrap_async("", "wait", |_, ()| Box::new(std::future::pending::<()>()))?;
    let text =
        r#"(import "" "wait" (func $wait)) (func (export "wait") (call $wait)) (func $return (export "return"))"#;
    let plain = Module::new(&engine, text)?;
    let starting = Module::new(&engine, format!("{text} (start $return)"))?;
    let func = |store: &mut Store<()>, name| {
        let instance = poll(pin!(linker.instantiate_async(&mut *store, &plain)))?.unwrap();
        instance.get_typed_func::<(), ()>(store, name)
    };
    let [mut first, mut second] = [(); 2].map(|()| Store::new(&engine, ()));
    let waits = func(&mut first, "wait")?;
    let mut waiting = Box::pin(waits.call_async(&mut first, ()));
    assert!(poll(waiting.as_mut())?.is_none());

    let returns = func(&mut second, "return")?;
    assert_full(poll(pin!(returns.call_async(&mut second, ()))), "1 for fibers");
    assert_full(poll(pin!(returns.func().call_async(&mut second, &[], &mut []))), "1 for fibers");
    assert_full(poll(pin!(linker.instantiate_async(&mut second, &starting))), "1 for fibers");
    drop(waiting);
    for _ in 0..2 {
        assert!(poll(pin!(returns.call_async(&mut second, ())))?.is_some());
    }
    Ok(())
}
