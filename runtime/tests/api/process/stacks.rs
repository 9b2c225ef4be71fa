//! How deep a guest and its host functions can go, and what that leaves behind.

use super::{alone, status};
use crate::support::{
    assert_traps, call, exported_func, in_each_gc_mode, in_each_mode_with, instantiate, modes, start, with_engine,
};
use std::hint::black_box;
use wager::{Caller, Config, Engine, Func, Ref, RefType, Result, Store, Table, TableType, Tier, Trap};

/// No recursion gets further in 512 KiB of machine code's stack.
const DEPTH: i32 = 32_768;

fn in_each_tier(test: impl Fn(&Engine) -> Result<()>) -> Result<()> {
    let mut compiler = Config::new();
    compiler.tier(Tier::Compiler);
    modes().into_iter().chain([compiler, Config::new()]).try_for_each(|config| with_engine(&config, &test))
}

/// Its `down(n)` runs `before`, calls itself with `n - 1`, runs `after`, and gives `n`.
fn recursion(locals: usize, before: &str, after: &str) -> String {
    format!(
        r#"(module (global $g (export "g") (mut i32) (i32.const 0))
             (func $down (export "down") (param $n i32) (result i32) (local {})
               (if (i32.eqz (local.get $n)) (then (return (i32.const 0))))
               {before} (i32.add (call $down (i32.sub (local.get $n) (i32.const 1))) (i32.const 1)) {after}))"#,
        "i32 ".repeat(locals)
    )
}

fn assert_reaches_the_depth(engine: &Engine, text: &str) -> Result<()> {
    let (mut store, instance) = start(engine, text)?;
    assert_eq!(call::<_, i32>(&mut store, instance, "down", DEPTH)?, DEPTH);
    assert_traps(call::<_, i32>(&mut store, instance, "down", -1), Trap::StackOverflow);
    Ok(())
}

#[test]
fn temporaries_do_not_shorten_a_recursion() -> Result<()> {
    // As an unoptimized build has them, one of each three being set on two paths.
    let step = |a: usize| {
        let [b, c] = [a + 1, a + 2];
        format!(
            "(local.set {a} (global.get $g)) (local.set {b} (i32.add (local.get {a}) (i32.const 1)))
             (block (block (br_if 0 (local.get {b})) (local.set {c} (i32.const 7)) (br 1)) (local.set {c} (local.get {b})))
             (global.set $g (local.get {c}))"
        )
    };
    let steps: String = (0..300).map(|index| step(1 + 3 * index)).collect();
    let rarely = format!("(if (i32.eq (local.get $n) (i32.const 5)) (then (loop {steps})))");
    in_each_tier(|engine| assert_reaches_the_depth(engine, &recursion(49_999, &rarely, "")))
}

#[test]
fn locals_that_start_as_zero_do_not_shorten_a_recursion() -> Result<()> {
    let step = |local| {
        format!("(if (global.get $g) (then (local.set {local} (i32.const 1)))) (global.set $g (local.get {local}))")
    };
    let steps: String = (1..=1000).map(step).collect();
    let rarely = format!("(if (i32.eq (local.get $n) (i32.const 5)) (then {steps}))");
    in_each_tier(|engine| assert_reaches_the_depth(engine, &recursion(1000, &rarely, "")))
}

#[test]
fn large_frames_do_not_shorten_a_recursion() -> Result<()> {
    let sets: String = (1..=120).map(|local| format!("(local.set {local} (i32.const 0))")).collect();
    let sums: String = (1..=120).map(|local| format!("(i32.add (local.get {local}))")).collect();
    in_each_tier(|engine| assert_reaches_the_depth(engine, &recursion(120, &sets, &sums)))
}

#[test]
#[cfg(compiles)]
fn a_recursion_whose_frames_only_a_compiler_can_shrink_is_compiled_in_time() -> Result<()> {
    let sets: String = (1..=3000).map(|local| format!("(local.set {local} (i32.const 0))")).collect();
    let sums: String = (1..=3000).map(|local| format!("(i32.add (local.get {local}))")).collect();
    for has_timeout in [false, true] {
        let engine = Engine::new(Config::new().epoch_interruption(has_timeout))?;
        let (mut store, instance) = start(&engine, &recursion(3000, &sets, &sums))?;
        if has_timeout {
            store.set_timeout(std::time::Duration::from_secs(3600))?;
        }
        assert_eq!(call::<_, i32>(&mut store, instance, "down", DEPTH)?, DEPTH);
        assert!(engine.stats().compilations > 0);
    }
    Ok(())
}

