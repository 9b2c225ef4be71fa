//! Threads in a host that lives on: they all end, and leave nothing behind.

use super::program;
use std::io::{self, PipeWriter};
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;
use wager::wasi::cli::InputFile;
use wager::wasi::p1::{self, WasiP1Ctx};
use wager::wasi::threads::ThreadsBuilder;
use wager::wasi::{I32Exit, MemoryOutputPipe, WasiCtx};
use wager::{Config, Engine, Func, Linker, Module, Result, Store, StoreLimits, Stress, Trap, WasmBacktrace};

pub struct Host {
    wasi: WasiP1Ctx,
    limits: StoreLimits,
    /// Counts the stores.
    alive: Arc<()>,
}

fn limited(engine: &Engine, host: Host) -> Store<Host> {
    let mut store = Store::new(engine, host);
    store.limiter(|host| &mut host.limits);
    store
}

pub fn builder() -> ThreadsBuilder<Host> {
    ThreadsBuilder::<Host>::new(|parent| {
        let Host { wasi, limits, alive } = parent.data();
        Ok(limited(parent.engine(), Host { wasi: wasi.share(), limits: limits.clone(), alive: alive.clone() }))
    })
}

pub struct Program {
    pub store: Store<Host>,
    linker: Linker<Host>,
    stdout: MemoryOutputPipe,
    _silent_input: PipeWriter,
}

impl Program {
    pub fn new() -> Self {
        Self::with(&mut Config::new(), StoreLimits::default())
    }

    pub fn with(config: &mut Config, limits: StoreLimits) -> Self {
        let engine = Engine::new(config.epoch_interruption(true)).unwrap();
        let ((stdin, _silent_input), stdout) = (io::pipe().unwrap(), MemoryOutputPipe::new(99));
        let wasi =
            WasiCtx::builder().stdin(InputFile::new(OwnedFd::from(stdin).into())).stdout(stdout.clone()).build_p1();
        let mut store = limited(&engine, Host { wasi, limits, alive: Arc::default() });
        store.set_timeout(Duration::from_secs(60)).unwrap();
        let mut linker = Linker::new(&engine);
        p1::add_to_linker_sync(&mut linker, |host: &mut Host| &mut host.wasi).unwrap();
        Self { store, linker, stdout, _silent_input }
    }

    /// Gives the exit code.
    pub fn run(&mut self, main: &str) -> Result<i32> {
        self.run_text(builder(), &program(main))
    }

    pub fn run_text(&mut self, builder: ThreadsBuilder<Host>, text: &str) -> Result<i32> {
        let module = Module::new(self.store.engine(), text).unwrap();
        let threads = builder.link(&mut self.linker, &mut self.store, &module)?;
        let instance = self.linker.instantiate(&mut self.store, &module)?;
        let outcome = instance.get_typed_func::<(), ()>(&mut self.store, "_start")?.call(&mut self.store, ());
        let outcome = threads.finish(outcome);
        assert_eq!(Arc::strong_count(&self.store.data().alive), 1, "a thread's store is left");
        outcome.map(|()| 0).or_else(|error| error.downcast().map(|I32Exit(code)| code))
    }
}

#[test]
fn threads_share_their_memory_and_spawn_others_in_every_tier() {
    let main =
        "(call $start_many (global.get $NEST) (i32.const 4)) (call $join (i32.const 8)) (call $proc_exit (call $sum))";
    for stress in [&[][..], &[Stress::TierUp, Stress::Deopt]] {
        let mut program =
            Program::with(Config::new().blocking_compile(true).stress(stress.to_vec()), Default::default());
        assert_eq!(program.run(main).unwrap(), 4 * 114_286);
        assert_eq!(program.store.engine().stats().compilations > 0, cfg!(compiles));
    }
}

#[test]
fn stuck_threads_hold_up_no_other_and_end_when_the_first_returns() {
    let mut program = Program::new();
    assert_eq!(program.run("(call $start_stuck) (drop (call $print (i32.const 1)))").unwrap(), 0);
    assert_eq!(program.stdout.contents(), b"ok");
}

#[test]
fn threads_have_one_table_of_descriptors() {
    let main =
        "(call $start (global.get $CLOSE)) (call $join (i32.const 1)) (call $proc_exit (call $print (i32.const 2)))";
    assert_eq!(Program::new().run(main).unwrap(), crate::wasi::errno::BADF);
}

