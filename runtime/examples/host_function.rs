//! A guest calls the host, which keeps its state in the store.

use wager::{Caller, Engine, Linker, Module, Result, Store};

const GUEST: &str = r#"
(module
  (import "host" "record" (func $record (param i64)))
  (func (export "squares") (param $count i64) (local $n i64)
    (loop $next
      (local.set $n (i64.add (local.get $n) (i64.const 1)))
      (call $record (i64.mul (local.get $n) (local.get $n)))
      (br_if $next (i64.lt_u (local.get $n) (local.get $count))))))
"#;

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let module = Module::new(&engine, GUEST)?;

    let mut linker = Linker::new(&engine);
    linker.func_wrap("host", "record", |mut caller: Caller<'_, Vec<u64>>, value: u64| caller.data_mut().push(value))?;

    let mut store = Store::new(&engine, Vec::new());
    let instance = linker.instantiate(&mut store, &module)?;
    instance.get_typed_func::<u64, ()>(&mut store, "squares")?.call(&mut store, 5)?;

    println!("the guest recorded {:?}", store.data());
    assert_eq!(store.into_data(), [1, 4, 9, 16, 25]);
    Ok(())
}
