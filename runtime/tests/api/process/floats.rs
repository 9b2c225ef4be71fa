//! The host's floating-point mode changes no result, and the host gets it back.

use super::alone;
use crate::support::{
    ROUNDS, assert_panics, assert_traps, call, exported_func, instantiate, modes, start, with_engine,
};
use register::{MODES, ODDEST, STANDARD, mode, set_mode};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use wager::{Caller, Config, Engine, Func, Instance, Module, ResourceLimiter, Result, Store, Tier, Trap};

#[cfg(target_arch = "x86_64")]
mod register {
    use std::arch::asm;

    pub const STANDARD: u32 = 0x1f80;

    /// Flush to zero; subnormals are zero; rounding down, up and towards zero; and a signal for every exception, for an
    /// invalid operation, for a division by zero, and for an overflow.
    pub const MODES: [u32; 9] = [0x9f80, 0x1fc0, 0x3f80, 0x5f80, 0x7f80, 0, 0x1f00, 0x1d80, 0x1b80];

    pub fn set_mode(mode: u32) {
        // SAFETY: no reserved bit is set, and the tests do no arithmetic of their own on floats.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode) };
    }

    /// Without the flags that record exceptions.
    pub fn mode() -> u32 {
        let mut mode = 0u32;
        // SAFETY: the instruction stores four bytes in the local.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode) };
        mode & !0x3f
    }

    /// Every odd setting at once.
    pub const ODDEST: u32 = 0xe040;
}

#[cfg(target_arch = "aarch64")]
mod register {
    use std::arch::asm;

    pub const STANDARD: u32 = 0;

    /// Flush to zero; rounding up, down and towards zero; and one NaN for all. Few processors can raise a signal.
    pub const MODES: [u32; 5] = [1 << 24, 1 << 22, 2 << 22, 3 << 22, 1 << 25];

    /// Every odd setting at once.
    pub const ODDEST: u32 = 15 << 22;

    pub fn set_mode(mode: u32) {
        // SAFETY: no reserved bit is set, and the tests do no arithmetic of their own on floats.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(mode)) };
    }

    pub fn mode() -> u32 {
        let mode: u64;
        // SAFETY: reading a register has no effect.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode) };
        mode as u32
    }
}

/// An operator, its operands in the text format, and the bits of the result. Between them they show each mode.
const CASES: [(&str, &str, &str, u64); 8] = [
    ("mul", "0x1p-1022", "0.5", 1 << 51),
    ("mul", "0x1p-1023", "2", 1 << 52),
    ("div", "1", "3", 0x3fd5_5555_5555_5555),
    ("div", "1", "10", 0x3fb9_9999_9999_999a),
    ("add", "0.1", "0", 0x3fb9_9999_9999_999a),
    ("add", "0.3", "0", 0x3fd3_3333_3333_3333),
    ("div", "1", "0", 0x7ff0 << 48),
    ("mul", "0x1p1023", "2", 0x7ff0 << 48),
];

