//! What concerns the whole process: its memory, its address space and its signal handlers.
//!
//! Each test runs again in a process of its own, where no other test disturbs it.
#![cfg(target_os = "linux")]

#[cfg(compiles)]
mod code_space;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod floats;
mod guards;
#[cfg(compiles)]
mod seccomp;
mod signals;
mod stacks;

use crate::support::*;
use rustix::process::{Resource, Rlimit, setrlimit};
use std::os::unix::process::ExitStatusExt;
use std::process::Output;
use std::{env, fs, ptr, thread};
use wager::*;

const IS_CHILD: &str = "WAGER_TEST_IS_CHILD";

/// Runs `test` in a child process, whose outcome only the parent gets.
fn in_child(test: impl FnOnce() -> Result<()>) -> Result<Option<Output>> {
    if env::var_os(IS_CHILD).is_some() {
        return test().map(|()| None);
    }
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    Ok(Some(runner::command(env::current_exe()?).args(["--exact", &name, "--nocapture"]).env(IS_CHILD, "1").output()?))
}

pub fn alone(test: impl FnOnce() -> Result<()>) -> Result<()> {
    if let Some(output) = in_child(test)? {
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success() && stdout.contains("1 passed"), "{}\n{stdout}{stderr}", output.status);
    }
    Ok(())
}

/// A figure of `/proc/self/status`, in bytes.
pub fn status(field: &str) -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("the field exists");
    Ok(line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u64>()? << 10)
}

pub fn set_limit(resource: Resource, limit: u64) {
    setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) }).expect("a limit can be lowered");
}

/// Has a memory with `data` bytes in it, a table, a type that depends on `id`, and a loop.
fn plugin(engine: &Engine, id: usize, data: usize) -> Result<Module> {
    let fields: String = (0..16).map(|bit| if id >> bit & 1 == 1 { " i64" } else { " i32" }).collect();
    let text = format!(
        r#"(module (type (func (param {fields})))
             (memory 8) (data (i32.const 65536) "{}") (table funcref (elem $run))
             (func $run (export "run") (param $n i32) (result i32)
               (loop $next
                 (i32.store (i32.const 65536) (i32.add (i32.load8_u (i32.const 65536)) (i32.const 1)))
                 (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
               (i32.load (i32.const 65536))))"#,
        "a".repeat(data)
    );
    Module::new(engine, text)
}

fn run_plugin(module: &Module, steps: i32) -> Result<Store<()>> {
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[])?;
    assert_eq!(call::<_, i32>(&mut store, instance, "run", steps)?, 97 + steps);
    Ok(store)
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end copies data segments")]
#[cfg_attr(all(native, emulated), ignore = "the process's memory is also QEMU's")]
fn ten_thousand_instances_are_alive_at_once_and_share_their_data() -> Result<()> {
    alone(|| {
        in_each_mode(|engine| {
            let (module, before) = (plugin(engine, 0, 400_000)?, status("RssAnon")?);
            let stores = (0..10_000).map(|_| run_plugin(&module, 1)).collect::<Result<Vec<_>>>()?;
            let each = (status("RssAnon")? - before) / stores.len() as u64;
            assert!(each < 32 << 10, "{each} bytes for each instance");
            Ok(())
        })
    })
}

/// Memory, mappings and descriptors after many runs of `step` must be about what they were after a tenth of them.
fn assert_flat(runs: usize, step: impl Fn(usize) -> Result<()>) -> Result<()> {
    let usage = || -> Result<[u64; 3]> {
        let mappings = fs::read_to_string("/proc/self/maps")?.lines().count() as u64;
        Ok([status("VmRSS")?, mappings, fs::read_dir("/proc/self/fd")?.count() as u64])
    };
    (0..runs / 10).try_for_each(&step)?;
    let before = usage()?;
    (runs / 10..runs).try_for_each(&step)?;
    let after = usage()?;
    let allowed = [1 << 20, 16, 0];
    assert!((0..3).all(|i| after[i] <= before[i] + allowed[i]), "from {before:?} to {after:?}");
    Ok(())
}

#[test]
#[cfg_attr(emulated, ignore = "the process's memory is also QEMU's")]
fn a_hundred_thousand_instances_leave_memory_flat() -> Result<()> {
    alone(|| {
        in_each_mode(|engine| {
            let module = plugin(engine, 0, 200_000)?;
            assert_flat(100_000, |_| run_plugin(&module, 1).map(drop))
        })
    })
}

#[test]
#[cfg_attr(emulated, ignore = "the process's memory is also QEMU's")]
fn a_thousand_hot_modules_leave_memory_flat() -> Result<()> {
    alone(|| {
        let [interpreter, stressed] = modes();
        for (config, compiles) in [(interpreter, false), (stressed, cfg!(compiles))] {
            with_engine(&config, |engine| {
                assert_flat(1000, |id| {
                    run_plugin(&plugin(engine, id, if id % 50 == 0 { 200_000 } else { 1 })?, 10).map(drop)
                })?;
                assert_eq!(engine.stats().compilations >= 1000, compiles);
                Ok(())
            })?;
        }
        Ok(())
    })
}

#[test]
fn engines_heaps_and_timeouts_leave_memory_flat() -> Result<()> {
    alone(|| {
        assert_flat(2000, |_| {
            let mut store = Store::new(&Engine::new(Config::new().epoch_interruption(true))?, ());
            store.set_timeout(std::time::Duration::from_secs(3600))?;
            store.set_epoch_deadline(1);
            ExternRef::new(&mut store, vec![1u8; 10_000]).map(drop)
        })
    })
}

/// Runs code that traps by faulting, and then a host function that faults with Wasm frames below it.
fn fault_in_host_function() -> Result<()> {
    set_limit(Resource::Core, 0);
    let text = r#"(module (import "" "" (func $fault)) (memory 1)
                    (func (export "load") (result i32) (i32.load (i32.const 65536)))
                    (func (export "run") (call $fault)))"#;
    let mut last = None;
    for config in modes() {
        let mut store = Store::new(&Engine::new(&config)?, ());
        // SAFETY: none; the write is meant to end this process, which exists for that.
        let fault = Func::wrap(&mut store, || unsafe { ptr::without_provenance_mut::<u8>(8).write_volatile(1) });
        let instance = instantiate(&mut store, text, &[fault.into()])?;
        for _ in 0..ROUNDS {
            assert_traps(call::<_, i32>(&mut store, instance, "load", ()), Trap::MemoryOutOfBounds);
        }
        last = Some((store, instance));
    }
    let (mut store, instance) = last.unwrap();
    println!("the traps were handled");
    call(&mut store, instance, "run", ())
}

