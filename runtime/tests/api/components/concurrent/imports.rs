//! Host functions whose futures run in the event loop.

use super::worker::{CANCELLED, Questions, RETURNED, Worker, ask};
use super::{WAIT, data, settle, with_store};
use crate::components::{LIBC, call};
use crate::futures::{finish, pause};
use crate::support::{assert_fails, assert_panics};
use std::sync::{Arc, OnceLock};
use wager::component::{Component, Instance, Linker, Resource, ResourceType, StreamReader, Val};
use wager::{Result, Store, bail, format_err};

fn dynamic_worker(store: &mut Store<Questions>) -> Result<Worker> {
    let mut linker = Linker::new(store.engine());
    linker.root().func_new_concurrent("f", |accessor, ty, params, results| {
        Box::pin(async move {
            let [Val::U32(n)] = *params else { bail!("not a number") };
            assert_eq!(ty.params().len(), 1);
            let answer = ask(accessor, n).await?;
            results[0] = if answer == 0 { Val::Bool(false) } else { Val::U32(answer) };
            Ok(())
        })
    })?;
    Worker::linked(store, &linker)
}

fn with_each_worker(test: impl Fn(&mut Store<Questions>, Worker) -> Result<()>) -> Result<()> {
    [Worker::new, dynamic_worker].into_iter().try_for_each(|new| {
        with_store(|store| {
            let worker = new(store)?;
            test(store, worker)
        })
    })
}

#[test]
fn a_future_that_is_ready_makes_no_subtask() -> Result<()> {
    with_each_worker(|store, worker| {
        assert_eq!(worker.step(store, "start", 0)?, RETURNED);
        assert_eq!(worker.step(store, "answer", 0)?, 100);
        assert_eq!(worker.step(store, "serial", 0)?, 100);
        Ok(())
    })
}

#[test]
fn a_guest_waits_for_a_future_however_it_is_lowered() -> Result<()> {
    with_each_worker(|store, worker| {
        let subtask = worker.start(store, 1)?;
        store.data_mut().answer(1, Ok(10));
        assert_eq!(worker.step(store, "wait", subtask)?, RETURNED);
        assert_eq!(worker.step(store, "answer", 1)?, 10);
        worker.act(store, "drop", subtask)?;

        let call = worker.serial.start_call_concurrent(&mut *store, (2,))?;
        settle(store)?;
        store.data_mut().answer(2, Ok(20));
        let results = store.run_concurrent(async |accessor| worker.serial.finish_call_concurrent(accessor, call).await);
        assert_eq!(finish(results)??, (20,));
        Ok(())
    })
}

#[test]
fn cancelling_drops_the_future() -> Result<()> {
    with_each_worker(|store, worker| {
        let (waiting, woken, returned) = (worker.start(store, 1)?, worker.start(store, 2)?, worker.start(store, 3)?);
        store.data_mut().answer(3, Ok(30));
        settle(store)?;
        store.data_mut().answer(2, Ok(20));
        for (subtask, stage) in [(waiting, CANCELLED), (woken, CANCELLED), (returned, RETURNED)] {
            assert_eq!(worker.step(store, "cancel", subtask)?, stage);
            worker.act(store, "drop", subtask)?;
        }
        assert!(store.data().is_withdrawn(1));
        settle(store)?;
        assert_eq!((worker.step(store, "answer", 2)?, worker.step(store, "answer", 3)?), (0, 30));
        Ok(())
    })
}

#[test]
fn a_cancelled_future_closes_what_it_guards() -> Result<()> {
    with_store(|store| {
        let mut linker = Linker::new(store.engine());
        linker.root().func_wrap_concurrent("f", |accessor, (n,)| {
            Box::pin(async move {
                let _guard = accessor.with(|access| StreamReader::new(access, vec![n]))?.guard(accessor);
                Ok((ask(accessor, n).await?,))
            })
        })?;
        let worker = Worker::linked(store, &linker)?;
        let subtask = worker.start(store, 1)?;
        assert_eq!(worker.step(store, "cancel", subtask)?, CANCELLED);
        worker.act(store, "drop", subtask)
    })
}

#[test]
fn an_error_fails_the_call_that_waits() -> Result<()> {
    with_each_worker(|store, worker| {
        let subtask = worker.start(store, 1)?;
        worker.start(store, 2)?;
        store.data_mut().answer(1, Err(format_err!("no idea")));
        assert_fails(worker.step(store, "wait", subtask), "no idea");
        assert!(store.data().is_withdrawn(2));
        Ok(())
    })
}

#[test]
fn an_error_at_the_first_poll_fails_the_call() -> Result<()> {
    with_store(|store| {
        let mut linker = Linker::new(store.engine());
        linker.root().func_wrap_concurrent::<(u32,), (u32,), _>("f", |_, _| Box::pin(async { bail!("no idea") }))?;
        for name in ["start", "serial", "overlapping"] {
            assert_fails(Worker::linked(store, &linker)?.step(store, name, 1), "no idea");
        }
        Ok(())
    })
}

#[test]
fn a_panic_reaches_the_host_and_spares_other_instances() -> Result<()> {
    with_store(|store| {
        let mut linker = Linker::new(store.engine());
        linker.root().func_wrap_concurrent("f", |_, (n,): (u32,)| {
            Box::pin(async move {
                if n == 2 {
                    pause().await;
                }
                assert!(n == 0, "out of my depth");
                Ok((n,))
            })
        })?;
        for (name, n) in [("serial", 1), ("serial", 2), ("overlapping", 1), ("overlapping", 2)] {
            let worker = Worker::linked(store, &linker)?;
            assert_panics(|| worker.step(store, name, n), "out of my depth");
            settle(store)?;
            assert!(worker.step(store, name, 0).is_err(), "{name} {n}");
            assert_eq!(store.concurrent_state_table_size(), 0, "{name} {n}");
            assert_eq!(Worker::linked(store, &linker)?.step(store, name, 0)?, 0);
        }
        Ok(())
    })
}

