//! Failures that come while the host holds a part of an instance's work.

use super::{CALLBACK, all_features, call, export, guest, start};
use crate::futures::{finish, pause};
use crate::support::{assert_fails, assert_traps};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};
use wager::component::{Instance, Linker, Source, StreamConsumer, StreamReader, StreamResult};
use wager::{Config, Engine, Result, Store, StoreContextMut, Trap, bail};

fn linker<T>() -> Result<Linker<T>> {
    Ok(Linker::new(&Engine::new(all_features(&mut Config::new()))?))
}

#[test]
fn a_future_that_guards_a_stream_can_be_dropped_while_its_writer_waits() -> Result<()> {
    let code = r#"(func (export "write") (param i32) (result i32) (local $ends i64) (local $writer i32) (local $set i32)
        (drop (call $hold (i32.wrap_i64 (local.tee $ends (call $stream.new)))))
        (local.set $writer (i32.wrap_i64 (i64.shr_u (local.get $ends) (i64.const 32))))
        (call $return (call $write (local.get $writer) (i32.const 0) (i32.const 1)))
        (call $join (local.get $writer) (local.tee $set (call $set.new)))
        (i32.or (i32.const 2) (i32.shl (local.get $set) (i32.const 4))))
      (func (export "callback") (param i32 i32 i32) (result i32) unreachable)
      (func (export "trap") (param i32) (result i32) unreachable)"#;
    let text = r#"(import "hold" (func $hold async (param "input" (stream u32))))"#.to_owned()
        + &guest(&[("hold", "lower (func $hold) async (memory $memory)", "(param i32) (result i32)")], code)
        + &export("write", CALLBACK)
        + &export("trap", "");
    let mut linker = linker()?;
    linker.root().func_wrap_concurrent("hold", |accessor, (input,): (StreamReader<u32>,)| {
        Box::pin(async move {
            let _guard = input.guard(accessor);
            std::future::pending::<Result<()>>().await
        })
    })?;
    for traps in [true, false] {
        let mut store = Store::new(linker.engine(), ());
        let instance = start(&mut store, &linker, &text)?;
        assert_eq!(call(&mut store, instance, "write", 0)?, u32::MAX);
        if traps {
            assert_traps(call(&mut store, instance, "trap", 0), Trap::UnreachableCodeReached);
            store.assert_concurrent_state_empty();
        }
    }
    Ok(())
}

struct Witness(Arc<AtomicBool>);

impl StreamConsumer<()> for Witness {
    type Item = u32;

    fn poll_consume(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        _: StoreContextMut<'_, ()>,
        _: Source<'_, u32>,
        _: bool,
    ) -> Poll<Result<StreamResult>> {
        unreachable!("nothing is written")
    }

    fn writer_closed(self: Pin<&mut Self>) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn a_late_consumer_can_tell_a_whole_stream_from_one_that_a_trap_has_cut() -> Result<()> {
    let code = r#"(global $ends (mut i64) (i64.const 0))
      (func (export "open") (result i32) (global.set $ends (call $stream.new)) (i32.wrap_i64 (global.get $ends)))
      (func (export "end") (param $traps i32) (result i32)
        (if (local.get $traps) (then unreachable))
        (call $drop-writable (i32.wrap_i64 (i64.shr_u (global.get $ends) (i64.const 32))))
        (i32.const 0))"#;
    let open = r#"(func (export "open") (result $stream) (canon lift (core func $m "open")))"#;
    let linker = linker()?;
    for traps in [true, false] {
        let mut store = Store::new(linker.engine(), ());
        let instance = start(&mut store, &linker, &(guest(&[], code) + open + &export("end", "")))?;
        let open = instance.get_typed_func::<(), (StreamReader<u32>,)>(&mut store, "open")?;
        let (reader,) = finish(open.call_async(&mut store, ()))?;
        assert_eq!(call(&mut store, instance, "end", traps.into()).is_err(), traps);
        let is_whole = Arc::new(AtomicBool::new(false));
        reader.pipe(&mut store, Witness(is_whole.clone()))?;
        assert_eq!(is_whole.load(SeqCst), !traps);
    }
    Ok(())
}

#[test]
fn a_failure_is_not_lost_while_its_instance_waits_for_a_call_into_another() -> Result<()> {
    let code = r#"(func (export "run") (param i32) (result i32) (local $set i32)
        (call $join (i32.shr_u (call $fail) (i32.const 4)) (local.tee $set (call $set.new)))
        (call $visit)
        (call $wait (local.get $set) (i32.const 0)))
      (func (export "pause") (param i32) (result i32) (drop (call $yield)) (drop (call $yield)) (i32.const 0))"#;
    let lowered = [("fail", "lower (func $fail) async", "(result i32)"), ("visit", "lower (func $visit)", "")];
    let text = r#"(import "fail" (func $fail async)) (import "visit" (func $visit))"#.to_owned()
        + &guest(&lowered, code)
        + &export("run", "")
        + &export("pause", "");
    let mut linker = linker::<Option<Instance>>()?;
    linker.root().func_wrap_concurrent::<(), (), _>("fail", |_, ()| {
        Box::pin(async {
            pause().await;
            bail!("the host has failed on purpose")
        })
    })?;
    linker.root().func_wrap_async("visit", |mut store, ()| {
        Box::new(async move {
            let other = store.data().unwrap();
            let pause = other.get_typed_func::<(u32,), (u32,)>(&mut store, "pause")?;
            pause.call_async(&mut store, (0,)).await.map(drop)
        })
    })?;
    let mut store = Store::new(linker.engine(), None);
    *store.data_mut() = Some(start(&mut store, &linker, &text)?);
    let instance = start(&mut store, &linker, &text)?;
    assert_fails(call(&mut store, instance, "run", 0), "on purpose");
    Ok(())
}
