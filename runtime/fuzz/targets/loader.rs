//! Any bytes are refused or run, and every way to load them agrees on which.

use std::sync::LazyLock;
use wager::*;

/// Makes a file large enough to be read in parts.
const PADDING: usize = 1 << 18;

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut config = Config::new();
    config.consume_fuel(true).epoch_interruption(true).gc_heap_reservation(1 << 20).max_wasm_stack(1 << 16);
    Engine::new(config.stress([Stress::TierUp])).unwrap()
});

pub fn run(input: &[u8]) {
    let Some((&choice, sections)) = input.split_first() else { return };
    let binary = [b"\0asm\x01\0\0\0", sections].concat();
    let is_valid = Module::validate(&ENGINE, &binary).is_ok();
    let mut loaded = Module::from_binary(&ENGINE, &binary);
    assert_eq!(loaded.is_ok(), is_valid);
    if choice % 8 == 0 {
        // A custom section with an empty name, before all others.
        let padded = [&binary[..8], &[0, 0x80, 0x80, 0x10], &vec![0; PADDING], sections].concat();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, padded).unwrap();
        loaded = Module::from_file(&ENGINE, &file);
        assert_eq!(loaded.is_ok(), is_valid);
    }
    if let Ok(module) = loaded {
        _ = call_everything(&module);
    }
}

fn call_everything(module: &Module) -> Result<()> {
    let limits = StoreLimitsBuilder::new().memory_size(1 << 20).table_elements(1000).build();
    let (mut store, mut linker) = (Store::new(&ENGINE, limits), Linker::new(&ENGINE));
    store.limiter(|limits| limits);
    store.set_fuel(1000)?;
    // Only a wait needs this.
    store.set_timeout(std::time::Duration::from_millis(100))?;
    linker.define_unknown_imports_as_traps(module)?;
    let instance = linker.instantiate(&mut store, module)?;
    for export in module.exports().take(20) {
        let Some(func) = instance.get_func(&mut store, export.name()) else { continue };
        let ty = func.ty(&store);
        let Some(params) = ty.params().map(|ty| Val::default_for_ty(&ty)).collect::<Option<Vec<_>>>() else { continue };
        store.set_fuel(1000)?;
        // Showing a trap reads the module's names and debug information.
        _ = func
            .call(&mut store, &params, &mut vec![Val::I32(0); ty.results().len()])
            .map_err(|error| format!("{error:?}"));
    }
    Ok(())
}

pub fn seeds() -> Vec<Vec<u8>> {
    [
        r#"(module (memory 1) (data (i32.const 8) "text") (data "passive") (global $g (mut i64) (i64.const 1))
          (func $loop (export "loop") (param i32) (result i64)
            (loop (br_table 0 1 (i32.load8_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))))))
            (memory.init 1 (i32.const 0) (i32.const 0) (i32.const 2))
            (i64.div_s (global.get $g) (i64.load (local.get 0)))))"#,
        r#"(module (type $t (func (result v128))) (import "a" "b" (func)) (table 3 funcref) (elem (i32.const 1) $f $g)
          (func $f (type $t) (i32x4.add (v128.const i64x2 1 2) (f32x4.splat (f32.const 1))))
          (func $g (export "g") (type $t) (return_call_indirect (type $t) (i32.const 1))))"#,
        r#"(module (type $s (sub (struct (field (mut i8)) (field anyref)))) (type $a (array (mut f64))) (tag $e (param i32))
          (global $o (ref $s) (struct.new $s (i32.const 1) (array.new_default $a (i32.const 2))))
          (func (export "f") (result i32)
            (block (result i32)
              (try_table (catch $e 0) (throw $e (array.len (ref.cast (ref $a) (struct.get $s 1 (global.get $o))))))
              (unreachable))))"#,
    ]
    .iter()
    .zip(0..)
    .map(|(text, choice)| [&[choice], &wat::parse_str(text).unwrap()[8..]].concat())
    .collect()
}
