//! wasi-threads, on which the threads of C and Rust programs for `wasm32-wasip1-threads` are built.
//!
//! Such a module imports a shared memory and `wasi` `thread-spawn`. Each thread is a thread of the host's, with a store
//! and an instance of its own on that memory, and starts at the export `wasi_thread_start`. The stores form a
//! [`StoreGroup`], so the main store's fuel, deadlines and limits on size cover them all.
//!
//! ```
//! use wager::wasi::p1::{self, WasiP1Ctx};
//! use wager::wasi::threads::ThreadsBuilder;
//! use wager::wasi::{I32Exit, WasiCtx};
//! use wager::{Config, Engine, Linker, Module, Store};
//!
//! let engine = Engine::new(Config::new().epoch_interruption(true))?;
//! let module = Module::new(
//!     &engine,
//!     r#"(module
//!          (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
//!          (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
//!          (import "env" "memory" (memory 1 1 shared))
//!          (func (export "wasi_thread_start") (param $id i32) (param $code i32) (call $exit (local.get $code)))
//!          (func (export "_start") (drop (call $spawn (i32.const 7))) (loop (br 0))))"#,
//! )?;
//! let mut linker = Linker::<WasiP1Ctx>::new(&engine);
//! p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
//! let mut store = Store::new(&engine, WasiCtx::builder().build_p1());
//! store.set_timeout(std::time::Duration::from_secs(60))?;
//!
//! let threads = ThreadsBuilder::<WasiP1Ctx>::new(|parent| Ok(Store::new(parent.engine(), parent.data().share())))
//!     .link(&mut linker, &mut store, &module)?;
//! let instance = linker.instantiate(&mut store, &module)?;
//! let outcome = instance.get_typed_func::<(), ()>(&mut store, "_start")?.call(&mut store, ());
//! assert_eq!(threads.finish(outcome).unwrap_err().downcast_ref(), Some(&I32Exit(7)));
//! # Ok::<(), wager::Error>(())
//! ```

mod roster;
mod spawn;

use crate::error::Context as _;
use crate::{AsContextMut, Caller, Error, ExternType, Linker, Module, Result, SharedMemory};
use crate::{Store, StoreContext, StoreGroup, ensure};
use roster::Roster;
use spawn::{REFUSED, Spawner};
use std::any::Any;
use std::sync::{Arc, OnceLock};
use std::{fmt, panic};

/// How many threads a program may have at once beside its first, unless the host [chooses](ThreadsBuilder::max_threads).
pub const DEFAULT_MAX_THREADS: usize = 1024;

const SPAWN: (&str, &str) = ("wasi", "thread-spawn");

/// Whether `module` imports something that [`ThreadsBuilder::link`] defines.
pub fn is_imported_by(module: &Module) -> bool {
    module.imports().any(|import| (import.module(), import.name()) == SPAWN || is_shared_memory(&import.ty()))
}

fn is_shared_memory(ty: &ExternType) -> bool {
    matches!(ty, ExternType::Memory(memory) if memory.is_shared())
}

type NewStore<T> = dyn Fn(StoreContext<'_, T>) -> Result<Store<T>> + Send + Sync;
type OnStart = dyn Fn(u32) -> Box<dyn Any> + Send + Sync;
type OnFailure<T> = dyn Fn(&Error, &mut Store<T>) + Send + Sync;

/// How a program's threads are made and ended.
pub struct ThreadsBuilder<T: 'static> {
    new_store: Box<NewStore<T>>,
    on_start: Box<OnStart>,
    on_failure: Box<OnFailure<T>>,
    max_threads: usize,
    leaves_running: bool,
}

