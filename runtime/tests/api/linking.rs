//! Imports: by position, by name, and prepared for many stores.

use crate::support::*;
use wager::*;

const CLIENT: &str = r#"
(module (import "lib" "double" (func $double (param i32) (result i32)))
  (func (export "run") (result i32) (call $double (i32.const 21))))"#;

const LIBRARY: &str = r#"
(module (global $factor (mut i32) (i32.const 0))
  (func (export "_initialize") (global.set $factor (i32.const 2)))
  (func (export "double") (param i32) (result i32) (i32.mul (local.get 0) (global.get $factor))))"#;

#[test]
fn every_way_to_define_a_function_links() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, ());
        let (client, library) = (Module::new(engine, CLIENT)?, Module::new(engine, LIBRARY)?);
        let mut linkers: [_; 6] = std::array::from_fn(|_| Linker::new(engine));
        linkers[0].func_wrap("lib", "double", |n: i32| 2 * n)?;
        linkers[1].func_new(
            "lib",
            "double",
            FuncType::new(engine, [ValType::I32], [ValType::I32]),
            |_, params, results| {
                results[0] = Val::I32(2 * params[0].unwrap_i32());
                Ok(())
            },
        )?;
        let func = linkers[0].get(&mut store, "lib", "double")?;
        linkers[2].define(&store, "other", "name", func)?.alias("other", "name", "lib", "double")?;
        let instance = Instance::new(&mut store, &library, &[])?;
        call::<_, ()>(&mut store, instance, "_initialize", ())?;
        linkers[3].instance(&mut store, "lib", instance)?;
        linkers[4].module(&mut store, "lib", &library)?;
        linkers[5].instance(&mut store, "other", instance)?.alias_module("other", "lib")?;
        for linker in linkers {
            let instance = linker.instantiate(&mut store, &client)?;
            assert_eq!(call::<_, i32>(&mut store, instance, "run", ())?, 42);
            assert!(Module::same(instance.module(&store), &client));
        }
        Ok(())
    })
}

#[test]
fn missing_and_mistyped_imports_are_named() -> Result<()> {
    let engine = Engine::default();
    let (mut store, client) = (Store::new(&engine, ()), Module::new(&engine, CLIENT)?);
    let mut linker = Linker::new(&engine);
    let missing = linker.instantiate(&mut store, &client).unwrap_err().downcast::<UnknownImportError>()?;
    assert_eq!((missing.module(), missing.name()), ("lib", "double"));

    linker.func_wrap("lib", "double", |n: f32| n)?;
    let mismatch = "`lib::double`: expected (func (param i32) (result i32)), found (func (param f32) (result f32))";
    assert_fails(linker.instantiate_pre(&client), mismatch);
    assert_fails(linker.func_wrap("lib", "double", |n: i32| n), "defined twice");
    linker.allow_shadowing(true).func_wrap("lib", "double", |n: i32| n)?.instantiate(&mut store, &client)?;

    let memory = Memory::new(&mut store, MemoryType::new(1, None))?;
    assert_fails(Instance::new(&mut store, &client, &[memory.into()]), "found (memory 1)");
    assert_fails(Instance::new(&mut store, &client, &[]), "expected 1 imports, got 0");
    Ok(())
}

#[test]
fn an_unknown_import_can_fail_when_it_is_called() -> Result<()> {
    in_each_mode(|engine| {
        let (mut store, client) = (Store::new(engine, ()), Module::new(engine, CLIENT)?);
        let mut linker = Linker::new(engine);
        linker.define_unknown_imports_as_traps(&client)?;
        let instance = linker.instantiate(&mut store, &client)?;
        assert!(call::<_, i32>(&mut store, instance, "run", ()).unwrap_err().is::<UnknownImportError>());
        Ok(())
    })
}

#[test]
fn unknown_imports_can_be_given_defaults() -> Result<()> {
    let text = r#"(module (import "" "known" (func $known (result i64))) (import "" "f" (func $f (result i64 funcref)))
        (import "" "g" (global i64)) (import "" "t" (table 2 funcref)) (import "" "e" (tag))
        (import "" "m" (memory 3)) (import "" "s" (memory 1 1 shared))
        (func (export "run") (result i64 i64 i32 i64 i32 i32)
          (call $known) (ref.is_null (call $f)) (global.get 0) (table.size) (memory.size)))"#;
    in_each_mode(|engine| {
        let (module, mut linker, mut store) = (Module::new(engine, text)?, Linker::new(engine), Store::new(engine, ()));
        linker.func_wrap("", "known", || -> Result<Result<i64>> { Ok(Ok(7)) })?;
        linker.define_unknown_imports_as_default_values(&mut store, &module)?;
        let instance = linker.instantiate(&mut store, &module)?;
        for _ in 0..ROUNDS {
            assert_eq!(call::<_, (i64, i64, i32, i64, i32, i32)>(&mut store, instance, "run", ())?, (7, 0, 1, 0, 2, 3));
        }
        let never_null = Module::new(engine, r#"(module (import "" "r" (global (ref func))))"#)?;
        assert_fails(linker.define_unknown_imports_as_default_values(&mut store, &never_null), "has no default value");
        Ok(())
    })
}

