//! The host's calls of async exports.

use super::worker::{Questions, RETURNED, Worker};
use super::{data, idle, settle, with_store};
use crate::futures::{finish, pause};
use crate::support::{assert_fails, assert_traps};
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use wager::component::{Linker, Val};
use wager::{Result, Trap, format_err};

#[test]
fn calls_overlap_and_end_in_any_order() -> Result<()> {
    with_store(|store| {
        let func = Worker::new(store)?.overlapping;
        let mut results = [Val::Bool(false)];
        let first = func.start_call_concurrent(&mut *store, (1,))?;
        let second = func.func().start_call_concurrent(&mut *store, &[Val::U32(2)], &mut results)?;
        finish(store.run_concurrent(async |accessor| {
            assert_eq!(func.call_concurrent(accessor, (0,)).await?, (100,));
            assert_eq!(data(accessor, Questions::open), [1, 2]);
            data(accessor, |questions| questions.answer(2, Ok(20)));
            func.func().finish_call_concurrent(accessor, second).await?;
            data(accessor, |questions| questions.answer(1, Ok(10)));
            assert_eq!(func.finish_call_concurrent(accessor, first).await?, (10,));
            Result::<()>::Ok(())
        }))??;
        assert_eq!(results, [Val::U32(20)]);
        Ok(())
    })
}

#[test]
fn calls_of_a_sync_lift_take_turns() -> Result<()> {
    with_store(|store| {
        let func = Worker::new(store)?.serial;
        let calls = [3, 1, 2].map(|n| (n, func.start_call_concurrent(&mut *store, (n,))));
        finish(store.run_concurrent(async |accessor| {
            for (n, call) in calls {
                idle().await;
                assert_eq!(data(accessor, Questions::open), [n]);
                data(accessor, |questions| questions.answer(n, Ok(10 * n)));
                assert_eq!(func.finish_call_concurrent(accessor, call?).await?, (10 * n,));
            }
            Ok(())
        }))?
    })
}

#[test]
fn back_pressure_holds_calls_back() -> Result<()> {
    with_store(|store| {
        let worker = Worker::new(store)?;
        let func = worker.overlapping;
        let pressure = worker.instance.get_typed_func::<(u32,), ()>(&mut *store, "pressure")?;
        worker.act(store, "pressure", 1)?;
        finish(store.run_concurrent(async |accessor| {
            let mut ready = pin!(poll_fn(|cx| accessor.poll_ready_for_concurrent_call(*func.func(), cx)));
            let call = accessor.with(|access| func.start_call_concurrent(access, (1,)))?;
            idle().await;
            assert!(poll_fn(|cx| Poll::Ready(ready.as_mut().poll(cx))).await.is_pending());
            assert!(data(accessor, Questions::open).is_empty());

            accessor.with(|access| pressure.start_call_concurrent(access, (0,)))?;
            ready.await;
            assert_eq!(data(accessor, Questions::open), [1]);
            data(accessor, |questions| questions.answer(1, Ok(10)));
            assert_eq!(func.finish_call_concurrent(accessor, call).await?, (10,));
            Ok(())
        }))?
    })
}

#[test]
fn a_call_goes_on_when_its_future_is_dropped() -> Result<()> {
    with_store(|store| {
        Worker::new(store)?.serial.start_call_concurrent(&mut *store, (1,))?;
        settle(store)?;
        store.data_mut().answer(1, Ok(10));
        assert_ne!(store.concurrent_state_table_size(), 0);
        finish(store.run_concurrent(async |accessor| poll_fn(|cx| accessor.poll_no_interesting_tasks(cx)).await))
    })
}

#[test]
fn bad_arguments_leave_the_instance_working() -> Result<()> {
    with_store(|store| {
        let func = *Worker::new(store)?.overlapping.func();
        finish(store.run_concurrent(async |accessor| {
            let mut results = [Val::Bool(false)];
            assert_fails(func.call_concurrent(accessor, &[Val::Bool(true)], &mut results).await, "type mismatch");
            assert!(func.call_concurrent(accessor, &[], &mut results).await.is_err());
            assert!(func.call_concurrent(accessor, &[Val::U32(0)], &mut []).await.is_err());
            func.call_concurrent(accessor, &[Val::U32(0)], &mut results).await?;
            assert_eq!(results, [Val::U32(100)]);
            Ok(())
        }))?
    })
}

