//! Sampled call stacks: through every tier, the host, other stores and threads, and at any depth.

use crate::support::{in_each_tier, instantiate, start};
use std::collections::BTreeMap;
use std::hint::black_box;
use wager::profile::{FrameKind, Profile, SampledFunction, Sampler, Stacks};
use wager::{Caller, Engine, Func, Instance, Module, Result, Store, Trap};

/// Enough that a part with a tenth of the time is all but sure to have some.
const SAMPLES: usize = 100;

const SPIN: &str = r#"(func $spin (param $n i32) (result i32) (local $x i32)
  (loop $again
    (local.set $x (i32.rem_u (i32.add (local.get $x) (i32.const 1000003)) (local.get $n)))
    (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
  (local.get $x))"#;

fn sample_until_enough(sampler: Sampler, mut work: impl FnMut() -> Result<()>) -> Result<Profile> {
    for round in 0.. {
        // Reading is sampled too, so it must be rare.
        (0..1 << round).try_for_each(|_| work())?;
        if sampler.handle().stacks().unwrap().samples.len() >= SAMPLES {
            break;
        }
    }
    Ok(sampler.finish())
}

/// The samples of each stack, written outermost first, as in `run > spin`.
fn by_path(stacks: &Stacks, word: impl Fn(&str, FrameKind) -> String) -> BTreeMap<String, usize> {
    let mut paths = BTreeMap::new();
    for sample in &stacks.samples {
        let frames = stacks.frames(sample.node).map(|frame| word(&stacks.functions[frame.function].name, frame.kind));
        let mut words: Vec<_> = frames.collect();
        words.reverse();
        *paths.entry(words.join(" > ")).or_default() += 1;
    }
    paths
}

/// Each of these stacks has samples, and together they have most.
#[track_caller]
fn assert_mostly(paths: &BTreeMap<String, usize>, expected: &[&str]) {
    assert!(expected.iter().all(|&path| paths.contains_key(path)), "{paths:#?}");
    let found: usize = expected.iter().map(|&path| paths[path]).sum();
    assert!(3 * found > 2 * paths.values().sum::<usize>(), "{paths:#?}");
}

#[track_caller]
fn named<'a>(stacks: &'a Stacks, name: &str) -> &'a SampledFunction {
    stacks.functions.iter().find(|function| function.name == name).unwrap()
}

fn burn(rounds: u32) {
    black_box((1..=rounds).fold(0, |x, n| black_box(x + 1_000_003) % n));
}

fn profile_of(store: &mut Store<()>, instance: Instance, argument: i32) -> Result<Profile> {
    let run = instance.get_typed_func::<i32, i32>(&mut *store, "run")?;
    sample_until_enough(Sampler::start(instance.module(&*store))?, || run.call(&mut *store, argument).map(drop))
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
#[cfg_attr(all(native, emulated), ignore = "QEMU skews the samples")]
fn time_is_divided_among_the_callers_in_every_tier() -> Result<()> {
    let text = format!(
        r#"(module {SPIN} (table funcref (elem $rare))
          (func $rare (param i32) (result i32) (call $spin (local.get 0)))
          (func $usual (param i32) (result i32) (call $spin (i32.mul (local.get 0) (i32.const 4))))
          (func $run (export "run") (param i32) (result i32)
            (i32.add (call $usual (local.get 0)) (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0)))))"#
    );
    in_each_tier(|engine| {
        let (mut store, instance) = start(engine, &text)?;
        let profile = profile_of(&mut store, instance, 20_011)?;
        // Under stress, much of the time goes to deopts and compiles, whose stacks have the same callers.
        let stacks = profile.stacks.as_ref().unwrap();
        let [spin, run] = ["spin", "run"].map(|name| named(stacks, name));
        let callers: Vec<_> = spin.callers.iter().map(|caller| &*stacks.functions[caller.function].name).collect();
        assert_eq!(callers, ["usual", "rare"]);
        assert_eq!(spin.callers.iter().map(|caller| caller.samples).sum::<u64>(), spin.total_samples);
        assert!(run.total_samples >= spin.total_samples && 5 * run.self_samples < spin.self_samples, "{stacks:?}");

        let listed = profile.functions.iter().find(|function| function.symbol.name == "run").unwrap();
        assert_eq!(listed.total_share, Some(run.total_samples as f64 / stacks.samples.len() as f64));
        let sampled = stacks.samples.len() as u64 * stacks.interval_microseconds;
        assert!(profile.time.unwrap().microseconds.abs_diff(sampled) < sampled / 5);
        Ok(())
    })
}

