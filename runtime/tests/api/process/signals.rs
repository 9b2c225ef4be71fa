//! Whatever the host has done with its signals, a trap stays a trap, and the host's handlers work as they did.

use super::{alone, fault_in_host_function, in_child};
use crate::support::{assert_traps, call, start};
use libc::c_int;
use std::cell::RefCell;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr, thread};
use wager::{Config, Engine, Instance, Module, Result, Store, Tier, Trap};

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

const GUEST: &str = r#"(module (memory 1)
    (func (export "load") (drop (i32.load (i32.const -4))))
    (func (export "unreachable") unreachable)
    (func (export "divide") (drop (i32.div_u (i32.const 1) (i32.load (i32.const 0)))))
    (func $endless (export "recurse") (call $endless))
    (func (export "nothing"))
    (func (export "spin") (local $n i32)
      (loop (br_if 0 (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 1000000))))))"#;

/// Has compiled code, which traps by each kind of fault.
struct Guest(Store<()>, Instance);

impl Guest {
    fn new() -> Result<Self> {
        let (store, instance) = start(&Engine::new(Config::new().tier(Tier::Compiler))?, GUEST)?;
        Ok(Self(store, instance))
    }

    fn assert_traps(&mut self) {
        for (name, trap) in [
            ("load", Trap::MemoryOutOfBounds),
            ("unreachable", Trap::UnreachableCodeReached),
            ("divide", Trap::IntegerDivisionByZero),
            ("recurse", Trap::StackOverflow),
        ] {
            assert_traps(call::<_, ()>(&mut self.0, self.1, name, ()), trap);
        }
        assert_eq!(self.0.engine().stats().compilations > 0, cfg!(compiles));
    }
}

fn block_everything() {
    // SAFETY: the set is a local, for which zeros are valid.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
    }
}

fn is_blocked(signal: c_int) -> bool {
    // SAFETY: the set is a local, for which zeros are valid.
    unsafe {
        let mut blocked = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut blocked);
        libc::sigismember(&blocked, signal) == 1
    }
}

