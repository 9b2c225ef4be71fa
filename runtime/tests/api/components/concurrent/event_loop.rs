//! `run_concurrent` and spawned tasks, and what becomes of work in flight when the loop or the store ends.

use super::ends::{Sink, Tap};
use super::puppet::Puppet;
use super::worker::{Questions, Worker, ask};
use super::{BLOCKED, data, idle, settle, with_engine, with_store};
use crate::futures::{finish, pause};
use crate::support::{assert_fails, assert_panics, assert_traps, in_each_mode_with};
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use wager::component::{Accessor, AccessorTask, HasSelf, Linker, StreamReader};
use wager::{Result, Store, Trap, format_err};

struct Ask(u32);

impl AccessorTask<Questions> for Ask {
    async fn run(self, accessor: &Accessor<Questions>) -> Result<()> {
        ask(accessor, self.0).await.map(drop)
    }
}

/// Polls a future until it has done all that it can, which must not be enough to end it.
fn advance<F: Future + ?Sized>(mut future: Pin<&mut F>) {
    for _ in 0..10 {
        assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }
}

#[test]
fn the_loop_moves_between_threads() -> Result<()> {
    with_engine(|engine| {
        let mut store = Store::new(engine, Questions::default());
        let func = Worker::new(&mut store)?.serial;
        let (sender, receiver) = futures_channel::oneshot::channel();
        let mut future = Box::pin(async move {
            let call = func.start_call_concurrent(&mut store, (1,))?;
            let results = store.run_concurrent(async move |accessor| {
                let answer = receiver.await?;
                data(accessor, |questions| questions.answer(1, Ok(answer)));
                func.finish_call_concurrent(accessor, call).await
            });
            let results = results.await?;
            store.assert_concurrent_state_empty();
            results
        });
        advance(future.as_mut());
        sender.send(10).unwrap();
        assert_eq!(std::thread::spawn(move || finish(future)).join().unwrap()?, (10,));
        Ok(())
    })
}

#[cfg(feature = "wasi-async")]
#[test]
fn the_loop_can_be_spawned_and_use_its_executor() -> Result<()> {
    with_engine(|engine| {
        let mut store = Store::new(engine, Questions::default());
        let func = Worker::new(&mut store)?.overlapping;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let task = runtime.spawn(async move {
            let results = store.run_concurrent(async |accessor| {
                tokio::time::sleep(Duration::from_millis(1)).await;
                func.call_concurrent(accessor, (0,)).await
            });
            results.await
        });
        assert_eq!(runtime.block_on(task)???, (100,));
        Ok(())
    })
}

#[test]
fn tasks_outlast_a_loop_that_is_dropped() -> Result<()> {
    with_store(|store| {
        let func = Worker::new(store)?.serial;
        let call = func.start_call_concurrent(&mut *store, (1,))?;
        let tap = Tap::<u8>::default();
        let stream = StreamReader::new(&mut *store, tap.producer())?;
        let mut future = Box::pin(store.run_concurrent(async |accessor| {
            let _guard = stream.guard(accessor);
            ask(accessor, 2).await
        }));
        advance(future.as_mut());
        drop(future);
        assert!(store.data().is_withdrawn(2) && tap.is_dropped());

        store.data_mut().answer(1, Ok(10));
        let results = store.run_concurrent(async |accessor| func.finish_call_concurrent(accessor, call).await);
        assert_eq!(finish(results)??, (10,));
        Ok(())
    })
}

#[test]
fn a_loop_that_is_dropped_in_a_blocking_import_fails_that_instance() -> Result<()> {
    with_store(|store| {
        let mut linker = Linker::new(store.engine());
        linker.root().func_wrap_async("f", |_, (n,): (u32,)| {
            Box::new(async move {
                if n == 0 {
                    pending().await
                } else {
                    pause().await
                }
                Ok((10 * n,))
            })
        })?;
        let component = Worker::component(store)?;
        for name in ["serial", "overlapping"] {
            let instance = finish(linker.instantiate_async(&mut *store, &component))?;
            let func = instance.get_typed_func::<(u32,), (u32,)>(&mut *store, name)?;
            let run = async |store: &mut Store<Questions>, n| {
                store.run_concurrent(async move |accessor| func.call_concurrent(accessor, (n,)).await).await?
            };
            assert_eq!(block_on(pin!(run(store, 1)))?, (10,));
            advance(pin!(run(store, 0)));
            assert_traps(block_on(pin!(run(store, 1))), Trap::CannotEnterComponent);
        }
        Ok(())
    })
}

#[test]
fn a_task_that_panics_is_gone() -> Result<()> {
    struct Panic;
    impl AccessorTask<()> for Panic {
        async fn run(self, _: &Accessor<()>) -> Result<()> {
            panic!("out of my depth")
        }
    }
    with_store(|store| {
        let handle = store.spawn(Panic)?;
        assert_panics(|| settle(store), "out of my depth");
        finish(handle);
        Ok(())
    })
}

