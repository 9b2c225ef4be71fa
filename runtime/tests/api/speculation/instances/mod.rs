//! Calls into other instances are inlined, in the shape that two components have: a caller, an adapter and a callee.

mod globals;
mod stored;

use crate::support::{call, in_each_tier, in_each_tier_with};
use wager::profile::Inlining;
use wager::*;

/// `step` adds its memory's first word and the given number to its argument. Below zero it goes a rare way, which traps
/// for -1.
fn callee(engine: &Engine, addend: i32) -> Result<Module> {
    let text = format!(
        r#"(module $callee
          (memory 1)
          (global $calls (export "calls") (mut i32) (i32.const 0))
          (func (export "set") (param i32) (i32.store (i32.const 0) (local.get 0)))
          (func $step (export "step") (param $x i32) (result i32)
            (global.set $calls (i32.add (global.get $calls) (i32.const 1)))
            (if (i32.lt_s (local.get $x) (i32.const -1)) (then (local.set $x (i32.const 1000000))))
            (i32.add (local.get $x) (i32.add (i32.const {addend}) (call $word (i32.eq (local.get $x) (i32.const -1))))))
          (func $word (param $is_outside i32) (result i32) (i32.load (i32.shl (local.get 0) (i32.const 16)))))"#
    );
    Module::new(engine, text)
}

const ADAPTER: &str = r#"(module $adapter
  (import "" "step" (func $step (param i32) (result i32)))
  (import "" "busy" (global $busy (mut i32)))
  (import "" "refuse" (func $refuse))
  (global (export "name") i32 (i32.const 77))
  (func $adapt (export "step") (param i32) (result i32)
    (if (global.get $busy) (then (call $refuse) (unreachable)))
    (i32.and (call $step (local.get 0)) (i32.const 0xffffff))))"#;

/// Adds up `n` calls, of which the last has the argument `last` and the others zero.
const CALLER: &str = r#"(module $caller
  (import "" "step" (func $step (param i32) (result i32)))
  (memory 2)
  (data (i32.const 0) "\ff")
  (func $run (export "run") (param $n i32) (param $last i32) (result i32) (local $sum i32)
    (loop $again
      (local.set $n (i32.sub (local.get $n) (i32.const 1)))
      (local.set $sum (i32.add (local.get $sum) (call $step (select (i32.const 0) (local.get $last) (local.get $n)))))
      (br_if $again (local.get $n)))
    (local.get $sum)))"#;

/// Enough calls for the caller's loop to be compiled.
const HOT: i32 = 20_000;

struct Modules {
    caller: Module,
    adapter: Module,
    callee: Module,
}

struct Chain {
    store: Store<()>,
    caller: Instance,
    callee: Instance,
    busy: Global,
}

impl Modules {
    fn new(engine: &Engine, addend: i32) -> Result<Self> {
        Ok(Self {
            caller: Module::new(engine, CALLER)?,
            adapter: Module::new(engine, ADAPTER)?,
            callee: callee(engine, addend)?,
        })
    }

    /// `word` goes into the callee's memory.
    fn link(&self, word: i32) -> Result<Chain> {
        let mut store = Store::new(self.caller.engine(), ());
        // This fails where the engine counts no fuel.
        _ = store.set_fuel(u64::MAX / 2);
        let callee = Instance::new(&mut store, &self.callee, &[])?;
        call::<_, ()>(&mut store, callee, "set", word)?;
        let busy = Global::new(&mut store, GlobalType::new(ValType::I32, Mutability::Var), Val::I32(0))?;
        let refuse = Func::wrap(&mut store, |mut caller: Caller<'_, ()>| -> Result<()> {
            let name =
                caller.get_export("name").and_then(Extern::into_global).map(|it| it.get(&mut caller).unwrap_i32());
            Err(Error::msg(format!("refused for {name:?}")))
        });
        let imports = [callee.get_export(&mut store, "step").unwrap(), busy.into(), refuse.into()];
        let step = Instance::new(&mut store, &self.adapter, &imports)?.get_export(&mut store, "step").unwrap();
        let caller = Instance::new(&mut store, &self.caller, &[step])?;
        Ok(Chain { store, caller, callee, busy })
    }

    /// What the caller's code has inlined, each as its path.
    fn inlined(&self) -> Vec<String> {
        fn paths(calls: &[Inlining]) -> Vec<String> {
            let inlined = calls.iter().filter(|call| call.refusal.is_none());
            let with_inner = |call: &Inlining| {
                let inner = paths(&call.inlining).into_iter().map(|path| format!("{} {path}", call.callee.name));
                [call.callee.name.clone()].into_iter().chain(inner).collect::<Vec<_>>()
            };
            inlined.flat_map(with_inner).collect()
        }
        let code = self.caller.profile().functions.into_iter().flat_map(|function| function.code);
        code.flat_map(|code| paths(&code.inlining)).collect()
    }
}

