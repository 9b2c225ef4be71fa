//! A store sees nothing of the one that had its address space before, and nothing half made of a failed instance.

use crate::support::*;
use wager::*;

const SECRET: i64 = 0x5ec2_e75e_c2e7;

/// The imports decide where instantiation fails.
const TENANT: &str = r#"
(module (type $bytes (array (mut i8))) (type $get (func (result i64)))
  (import "" "table" (table $out 1 funcref))
  (import "" "global" (global $in-global i32)) (import "" "initializer" (global $in-table i32))
  (import "" "item" (global $in-item i32)) (import "" "elements" (global $elements-at i32))
  (import "" "data" (global $data-at i32)) (import "" "start" (global $start-traps i32))
  (memory (export "memory") 1) (memory 2)
  (table 1 (ref $bytes) (array.new_default $bytes (global.get $in-table)))
  (table 10 (ref $get) (ref.func $get))
  (global (ref $bytes) (array.new_default $bytes (global.get $in-global)))
  (global $secret (export "secret") (mut i64) (i64.const 0))
  (global (export "function") (mut funcref) (ref.null func))
  (global $own (ref $get) (ref.func $get))
  (global $object (ref $bytes) (array.new_default $bytes (i32.const 1)))
  (elem anyref (array.new_default $bytes (global.get $in-item)))
  (elem (table $out) (i32.const 0) func $check)
  (elem (table $out) (global.get $elements-at) func $check)
  (data (global.get $data-at) "data")
  (func $get (type $get) (i64.or (global.get $secret) (i64.load (i32.const 100))))
  (func $check (result i64)
    (drop (array.len (global.get $object)))
    (i64.or (call_ref $get (global.get $own)) (call_indirect 2 (type $get) (i32.const 9))))
  (func $start (if (global.get $start-traps) (then unreachable)))
  (start $start))"#;

fn instantiate_failing<T>(store: &mut Store<T>, module: &Module, table: Table, stage: &str) -> Result<Instance> {
    let mut imports = vec![table.into()];
    for import in module.imports().skip(1) {
        let value = Val::I32(if import.name() == stage { 8_000_000 } else { 0 });
        imports.push(Global::new(&mut *store, GlobalType::new(ValType::I32, Mutability::Const), value)?.into());
    }
    Instance::new(store, module, &imports)
}

fn new_table<T>(store: &mut Store<T>) -> Result<Table> {
    Table::new(store, TableType::new(RefType::FUNCREF, 1, None), Ref::Func(None))
}

fn leave_secrets(module: &Module) -> Result<()> {
    let mut store = Store::new(module.engine(), ());
    let table = new_table(&mut store)?;
    let instance = instantiate_failing(&mut store, module, table, "")?;
    let function = Func::wrap(&mut store, || SECRET);
    instance.get_global(&mut store, "secret").unwrap().set(&mut store, Val::I64(SECRET))?;
    instance.get_global(&mut store, "function").unwrap().set(&mut store, Val::FuncRef(Some(function)))?;
    Ok(instance.get_memory(&mut store, "memory").unwrap().write(&mut store, 100, &SECRET.to_le_bytes())?)
}

/// Looks at all that the store shows, and returns how many instances of the tenant it has.
fn inspect<T>(store: &mut Store<T>, table: Table) -> Result<usize> {
    store.gc(None)?;
    let error = instantiate(store, "(module (func unreachable) (start 0))", &[]).unwrap_err();
    let dump = error.downcast_ref::<WasmCoreDump>().unwrap();
    for global in dump.globals() {
        let ty = global.ty(&*store);
        let value = global.get(&mut *store);
        assert_ne!(value.i64(), Some(SECRET));
        if let (ValType::Ref(ty), Some(reference)) = (ty.content(), value.ref_()) {
            assert_eq!(reference.is_null(), ty.is_nullable(), "{ty}");
        }
    }
    assert!(dump.memories().iter().all(|memory| memory.data(&*store)[100..108] == [0; 8]));
    if let Some(Ref::Func(Some(check))) = table.get(&mut *store, 0) {
        for _ in 0..ROUNDS {
            assert_eq!(check.typed::<(), i64>(&*store)?.call(&mut *store, ())?, 0);
        }
    }
    Ok(dump.instances().len() - 1)
}

#[test]
fn a_failed_instance_is_either_gone_or_initialized() -> Result<()> {
    in_each_tier_with(
        |config| config.coredump_on_trap(true),
        |engine| {
            let module = Module::new(engine, TENANT)?;
            let small = || StoreLimitsBuilder::new().memory_size(1 << 20);
            for (limits, stage, instances) in [
                (small().memories(1), "", 0),
                (small().memory_size(1 << 16), "", 0),
                (small().table_elements(5), "", 0),
                (small(), "global", 0),
                (small(), "initializer", 0),
                (small(), "item", 0),
                (small(), "elements", 1),
                (small(), "data", 1),
                (small(), "start", 1),
            ] {
                leave_secrets(&module)?;
                let mut store = limited(engine, limits);
                let table = new_table(&mut store)?;
                assert!(instantiate_failing(&mut store, &module, table, stage).is_err());
                assert_eq!(inspect(&mut store, table)?, instances, "{stage}");
            }
            Ok(())
        },
    )
}

#[test]
fn an_instance_whose_limiter_panics_is_gone_with_its_types() -> Result<()> {
    struct Panicking;
    impl ResourceLimiter for Panicking {
        fn memory_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
            assert!(desired < 8_000_000, "the limiter failed");
            Ok(true)
        }

        fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
            Ok(true)
        }
    }
    let engine = Engine::new(Config::new().coredump_on_trap(true))?;
    for stage in ["global", "initializer", "item"] {
        let module = Module::new(&engine, TENANT)?;
        leave_secrets(&module)?;
        let mut store = Store::new(&engine, Panicking);
        store.limiter(|limiter| limiter);
        let table = new_table(&mut store)?;
        assert_panics(|| instantiate_failing(&mut store, &module, table, stage), "the limiter failed");
        drop(module);
        assert_eq!(inspect(&mut store, table)?, 0);
    }
    Ok(())
}

/// Enough rounds for each way of wiping, with few pages, many, and more than are kept.
#[test]
fn each_instance_starts_with_the_first_contents_however_many_pages_the_last_has_written() -> Result<()> {
    const PAGE: usize = 4096;
    for data in ["a".repeat(10), "ab".repeat(100_000)] {
        let text = format!(r#"(module (memory (export "memory") 80) (data (i32.const 70000) "{data}"))"#);
        let module = Module::new(&Engine::default(), text)?;
        let mut first = vec![0; 81 << 16];
        first[70_000..][..data.len()].copy_from_slice(data.as_bytes());
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..90 {
            let mut store = Store::new(module.engine(), ());
            let memory = Instance::new(&mut store, &module, &[])?.get_memory(&mut store, "memory").unwrap();
            memory.grow(&mut store, 1)?;
            let bytes = memory.data_mut(&mut store);
            assert!(*bytes == first, "round {round}");
            let pages = if round == 80 { bytes.len() / PAGE } else { 100 };
            for page in (0..pages).filter(|_| round == 80 || random.u8(..4) == 0) {
                bytes[page * PAGE + round] = 0xff;
            }
            *bytes.last_mut().unwrap() = 0xff;
        }
    }
    Ok(())
}
