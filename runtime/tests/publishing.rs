//! How code reaches other threads, checked by loom under every order that weak memory allows.
//!
//! The words that lead to a function are the runtime's own source. Instruction fetch is beyond any checker of Rust, so it
//! is a model, of the steps that `sys/code/mod.rs` lists. Leaving out a step must make the checker find a fault.
//!
//! This is a binary of its own, since loom installs a signal handler. Its threads share one real one.

#[path = "../src/interpreter/routes.rs"]
mod routes;

use loom::cell::UnsafeCell;
use loom::sync::Mutex;
use loom::sync::atomic::{AtomicPtr, AtomicUsize};
use loom::thread;
use routes::Routes;
use std::ptr::without_provenance_mut;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// Loom fails if a run and a write are not ordered.
#[derive(Default)]
struct Code(UnsafeCell<()>);

impl Code {
    fn write(&self) {
        self.0.with_mut(|_| ());
    }

    fn run(&self) {
        self.0.with(|_| ());
    }
}

const UNTRANSLATED: *mut u32 = without_provenance_mut(4);
const THREADED: *mut u32 = without_provenance_mut(8);
const COMPILED: *mut u32 = without_provenance_mut(12);

#[test]
fn a_caller_finds_whole_code_while_one_thread_translates_and_another_compiles() {
    loom::model(|| {
        let shared = Rc::new((Routes::new(UNTRANSLATED), Code::default(), [(); 2].map(|()| Code::default())));
        let [for_translator, for_compiler] = [shared.clone(), shared.clone()];
        let translator = thread::spawn(move || {
            let (routes, threaded, _) = &*for_translator;
            threaded.write();
            routes.set_interpreted(UNTRANSLATED, THREADED);
        });
        let compiler = thread::spawn(move || {
            let (routes, _, units) = &*for_compiler;
            for (index, unit) in units.iter().enumerate() {
                unit.write();
                routes.set_machine_code(index + 1, COMPILED);
            }
        });

        let (routes, threaded, units) = &*shared;
        match routes.threaded().cast_mut() {
            entry if entry == THREADED => threaded.run(),
            entry if entry == COMPILED => units[routes.machine_code().expect("it is there first") - 1].run(),
            _ => routes.machine_code().into_iter().for_each(|code| units[code - 1].run()),
        }
        [translator, compiler].into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!((routes.threaded(), routes.machine_code()), (COMPILED.cast_const(), Some(2)));
    });
}

/// A call in machine code, its old target and its new, and the cores that run it.
#[derive(Default)]
struct Machine {
    /// A core fetches it with no order.
    call: AtomicUsize,
    targets: [Code; 2],
    /// What each core has fetched ahead. It holds the lock while it takes a step, so an interrupt comes between two.
    cores: [Mutex<Option<usize>>; 2],
}

impl Machine {
    fn run_call(&self, core: usize) {
        let mut ahead = self.cores[core].lock().unwrap();
        *ahead = Some(self.call.load(Relaxed));
        drop(ahead);
        let mut ahead = self.cores[core].lock().unwrap();
        self.targets[ahead.take().unwrap_or_else(|| self.call.load(Relaxed))].run();
    }

    fn synchronize_cores(&self) {
        self.cores.iter().for_each(|core| *core.lock().unwrap() = None);
    }
}

fn replace_a_target(synchronizes_after_writing: bool, finishes_redirects: bool) {
    loom::model(move || {
        let machine = Rc::new(Machine::default());
        let cores = [0, 1].map(|core| {
            let machine = machine.clone();
            thread::spawn(move || machine.run_call(core))
        });
        let [old, new] = &machine.targets;
        new.write();
        if synchronizes_after_writing {
            machine.synchronize_cores();
        }
        machine.call.store(1, Relaxed);
        if finishes_redirects {
            machine.synchronize_cores();
        }
        // Its place is used again.
        old.write();
        cores.into_iter().for_each(|core| core.join().unwrap());
    });
}

#[test]
fn no_core_runs_code_before_it_is_written_or_after_it_is_freed() {
    replace_a_target(true, true);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn new_code_needs_the_cores_to_be_synchronized() {
    replace_a_target(false, true);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn freeing_old_code_needs_that_too() {
    replace_a_target(true, false);
}
