//! How a Rust `async fn` becomes a function that runs in the store's event loop, beside the guest's other tasks.
//!
//! As in [`host::link`](crate::wasi::host::link), only a thin closure is generic in the store's data.

use crate::component::{ComponentNamedList, Lift, LinkerInstance, Lower};
use crate::wasi::failure::Failure;
use crate::wasi::host::link::{Nothing, Pending, Reach, blame};
use crate::wasi::waiter::{Mode, Waiter};
use crate::wasi::{WasiCtxView, WasiView};
use crate::{AsContextMut, Result, StoreContextMut};
use tokio::task::coop::unconstrained;

/// For the functions that are not `async`, which never wait.
pub(super) const ASYNC: bool = false;

/// A waiter that never blocks for another process, whether or not there is an executor.
pub(super) fn waiter<T: WasiView>(store: &mut StoreContextMut<'_, T>) -> Waiter {
    let interruption = store.interruption();
    let ctx = store.data_mut().ctx().ctx;
    Waiter { interruption, mode: Mode::Async { turn: ctx.p3.turn.clone(), may_block_on_files: ctx.may_block_on_files } }
}

type Borrower<'a> = &'a mut dyn FnMut(WasiCtxView<'_>);

/// One call of an `async` function.
pub(super) struct Task<'a> {
    lend: &'a (dyn Fn(Borrower<'_>) + Sync),
    pub waiter: Waiter,
}

impl Reach for Task<'_> {
    fn with<R>(&mut self, work: impl FnOnce(WasiCtxView<'_>) -> R) -> R {
        let (mut work, mut output) = (Some(work), None);
        (self.lend)(&mut |view| output = work.take().map(|work| work(view)));
        output.unwrap_or_else(|| unreachable!("the store is lent once"))
    }

    fn waiter(&self) -> &Waiter {
        &self.waiter
    }
}

/// What a body gives. Its error either goes to the guest, or ends it.
pub(super) trait Reply {
    type Results: ComponentNamedList + Lower + 'static;

    fn into_results(self) -> Result<Self::Results>;
}

impl<T: Lower + 'static> Reply for Result<T> {
    type Results = (T,);

    fn into_results(self) -> Result<(T,)> {
        self.map(|value| (value,))
    }
}

impl Reply for Result<Nothing> {
    type Results = ();

    fn into_results(self) -> Result<()> {
        self.map(drop)
    }
}

pub(super) struct Concurrent<P, R>(pub fn(Task<'_>, P) -> Pending<'_, R>);

pub(super) trait Function {
    fn define<T: WasiView>(self, to: &mut LinkerInstance<'_, T>, name: &'static str) -> Result<()>;
}

impl<P: ComponentNamedList + Lift + 'static, R: ComponentNamedList + Lower + 'static> Function for Concurrent<P, R> {
    fn define<T: WasiView>(self, to: &mut LinkerInstance<'_, T>, name: &'static str) -> Result<()> {
        let body = self.0;
        to.func_wrap_concurrent(name, move |accessor, params| {
            Box::pin(async move {
                let waiter = accessor.with(|mut store| waiter(&mut store.as_context_mut()));
                waiter.check().map_err(Failure::into_error)?;
                let lend = |work: Borrower<'_>| accessor.with(|mut store| work(store.data_mut().ctx()));
                // A blocking call within a task of tokio's never returns to the executor to have its budget renewed.
                unconstrained(body(Task { lend: &lend, waiter }, params)).await.map_err(|error| blame(error, name))
            })
        })
    }
}

/// Defines `async` functions in `$to`, where `T` is in scope. Each row is a name, and the call of its body without the
/// first argument, which is the [`Task`].
macro_rules! concurrent {
    ($to:expr; $($name:literal => $($path:ident)::+ $(<$type:ty>)? ($($parameter:ident),*) $(.$await:tt)?;)*) => {{
        use $crate::wasi::p3::link::{Concurrent, Function, Reply};
        let to = &mut $to;
        $({
            #[inline(never)]
            fn body() -> impl Function {
                Concurrent(|mut task, ($($parameter,)*)| {
                    Box::pin(async move { $($path)::+ $(::<$type>)? (&mut task, $($parameter),*)$(.$await)?.into_results() })
                })
            }
            body().define::<T>(to, $name)?;
        })*
    }};
}

pub(super) use concurrent;