/// Gives the XOR of each result with what it should be, once on constants and once on values from globals.
fn errors() -> String {
    let mut globals = String::new();
    let mut body = "(i64.const 0)".to_owned();
    for (index, (op, a, b, bits)) in CASES.into_iter().enumerate() {
        globals += &format!("(global $a{index} (export \"a{index}\") (mut f64) (f64.const {a}))");
        for a in [format!("(f64.const {a})"), format!("(global.get $a{index})")] {
            body +=
                &format!("(i64.or (i64.xor (i64.reinterpret_f64 (f64.{op} {a} (f64.const {b}))) (i64.const {bits})))");
        }
    }
    // An invalid operation, whose NaN may have any bits.
    let nan = "(f64.sqrt (f64.neg (global.get $a2)))";
    body += &format!("(i64.or (i64.extend_i32_u (f64.eq {nan} {nan})))");
    format!(r#"{globals} (func $errors (export "errors") (result i64) {body})"#)
}

/// Runs `test` with each mode, in each tier.
fn in_each_float_mode(test: impl Fn(&Engine, u32) -> Result<()>) -> Result<()> {
    let mut compiler = Config::new();
    compiler.tier(Tier::Compiler);
    for config in modes().into_iter().chain([compiler]) {
        with_engine(&config, |engine| {
            for mode in MODES {
                let outcome = test(engine, mode);
                set_mode(STANDARD);
                outcome?;
            }
            let compiles = cfg!(compiles) && !format!("{config:?}").contains("tier: Interpreter");
            assert_eq!(engine.stats().compilations > 0, compiles);
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_mode_that_is_set_before_loading_or_between_calls_changes_no_result() -> Result<()> {
    in_each_float_mode(|engine, hosts| {
        set_mode(hosts);
        let (mut store, instance) =
            start(engine, &format!(r#"(module {} (func (export "trap") unreachable))"#, errors()))?;
        for round in 0..ROUNDS {
            let hosts = if round % 3 == 2 { STANDARD } else { hosts };
            set_mode(hosts);
            assert_eq!(call::<_, u64>(&mut store, instance, "errors", ())?, 0);
            assert_eq!(mode(), hosts);
            assert_traps(call::<_, ()>(&mut store, instance, "trap", ()), Trap::UnreachableCodeReached);
            assert_eq!(mode(), hosts);
        }
        Ok(())
    })
}

#[test]
fn a_mode_that_a_host_function_sets_is_the_hosts_alone() -> Result<()> {
    let text = format!(
        r#"(module (import "" "" (func $set)) (import "" "" (func $nest (param f32) (result i64))) {}
             (func (export "run") (param f32) (result i64)
               (call $set) (call $errors) (i64.or (call $nest (local.get 0))) (i64.or (call $errors))))"#,
        errors()
    );
    in_each_float_mode(|engine, hosts| {
        let mut store = Store::new(engine, ());
        let set = Func::wrap(&mut store, move || set_mode(hosts));
        let nest = Func::wrap(&mut store, move |mut caller: Caller<'_, ()>, panics: f32| -> Result<u64> {
            assert_eq!(mode(), hosts);
            let errors = exported_func(&mut caller, "errors").typed(&caller)?.call(&mut caller, ());
            assert_eq!(mode(), hosts);
            assert!(panics.to_bits() == 0, "the host failed");
            errors
        });
        let instance = instantiate(&mut store, &text, &[set.into(), nest.into()])?;
        for _ in 0..ROUNDS {
            set_mode(STANDARD);
            assert_eq!(call::<_, u64>(&mut store, instance, "run", 0f32)?, 0);
            assert_eq!(mode(), hosts);
        }
        set_mode(STANDARD);
        assert_panics(|| call::<_, u64>(&mut store, instance, "run", 1f32), "the host failed");
        assert_eq!(mode(), hosts);
        Ok(())
    })
}

#[test]
fn a_mode_that_a_limiter_sets_changes_no_result() -> Result<()> {
    struct Setter(u32);
    impl ResourceLimiter for Setter {
        fn memory_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
            set_mode(self.0);
            Ok(true)
        }

        fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
            Ok(true)
        }
    }
    let text = format!(
        r#"(module (memory 0) {} (func (export "run") (result i64) (drop (memory.grow (i32.const 1))) (call $errors)))"#,
        errors()
    );
    in_each_float_mode(|engine, hosts| {
        let mut store = Store::new(engine, Setter(hosts));
        store.limiter(|setter| setter);
        let instance = instantiate(&mut store, &text, &[])?;
        for _ in 0..ROUNDS {
            set_mode(STANDARD);
            assert_eq!(call::<_, u64>(&mut store, instance, "run", ())?, 0);
            assert_eq!(mode(), hosts);
        }
        Ok(())
    })
}

#[test]
fn helper_threads_fold_constants_in_the_standard_mode() -> Result<()> {
    alone(|| {
        let compiles = u64::from(cfg!(compiles));
        let text = format!("(module {} {})", errors(), "(func)".repeat(8));
        // The compiler's thread inherits the first.
        for hosts in [ODDEST].into_iter().chain(MODES) {
            set_mode(hosts);
            let engine = Engine::default();
            let (mut store, instance) = start(&engine, &text)?;
            let started = Instant::now();
            while engine.stats().compilations < compiles {
                assert_eq!(call::<_, u64>(&mut store, instance, "errors", ())?, 0);
                assert!(started.elapsed() < Duration::from_secs(60), "nothing is compiled");
            }
            assert_eq!(call::<_, u64>(&mut store, instance, "errors", ())?, 0);

            let module = Module::new(&engine, &text)?;
            let seen = AtomicU32::new(hosts);
            module.compile_all(|_, _| seen.store(mode(), Relaxed))?;
            assert!(engine.stats().compilations >= 10 * compiles);
            let sampler = wager::profile::Sampler::start(&module)?;
            let instance = Instance::new(&mut store, &module, &[])?;
            assert_eq!(call::<_, u64>(&mut store, instance, "errors", ())?, 0);
            sampler.finish();
            assert_eq!([mode(), seen.into_inner()], [hosts; 2]);
        }
        set_mode(STANDARD);
        Ok(())
    })
}
