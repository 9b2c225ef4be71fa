//! Memory for machine code: in sandboxes, under limits, and across a fork.

use super::seccomp::refuse;
use super::{alone, plugin, run_plugin, set_limit, status};
use crate::support::{assert_traps, call, start};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::time::{Duration, Instant};
use std::{fs, io, panic, thread};
use wager::{Config, Engine, Instance, Module, Result, Store, Trap};

fn blocking_engine() -> Result<Engine> {
    Engine::new(Config::new().blocking_compile(true))
}

/// Its `times(n)` gives `n * factor`, by a loop that calls.
fn multiplier(engine: &Engine, factor: i32) -> Result<Module> {
    let text = format!(
        r#"(module (func $add (param i32) (result i32) (i32.add (local.get 0) (i32.const {factor})))
             (func (export "times") (param $n i32) (result i32) (local $sum i32)
               (loop (local.set $sum (call $add (local.get $sum)))
                     (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
               (local.get $sum)))"#
    );
    Module::new(engine, text)
}

fn times(module: &Module, n: i32) -> Result<i32> {
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[])?;
    call(&mut store, instance, "times", n)
}

/// Runs a new module until something has been compiled, and then some more.
fn compiled_multiplier(engine: &Engine, factor: i32) -> Result<Module> {
    let module = multiplier(engine, factor)?;
    let before = engine.stats().compilations;
    let started = Instant::now();
    while engine.stats().compilations == before {
        assert_eq!(times(&module, 20_000)?, 20_000 * factor);
        assert!(started.elapsed() < Duration::from_secs(60), "nothing is compiled: {:?}", engine.stats());
    }
    for _ in 0..20 {
        assert_eq!(times(&module, 20_000)?, 20_000 * factor);
    }
    Ok(module)
}

struct Child(libc::pid_t);

fn fork(job: impl FnOnce() -> Result<()>) -> Child {
    // SAFETY: the only other threads are Wager's, and the test harness's, which waits.
    let child = unsafe { libc::fork() };
    assert!(child >= 0);
    if child == 0 {
        // SAFETY: neither call has a condition.
        unsafe {
            libc::alarm(120);
            libc::_exit(panic::catch_unwind(panic::AssertUnwindSafe(|| job().unwrap())).is_err().into());
        }
    }
    Child(child)
}

impl Child {
    fn assert_succeeds(self) {
        let mut status = -1;
        // SAFETY: the pointer is to a local.
        unsafe { libc::waitpid(self.0, &mut status, 0) };
        assert_eq!(status, 0, "the child failed");
    }
}

/// Parent and child each drop the other's code and add their own, in the same places.
fn assert_compiles_across_a_fork(engine: &Engine) -> Result<()> {
    let mut parents = Some(compiled_multiplier(engine, 2)?);
    let childs = compiled_multiplier(engine, 3)?;
    let (mut parent_is_done, done) = io::pipe()?;
    let mut done = Some(done);
    let child = fork(|| {
        let maps = fs::read_to_string("/proc/self/maps")?;
        assert!(!maps.contains(" rw-s "), "{maps}");
        done = None;
        io::copy(&mut parent_is_done, &mut io::sink())?;
        parents = None;
        compiled_multiplier(engine, 99)?;
        assert_eq!(times(&childs, 20_000)?, 60_000);
        Ok(())
    });
    drop(childs);
    let later = compiled_multiplier(engine, 7)?;
    drop(done);
    child.assert_succeeds();
    assert_eq!([times(&parents.unwrap(), 20_000)?, times(&later, 20_000)?], [40_000, 140_000]);
    assert_eq!(engine.stats().failed_compilations, 0);
    Ok(())
}

#[test]
fn after_a_fork_both_processes_run_their_own_code() -> Result<()> {
    alone(|| assert_compiles_across_a_fork(&blocking_engine()?))
}