#[test]
fn a_failure_ends_the_calls_of_its_instance_only() -> Result<()> {
    with_store(|store| {
        let (doomed, other) = (Worker::new(store)?.overlapping, Worker::new(store)?.overlapping);
        doomed.start_call_concurrent(&mut *store, (1,))?;
        let sibling = doomed.start_call_concurrent(&mut *store, (2,))?;
        let stranger = other.start_call_concurrent(&mut *store, (3,))?;
        settle(store)?;
        store.data_mut().answer(1, Err(format_err!("no idea")));
        assert_fails(settle(store), "no idea");
        assert!(store.data().is_withdrawn(2));

        store.data_mut().answer(3, Ok(30));
        finish(store.run_concurrent(async |accessor| {
            assert_fails(doomed.finish_call_concurrent(accessor, sibling).await, "has failed");
            assert_traps(doomed.call_concurrent(accessor, (0,)).await, Trap::CannotEnterComponent);
            assert_eq!(other.finish_call_concurrent(accessor, stranger).await?, (30,));
            Ok(())
        }))?
    })
}

#[test]
fn a_plain_call_runs_the_event_loop() -> Result<()> {
    with_store(|store| {
        let mut linker = Linker::new(store.engine());
        linker.root().func_wrap_concurrent("f", |_, (n,): (u32,)| {
            Box::pin(async move {
                pause().await;
                let (sender, receiver) = futures_channel::oneshot::channel();
                if n == 1 {
                    std::thread::spawn(move || sender.send(10));
                } else {
                    _ = sender.send(10 * n);
                }
                Ok((receiver.await?,))
            })
        })?;
        let worker = Worker::linked(store, &linker)?;
        for func in [worker.serial, worker.overlapping] {
            assert_eq!(func.call(&mut *store, (1,))?, (10,));
            assert_eq!(finish(func.call_async(&mut *store, (2,)))?, (20,));
            let mut results = [Val::Bool(false)];
            func.func().call(&mut *store, &[Val::U32(3)], &mut results)?;
            assert_eq!(results, [Val::U32(30)]);
        }
        Ok(())
    })
}

#[test]
fn a_plain_call_outlives_the_failure_of_another_instance() -> Result<()> {
    with_store(|store| {
        let (doomed, worker) = (Worker::new(store)?, Worker::new(store)?);
        doomed.start(store, 1)?;
        let subtask = worker.start(store, 2)?;
        store.data_mut().answer(1, Err(format_err!("no idea")));
        store.data_mut().answer(2, Ok(20));
        assert_eq!(worker.step(store, "wait", subtask)?, RETURNED);
        assert_traps(doomed.step(store, "answer", 1), Trap::CannotEnterComponent);
        worker.act(store, "drop", subtask)
    })
}

#[test]
fn a_plain_call_that_nothing_can_admit_is_a_deadlock() -> Result<()> {
    with_store(|store| {
        let worker = Worker::new(store)?;
        worker.act(store, "pressure", 1)?;
        assert_traps(worker.overlapping.call(store, (0,)), Trap::AsyncDeadlock);
        Ok(())
    })
}

#[test]
fn a_plain_call_cannot_wait_within_the_event_loop() -> Result<()> {
    with_store(|store| {
        let func = Worker::new(store)?.overlapping;
        finish(store.run_concurrent(async |accessor| {
            assert_eq!(accessor.with(|access| func.call(access, (0,))).unwrap(), (100,));
            assert_fails(accessor.with(|access| func.call(access, (1,))), "use `call_concurrent`");
        }))?;
        store.data_mut().answer(1, Ok(10));
        settle(store)
    })
}