#[test]
fn a_dynamic_result_is_checked() -> Result<()> {
    with_store(|store| {
        dynamic_worker(store)?.start(store, 1)?;
        store.data_mut().answer(1, Ok(0));
        assert_fails(settle(store), "bad result");
        Ok(())
    })
}

#[test]
fn a_future_may_call_the_guest_that_waits_for_it() -> Result<()> {
    with_store(|store| {
        let worker = Arc::new(OnceLock::<Worker>::new());
        let known = worker.clone();
        let mut linker = Linker::new(store.engine());
        linker.root().func_wrap_concurrent("f", move |accessor, (n,): (u32,)| {
            let func = known.get().unwrap().overlapping;
            Box::pin(
                async move { Ok((if n == 0 { 0 } else { n + func.call_concurrent(accessor, (n - 1,)).await?.0 },)) },
            )
        })?;
        let linked = Worker::linked(store, &linker)?;
        assert_eq!(worker.get_or_init(|| linked).step(store, "overlapping", 4)?, 10);
        Ok(())
    })
}

#[test]
fn only_an_async_func_can_be_concurrent() -> Result<()> {
    with_store(|store: &mut Store<()>| {
        let component = Component::new(store.engine(), r#"(component (import "f" (func)))"#)?;
        let (mut typed, mut dynamic) = (Linker::new(store.engine()), Linker::new(store.engine()));
        typed.root().func_wrap_concurrent("f", |_, (): ()| Box::pin(async { Ok(()) }))?;
        dynamic.root().func_new_concurrent("f", |_, _, _, _| Box::pin(async { Ok(()) }))?;
        assert_fails(typed.instantiate(&mut *store, &component), "is not async");
        assert_fails(dynamic.instantiate(store, &component), "is not async");
        Ok(())
    })
}

/// Gives the guest a file, which it lends to the host. Returns its handle and the subtask.
fn lend_a_file(store: &mut Store<Questions>) -> Result<(Instance, u32, u32)> {
    struct File;
    let text = format!(
        r#"(component {LIBC} {WAIT}
          (import "file" (type $file (sub resource)))
          (import "read" (func $read async (param "file" (borrow $file)) (result string)))
          (core func $read (canon lower (func $read) async (memory $memory) (realloc $realloc)))
          (core func $close (canon resource.drop $file))
          (core func $drop (canon subtask.drop))
          (core module $main
            (import "" "read" (func $read (param i32 i32) (result i32)))
            (import "" "close" (func $close (param i32)))
            (import "" "drop" (func $drop (param i32)))
            (func (export "take") (param i32) (result i32) (local.get 0))
            (func (export "read") (param i32) (result i32) (call $read (local.get 0) (i32.const 16)))
            (func (export "close") (param i32) (call $close (local.get 0)))
            (func (export "text") (param i32) (result i32) (call $drop (local.get 0)) (i32.const 16)))
          (core instance $main (instantiate $main (with "" (instance
            (export "read" (func $read)) (export "close" (func $close)) (export "drop" (func $drop))))))
          (func (export "take") (param "file" (own $file)) (result u32) (canon lift (core func $main "take")))
          (func (export "lend") (param "file" u32) (result u32) (canon lift (core func $main "read")))
          (func (export "close") (param "file" u32) (canon lift (core func $main "close")))
          (func (export "text") (param "subtask" u32) (result string)
            (canon lift (core func $main "text") (memory $memory))))"#
    );
    let mut linker = Linker::new(store.engine());
    linker.root().resource_concurrent("file", ResourceType::host::<File>(), |accessor, rep| {
        Box::pin(async move { ask(accessor, rep + 1).await.map(drop) })
    })?;
    linker.root().func_wrap_concurrent("read", |accessor, (file,): (Resource<File>,)| {
        Box::pin(async move {
            let answer = ask(accessor, file.rep()).await?;
            assert!(!file.owned() && data(accessor, Questions::open).is_empty());
            Ok((answer.to_string(),))
        })
    })?;
    let component = Component::new(store.engine(), text)?;
    let instance = linker.instantiate(&mut *store, &component)?;
    let (file,): (u32,) = call(&mut *store, instance, "take", (Resource::<File>::new_own(7),))?;
    let (status,): (u32,) = call(store, instance, "lend", (file,))?;
    Ok((instance, file, status >> 4))
}

#[test]
fn a_borrow_ends_with_the_call() -> Result<()> {
    with_store(|store| {
        let (instance, file, subtask) = lend_a_file(store)?;
        store.data_mut().answer(7, Ok(70));
        assert_eq!(call::<_, (u32,)>(&mut *store, instance, "wait", (subtask,))?, (RETURNED,));
        assert_eq!(call::<_, (String,)>(&mut *store, instance, "text", (subtask,))?.0, "70");
        call::<_, ()>(&mut *store, instance, "close", (file,))?;
        store.data_mut().answer(8, Ok(0));
        settle(store)
    })
}

#[test]
fn a_borrow_lasts_while_the_future_waits() -> Result<()> {
    with_store(|store| {
        let (instance, file, _) = lend_a_file(store)?;
        assert_fails(call::<_, ()>(&mut *store, instance, "close", (file,)), "borrow");
        assert!(store.data().is_withdrawn(7));
        Ok(())
    })
}
