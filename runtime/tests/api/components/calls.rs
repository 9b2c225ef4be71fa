//! Typed and dynamic calls, and what a failure does to an instance.

use super::{LIBC, OPTIONS, call, relay, start};
use crate::support::{ROUNDS, assert_fails, assert_traps, in_each_mode, in_each_tier};
use std::collections::{BTreeMap, HashMap};
use wager::component::{Instance, Linker, Val, WasmList, WasmStr};
use wager::{Engine, Result, Trap};

const SHOUT: &str = r#"(param "text" string) (result string)"#;

fn shouter(encoding: &str) -> String {
    format!("(component {})", relay(SHOUT, (&["i32"; 2], None), encoding))
}

#[test]
fn rusts_types_stand_for_those_of_a_component() -> Result<()> {
    let ty = r#"(param "a" (list (tuple u8 f64))) (param "b" (option (result s16 (error string)))) (param "c" (map char (list u16)))
      (result (tuple bool (map string s64)))"#;
    let text = format!("(component {})", relay(ty, (&["i32"; 8], None), "utf16"));
    type Params = (WasmList<(u8, f64)>, Option<Result<i16, WasmStr>>, HashMap<char, Vec<u16>>);
    in_each_mode(|engine| {
        let mut linker = Linker::<()>::new(engine);
        linker.root().func_wrap("f", |mut store, (a, b, c): Params| {
            assert_eq!(a.iter(&mut store)?.collect::<Result<Vec<_>>>()?, [(1, 0.5), (255, -2.0)]);
            assert_eq!(c, [('é', vec![1, 65535])].into());
            let entry = match b.unwrap() {
                Ok(number) => ("ok".to_string(), number.into()),
                Err(text) => (text.to_str(&store)?.into(), i64::MIN),
            };
            Ok(((true, BTreeMap::from([entry])),))
        })?;
        let (mut store, instance) = start(&linker, &text)?;
        for (b, key, number) in [(Ok(-3i16), "ok", -3), (Err("🍰"), "🍰", i64::MIN)] {
            let params = (&[(1u8, 0.5f64), (255, -2.0)][..], Some(b), BTreeMap::from([('é', &[1u16, 65535][..])]));
            let (result,): ((bool, HashMap<String, i64>),) = call(&mut store, instance, "f", params)?;
            assert_eq!(result, (true, [(key.into(), number)].into()));
        }
        Ok(())
    })
}

#[test]
fn a_wrong_type_is_refused_before_the_guest_is_entered() -> Result<()> {
    let mut linker = Linker::<()>::new(&Engine::default());
    linker.root().func_wrap("f", |_, (text,): (String,)| Ok((text.to_uppercase(),)))?;
    let (mut store, instance) = start(&linker, &shouter("utf8"))?;
    assert_fails(
        call::<_, (String,)>(&mut store, instance, "f", (1u32,)),
        "the component has `string`, and the host has `u32`",
    );
    assert_fails(call::<_, ()>(&mut store, instance, "f", ("a",)), "results of `func(text: string) -> string`");
    let func = instance.get_func(&mut store, "f").unwrap();
    let mut results = [Val::Bool(false)];
    assert_fails(func.call(&mut store, &[Val::U8(1)], &mut results), "expected `string`, found `u8`");
    assert_fails(func.call(&mut store, &[], &mut results), "expected 1 values, got 0");
    func.call(&mut store, &["a".to_string().into()], &mut results)?;
    assert_eq!(results, ["A".to_string().into()]);
    Ok(())
}

#[test]
fn an_instance_cannot_be_entered_during_a_call_or_after_a_failure() -> Result<()> {
    in_each_mode(|engine| {
        let mut linker = Linker::<Vec<Instance>>::new(engine);
        linker.root().func_wrap("f", |mut store, (text,): (String,)| match store.data_mut().pop() {
            Some(next) => call::<_, (String,)>(store, next, "f", (text + "!",)),
            None => Ok((text,)),
        })?;
        let (mut store, first) = start(&linker, &shouter("utf8"))?;
        let second = first.instance_pre(&store).instantiate(&mut store)?;
        store.data_mut().push(second);
        assert_eq!(call::<_, (String,)>(&mut store, first, "f", ("a",))?.0, "a!");
        store.data_mut().push(first);
        for _ in 0..2 {
            assert_traps(call::<_, (String,)>(&mut store, first, "f", ("a",)), Trap::CannotEnterComponent);
        }
        assert_eq!(call::<_, (String,)>(&mut store, second, "f", ("b",))?.0, "b");
        Ok(())
    })
}