impl Chain {
    fn run(&mut self, calls: i32, last: i32) -> Result<i32> {
        call(&mut self.store, self.caller, "run", (calls, last))
    }

    fn stats(&self) -> Stats {
        self.store.engine().stats()
    }

    /// Until the loop's code has seen its own end too, and runs without a deopt. Each call must give `each`.
    fn train(&mut self, each: i32) -> Result<()> {
        for round in 0..100 {
            let before = self.stats();
            assert_eq!(self.run(HOT + round, 0)?, (HOT + round) * each);
            let after = self.stats();
            if (after.deopts, after.compilations) == (before.deopts, before.compilations)
                && after.osr_entries > before.osr_entries
            {
                return Ok(());
            }
            (0..100).try_for_each(|calls| self.run(2 + calls, 0).map(drop))?;
            if self.stats().osr_entries == after.osr_entries && self.stats().deopts == after.deopts {
                return Ok(());
            }
        }
        panic!("no end: {:?}", self.stats())
    }
}

fn blocking() -> Result<Engine> {
    Engine::new(Config::new().blocking_compile(true).verify_compiler(true).record_events(true))
}

const WHOLE_CHAIN: &str = "adapter!adapt callee!step callee!word";

fn trained() -> Result<(Modules, Chain)> {
    let modules = Modules::new(&blocking()?, 1)?;
    let mut chain = modules.link(10)?;
    chain.train(11)?;
    assert!(modules.inlined().iter().any(|path| path == WHOLE_CHAIN), "{:?}", modules.inlined());
    Ok((modules, chain))
}

#[test]
fn code_serves_other_instances_of_the_callee_without_a_deopt() -> Result<()> {
    let (modules, first) = trained()?;
    let before = first.stats();
    let mut second = modules.link(20)?;
    drop(first);
    assert_eq!(second.run(HOT, 0)?, HOT * 21);
    assert_eq!(second.callee.get_global(&mut second.store, "calls").unwrap().get(&mut second.store).unwrap_i32(), HOT);
    let after = second.stats();
    assert_eq!((after.deopts, after.compilations), (before.deopts, before.compilations));
    Ok(())
}

#[test]
fn an_import_that_is_bound_to_another_module_deoptimizes_and_then_both_are_inlined() -> Result<()> {
    let (mut modules, mut first) = trained()?;
    modules.callee = callee(first.store.engine(), 5)?;
    let (before, mut second) = (first.stats(), modules.link(10)?);
    assert_eq!(second.run(HOT, 0)?, HOT * 15);
    assert!(second.stats().deopts > before.deopts);
    second.train(15)?;
    first.train(11)?;
    assert!(modules.inlined().iter().filter(|path| *path == WHOLE_CHAIN).count() >= 2, "{:?}", modules.inlined());
    Ok(())
}

#[test]
fn code_outlives_the_module_that_it_has_inlined() -> Result<()> {
    let (mut modules, chain) = trained()?;
    let engine = chain.store.engine().clone();
    drop(chain);
    // Each module is gone before the next is loaded, which may therefore get its memory and its numbers.
    for addend in 2..10 {
        let Modules { caller, adapter, callee: old } = modules;
        drop(old);
        _ = caller.profile();
        let before = engine.stats();
        modules = Modules { caller, adapter, callee: callee(&engine, addend)? };
        assert_eq!(modules.link(0)?.run(HOT, 0)?, HOT * addend);
        assert!(addend > 2 || engine.stats().deopts > before.deopts);
    }
    Ok(())
}

#[test]
fn a_deopt_in_the_innermost_instance_returns_through_the_others() -> Result<()> {
    let (modules, mut chain) = trained()?;
    let before = chain.stats().deopts;
    assert_eq!(chain.run(HOT, -2)?, HOT * 11 + 1_000_000);
    assert_eq!(chain.stats().deopts, before + 1);
    let sites = modules.callee.profile().functions.into_iter().flat_map(|function| function.sites);
    assert_eq!(sites.filter(|site| site.has_deoptimized).count(), 1);
    Ok(())
}

