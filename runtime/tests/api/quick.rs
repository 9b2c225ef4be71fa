//! Quick code must be the interpreter in all but speed: in results, traps, backtraces, profiles and fuel.

mod operators;

use crate::support::*;
use std::time::Duration;
use wager::*;

/// Every instruction that can have quick code has it from the first call.
fn quick() -> Config {
    Config::new().stress([Stress::Quick]).clone()
}

/// Profiles as usual, but makes no machine code.
fn interpreted() -> Config {
    Config::new().compile_only([]).clone()
}

/// Runs the test in both, and requires the same outcome.
fn compare<T: PartialEq + std::fmt::Debug>(
    adjust: impl Fn(&mut Config),
    test: impl Fn(&Engine) -> Result<T>,
) -> Result<T> {
    let [actual, expected] = [(quick(), true), (interpreted(), false)].map(|(mut config, is_quick)| {
        adjust(&mut config);
        let engine = Engine::new(&config)?;
        let outcome = test(&engine)?;
        assert_eq!((engine.stats().quick_compilations > 0, engine.stats().compilations), (is_quick, 0));
        Ok::<_, Error>(outcome)
    });
    let actual = actual?;
    assert_eq!(actual, expected?);
    Ok(actual)
}

/// The trap, and the offset of each frame's operator.
fn place_of(error: &Error) -> (Option<Trap>, Vec<Option<usize>>) {
    let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames();
    (error.downcast_ref().copied(), frames.iter().map(FrameInfo::module_offset).collect())
}

#[test]
fn an_access_out_of_bounds_traps_at_its_operator_and_writes_nothing() -> Result<()> {
    for (limits, has_guard_pages) in [("1", true), ("1", false), ("1 1 shared", true), ("65536 (pagesize 1)", true)] {
        let text = format!(
            r#"(module (memory {limits})
              (func $access (param $load i32) (param $store i32) (param $far i32) (result i64)
                (i64.store offset=4 (local.get $store) (i64.add (i64.load16_s (local.get $load)) (i64.const -1)))
                (if (local.get $far) (then (drop (i32.load offset=0xffffffff (local.get $far)))))
                (i64.load (i32.const 65528)))
              (func (export "run") (param i32 i32 i32) (result i64)
                (call $access (local.get 0) (local.get 1) (local.get 2))))"#
        );
        let outcomes = compare(
            |config| _ = config.guard_pages(has_guard_pages),
            |engine| {
                let (mut store, instance) = start(engine, &text)?;
                let arguments =
                    [(65535, 0, 0), (-1, 0, 0), (0, 65525, 0), (0, -4, 0), (0, 0, 1), (65534, 0, 0), (0, 65524, 0)];
                Ok(arguments
                    .map(|it| call::<_, i64>(&mut store, instance, "run", it).map_err(|error| place_of(&error))))
            },
        )?;
        assert!(
            outcomes[..5]
                .iter()
                .all(|it| matches!(it, Err((Some(Trap::MemoryOutOfBounds), frames)) if frames.len() == 2))
        );
        assert_eq!(outcomes[5..], [Ok(0), Ok(-1)]);
    }
    Ok(())
}

const MIXED: &str = r#"(module
  (type $step (func (param i32) (result i32)))
  (table funcref (elem $double $next $last))
  (func $double (type $step) (i32.shl (local.get 0) (i32.const 1)))
  (func $next (type $step) (return_call $double (i32.popcnt (local.get 0))))
  (func $last (type $step) (i32.div_u (i32.const 100) (local.get 0)))
  (func (export "run") (param $n i32) (param $divisor i32) (result i32) (local $sum i32)
    (loop $again
      (block $done (block $odd (block $even (br_table $even $odd $even $done (i32.rem_u (local.get $n) (local.get $divisor))))
          (local.set $sum (i32.add (local.get $sum) (i32.const 3))))
        (local.set $sum (call_indirect (type $step) (local.get $sum) (i32.and (local.get $n) (i32.const 1)))))
      (if (i32.eq (local.get $n) (i32.const 9)) (then (drop (call $last (local.get $divisor)))))
      (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $sum)))"#;

#[test]
fn the_profile_is_the_interpreters() -> Result<()> {
    let profile = compare(
        |_| {},
        |engine| {
            let (module, mut store) = (Module::new(engine, MIXED)?, Store::new(engine, ()));
            let instance = Instance::new(&mut store, &module, &[])?;
            let mut profiles = Vec::new();
            for arguments in [(10, 5), (7, 5), (12, 3)] {
                let result: i32 = call(&mut store, instance, "run", arguments)?;
                let mut functions = module.profile().functions;
                functions.sort_by_key(|function| function.symbol.index);
                let sites: Vec<_> = functions.iter().map(|function| (function.calls, &function.sites)).collect();
                profiles.push(format!("{result} {sites:?}"));
            }
            Ok(profiles)
        },
    )?;
    assert!(
        ["Constant", "Generic", "Polymorphic", "case 1"].iter().all(|word| profile[1].contains(word)),
        "{profile:?}"
    );
    Ok(())
}