#[test]
fn an_exit_in_any_thread_ends_all_however_they_are_stuck() {
    assert_eq!(Program::new().run("(call $start_stuck) (call $exit)").unwrap(), 7);
    for stuck in ["spin", "wait", "read", "sleep", "poll"] {
        let main = format!("(call $start_stuck) (call $start (global.get $EXIT)) (call ${stuck})");
        assert_eq!(Program::new().run(&main).unwrap(), 7, "{stuck}");
    }
}

#[test]
fn a_trap_comes_with_the_backtrace_of_its_own_thread() {
    let error = Program::new().run("(call $start_stuck) (call $start (global.get $CRASH)) (call $spin)").unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Trap::UnreachableCodeReached));
    assert_eq!(error.to_string(), "in thread 6");
    assert_eq!(error.downcast_ref::<WasmBacktrace>().unwrap().frames()[0].func_name(), Some("crash"));
}

#[test]
fn the_main_stores_timeout_and_epoch_end_every_thread() {
    let mut timed = Program::new();
    timed.store.set_timeout(Duration::from_millis(200)).unwrap();
    assert_eq!(timed.run("(call $start_stuck) (call $wait)").unwrap_err().downcast_ref(), Some(&Trap::Interrupt));

    // The main thread is in a host function that ignores the deadline, and returns once the others have gone.
    let mut program = Program::new();
    program.store.set_epoch_deadline(1);
    program.linker.allow_shadowing(true);
    let outlast = |caller: wager::Caller<'_, Host>, _: i32| {
        caller.engine().increment_epoch();
        while Arc::strong_count(&caller.data().alive) > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    program.linker.func_wrap("wasi_snapshot_preview1", "proc_exit", outlast).unwrap();
    assert_eq!(program.run("(call $start_stuck) (call $exit)").unwrap_err().downcast_ref(), Some(&Trap::Interrupt));
}

#[test]
fn a_panic_in_a_threads_host_function_reaches_the_host() {
    let mut program = Program::new();
    program.linker.allow_shadowing(true);
    program.linker.func_wrap("wasi_snapshot_preview1", "proc_exit", |_: i32| -> () { panic!("on purpose") }).unwrap();
    let run = AssertUnwindSafe(|| program.run("(call $start (global.get $EXIT)) (call $wait)"));
    assert_eq!(catch_unwind(run).unwrap_err().downcast_ref(), Some(&"on purpose"));
}

#[test]
fn what_cannot_work_is_an_error_that_says_why() {
    let text = program("(call $start (global.get $COUNT))");
    let message = |outcome: Result<i32>| format!("{:#}", outcome.unwrap_err());
    for (from, to, words) in [
        (r#"(import "env" "memory" (memory 1 1000 shared))"#, "(memory 1 1000 shared)", "--import-memory"),
        ("wasi_thread_start", "other", "needs `wasi_thread_start`"),
    ] {
        let message = message(Program::new().run_text(builder(), &text.replace(from, to)));
        assert!(message.contains(words), "{message}");
    }

    let mut program = Program::new();
    let own = Func::wrap(&mut program.store, |_: i32| {});
    program.linker.allow_shadowing(true).define(&program.store, "wasi_snapshot_preview1", "proc_exit", own).unwrap();
    assert!(message(program.run_text(builder(), &text)).contains("cannot import `wasi_snapshot_preview1::proc_exit`"));

    let unlimited = ThreadsBuilder::<Host>::new(|parent| {
        let host = Host { wasi: parent.data().wasi.share(), limits: Default::default(), alive: Arc::default() };
        Ok(Store::new(parent.engine(), host))
    });
    assert!(message(Program::new().run_text(unlimited, &text)).contains("has a limiter"));

    let engine = Engine::default();
    let module = Module::new(&engine, text).unwrap();
    let builder = ThreadsBuilder::<()>::new(|parent| Ok(Store::new(parent.engine(), ())));
    let linked = builder.link(&mut Linker::new(&engine), Store::new(&engine, ()), &module);
    assert!(linked.unwrap_err().to_string().contains("epoch_interruption"));
}