fn frames(error: &Error) -> Vec<(String, Option<usize>)> {
    let frames = error.downcast_ref::<WasmBacktrace>().unwrap().frames().iter();
    frames
        .map(|at| (format!("{}!{}", at.module().name().unwrap(), at.func_name().unwrap()), at.module_offset()))
        .collect()
}

#[test]
fn a_trap_has_the_frames_of_each_instance() -> Result<()> {
    let interpreter = Engine::new(Config::new().tier(Tier::Interpreter))?;
    let expected = frames(&Modules::new(&interpreter, 1)?.link(0)?.run(1, -1).unwrap_err());
    let names: Vec<_> = expected.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["callee!word", "callee!step", "adapter!adapt", "caller!run"]);

    // Without bets on values, the odd address reaches the inlined load itself.
    let mut config = Config::new();
    config.blocking_compile(true).speculate([Speculation::Calls, Speculation::Branches]);
    let modules = Modules::new(&Engine::new(&config)?, 1)?;
    let mut chain = modules.link(0)?;
    chain.train(1)?;
    assert!(modules.inlined().iter().any(|path| path == WHOLE_CHAIN));
    let before = chain.stats().deopts;
    let error = chain.run(HOT, -1).unwrap_err();
    assert_eq!((error.downcast_ref(), frames(&error)), (Some(&Trap::MemoryOutOfBounds), expected.clone()));
    assert_eq!(chain.stats().deopts, before);

    in_each_tier(|engine| {
        assert_eq!(frames(&Modules::new(engine, 1)?.link(0)?.run(1000, -1).unwrap_err()), expected);
        Ok(())
    })
}

#[test]
fn a_host_function_sees_the_inlined_instance_as_its_caller() -> Result<()> {
    // Without bets on branches, the call is in the compiled code.
    let modules = Modules::new(&Engine::new(Config::new().blocking_compile(true).speculate([Speculation::Calls]))?, 1)?;
    let mut chain = modules.link(0)?;
    (0..2000).try_for_each(|_| chain.run(20, 0).map(drop))?;
    let before = chain.stats();
    assert!(modules.inlined().iter().any(|path| path == "adapter!adapt"));
    chain.busy.set(&mut chain.store, Val::I32(1))?;
    let error = chain.run(1, 0).unwrap_err();
    assert_eq!(error.root_cause().to_string(), "refused for Some(77)");
    assert_eq!(frames(&error).into_iter().map(|(name, _)| name).collect::<Vec<_>>(), ["adapter!adapt", "caller!run"]);
    assert_eq!(chain.stats().deopts, before.deopts);
    Ok(())
}

#[test]
fn fuel_is_the_same_in_every_tier() -> Result<()> {
    let used = |engine: &Engine| -> Result<(u64, i32)> {
        let mut chain = Modules::new(engine, 1)?.link(0)?;
        chain.store.set_fuel(1_000_000)?;
        chain.run(1000, -2)?;
        let left = chain.store.get_fuel()?;
        chain.store.set_fuel(12_345)?;
        assert_eq!(chain.run(1000, 0).unwrap_err().downcast_ref(), Some(&Trap::OutOfFuel));
        Ok((left, chain.callee.get_global(&mut chain.store, "calls").unwrap().get(&mut chain.store).unwrap_i32()))
    };
    let expected = used(&Engine::new(Config::new().tier(Tier::Interpreter).consume_fuel(true))?)?;
    let stressed = Engine::new(Config::new().stress([Stress::TierUp]).consume_fuel(true))?;
    assert_eq!(used(&stressed)?, expected);
    assert!(stressed.stats().inlined_foreign_calls > 0);
    in_each_tier_with(|config| config.consume_fuel(true), |engine| used(engine).map(|used| assert_eq!(used, expected)))
}

#[test]
fn a_callee_whose_memory_has_no_guard_pages_is_refused_by_name() -> Result<()> {
    let modules = Modules::new(&Engine::new(Config::new().blocking_compile(true).guard_pages(false))?, 1)?;
    modules.link(10)?.train(11)?;
    let profile = modules.caller.profile();
    let word = &profile.functions[0].code[0].inlining[0].inlining[0].inlining[0];
    assert_eq!(
        (&*word.callee.name, word.refusal.as_deref()),
        ("callee!word", Some("callee needs code of its own instance"))
    );
    Ok(())
}