/// The handler runs with `SIGUSR1` blocked.
fn set_handler(signal: c_int, handler: extern "C" fn(c_int), flags: c_int) {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that goes without `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = flags;
        libc::sigaddset(&mut action.sa_mask, libc::SIGUSR1);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

fn raise(signal: c_int) {
    // SAFETY: the call has no condition.
    unsafe { libc::raise(signal) };
}

#[test]
fn a_thread_may_block_every_signal_before_or_between_calls() -> Result<()> {
    alone(|| {
        let mut guest = Guest::new()?;
        for _ in 0..2 {
            block_everything();
            guest.assert_traps();
            assert!(is_blocked(libc::SIGTERM));
        }
        thread::spawn(move || guest.assert_traps()).join().unwrap();
        Ok(())
    })
}

#[test]
#[cfg_attr(not(native), ignore = "the portable back end takes no samples")]
fn a_thread_that_blocks_every_signal_can_be_sampled() -> Result<()> {
    alone(|| {
        block_everything();
        let mut guest = Guest::new()?;
        let module = Module::new(guest.0.engine(), "(module)")?;
        let mut samples = 0;
        for rounds in (0..12).map(|doublings| 10 << doublings) {
            let sampler = wager::profile::Sampler::start(&module)?;
            (0..rounds).try_for_each(|_| call::<_, ()>(&mut guest.0, guest.1, "spin", ()))?;
            samples = sampler.finish().time.unwrap().samples;
            if samples > 0 {
                break;
            }
        }
        assert!(samples > 0 && is_blocked(libc::SIGPROF));
        Ok(())
    })
}

#[test]
#[cfg_attr(emulated, ignore = "an emulator has handlers of its own")]
fn only_the_native_back_end_installs_handlers_and_makes_code() -> Result<()> {
    let state = || -> Result<_> {
        let caught = std::fs::read_to_string("/proc/self/status")?
            .lines()
            .find(|line| line.starts_with("SigCgt"))
            .map(String::from);
        Ok((caught, std::fs::read_to_string("/proc/self/maps")?.matches(" r-x").count()))
    };
    alone(|| {
        let (caught, code) = state()?;
        Guest::new()?.assert_traps();
        wager::without_write_signals(|| ());
        assert_eq!((state()?.0 != caught, state()?.1 > code), (cfg!(native), cfg!(compiles)));
        Ok(())
    })
}

#[test]
fn a_signal_stack_that_is_too_small_is_replaced() -> Result<()> {
    alone(|| {
        let memory = Vec::leak(vec![7u8; 1 << 20]);
        let (below, stack) = memory.split_at_mut((1 << 20) - libc::MINSIGSTKSZ);
        let stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
        // SAFETY: the memory is leaked, and is used for nothing else.
        assert_eq!(unsafe { libc::sigaltstack(&stack, ptr::null_mut()) }, 0);
        Guest::new()?.assert_traps();
        assert!(below.iter().all(|&byte| byte == 7));
        Ok(())
    })
}

#[test]
fn ignored_signals_stay_ignored_and_traps_still_work() -> Result<()> {
    alone(|| {
        // SAFETY: no function is installed.
        FAULTS.into_iter().for_each(|signal| _ = unsafe { libc::signal(signal, libc::SIG_IGN) });
        let mut guest = Guest::new()?;
        guest.assert_traps();
        FAULTS.into_iter().for_each(raise);
        guest.assert_traps();
        Ok(())
    })
}

static CALLS: AtomicUsize = AtomicUsize::new(0);

#[test]
fn a_one_shot_handler_runs_once_and_then_the_fault_ends_the_process() -> Result<()> {
    extern "C" fn report(_: c_int) {
        let text = "the handler ran\n";
        // SAFETY: both may be called in a signal handler.
        unsafe {
            libc::write(1, text.as_ptr().cast(), text.len());
            if CALLS.fetch_add(1, SeqCst) > 0 {
                libc::_exit(77);
            }
        }
    }
    let child = in_child(|| {
        set_handler(libc::SIGSEGV, report, libc::SA_RESETHAND);
        fault_in_host_function()
    })?;
    let output = child.expect("the child does not survive");
    assert!(String::from_utf8_lossy(&output.stdout).contains("the traps were handled\nthe handler ran\n"));
    assert_eq!(output.status.signal(), Some(libc::SIGSEGV));
    Ok(())
}

#[test]
fn earlier_handlers_get_their_masks_and_cannot_remove_wagers() -> Result<()> {
    extern "C" fn once(signal: c_int) {
        CALLS.fetch_add(usize::from(is_blocked(libc::SIGUSR1) && is_blocked(signal)), SeqCst);
    }
    extern "C" fn again(signal: c_int) {
        CALLS.fetch_add(usize::from(is_blocked(libc::SIGUSR1) && !is_blocked(signal)), SeqCst);
        set_handler(signal, again, libc::SA_RESETHAND | libc::SA_NODEFER);
    }
    alone(|| {
        set_handler(libc::SIGILL, once, libc::SA_RESETHAND);
        set_handler(libc::SIGSEGV, again, libc::SA_RESETHAND | libc::SA_NODEFER);
        let mut guest = Guest::new()?;
        guest.assert_traps();
        [libc::SIGILL, libc::SIGSEGV, libc::SIGSEGV].into_iter().for_each(raise);
        guest.assert_traps();
        assert!(CALLS.load(SeqCst) == 3 && !is_blocked(libc::SIGUSR1));
        Ok(())
    })
}

#[test]
fn a_guest_may_run_in_a_thread_locals_destructor() -> Result<()> {
    struct AtExit(Guest);
    impl Drop for AtExit {
        fn drop(&mut self) {
            self.0.assert_traps();
            CALLS.fetch_add(1, SeqCst);
        }
    }
    thread_local! {
        // Destructors run in the reverse order of first use, so one of these runs on each side of Wager's own.
        static EARLY: RefCell<Option<AtExit>> = const { RefCell::new(None) };
        static LATE: RefCell<Option<AtExit>> = const { RefCell::new(None) };
    }
    alone(|| {
        let job = || -> Result<()> {
            EARLY.set(Some(AtExit(Guest::new()?)));
            let mut guest = Guest::new()?;
            (0..5000).try_for_each(|_| call::<_, ()>(&mut guest.0, guest.1, "nothing", ()))?;
            LATE.set(Some(AtExit(guest)));
            Ok(())
        };
        thread::spawn(job).join().unwrap()?;
        assert_eq!(CALLS.load(SeqCst), 2);
        Ok(())
    })
}
