//! A server's shape: threads share one module, and each request gets a fresh instance. The module gets hot all the same.

use std::thread;
use wager::{Caller, Engine, InstancePre, Linker, Module, Result, Store};

const HANDLER: &str = r#"
(module
  (import "request" "size" (func $size (result i64)))
  (func (export "handle") (result i64) (local $n i64) (local $sum i64)
    (local.set $n (call $size))
    (loop $next
      (local.set $sum (i64.add (local.get $sum) (local.get $n)))
      (br_if $next (i64.ne (local.tee $n (i64.sub (local.get $n) (i64.const 1))) (i64.const 0))))
    (local.get $sum)))
"#;

struct Request {
    size: u64,
}

fn serve(handler: &InstancePre<Request>, request: Request) -> Result<u64> {
    let mut store = Store::new(handler.module().engine(), request);
    let instance = handler.instantiate(&mut store)?;
    instance.get_typed_func(&mut store, "handle")?.call(&mut store, ())
}

pub fn main() -> Result<()> {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    linker.func_wrap("request", "size", |caller: Caller<'_, Request>| caller.data().size)?;
    let handler = linker.instantiate_pre(&Module::new(&engine, HANDLER)?)?;

    let work = || -> Result<()> {
        for size in 1..=500 {
            assert_eq!(serve(&handler, Request { size })?, size * (size + 1) / 2);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..8).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;

    println!("served 4,000 requests with {} compilations", engine.stats().compilations);
    Ok(())
}
