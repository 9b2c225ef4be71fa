//! Calls in both directions, typed and untyped.

use crate::support::*;
use wager::*;

const REVERSE: &str = r#"
(module
  (import "" "" (func $host (param i32 i64 f32 f64 v128) (result v128 f64 f32 i64 i32)))
  (func (export "reverse") (param i32 i64 f32 f64 v128) (result v128 f64 f32 i64 i32)
    (call $host (local.get 0) (local.get 1) (local.get 2) (local.get 3) (local.get 4))))"#;

#[test]
fn every_number_type_crosses_both_ways() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, ());
        let typed = Func::wrap(&mut store, |a: i32, b: i64, c: f32, d: f64, e: V128| (e, d, c, b, a));
        let ty = typed.ty(&store);
        let untyped = Func::new(&mut store, ty, |_, params, results| {
            results.iter_mut().zip(params.iter().rev()).for_each(|(result, param)| *result = *param);
            Ok(())
        });
        for host in [typed, untyped] {
            let instance = instantiate(&mut store, REVERSE, &[host.into()])?;
            for func in [host, instance.get_func(&mut store, "reverse").unwrap()] {
                for round in 0..ROUNDS as i32 {
                    let (a, b, c, d, e) = (-round, i64::MIN + 1, -1.5f32, f64::MAX, V128::from(u128::MAX - 5));
                    assert_eq!(
                        func.typed::<_, (V128, f64, f32, i64, i32)>(&store)?.call(&mut store, (a, b, c, d, e))?,
                        (e, d, c, b, a)
                    );
                    let mut out = [Val::I32(0); 5];
                    func.call(&mut store, &[a.into(), b.into(), c.into(), d.into(), e.into()], &mut out)?;
                    let [oe, od, oc, ob, oa] = out;
                    assert_eq!(
                        (oa.i32(), ob.i64(), oc.f32(), od.f64(), oe.v128()),
                        (Some(a), Some(b), Some(c), Some(d), Some(e))
                    );
                }
            }
        }
        Ok(())
    })
}

#[test]
fn a_thousand_vectors_cross_both_ways() -> Result<()> {
    in_each_mode(|engine| {
        let (types, gets) = ("v128 ".repeat(1000), (0..1000).map(|n| format!("local.get {n} ")).collect::<String>());
        let text = format!(
            r#"(module (type (func (param {types}) (result {types}))) (import "" "" (func (type 0)))
                 (func (export "f") (type 0) {gets} call 0))"#
        );
        let mut store = Store::new(engine, ());
        let ty = FuncType::new(engine, vec![ValType::V128; 1000], vec![ValType::V128; 1000]);
        let host = Func::new(&mut store, ty, |_, params, results| {
            results.copy_from_slice(params);
            Ok(())
        });
        let func = instantiate(&mut store, &text, &[host.into()])?.get_func(&mut store, "f").unwrap();
        let params: Vec<Val> = (0..1000u128).map(|n| Val::from(n << 100 | n)).collect();
        for _ in 0..4 {
            let mut results = vec![Val::I32(0); 1000];
            func.call(&mut store, &params, &mut results)?;
            assert!(results.iter().map(Val::v128).eq(params.iter().map(Val::v128)));
        }
        assert_fails(FuncType::try_new(engine, vec![ValType::I32; 1001], []), "at most 1000");
        Ok(())
    })
}

#[test]
fn wrong_types_and_counts_are_errors() -> Result<()> {
    in_each_mode(|engine| {
        let (mut store, instance) =
            start(engine, r#"(module (func (export "f") (param i32) (result i64) (i64.const 1)))"#)?;
        let func = instance.get_func(&mut store, "f").unwrap();
        assert_fails(
            func.typed::<i64, i64>(&store),
            "expected (func (param i64) (result i64)), found (func (param i32)",
        );
        assert_fails(func.typed::<i32, ()>(&store), "type mismatch");
        assert_fails(instance.get_typed_func::<(), ()>(&mut store, "g"), "exports no function `g`");
        assert_fails(func.call(&mut store, &[], &mut [Val::I32(0)]), "expected 1 arguments, got 0");
        assert_fails(func.call(&mut store, &[Val::I32(0)], &mut []), "expected 1 results, got 0");
        assert_fails(func.call(&mut store, &[Val::F32(0)], &mut [Val::I32(0)]), "expected i32, found f32");

        let ty = FuncType::new(engine, [], [RefType::new(false, HeapType::Func).into()]);
        let forgetful = Func::new(&mut store, ty, |_, _, _| Ok(()));
        assert_fails(
            forgetful.call(&mut store, &[], &mut [Val::I32(0)]),
            "expected (ref func), found (ref null nofunc)",
        );
        Ok(())
    })
}

#[test]
fn a_reference_is_checked_against_a_narrower_parameter() -> Result<()> {
    in_each_mode(|engine| {
        let text = r#"(module (type $f (func (result i32)))
                        (func (export "apply") (param (ref $f)) (result i32) (call_ref $f (local.get 0))))"#;
        let (mut store, instance) = start(engine, text)?;
        let apply = instance.get_typed_func::<Option<Func>, i32>(&mut store, "apply")?;
        let (right, wrong) = (Func::wrap(&mut store, || 7), Func::wrap(&mut store, || 7i64));
        for _ in 0..ROUNDS {
            assert_eq!(apply.call(&mut store, Some(right))?, 7);
            assert_fails(apply.call(&mut store, Some(wrong)), "type mismatch");
            assert_fails(apply.call(&mut store, None), "type mismatch");
            assert_fails(apply.func().call(&mut store, &[wrong.into()], &mut [Val::I32(0)]), "type mismatch");
            assert_fails(apply.func().call(&mut store, &[Val::null_extern_ref()], &mut [Val::I32(0)]), "type mismatch");
        }
        assert_fails(apply.func().typed::<Option<Rooted<ExternRef>>, i32>(&store), "type mismatch");
        Ok(())
    })
}