#[test]
fn fuel_runs_out_at_the_same_operator() -> Result<()> {
    let outcomes = compare(
        |config| _ = config.consume_fuel(true),
        |engine| {
            let module = Module::new(engine, MIXED)?;
            let run = |fuel| {
                let mut store = Store::new(engine, ());
                store.set_fuel(1000)?;
                let instance = Instance::new(&mut store, &module, &[])?;
                store.set_fuel(fuel)?;
                let result = call::<_, i32>(&mut store, instance, "run", (3, 5)).map_err(|error| place_of(&error));
                Ok((result, store.get_fuel()?))
            };
            (0..100).map(run).collect::<Result<Vec<_>>>()
        },
    )?;
    assert!(outcomes[0].0.is_err() && outcomes[99].0.is_ok());
    Ok(())
}

/// A function that is too large to be compiled soon. Its second half runs only if the argument is not zero.
fn two_halves() -> String {
    let half = "(local.set $x (i32.add (i32.rotl (local.get $x) (i32.const 5)) (i32.const 7)))".repeat(1000);
    format!(
        r#"(module (func (export "run") (param $both i32) (result i32) (local $x i32)
          {half} (if (local.get $both) (then {half})) (local.get $x)))"#
    )
}

fn after_steps(steps: usize) -> u32 {
    (0..steps).fold(0, |x: u32, _| x.rotate_left(5).wrapping_add(7))
}

#[test]
fn it_comes_before_the_compiler_and_grows_with_what_has_run() -> Result<()> {
    let engine = Engine::new(Config::new().blocking_compile(true))?;
    let (mut store, instance) = start(&engine, &two_halves())?;
    let mut run_until = |both: usize, versions| {
        while engine.stats().quick_compilations < versions {
            assert_eq!(call::<_, u32>(&mut store, instance, "run", both as u32)?, after_steps(1000 + 1000 * both));
            assert!(versions > 1 || engine.stats().compilations == 0);
            if engine.stats().compilations > 0 {
                break;
            }
        }
        Ok::<_, Error>((engine.stats().quick_compilations, engine.stats().quick_code_bytes))
    };
    let (_, first) = run_until(0, 1)?;
    let (versions, all) = run_until(1, 2)?;
    assert!(versions == 2 && (all - first) * 10 > first * 18, "{versions} versions of {first} and {all} bytes in all");
    Ok(())
}

#[test]
fn threads_run_a_function_while_it_gets_its_versions() -> Result<()> {
    let engine = Engine::default();
    for _ in 0..10 {
        let module = Module::new(&engine, two_halves())?;
        let run = || {
            let mut store = Store::new(&engine, ());
            let instance = Instance::new(&mut store, &module, &[]).unwrap();
            for both in (0..1500).map(|round| usize::from(round > 400)) {
                let result = call::<_, u32>(&mut store, instance, "run", both as u32).unwrap();
                assert_eq!(result, after_steps(1000 + 1000 * both));
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(run)));
    }
    assert!(engine.stats().quick_compilations >= 10);
    Ok(())
}

#[test]
fn another_thread_makes_what_the_last_run_earned() -> Result<()> {
    let count = r#"(func (param $n i32) (result i32) (local $sum i32)
        (loop (local.set $sum (i32.add (local.get $sum) (i32.const 3)))
          (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (local.get $sum))"#;
    let calls = String::from_iter((0..40).map(|index| format!("(i32.add (call {index} (local.get 0)))")));
    let text =
        format!(r#"(module {} (func (export "all") (param i32) (result i32) i32.const 0 {calls}))"#, count.repeat(40));
    let directory = tempfile::TempDir::new()?;
    let foreseen = if std::thread::available_parallelism()?.get() > 1 { 40 } else { 0 };
    // The loops stay too cold for the compiler. The second run earns nothing, so the third gets nothing ahead.
    for (ahead, iterations, in_all) in [(0, 1500, 40), (foreseen, 2, foreseen), (0, 2, 0)] {
        let engine = Engine::new(Config::new().cache_dir(directory.path().join("cache")).compile_only([0..=39]))?;
        let module = Module::new(&engine, &text)?;
        let is_ready = |_: &_| engine.stats().quick_compilations >= ahead;
        (0..60_000).take_while(|it| !is_ready(it)).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
        let mut store = Store::new(&engine, ());
        let all = Instance::new(&mut store, &module, &[])?.get_typed_func::<i32, i32>(&mut store, "all")?;
        assert_eq!(all.call(&mut store, iterations)?, 120 * iterations);
        assert_eq!((engine.stats().quick_compilations, engine.stats().compilations), (in_all, 0));
    }
    Ok(())
}