#[test]
fn a_prepared_module_serves_many_stores() -> Result<()> {
    in_each_mode(|engine| {
        let mut linker = Linker::new(engine);
        linker.func_wrap("lib", "double", |caller: Caller<'_, i32>, n: i32| n * caller.data())?;
        let prepared = linker.instantiate_pre(&Module::new(engine, CLIENT)?)?;
        drop(linker);
        for factor in 0..ROUNDS as i32 {
            let mut store = Store::new(engine, factor);
            let instance = prepared.clone().instantiate(&mut store)?;
            assert_eq!(call::<_, i32>(&mut store, instance, "run", ())?, 21 * factor);
        }
        Ok(())
    })
}

#[test]
fn imports_match_by_subtyping_across_modules() -> Result<()> {
    let types = "(type $base (sub (func (result anyref)))) (type $derived (sub $base (func (result i31ref))))";
    let exporter = format!(
        r#"(module {types}
             (func $f (export "derived") (type $derived) (ref.null none))
             (func (export "base") (type $base) (ref.null none))
             (global (export "const") (ref $derived) (ref.func $f))
             (global (export "var") (mut (ref $derived)) (ref.func $f))
             (memory (export "memory") 1 3))"#
    );
    let (mut store, instance) = start(&Engine::default(), &exporter)?;
    let mut linker = Linker::new(store.engine());
    linker.instance(&mut store, "", instance)?;
    instance.get_memory(&mut store, "memory").unwrap().grow(&mut store, 1)?;
    for (name, ty, fits) in [
        ("derived", "(func (type $base))", true),
        ("base", "(func (type $derived))", false),
        ("base", "(func (result anyref))", false),
        ("const", "(global (ref null $base))", true),
        ("var", "(global (mut (ref $derived)))", true),
        ("var", "(global (mut (ref $base)))", false),
        ("memory", "(memory 2 4)", true),
        ("memory", "(memory 3)", false),
        ("memory", "(memory 1 2)", false),
    ] {
        let types = if ty.contains('$') { types } else { "" };
        let importer =
            Module::new(store.engine(), format!(r#"(module (type (struct)) {types} (import "" "{name}" {ty}))"#))?;
        assert_eq!(linker.instantiate(&mut store, &importer).is_ok(), fits, "{name} as {ty}");
    }
    Ok(())
}

#[test]
fn functions_of_a_failed_instance_stay_callable() -> Result<()> {
    in_each_mode(|engine| {
        let mut store = Store::new(engine, ());
        let table = Table::new(&mut store, TableType::new(RefType::FUNCREF, 1, None), Ref::Func(None))?;
        let text = format!(
            r#"(module (import "" "" (table 1 funcref)) (memory 4) (data (i32.const 0) "{}")
                 (func $first_byte (result i32) (i32.load8_u (i32.const 0)))
                 (elem (i32.const 0) $first_byte) (elem (i32.const 1) $first_byte))"#,
            "x".repeat(200_000)
        );
        assert_traps(instantiate(&mut store, &text, &[table.into()]), Trap::TableOutOfBounds);
        let func = *table.get(&mut store, 0).unwrap().unwrap_func().unwrap();
        assert_eq!(func.typed::<(), i32>(&store)?.call(&mut store, ())?, 0);
        Ok(())
    })
}

#[test]
fn nothing_crosses_between_stores() -> Result<()> {
    in_each_mode(|engine| {
        let text = r#"(module (memory (export "m") 1) (table (export "t") 1 funcref) (tag (export "e"))
                        (global (export "g") (mut externref) (ref.null extern)) (func (export "f") (param funcref)))"#;
        let ((mut home, instance), (mut other, stranger)) = (start(engine, text)?, start(engine, text)?);
        let exports: Vec<_> = instance.exports(&mut home).map(Export::into_extern).collect();
        let imports =
            ["(memory 1)", "(table 1 funcref)", "(tag)", "(global (mut externref))", "(func (param funcref))"];
        for (item, ty) in exports.iter().zip(imports) {
            let importer = Module::new(engine, format!(r#"(module (import "" "" {ty}))"#))?;
            assert_fails(Instance::new(&mut other, &importer, std::slice::from_ref(item)), "another store");
            let mut linker = Linker::new(engine);
            assert_fails(linker.define(&other, "", "", item.clone()), "another store");
            assert_fails(
                linker.define(&home, "", "", item.clone())?.instantiate(&mut other, &importer),
                "another store",
            );
            assert_panics(|| item.ty(&other), "wrong store");
        }

        let (func, memory) = (instance.get_func(&mut home, "f").unwrap(), instance.get_memory(&mut home, "m").unwrap());
        let typed = func.typed::<Option<Func>, ()>(&home)?;
        assert_panics(|| typed.call(&mut other, None), "wrong store");
        assert_panics(|| func.call(&mut other, &[Val::null_func_ref()], &mut []), "wrong store");
        assert_panics(|| instance.get_export(&mut other, "f"), "wrong store");
        assert_fails(call::<_, ()>(&mut other, stranger, "f", func), "wrong store");
        assert_fails(stranger.get_table(&mut other, "t").unwrap().set(&mut other, 0, func.into()), "wrong store");
        let value = ExternRef::new(&mut home, 1)?;
        assert_fails(stranger.get_global(&mut other, "g").unwrap().set(&mut other, value.into()), "wrong store");

        drop(home);
        assert_panics(|| memory.data(&Store::new(engine, ())).len(), "wrong store");
        Ok(())
    })
}

#[test]
fn nothing_crosses_between_engines() -> Result<()> {
    let (home, other) = (Engine::default(), Engine::default());
    let mut store = Store::new(&other, ());
    let (module, ty) = (Module::new(&home, "(module)")?, FuncType::new(&home, [], []));
    assert_fails(Instance::new(&mut store, &module, &[]), "another engine");
    assert_fails(Linker::new(&home).instantiate(&mut store, &module), "another engine");
    assert_fails(Linker::new(&other).instantiate(&mut store, &module), "another engine");
    assert_fails(Linker::<()>::new(&other).func_new("", "", ty.clone(), |_, _, _| Ok(())), "another engine");
    assert_fails(Tag::new(&mut store, &TagType::new(ty.clone())), "another engine");
    assert!(!ty.matches(&FuncType::new(&other, [], [])));
    let global = GlobalType::new(RefType::new(true, ty.into()).into(), Mutability::Var);
    assert_fails(Global::new(&mut store, global, Val::null_func_ref()), "another engine");
    let memory = SharedMemory::new(&home, MemoryType::shared(1, 1))?;
    assert_fails(instantiate(&mut store, r#"(import "" "" (memory 1 1 shared))"#, &[memory.into()]), "another engine");
    Ok(())
}

#[test]
fn each_call_of_a_command_has_a_new_instance() -> Result<()> {
    let text = r#"
    (module (import "host" "started" (func $started)) (start $started)
      (memory (export "memory") 1)
      (global $sum (export "__sum") (mut i32) (i32.const 100))
      (func (export "_start") unreachable)
      (func (export "add") (param i32) (result i32)
        (global.set $sum (i32.add (global.get $sum) (local.get 0)))
        (global.get $sum)))"#;
    in_each_mode(|engine| {
        let mut store = Store::new(engine, 0);
        let mut linker = Linker::new(engine);
        linker.func_wrap("host", "started", |mut caller: Caller<'_, usize>| *caller.data_mut() += 1)?;
        linker.module(&mut store, "command", &Module::new(engine, text)?)?;
        assert_eq!(*store.data(), 0);
        assert_fails(linker.get(&mut store, "command", "memory"), "has not been defined");

        let add = linker.get(&mut store, "command", "add")?.into_func().unwrap().typed::<i32, i32>(&store)?;
        for _ in 0..ROUNDS {
            assert_eq!(add.call(&mut store, 5)?, 105);
        }
        assert_eq!(*store.data(), ROUNDS);
        let start = linker.get_default(&mut store, "command")?;
        assert_traps(start.call(&mut store, &[], &mut []), Trap::UnreachableCodeReached);
        Ok(())
    })
}

#[test]
fn a_command_shares_only_its_functions() -> Result<()> {
    let mut store = Store::<()>::default();
    let text = r#"(module (table (export "handlers") 1 funcref) (func (export "_start")))"#;
    let command = Module::new(store.engine(), text)?;
    let mut linker = Linker::new(store.engine());
    assert_fails(linker.module(&mut store, "command", &command), "export `handlers` is not a function");
    assert_eq!(linker.iter(&mut store).count(), 0);

    linker.allow_unknown_exports(true).module(&mut store, "command", &command)?;
    assert_eq!(linker.iter(&mut store).map(|(_, name, _)| name).collect::<Vec<_>>(), ["_start"]);
    Ok(())
}