#[test]
fn a_host_function_sees_the_instance_that_called_it() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, Vec::new());
        let module = Module::new(
            engine,
            r#"(module (import "" "" (func $note)) (global (export "id") (mut i32) (i32.const 0))
                 (func (export "run") (call $note)))"#,
        )?;
        let export = module.get_export_index("id").unwrap();
        let note = Func::wrap(&mut store, move |mut caller: Caller<'_, Vec<Option<i32>>>| {
            assert_eq!(caller.get_export("id").is_some(), caller.get_module_export(&export).is_some());
            let id = caller.get_export("id").map(|id| id.into_global().unwrap().get(&mut caller).unwrap_i32());
            caller.data_mut().push(id);
        });
        let mut expected = Vec::new();
        for id in 0..ROUNDS as i32 {
            let instance = Instance::new(&mut store, &module, &[note.into()])?;
            instance
                .get_module_export(&mut store, &export)
                .unwrap()
                .into_global()
                .unwrap()
                .set(&mut store, id.into())?;
            call::<_, ()>(&mut store, instance, "run", ())?;
            note.call(&mut store, &[], &mut [])?;
            expected.extend([Some(id), None]);
        }
        assert_eq!(store.into_data(), expected);
        Ok(())
    })
}

#[test]
fn errors_downcast_to_the_hosts_own() -> Result<()> {
    #[derive(Debug, PartialEq, thiserror::Error)]
    #[error("denied {0}")]
    struct Denied(i32);

    in_each_mode(|engine| {
        let mut store = Store::new(engine, ());
        let deny = Func::wrap(&mut store, |code: i32| -> Result<()> { Err(Denied(code).into()) });
        // A host's error is no exception, so nothing in the guest can catch it.
        let text = r#"(module (import "" "" (func $deny (param i32)))
                        (func (export "run") (param i32) (try_table (catch_all 0) (call $deny (local.get 0)))))"#;
        let instance = instantiate(&mut store, text, &[deny.into()])?;
        for code in 0..ROUNDS as i32 {
            let error = call::<_, ()>(&mut store, instance, "run", code).unwrap_err();
            assert!(error.is::<WasmBacktrace>() && !error.is::<Trap>());
            assert_eq!(error.downcast::<Denied>()?, Denied(code));
        }
        Ok(())
    })
}

#[test]
fn exceptions_cross_the_host_in_both_directions() -> Result<()> {
    in_each_gc_mode(|engine| {
        let mut store = Store::new(engine, ());
        let ty = ExnType::new(engine, [ValType::I32])?;
        let (tag, allocator) = (Tag::new(&mut store, &ty.tag_type())?, ExnRefPre::new(&mut store, ty));
        let host = Func::wrap(&mut store, move |mut caller: Caller<'_, ()>, n: i32| -> Result<()> {
            if n % 2 == 0 {
                return exported_func(&mut caller, "throw").call(&mut caller, &[n.into()], &mut []);
            }
            let exception = ExnRef::new(&mut caller, &allocator, &tag, &[n.into()])?;
            caller.throw(exception)
        });
        let text = r#"(module (import "" "" (tag $e (param i32))) (import "" "" (func $host (param i32)))
                        (func (export "throw") (param i32) (throw $e (local.get 0)))
                        (func (export "catch") (param i32) (result i32)
                          (try_table (catch $e 0) (call $host (local.get 0))) (i32.const -1)))"#;
        let instance = instantiate(&mut store, text, &[tag.into(), host.into()])?;
        for n in 0..ROUNDS as i32 {
            assert_eq!(call::<_, i32>(&mut store, instance, "catch", n)?, n);
            assert!(!store.has_pending_exception());

            assert!(call::<_, ()>(&mut store, instance, "throw", n).unwrap_err().is::<ThrownException>());
            store.gc(None)?;
            let exception = store.take_pending_exception().unwrap();
            assert!(Tag::eq(&exception.tag(&mut store)?, &tag, &store));
            assert_eq!(exception.fields(&mut store)?.map(|field| field.unwrap_i32()).collect::<Vec<_>>(), [n]);
        }
        Ok(())
    })
}

#[test]
fn a_result_that_the_host_does_not_set_is_an_error() -> Result<()> {
    in_each_tier(|engine| {
        let mut store = Store::new(engine, ());
        let lazy = Func::new(&mut store, FuncType::new(engine, [], [ValType::I32]), |_, _, _| Ok(()));
        let text = r#"(module (import "" "" (func $f (result i32))) (func (export "run") (result i32) (call $f)))"#;
        let instance = instantiate(&mut store, text, &[lazy.into()])?;
        for _ in 0..ROUNDS {
            assert_fails(call::<(), i32>(&mut store, instance, "run", ()), "bad result 0");
        }
        Ok(())
    })
}

#[test]
fn a_start_function_of_the_host_sees_its_instance() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, false);
        let start = Func::wrap(&mut store, |mut caller: Caller<'_, bool>| {
            *caller.data_mut() = caller.get_export("memory").is_some();
        });
        let text = r#"(module (import "" "" (func $f)) (memory (export "memory") 1) (start $f))"#;
        instantiate(&mut store, text, &[start.into()])?;
        assert!(*store.data());
        Ok(())
    })
}