#[cfg(compiles)]
#[test]
fn each_frame_says_how_it_ran() -> Result<()> {
    let text = format!(
        r#"(module {SPIN}
          (func $outer (param i32) (result i32) (i32.add (call $spin (local.get 0)) (i32.const 1)))
          (func $run (export "run") (param i32) (result i32) (i32.add (call $outer (local.get 0)) (i32.const 1))))"#
    );
    for (compiled, expected) in [
        (vec![0..=0], "run interpreted > outer interpreted > spin compiled"),
        (vec![1..=1], "run interpreted > outer compiled > spin interpreted"),
        (vec![0..=0, 2..=2], "run compiled > outer interpreted > spin compiled"),
        (vec![0..=2], "run compiled > outer inlined > spin inlined"),
    ] {
        let engine = Engine::new(wager::Config::new().blocking_compile(true).compile_only(compiled))?;
        let (mut store, instance) = start(&engine, &text)?;
        let run = instance.get_typed_func::<i32, i32>(&mut store, "run")?;
        (0..300_000).try_for_each(|n| run.call(&mut store, 1 + n % 3).map(drop))?;
        assert_eq!(engine.stats().inlined_calls > 0, expected.contains("inlined"));
        let profile = profile_of(&mut store, instance, 100_000)?;
        assert_mostly(&by_path(profile.stacks.as_ref().unwrap(), |name, kind| format!("{name} {kind}")), &[expected]);
        if expected.contains("inlined") {
            let [run, spin] =
                ["run", "spin"].map(|name| profile.functions.iter().find(|it| it.symbol.name == name).unwrap());
            assert!(run.share > run.self_share && spin.self_share > spin.share, "{run:?} {spin:?}");
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
#[cfg_attr(all(native, emulated), ignore = "QEMU skews the samples")]
fn a_stack_goes_through_the_host_and_its_other_stores() -> Result<()> {
    let text = format!(
        r#"(module (import "env" "work" (func $work (param i32))) (import "env" "visit" (func $visit (param f32)))
          {SPIN} (memory 64)
          (func $back (export "back") (param i32) (result i32) (i32.eqz (call $spin (local.get 0))))
          (func $run (export "run") (param i32) (result i32)
            (call $work (local.get 0)) (call $visit (f32.const 0))
            (memory.fill (i32.const 0) (local.get 0) (i32.const 0x400000)) (i32.const 0)))"#
    );
    let other_text =
        format!(r#"(module {SPIN} (func $far (export "far") (result i32) (call $spin (i32.const 20000))))"#);
    for config in [wager::Config::new().tier(wager::Tier::Interpreter), wager::Config::new().blocking_compile(true)] {
        let engine = Engine::new(config)?;
        let (other_store, other) = start(&engine, &other_text)?;
        let other_module = other.module(&other_store).clone();
        let mut store = Store::new(&engine, other_store);
        let work = Func::wrap(&mut store, burn);
        let visit = Func::wrap(&mut store, move |mut caller: Caller<'_, Store<()>>, _: f32| {
            other.get_typed_func::<(), i32>(caller.data_mut(), "far")?.call(caller.data_mut(), ())?;
            let back = caller.get_export("back").unwrap().into_func().unwrap();
            back.typed::<i32, i32>(&caller)?.call(&mut caller, 20_000).map(drop)
        });
        let instance = instantiate(&mut store, &text, &[work.into(), visit.into()])?;
        let run = instance.get_typed_func::<i32, i32>(&mut store, "run")?;
        for far in ["run > visit > [other module]", "run > visit > far > spin"] {
            let sampler = Sampler::start(instance.module(&store))?;
            if far.contains("far") {
                sampler.add_module("other", &other_module);
            }
            let profile = sample_until_enough(sampler, || run.call(&mut store, 50_000).map(drop))?;
            let stacks = profile.stacks.as_ref().unwrap();
            let mut paths = by_path(stacks, |name, _| name.into());
            paths.remove("run > [memory.fill]");
            assert_mostly(&paths, &["run > work", "run > visit > back > spin", far]);
            assert_eq!(named(stacks, "work").module.as_deref(), Some("env"));
        }
    }
    Ok(())
}

#[cfg(compiles)]
#[test]
#[cfg_attr(emulated, ignore = "QEMU skews the samples")]
fn a_copy_by_the_c_library_counts_for_the_function_that_asked() -> Result<()> {
    let text = r#"(module (memory 64)
      (func $copy (param i32) (memory.copy (i32.const 0) (local.get 0) (local.get 0)))
      (func $run (export "run") (param i32) (result i32) (call $copy (local.get 0)) (i32.const 0)))"#;
    let (mut store, instance) = start(&Engine::new(wager::Config::new().tier(wager::Tier::Compiler))?, text)?;
    let stacks = profile_of(&mut store, instance, 1 << 21)?.stacks.unwrap();
    assert_mostly(&by_path(&stacks, |name, _| name.into()), &["run > copy > [memory.copy]"]);
    Ok(())
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn a_deep_recursion_is_folded_and_still_counts_for_all_its_callers() -> Result<()> {
    let text = format!(
        r#"(module {SPIN}
          (func $even (param i32) (result i32) (i32.eqz (call $odd (i32.sub (local.get 0) (i32.const 1)))))
          (func $odd (param i32) (result i32) (i32.eqz (if (result i32) (local.get 0)
            (then (call $even (local.get 0))) (else (call $spin (i32.const 1000000))))))
          (func $start (param i32) (result i32) (i32.eqz (call $even (local.get 0))))
          (func $run (export "run") (param i32) (result i32) (i32.eqz (call $start (local.get 0)))))"#
    );
    in_each_tier(|engine| {
        let (mut store, instance) = start(engine, &text)?;
        let stacks = profile_of(&mut store, instance, 10_000)?.stacks.unwrap();
        let total = |name| named(&stacks, name).total_samples;
        assert!(total("spin") > 0 && total("[recursion]") >= total("spin"));
        assert!(total("run") >= total("start") && total("start") >= total("even") && total("even") >= total("spin"));
        assert!(total("run") <= stacks.samples.len() as u64);
        assert!(stacks.samples.iter().all(|sample| stacks.frames(sample.node).count() < 3000));
        Ok(())
    })
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn traps_overflows_and_exceptions_go_on_under_a_sampler() -> Result<()> {
    let text = r#"(module (memory 1) (tag $thrown)
      (func $dive (export "dive") (param i32) (result i32) (i32.eqz (call $dive (local.get 0))))
      (func $load (export "load") (param i32) (result i32) (i32.load (local.get 0)))
      (func $throw (param i32) (if (local.get 0) (then (return_call $throw (i32.sub (local.get 0) (i32.const 1)))))
        (throw $thrown))
      (func $catch (export "catch") (param i32) (result i32)
        (block $caught (try_table (catch $thrown $caught) (call $throw (local.get 0))) (unreachable)) (i32.const 7)))"#;
    in_each_tier(|engine| {
        let (mut store, instance) = start(engine, text)?;
        let sampler = Sampler::start(instance.module(&store))?;
        let mut call =
            |name, argument| instance.get_typed_func::<i32, i32>(&mut store, name)?.call(&mut store, argument);
        let profile = sample_until_enough(sampler, || {
            assert_eq!(call("dive", 0).unwrap_err().downcast::<Trap>()?, Trap::StackOverflow);
            for depth in 0..100 {
                assert_eq!(call("load", -1).unwrap_err().downcast::<Trap>()?, Trap::MemoryOutOfBounds);
                assert_eq!(call("catch", depth)?, 7);
            }
            Ok(())
        })?;
        assert!(named(&profile.stacks.unwrap(), "dive").total_samples > 0);
        Ok(())
    })
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
#[cfg_attr(all(native, emulated), ignore = "QEMU skews the samples")]
fn other_threads_can_join_however_short_they_are() -> Result<()> {
    let text =
        format!(r#"(module {SPIN} (func $run (export "run") (param i32) (result i32) (call $spin (local.get 0))))"#);
    let engine = Engine::new(wager::Config::new().blocking_compile(true))?;
    let module = Module::new(&engine, text)?;
    let sampler = Sampler::start(&module)?;
    let handle = sampler.handle();
    let work = || {
        let mut store = Store::new(&engine, ());
        let run = Instance::new(&mut store, &module, &[])?.get_typed_func::<i32, i32>(&mut store, "run")?;
        let _sampled = handle.sample_thread("worker")?;
        run.call(&mut store, 100_000).map(drop)
    };
    let profile = sample_until_enough(sampler, || {
        std::thread::scope(|scope| {
            [(); 2].map(|()| scope.spawn(work)).into_iter().try_for_each(|it| it.join().unwrap())
        })
    })?;
    let stacks = profile.stacks.as_ref().unwrap();
    let workers: Vec<_> = stacks.samples.iter().filter(|sample| sample.thread > 0).collect();
    let in_spin = workers.iter().filter(|it| stacks.functions[stacks.nodes[it.node].function].name == "spin").count();
    assert!(2 * in_spin > workers.len() && workers.iter().any(|sample| sample.thread != workers[0].thread));
    assert_eq!([&*stacks.threads[0].name, &stacks.threads[1].name], ["main", "worker"]);
    let time = stacks.threads.iter().map(|thread| thread.microseconds).sum::<u64>();
    assert_eq!(profile.time.unwrap().microseconds, time);
    assert!((stacks.samples.len() as u64 * stacks.interval_microseconds).abs_diff(time) < time / 3);
    assert!(handle.sample_thread("late").is_err());
    Ok(())
}

#[cfg(feature = "async")]
#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn a_stack_goes_on_through_the_fiber_that_waits() -> Result<()> {
    let text = format!(
        r#"(module (import "env" "visit" (func $visit)) {SPIN}
          (func $back (export "back") (result i32) (i32.eqz (call $spin (i32.const 100000))))
          (func $run (export "run") (param i32) (result i32) (call $visit) (i32.const 0)))"#
    );
    let mut store = Store::new(&Engine::default(), ());
    let visit = Func::wrap(&mut store, |mut caller: Caller<'_, ()>| {
        let back = caller.get_export("back").unwrap().into_func().unwrap().typed::<(), i32>(&caller)?;
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let std::task::Poll::Ready(result) = std::pin::pin!(back.call_async(&mut caller, ())).poll(&mut context) else {
            panic!("nothing waits")
        };
        result.map(drop)
    });
    let instance = instantiate(&mut store, &text, &[visit.into()])?;
    let stacks = profile_of(&mut store, instance, 0)?.stacks.unwrap();
    assert_mostly(&by_path(&stacks, |name, _| name.into()), &["run > visit > back > spin"]);
    Ok(())
}