#[test]
fn a_recursion_between_instances_is_as_deep() -> Result<()> {
    let half = |own: u32| {
        format!(
            r#"(module (import "" "" (table 2 funcref)) (elem (i32.const {own}) $down)
                 (func $down (export "down") (param $n i32) (result i32)
                   (if (i32.eqz (local.get $n)) (then (return (i32.const 0))))
                   (call_indirect (param i32) (result i32) (i32.sub (local.get $n) (i32.const 1)) (i32.const {}))
                   (i32.add (i32.const 1))))"#,
            1 - own
        )
    };
    in_each_tier(|engine| {
        let mut store = Store::new(engine, ());
        let table = Table::new(&mut store, TableType::new(RefType::FUNCREF, 2, None), Ref::Func(None))?;
        instantiate(&mut store, &half(0), &[table.into()])?;
        let instance = instantiate(&mut store, &half(1), &[table.into()])?;
        assert_eq!(call::<_, i32>(&mut store, instance, "down", DEPTH)?, DEPTH);
        assert_traps(call::<_, i32>(&mut store, instance, "down", -1), Trap::StackOverflow);
        Ok(())
    })
}

#[test]
fn the_stack_size_bounds_large_frames_too() -> Result<()> {
    in_each_mode_with(
        |config| config.max_wasm_stack(64 << 10).compile_only([]),
        |engine| {
            let (mut store, instance) = start(engine, &recursion(100, "", ""))?;
            assert_eq!(call::<_, i32>(&mut store, instance, "down", 200)?, 200);
            assert_traps(call::<_, i32>(&mut store, instance, "down", 400), Trap::StackOverflow);
            Ok(())
        },
    )
}

#[test]
#[cfg_attr(emulated, ignore = "the process's memory is also QEMU's")]
fn a_thread_keeps_few_pages_of_a_deep_recursion() -> Result<()> {
    alone(|| {
        in_each_tier(|engine| {
            let (mut store, instance) = start(engine, &recursion(0, "", ""))?;
            call::<_, i32>(&mut store, instance, "down", 100)?;
            let before = status("RssAnon")?;
            for depth in [100_000, -1] {
                assert_eq!(call::<_, i32>(&mut store, instance, "down", depth).is_ok(), depth > 0);
                let kept = status("RssAnon")?.saturating_sub(before);
                assert!(kept < 3 << 20, "{kept} bytes");
            }
            Ok(())
        })
    })
}

#[test]
fn a_host_function_has_8_mib_of_stack_at_any_depth() -> Result<()> {
    assert_host_has(8 << 20, |config| config)
}

#[test]
fn a_setting_gives_host_functions_more() -> Result<()> {
    assert_host_has(40 << 20, |config| config.host_stack_size(40 << 20))
}

fn assert_host_has(bytes: usize, adjust: impl Fn(&mut Config) -> &mut Config) -> Result<()> {
    #[inline(never)]
    fn descend_to(floor: usize) -> u8 {
        let page = black_box([1u8; 4096]);
        if page.as_ptr() as usize <= floor { 0 } else { descend_to(floor) ^ black_box(&page)[7] }
    }
    let text = r#"(module (import "" "" (func $work))
        (func $down (export "down") (param i32)
          (if (i32.eqz (i32.and (local.get 0) (i32.const 0x3fff))) (then (call $work)))
          (call $down (i32.add (local.get 0) (i32.const 1)))))"#;
    alone(|| {
        in_each_mode_with(adjust, |engine| {
            let mut store = Store::new(engine, ());
            let work = Func::wrap(&mut store, move || _ = descend_to(address_of(&black_box(0u8)) - bytes));
            let instance = instantiate(&mut store, text, &[work.into()])?;
            for _ in 0..3 {
                assert_traps(call::<_, ()>(&mut store, instance, "down", 0), Trap::StackOverflow);
            }
            Ok(())
        })
    })
}

fn address_of(local: &u8) -> usize {
    std::ptr::from_ref(local) as usize
}

#[test]
fn a_host_function_may_move_to_a_stack_of_its_own_and_call_back() -> Result<()> {
    let text = r#"(module (import "" "" (func $away (param i32) (result i32))) (type $box (struct (field i32)))
        (func $down (export "down") (param i32) (result i32) (i32.add (call $down (local.get 0)) (i32.const 1)))
        (func (export "sum") (param $n i32) (result i32) (local $box (ref null $box))
          (local.set $box (struct.new $box (local.get $n)))
          (i32.add (call $away (local.get $n)) (struct.get $box 0 (local.get $box)))))"#;
    in_each_gc_mode(|engine| {
        let mut store = Store::new(engine, ());
        let away = Func::wrap(&mut store, |mut caller: Caller<'_, ()>, n: i32| {
            corosensei::on_stack(corosensei::stack::DefaultStack::new(256 << 10)?, || {
                if n == 0 {
                    let down = exported_func(&mut caller, "down").typed::<i32, i32>(&caller)?;
                    assert_traps(down.call(&mut caller, 0), Trap::StackOverflow);
                    return caller.gc(None).map(|()| 0);
                }
                exported_func(&mut caller, "sum").typed(&caller)?.call(&mut caller, n - 1)
            })
        });
        let instance = instantiate(&mut store, text, &[away.into()])?;
        for _ in 0..3 {
            assert_eq!(call::<_, i32>(&mut store, instance, "sum", 10)?, 55);
        }
        assert_traps(call::<_, i32>(&mut store, instance, "sum", -1), Trap::StackOverflow);
        Ok(())
    })
}