/// `run` passes its argument on to `$callee`, whose core function is `body`.
fn pair(ty: &str, body: &str) -> String {
    format!(
        r#"(component
          (component $callee
            (core module $m (tag $t) (func (export "f") (param i32) (result i32) {body}))
            (core instance $m (instantiate $m))
            (func (export "f") (param "x" {ty}) (result u32) (canon lift (core func $m "f"))))
          (component $caller
            (import "f" (func $f (param "x" {ty}) (result u32)))
            (core func $f (canon lower (func $f)))
            (core module $m (import "" "f" (func $f (param i32) (result i32)))
              (func (export "run") (param i32) (result i32)
                (block (try_table (catch_all 0) (return (call $f (local.get 0))))) (i32.const -1))
              (func (export "after") (param i32) (drop (call $f (i32.const 0)))))
            (core instance $m (instantiate $m (with "" (instance (export "f" (func $f))))))
            (func (export "run") (param "x" u32) (result u32) (canon lift (core func $m "run")))
            (func (export "leave") (param "x" u32) (result u32) (canon lift (core func $m "run") (post-return (core func $m "after")))))
          (instance $callee (instantiate $callee))
          (instance $caller (instantiate $caller (with "f" (func $callee "f"))))
          (export "direct" (func $callee "f")) (export "run" (func $caller "run")) (export "leave" (func $caller "leave")))"#
    )
}

#[test]
fn an_adapter_narrows_and_checks_scalars() -> Result<()> {
    in_each_tier(|engine| {
        let run = |ty: &str, argument: u32| {
            let (mut store, instance) = start(&Linker::<()>::new(engine), &pair(ty, "(local.get 0)"))?;
            for _ in 0..ROUNDS {
                call::<_, (u32,)>(&mut store, instance, "run", (0u32,))?;
            }
            call::<_, (u32,)>(&mut store, instance, "run", (argument,)).map(|it| it.0)
        };
        assert_eq!([run("bool", 256)?, run("u8", 0x1ff)?, run("s16", 0x1_8000)?], [1, 0xff, 0xffff_8000]);
        for valid in [0xd7ff, 0xe000, 0x10_ffff] {
            assert_eq!(run("char", valid)?, valid);
        }
        for invalid in [0xd800, 0xdfff, 0x11_0000, u32::MAX] {
            assert_traps(run("char", invalid), Trap::InvalidChar);
        }
        assert_traps(run("(result)", 2), Trap::InvalidDiscriminant);
        Ok(())
    })
}

#[test]
fn no_exception_and_no_call_from_post_return_leaves_a_component() -> Result<()> {
    in_each_mode(|engine| {
        let run = |body, name| {
            let (store, instance) = start(&Linker::<()>::new(engine), &pair("u32", body))?;
            call::<_, (u32,)>(store, instance, name, (0u32,))
        };
        assert_traps(run("(throw $t)", "direct"), Trap::UncaughtException);
        assert_traps(run("(throw $t)", "run"), Trap::UncaughtException);
        assert_traps(run("(local.get 0)", "leave"), Trap::CannotLeaveComponent);
        Ok(())
    })
}

#[test]
fn post_return_runs_after_the_result_is_read() -> Result<()> {
    let text = format!(
        r#"(component {LIBC}
          (core module $m (import "" "memory" (memory 1)) (data (i32.const 8) "\10\00\00\00\01\00\00\00a")
            (func (export "f") (result i32) (i32.const 8))
            (func (export "after") (param i32) (i32.store8 offset=8 (local.get 0) (i32.const 0x62))))
          (core instance $m (instantiate $m (with "" (instance $libc))))
          (func (export "f") (result string) (canon lift (core func $m "f") {OPTIONS} (post-return (core func $m "after")))))"#
    );
    let (mut store, instance) = start(&Linker::<()>::new(&Engine::default()), &text)?;
    for expected in ["a", "b"] {
        assert_eq!(call::<_, (String,)>(&mut store, instance, "f", ())?.0, expected);
    }
    Ok(())
}

#[test]
fn an_async_call_may_wait_in_an_import_and_yield_in_realloc() -> Result<()> {
    use std::task::{Context, Poll, Waker};

    crate::support::in_each_mode_with(
        |config| config.consume_fuel(true),
        |engine| {
            let mut linker = Linker::<()>::new(engine);
            linker.root().func_wrap_async("f", |_, (text,): (String,)| {
                let mut polls = [Poll::Pending, Poll::Ready(Ok((text.repeat(2),)))].into_iter();
                Box::new(std::future::poll_fn(move |_| polls.next().unwrap()))
            })?;
            let component = wager::component::Component::new(engine, shouter("latin1+utf16"))?;
            let mut store = wager::Store::new(engine, ());
            store.set_fuel(1 << 30)?;
            store.fuel_async_yield_interval(Some(1))?;
            let mut future = Box::pin(async {
                let instance = linker.instantiate_async(&mut store, &component).await?;
                let func = instance.get_typed_func::<(&str,), (String,)>(&mut store, "f")?;
                assert_fails(func.call(&mut store, ("é",)), "`*_async`");
                func.call_async(&mut store, ("é",)).await
            }) as std::pin::Pin<Box<dyn Future<Output = Result<(String,)>> + Send>>;
            let mut polls = std::iter::repeat_with(|| future.as_mut().poll(&mut Context::from_waker(Waker::noop())));
            // One wait for the import, and a yield in each of the two calls of `realloc`.
            assert!(polls.by_ref().take(3).all(|poll| poll.is_pending()));
            let Some(Poll::Ready(result)) = polls.find(Poll::is_ready) else { unreachable!() };
            assert_eq!(result?.0, "éé");
            Ok(())
        },
    )
}
