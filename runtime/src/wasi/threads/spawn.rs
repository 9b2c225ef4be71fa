//! `thread-spawn`, and the life of the thread that it starts.
//!
//! The new instance is made before the call returns, so that the guest hears of a limit that it exceeds.

use super::roster::Roster;
use super::{ThreadsBuilder, is_shared_memory};
use crate::error::Context as _;
use crate::wasi::I32Exit;
use crate::{AsContext, Caller, Error, Instance, Linker, Module, Result, Store, StoreGroup, ThrownException, Trap};
use crate::{TypedFunc, WasmBacktrace, bail, ensure};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread;

const START: &str = "wasi_thread_start";

/// Any negative number tells the guest that there is no new thread. This one is `-EAGAIN`.
pub(super) const REFUSED: i32 = -6;

pub(super) struct Spawner<T: 'static> {
    pub options: ThreadsBuilder<T>,
    pub roster: Arc<Roster>,
    pub group: StoreGroup,
    pub module: Module,
    /// Set as soon as it has `thread-spawn`.
    pub linker: OnceLock<Linker<T>>,
}

impl<T: Send + 'static> Spawner<T> {
    /// Gives the thread's number. An error is no lack of room but a fault of the program's or the host's.
    pub fn spawn(self: Arc<Self>, caller: &Caller<'_, T>, argument: i32) -> Result<i32> {
        ensure!(
            self.module.imports().any(|import| is_shared_memory(&import.ty())),
            "a module that spawns threads must import a shared memory: link it with `-Wl,--import-memory,--export-memory`"
        );
        let Some(place) = self.roster.admit() else { return Ok(REFUSED) };
        let mut store = (self.options.new_store)(caller.as_context())?;
        self.group.add(&mut store)?;
        let Some(instance) = self.instantiate(&mut store)? else { return Ok(REFUSED) };
        let start = instance.get_typed_func(&mut store, START).with_context(|| format!("a thread needs `{START}`"))?;
        let id = place.id;
        let started = thread::Builder::new().name(format!("wasi-thread-{id}")).spawn(move || {
            // Last of all, so that whoever waits for the thread finds all that it held dropped.
            let _place = place;
            self.run(store, start, id, argument);
        });
        Ok(if started.is_ok() { id as i32 } else { REFUSED })
    }

    /// Nothing if there is no room for the instance.
    fn instantiate(&self, store: &mut Store<T>) -> Result<Option<Instance>> {
        let linker = self.linker.get().context("the linker is not complete")?;
        match linker.instantiate(&mut *store, &self.module) {
            Ok(instance) => Ok(Some(instance)),
            Err(error) if ended_guest(&error) => Err(error),
            Err(_) => match self.module.imports().find(|import| linker.get_by_import(&mut *store, import).is_none()) {
                Some(import) => bail!(
                    "a new thread cannot import `{}::{}`: threads share only host functions and shared memories",
                    import.module().escape_debug(),
                    import.name().escape_debug()
                ),
                None => Ok(None),
            },
        }
    }

    fn run(self: Arc<Self>, mut store: Store<T>, start: TypedFunc<(u32, i32), ()>, id: u32, argument: i32) {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let _kept = (self.options.on_start)(id);
            start.call(&mut store, (id, argument))
        }));
        let Some(failure) = outcome.map(Result::err).transpose() else { return };
        self.roster.fail(|| {
            self.group.interrupt();
            let error = failure?.context(format!("in thread {id}"));
            catch_unwind(AssertUnwindSafe(|| (self.options.on_failure)(&error, &mut store))).map(|()| error)
        });
    }
}

fn ended_guest(error: &Error) -> bool {
    error.is::<Trap>() || error.is::<I32Exit>() || error.is::<ThrownException>() || error.is::<WasmBacktrace>()
}