impl<T: Send + 'static> ThreadsBuilder<T> {
    /// `new_store` makes a thread's store from that of the thread that spawns it. Give it a
    /// [share](super::p1::WasiP1Ctx::share) of the WASI context, and a limiter if the main store has one. An error ends
    /// the program.
    pub fn new(new_store: impl Fn(StoreContext<'_, T>) -> Result<Store<T>> + Send + Sync + 'static) -> Self {
        Self {
            new_store: Box::new(new_store),
            on_start: Box::new(|_| Box::new(())),
            on_failure: Box::new(|_, _| {}),
            max_threads: DEFAULT_MAX_THREADS,
            leaves_running: false,
        }
    }

    /// The most threads at once beside the first. Beyond that, `thread-spawn` fails, and with it `pthread_create`.
    pub fn max_threads(self, max_threads: usize) -> Self {
        Self { max_threads, ..self }
    }

    /// Has each new thread call `hook` with its number, and keep the result until it ends.
    pub fn on_start<G: 'static>(self, hook: impl Fn(u32) -> G + Send + Sync + 'static) -> Self {
        Self { on_start: Box::new(move |id| Box::new(hook(id))), ..self }
    }

    /// Has a spawned thread call `hook` if its exit or trap is what ends the program. That is the one chance to
    /// serialize a core dump, which needs the thread's store.
    pub fn on_failure(self, hook: impl Fn(&Error, &mut Store<T>) + Send + Sync + 'static) -> Self {
        Self { on_failure: Box::new(hook), ..self }
    }

    /// For a host whose process ends with the program, after [`Threads::finish`] or in [`on_failure`](Self::on_failure).
    /// Other threads are then stopped only at their next WASI call and are not waited for, so the engine needs no
    /// interruption.
    pub fn leave_running(self, leaves_running: bool) -> Self {
        Self { leaves_running, ..self }
    }

    /// Defines `thread-spawn` in `linker`, and each shared memory that `module` imports and `linker` lacks. `store` is
    /// the main thread's, with its limiter set.
    ///
    /// Threads are instantiated from what the linker holds now, so define the rest first, as host functions that block.
    /// The linker then serves this one run of the program: give each run a clone.
    ///
    /// # Errors
    /// If the engine has no [interruption](crate::Config::epoch_interruption), without which a thread that spins could
    /// not be ended, or if a memory exceeds the store's limits.
    pub fn link(
        self,
        linker: &mut Linker<T>,
        mut store: impl AsContextMut<Data = T>,
        module: &Module,
    ) -> Result<Threads<T>> {
        let mut store = store.as_context_mut();
        ensure!(
            self.leaves_running || store.is_interruptible(),
            "threads need an engine with `Config::epoch_interruption` on, so that one can end the others"
        );
        for import in module.imports() {
            if let ExternType::Memory(ty) = import.ty()
                && ty.is_shared()
                && linker.get_by_import(&mut store, &import).is_none()
            {
                let memory = SharedMemory::new_for(&mut store, ty).context("cannot make the shared memory")?;
                linker.define(&store, import.module(), import.name(), memory)?;
            }
        }
        let spawner = Arc::new(Spawner {
            roster: Arc::new(Roster::new(self.max_threads)),
            options: self,
            group: StoreGroup::new(&mut store)?,
            module: module.clone(),
            linker: OnceLock::new(),
        });
        // The spawner keeps the linker, which so must not keep the spawner.
        let weak = Arc::downgrade(&spawner);
        linker.func_wrap(SPAWN.0, SPAWN.1, move |caller: Caller<'_, T>, argument: i32| {
            weak.upgrade().map_or(Ok(REFUSED), |spawner| spawner.spawn(&caller, argument))
        })?;
        spawner.linker.get_or_init(|| linker.clone());
        Ok(Threads(spawner))
    }
}

/// The threads of one run of a program. Dropping this ends them, as [`finish`](Self::finish) does.
#[must_use]
pub struct Threads<T: 'static>(Arc<Spawner<T>>);

impl<T> Threads<T> {
    /// Ends every thread and waits for them. The main store then takes no more calls.
    ///
    /// Pass what the main thread's call gave. The result is that, unless another thread's exit or trap came first and
    /// interrupted the call: then it is that thread's error, with its backtrace.
    ///
    /// # Panics
    /// If a host function has panicked on another thread.
    pub fn finish<R>(self, outcome: Result<R>) -> Result<R> {
        match self.end() {
            None => outcome,
            Some(Ok(error)) => Err(error),
            Some(Err(payload)) => panic::resume_unwind(payload),
        }
    }

    fn end(&self) -> Option<roster::Failure> {
        let Spawner { roster, group, options, .. } = &*self.0;
        let is_first = roster.close();
        group.interrupt();
        if is_first && options.leaves_running { None } else { roster.wait(!options.leaves_running) }
    }
}

impl<T> Drop for Threads<T> {
    fn drop(&mut self) {
        self.end();
    }
}

impl<T> fmt::Debug for ThreadsBuilder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadsBuilder").field("max_threads", &self.max_threads).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Threads<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads").field("module", &self.0.module).finish_non_exhaustive()
    }
}