#[test]
fn a_fault_outside_wasm_reaches_the_handler_that_was_there_before() -> Result<()> {
    extern "C" fn exit_with_77(_: libc::c_int) {
        // SAFETY: `_exit` may be called in a signal handler.
        unsafe { libc::_exit(77) }
    }
    let child = in_child(|| {
        // SAFETY: the handler has the signature that `signal` expects.
        unsafe { libc::signal(libc::SIGSEGV, exit_with_77 as *const () as libc::sighandler_t) };
        fault_in_host_function()
    })?;
    let output = child.expect("the child does not survive");
    assert!(String::from_utf8_lossy(&output.stdout).contains("the traps were handled"));
    assert_eq!(output.status.code(), Some(77));
    Ok(())
}

#[test]
fn a_fault_outside_wasm_still_ends_a_process_without_a_handler() -> Result<()> {
    let output = in_child(fault_in_host_function)?.expect("the child does not survive");
    assert!(String::from_utf8_lossy(&output.stdout).contains("the traps were handled"));
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    Ok(())
}

#[test]
fn a_host_function_may_end_the_process() -> Result<()> {
    let output = in_child(|| {
        let mut store = Store::new(&Engine::default(), ());
        let exit = Func::wrap(&mut store, |status: i32| {
            if status != 0 {
                std::process::exit(status);
            }
        });
        let text =
            r#"(module (import "" "" (func (param i32))) (func (export "run") (param i32) (call 0 (local.get 0))))"#;
        let instance = instantiate(&mut store, text, &[exit.into()])?;
        // The thread owns its stacks only after its first call.
        [0, 42].into_iter().try_for_each(|status| call(&mut store, instance, "run", status))
    })?;
    assert_eq!(output.unwrap().status.code(), Some(42));
    Ok(())
}