#[test]
fn a_handle_waits_for_its_task() -> Result<()> {
    with_store(|store| {
        let first = store.spawn(Ask(1))?;
        assert!(store.data().0.is_empty());
        finish(store.run_concurrent(async |accessor| {
            drop(accessor.spawn(Ask(2))?);
            idle().await;
            assert_eq!(data(accessor, Questions::open), [1, 2]);
            data(accessor, |questions| [2, 1].map(|n| questions.answer(n, Ok(0))));
            first.await;
            Ok(())
        }))?
    })
}

#[test]
fn an_aborted_task_is_dropped() -> Result<()> {
    with_store(|store| {
        let started = store.spawn(Ask(1))?;
        let unstarted = store.spawn(Ask(2))?;
        unstarted.abort();
        settle(store)?;
        started.abort();
        started.abort();
        finish(store.run_concurrent(async |_| (started.await, unstarted.await)))?;
        assert_eq!(store.data_mut().open(), [1]);
        assert!(store.data().is_withdrawn(1));
        Ok(())
    })
}

#[test]
fn a_task_that_fails_ends_the_loop() -> Result<()> {
    with_store(|store| {
        let handle = store.spawn(Ask(1))?;
        settle(store)?;
        store.data_mut().answer(1, Err(format_err!("no idea")));
        assert_fails(finish(store.run_concurrent(async |_| pending::<()>().await)), "no idea");
        finish(handle);
        settle(store)
    })
}

#[test]
fn an_accessor_lends_the_store_once_at_a_time() -> Result<()> {
    with_store(|store: &mut Store<()>| {
        let nested = store.run_concurrent(async |accessor| accessor.with(|_| accessor.with(|_| ())));
        assert_panics(|| finish(nested), "within another use");
        let escaped = finish(store.run_concurrent(async |accessor| accessor.with_getter::<HasSelf<()>>(|data| data)))?;
        assert_panics(|| escaped.with(|_| ()), "outside its store's event loop");
        Ok(())
    })
}

#[test]
fn a_timeout_ends_a_wait() -> Result<()> {
    in_each_mode_with(
        |config| config.epoch_interruption(true).wasm_component_model_more_async_builtins(true),
        |engine| {
            let mut store = Store::new(engine, Questions::default());
            store.set_timeout(Duration::from_secs(3600))?;
            let worker = Worker::new(&mut store)?;
            store.set_timeout(Duration::from_millis(20))?;
            assert_traps(worker.step(&mut store, "serial", 1), Trap::Interrupt);
            assert!(store.data().0.values().all(|question| question.is_canceled()));
            store.assert_concurrent_state_empty();

            store.set_timeout(Duration::from_millis(20))?;
            let mut future = Box::pin(store.run_concurrent(async |_| pending::<()>().await));
            assert_traps(block_on(future.as_mut()), Trap::Interrupt);
            Ok(())
        },
    )
}

/// Polls only when it is woken.
fn block_on<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    struct Bell(mpsc::Sender<()>);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            _ = self.0.send(());
        }
    }
    let (bell, rung) = mpsc::channel();
    let waker = Waker::from(Arc::new(Bell(bell)));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => rung.recv().unwrap(),
        }
    }
}

#[test]
fn the_end_of_a_store_drops_all_that_is_in_flight() -> Result<()> {
    with_engine(|engine| {
        for keeps_data in [false, true] {
            let mut store = Store::new(engine, Questions::default());
            let (tap, unread, piped, sink) =
                (Tap::<u8>::default(), Tap::<u8>::default(), Tap::<u8>::default(), Sink::default());
            let worker = Worker::new(&mut store)?;
            worker.overlapping.start_call_concurrent(&mut store, (1,))?;
            worker.serial.start_call_concurrent(&mut store, (2,))?;
            worker.serial.start_call_concurrent(&mut store, (9,))?;
            let handle = store.spawn(Ask(3))?;
            let puppet = Puppet::new(&mut store, "stream", "u8")?;
            let reader = puppet.take_stream(&mut store, tap.producer())?;
            assert_eq!(puppet.read(&mut store, reader, 1)?, BLOCKED);
            StreamReader::new(&mut store, unread.producer())?;
            StreamReader::new(&mut store, piped.producer())?.pipe(&mut store, sink.consumer())?;
            settle(&mut store)?;

            let mut questions = std::mem::take(store.data_mut());
            assert_eq!(questions.open(), [1, 2, 3]);
            if keeps_data {
                assert!(store.into_data().0.is_empty());
            } else {
                drop(store);
            }
            assert!((1..=3).all(|n| questions.is_withdrawn(n)));
            assert!(tap.is_dropped() && unread.is_dropped() && piped.is_dropped() && sink.is_dropped());
            finish(handle);
        }
        Ok(())
    })
}