#[test]
fn after_a_fork_both_processes_compile_in_the_background() -> Result<()> {
    alone(|| {
        let engine = Engine::default();
        assert_compiles_across_a_fork(&engine)?;
        // These forks find jobs that are waiting, or half done.
        for factor in 1..20 {
            let module = multiplier(&engine, factor)?;
            times(&module, 3_000 * factor)?;
            fork(|| compiled_multiplier(&engine, 5).and_then(|_| times(&module, 100_000)).map(drop)).assert_succeeds();
        }
        Ok(())
    })
}

#[test]
fn timeouts_hold_in_a_forked_child() -> Result<()> {
    alone(|| {
        let engine = Engine::new(Config::new().epoch_interruption(true))?;
        let (mut store, instance) = start(&engine, r#"(module (func (export "spin") (loop (br 0))))"#)?;
        store.set_timeout(Duration::from_millis(300))?;
        let child = fork(|| {
            for _ in 0..2 {
                assert_traps(call::<_, ()>(&mut store, instance, "spin", ()), Trap::Interrupt);
                store.set_timeout(Duration::from_millis(10))?;
            }
            Ok(())
        });
        child.assert_succeeds();
        Ok(())
    })
}

fn deny_write_execute_as_systemd_does() -> io::Result<()> {
    refuse(libc::SYS_mmap, libc::PROT_WRITE | libc::PROT_EXEC)?;
    refuse(libc::SYS_mprotect, libc::PROT_EXEC)?;
    refuse(libc::SYS_pkey_mprotect, libc::PROT_EXEC)
}

/// The kernel's own form, which it has had since Linux 6.3. On an older one systemd uses the filter.
fn deny_write_execute() -> io::Result<()> {
    // SAFETY: the call takes only numbers.
    let status =
        unsafe { libc::prctl(libc::PR_SET_MDWE, libc::PR_MDWE_REFUSE_EXEC_GAIN as usize, 0usize, 0usize, 0usize) };
    if status == 0 { Ok(()) } else { deny_write_execute_as_systemd_does() }
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU refuses seccomp")]
fn code_is_compiled_in_each_sandbox() -> Result<()> {
    let restrictions: [fn() -> io::Result<()>; 4] = [
        deny_write_execute,
        deny_write_execute_as_systemd_does,
        || refuse(libc::SYS_memfd_create, 0),
        || Ok(setrlimit(Resource::Fsize, Rlimit { current: Some(0), maximum: Some(0) })?),
    ];
    alone(|| {
        for chosen in 1..1 << restrictions.len() {
            println!("restrictions {chosen:04b}");
            fork(|| {
                let mut applied = restrictions.iter().enumerate().filter(|(index, _)| chosen >> index & 1 == 1);
                applied.try_for_each(|(_, restrict)| restrict())?;
                let engine = blocking_engine()?;
                run_plugin(&plugin(&engine, 0, 400_000)?, 1)?;
                assert_compiles_across_a_fork(&engine)
            })
            .assert_succeeds();
        }
        Ok(())
    })
}

#[test]
fn a_limit_on_file_size_can_come_at_any_time() -> Result<()> {
    alone(|| {
        let engine = Engine::new(Config::new().blocking_compile(true).perf_map(true))?;
        compiled_multiplier(&engine, 2)?;
        set_limit(Resource::Fsize, 10);
        run_plugin(&plugin(&engine, 0, 400_000)?, 1)?;
        compiled_multiplier(&engine, 3)?;
        Ok(fs::remove_file(format!("/tmp/perf-{}.map", std::process::id()))?)
    })
}

/// Runs `action` with the soft limit lowered.
fn under_limit<T>(resource: Resource, limit: u64, action: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(limit), ..before })?;
    let outcome = action();
    setrlimit(resource, before)?;
    outcome
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU cannot alias pages that have no file")]
fn code_is_compiled_without_descriptors() -> Result<()> {
    alone(|| {
        let engine = blocking_engine()?;
        under_limit(Resource::Nofile, 0, || compiled_multiplier(&engine, 2))?;
        assert_eq!(engine.stats().failed_compilations, 0);
        Ok(())
    })
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU refuses seccomp")]
fn a_function_that_found_no_code_space_is_compiled_later() -> Result<()> {
    alone(|| {
        let engine = blocking_engine()?;
        let module = multiplier(&engine, 2)?;
        let run = || (0..20).try_for_each(|_| times(&module, 20_000).map(|product| assert_eq!(product, 40_000)));
        let sandboxed = || {
            refuse(libc::SYS_mmap, libc::PROT_EXEC)?;
            run()
        };
        thread::scope(|scope| scope.spawn(sandboxed).join().unwrap())?;
        let stats = engine.stats();
        assert!(stats.compilations == 0 && stats.code_space_error.is_some(), "{stats:?}");
        assert!((1..100).contains(&stats.failed_compilations), "{stats:?}");
        run()?;
        run()?;
        let stats = engine.stats();
        assert!(stats.compilations > 0 && stats.code_space_error.is_none(), "{stats:?}");
        Ok(())
    })
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU refuses seccomp")]
fn code_is_compiled_when_no_thread_can_start() -> Result<()> {
    alone(|| {
        // Root is exempt from the limit on processes, so the calls are refused instead.
        refuse(libc::SYS_clone, 0)?;
        refuse(libc::SYS_clone3, 0)?;
        assert!(thread::Builder::new().spawn(|| {}).is_err());
        let engine = Engine::default();
        compiled_multiplier(&engine, 2)?;
        let before = engine.stats().compilations;
        let body = "(drop (i64.const 0x7fffffffffffffff))".repeat(20_000);
        Module::new(&engine, format!("(module (func {body}) (func {body}))"))?.compile_all(|_, _| {})?;
        assert_eq!(engine.stats().compilations, before + 2);
        Ok(())
    })
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU ignores a limit on address space")]
fn code_and_stacks_leave_most_of_a_small_address_space() -> Result<()> {
    alone(|| {
        let engine = blocking_engine()?;
        let (mut store, instance) = start(&engine, r#"(module (func (export "run")))"#)?;
        let before = status("VmSize")?;
        set_limit(Resource::As, before + (200 << 20));
        call::<_, ()>(&mut store, instance, "run", ())?;
        compiled_multiplier(&engine, 2)?;
        let taken = status("VmSize")? - before;
        assert!(taken < 60 << 20, "{taken} bytes");
        Ok(())
    })
}

#[test]
#[cfg_attr(emulated, ignore = "QEMU ignores a limit on address space")]
fn small_modules_take_little_and_what_they_free_merges() -> Result<()> {
    alone(|| {
        let engine = Engine::new(Config::new().verify_compiler(false))?;
        let compiled = |text: &str| Module::new(&engine, text).and_then(|it| it.compile_all(|_, _| {}).map(|()| it));
        // This makes the arena 256 KiB.
        under_limit(Resource::As, status("VmSize")? + (4 << 20), || compiled("(module (func))"))?;
        drop((0..2000).map(|_| compiled("(module (func))")).collect::<Result<Vec<_>>>()?);
        assert_eq!(engine.stats().failed_compilations, 0);
        let before = engine.stats().code_bytes;
        let body = "(i32.store offset=999 (local.get 0) (i32.load offset=777 (local.get 0)))".repeat(3000);
        compiled(&format!("(module (memory 1) (func (param i32) {body}))"))?;
        assert!(engine.stats().code_bytes > before + (16 << 10), "{:?}", engine.stats());
        Ok(())
    })
}

#[test]
fn engines_share_their_compiler_threads() -> Result<()> {
    alone(|| {
        let modules = (0..20).map(|factor| compiled_multiplier(&Engine::default(), factor));
        let _modules = modules.collect::<Result<Vec<_>>>()?;
        let threads = fs::read_dir("/proc/self/task")?.count();
        assert!(threads <= 6, "{threads} threads");
        Ok(())
    })
}
