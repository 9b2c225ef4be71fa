//! Call hooks: which passages they see, and that they may use the store in the middle of a call.

use crate::support::{ROUNDS, assert_fails, assert_panics, assert_traps, call, in_each_gc_mode, in_each_tier};
use crate::support::{in_each_tier_with, instantiate};
use wager::CallHook::{CallingHost, CallingWasm, ReturningFromHost, ReturningFromWasm};
use wager::{CallHook, Caller, Engine, ExternRef, Func, Instance, Result, RootScope, Rooted, Store, Trap};
use wager::{UpdateDeadline, bail};

const TWICE: &str = r#"(module (import "" "f" (func $f (param i32) (result i32)))
  (func (export "twice") (param i32) (result i32) (call $f (call $f (local.get 0))))
  (func (export "trap") unreachable))"#;

const AROUND_TWO_CALLS: [CallHook; 6] =
    [CallingWasm, CallingHost, ReturningFromHost, CallingHost, ReturningFromHost, ReturningFromWasm];

fn start(engine: &Engine) -> Result<(Store<Vec<CallHook>>, Instance)> {
    let mut store = Store::new(engine, Vec::new());
    let increment = Func::wrap(&mut store, |n: i32| n + 1);
    let instance = instantiate(&mut store, TWICE, &[increment.into()])?;
    Ok((store, instance))
}

fn record(store: &mut Store<Vec<CallHook>>) {
    store.call_hook(|mut store, passage| {
        store.data_mut().push(passage);
        Ok(())
    });
}

#[test]
fn a_hook_sees_each_passage_of_code_that_got_hot_before_it_was_set() -> Result<()> {
    in_each_tier(|engine| {
        let (mut store, instance) = start(engine)?;
        for _ in 0..ROUNDS {
            call::<i32, i32>(&mut store, instance, "twice", 1)?;
        }
        record(&mut store);
        let later = Func::wrap(&mut store, |n: i32| n + 1);
        let later = instantiate(&mut store, TWICE, &[later.into()])?;
        for instance in [instance, later].repeat(ROUNDS) {
            assert_eq!(call::<i32, i32>(&mut store, instance, "twice", 1)?, 3);
            assert_eq!(std::mem::take(store.data_mut()), AROUND_TWO_CALLS);
        }
        assert_traps(call::<(), ()>(&mut store, instance, "trap", ()), Trap::UnreachableCodeReached);
        assert_eq!(*store.data(), [CallingWasm, ReturningFromWasm]);
        Ok(())
    })
}

#[test]
fn a_hook_that_fails_or_panics_ends_the_call_and_stays() -> Result<()> {
    in_each_tier(|engine| {
        for fatal in [CallingWasm, CallingHost, ReturningFromHost, ReturningFromWasm] {
            let (mut store, instance) = start(engine)?;
            store.call_hook(move |_, passage| if passage == fatal { bail!("no passage") } else { Ok(()) });
            assert_fails(call::<i32, i32>(&mut store, instance, "twice", 1), "no passage");
            store.call_hook(move |_, passage| if passage == fatal { panic!("no passage") } else { Ok(()) });
            for _ in 0..2 {
                assert_panics(|| call::<i32, i32>(&mut store, instance, "twice", 1), "no passage");
            }
        }
        Ok(())
    })
}

#[test]
fn a_hook_may_collect_and_call_while_references_are_passed() -> Result<()> {
    in_each_gc_mode(|engine| {
        let mut store = Store::new(engine, ());
        let replace = Func::wrap(&mut store, |mut caller: Caller<'_, ()>, n: f64, old: Option<Rooted<ExternRef>>| {
            let old: u32 = *old.unwrap().data(&caller)?.unwrap().downcast_ref().unwrap();
            Ok((n, Some(ExternRef::new(&mut caller, old + 1)?)))
        });
        let text = r#"(module (import "" "f" (func $f (param f64 externref) (result f64 externref)))
          (type $box (struct (field i64)))
          (func (export "litter") (drop (struct.new $box (i64.const -1))))
          (func (export "run") (param f64 externref) (result f64 externref)
            (call $f (call $f (local.get 0) (local.get 1)))))"#;
        let instance = instantiate(&mut store, text, &[replace.into()])?;
        store.call_hook(move |mut store, _| {
            call::<(), ()>(&mut store, instance, "litter", ())?;
            store.gc(None)
        });
        for round in 0..ROUNDS as u32 {
            let mut scope = RootScope::new(&mut store);
            let first = ExternRef::new(&mut scope, round)?;
            let (n, last): (f64, Option<Rooted<ExternRef>>) = call(&mut scope, instance, "run", (0.5, first))?;
            assert_eq!((n, last.unwrap().data(&scope)?.unwrap().downcast_ref()), (0.5, Some(&(round + 2))));
        }
        Ok(())
    })
}

#[test]
fn the_epoch_callback_counts_as_the_host() -> Result<()> {
    in_each_tier_with(
        |config| config.epoch_interruption(true),
        |engine| {
            let mut store = Store::new(engine, Vec::new());
            store.set_epoch_deadline(1);
            let instance = instantiate(
                &mut store,
                r#"(module (func (export "spin") (param i32) (loop (br_if 0 (local.get 0)))))"#,
                &[],
            )?;
            for _ in 0..ROUNDS {
                call::<i32, ()>(&mut store, instance, "spin", 0)?;
            }
            store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Interrupt));
            record(&mut store);
            engine.increment_epoch();
            for _ in 0..ROUNDS {
                assert_traps(call::<i32, ()>(&mut store, instance, "spin", 1), Trap::Interrupt);
                assert_eq!(
                    std::mem::take(store.data_mut()),
                    [CallingWasm, CallingHost, ReturningFromHost, ReturningFromWasm]
                );
            }
            Ok(())
        },
    )
}

#[cfg(feature = "async")]
#[test]
fn an_async_hook_suspends_the_call_at_each_passage() -> Result<()> {
    use std::task::{Context, Poll, Waker};

    struct Pausing;

    #[async_trait::async_trait]
    impl wager::CallHookHandler<Vec<CallHook>> for Pausing {
        async fn handle_call_event(
            &self,
            mut store: wager::StoreContextMut<'_, Vec<CallHook>>,
            passage: CallHook,
        ) -> Result<()> {
            let mut polls = [Poll::Pending, Poll::Ready(())].into_iter();
            std::future::poll_fn(|_| polls.next().unwrap()).await;
            store.data_mut().push(passage);
            Ok(())
        }
    }

    in_each_tier(|engine| {
        let (mut store, instance) = start(engine)?;
        store.call_hook_async(Pausing);
        let twice = instance.get_typed_func::<i32, i32>(&mut store, "twice")?;
        assert_fails(twice.call(&mut store, 1), "`*_async`");
        for _ in 0..ROUNDS {
            let mut context = Context::from_waker(Waker::noop());
            let mut future = Box::pin(twice.call_async(&mut store, 1));
            AROUND_TWO_CALLS.iter().for_each(|_| assert!(future.as_mut().poll(&mut context).is_pending()));
            assert!(matches!(future.as_mut().poll(&mut context), Poll::Ready(Ok(3))));
            drop(future);
            assert_eq!(std::mem::take(store.data_mut()), AROUND_TWO_CALLS);
        }
        Ok(())
    })
}
