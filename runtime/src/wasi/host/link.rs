//! How a plain Rust function becomes a function of an interface, in a linker that blocks or one that suspends.
//!
//! Only the closures here are generic in the store's data. They hold the bodies as function pointers, so the bodies are
//! compiled once, and functions of the same type share a closure.

use crate::component::{ComponentNamedList, Lift, LinkerInstance, Lower, Resource, ResourceTable, ResourceType};
use crate::wasi::failure::Failure;
use crate::wasi::sys::Errno;
use crate::wasi::waiter::{Mode, Waiter};
use crate::wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};
use crate::{Error, Result, StoreContextMut, Trap};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// All that a function can reach.
pub struct Call<'a> {
    pub ctx: &'a mut WasiCtx,
    pub table: &'a mut ResourceTable,
    pub waiter: Waiter,
}

impl<'a> Call<'a> {
    #[inline(never)]
    pub fn begin<T: WasiView>(store: &'a mut StoreContextMut<'_, T>, is_async: bool) -> Result<Self> {
        let interruption = store.interruption();
        let WasiCtxView { ctx, table } = store.data_mut().ctx();
        let mode = match is_async {
            true => Mode::Async { turn: ctx.p2.turn.clone(), may_block_on_files: ctx.may_block_on_files },
            false => Mode::Blocking,
        };
        let waiter = Waiter { interruption, mode };
        // Code looks at the deadline only in loops and on entering a function, not between thousands of calls in a row.
        waiter.check().map_err(Failure::into_error)?;
        Ok(Self { ctx, table, waiter })
    }
}

/// What a body needs that serves both versions. One of 0.3 has the store only for a moment, between its waits.
pub trait Reach: Send {
    fn with<R>(&mut self, work: impl FnOnce(WasiCtxView<'_>) -> R) -> R;
    fn waiter(&self) -> &Waiter;
}

impl Reach for Call<'_> {
    fn with<R>(&mut self, work: impl FnOnce(WasiCtxView<'_>) -> R) -> R {
        work(WasiCtxView { ctx: self.ctx, table: self.table })
    }

    fn waiter(&self) -> &Waiter {
        &self.waiter
    }
}

impl Failure {
    /// What the guest is told, or the error that ends it.
    pub(in crate::wasi) fn into_errno(self) -> Result<Errno> {
        match self {
            Self::Errno(errno) => Ok(errno),
            Self::NotCapable | Self::Escape => Ok(Errno::PERM),
            Self::Interrupted => Err(Trap::Interrupt.into()),
            Self::Fatal(error) => Err(error),
        }
    }

    /// For a function that has no way to tell the guest.
    pub(in crate::wasi) fn into_error(self) -> Error {
        self.into_errno().map_or_else(|error| error, |errno| std::io::Error::from(errno).into())
    }
}

/// What a body gives. Its error either goes to the guest, or ends it.
pub(in crate::wasi) trait Reply {
    type Results: ComponentNamedList + Lower + 'static;

    fn into_results(self, table: &mut ResourceTable) -> Result<Self::Results>;
}

impl<T: Lower + 'static> Reply for Result<T> {
    type Results = (T,);

    fn into_results(self, _: &mut ResourceTable) -> Result<(T,)> {
        self.map(|value| (value,))
    }
}

/// What a function without a result gives.
pub struct Nothing;

impl Reply for Result<Nothing> {
    type Results = ();

    fn into_results(self, _: &mut ResourceTable) -> Result<()> {
        self.map(drop)
    }
}

pub type Pending<'a, R> = Pin<Box<dyn Future<Output = Result<R>> + Send + 'a>>;

/// The body of a function that never waits.
pub struct Immediate<P, R>(pub fn(Call<'_>, P) -> Result<R>);

/// The body of a function that may.
pub struct Waiting<P, R>(pub fn(Call<'_>, P) -> Pending<'_, R>);

pub trait Function {
    fn define<T: WasiView, const ASYNC: bool>(self, to: &mut LinkerInstance<'_, T>, name: &'static str) -> Result<()>;
}

impl<P: ComponentNamedList + Lift + 'static, R: ComponentNamedList + Lower + 'static> Function for Immediate<P, R> {
    fn define<T: WasiView, const ASYNC: bool>(self, to: &mut LinkerInstance<'_, T>, name: &'static str) -> Result<()> {
        let body = self.0;
        to.func_wrap(name, move |mut store, params| {
            body(Call::begin(&mut store, false)?, params).map_err(|error| blame(error, name))
        })
    }
}

impl<P: ComponentNamedList + Lift + 'static, R: ComponentNamedList + Lower + 'static> Function for Waiting<P, R> {
    fn define<T: WasiView, const ASYNC: bool>(self, to: &mut LinkerInstance<'_, T>, name: &'static str) -> Result<()> {
        let body = self.0;
        if ASYNC {
            to.func_wrap_async(name, move |mut store, params| {
                Box::new(async move {
                    let call = Call::begin(&mut store, true)?;
                    body(call, params).await.map_err(|error| blame(error, name))
                })
            })
        } else {
            to.func_wrap(name, move |mut store, params| {
                finish(body(Call::begin(&mut store, false)?, params)).map_err(|error| blame(error, name))
            })
        }
    }
}

/// Runs the future of a blocking call.
pub fn finish<F: Future>(future: F) -> F::Output {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a blocking call waits in place"),
    }
}

pub fn blame(error: Error, function: &str) -> Error {
    if error.is::<I32Exit>() || error.is::<Trap>() {
        return error;
    }
    error.context(format!("in the WASI function `{function}`"))
}

/// Defines a resource that lives in the table, and needs only to be dropped.
pub fn resource<T: WasiView, R: 'static>(to: &mut LinkerInstance<'_, T>, name: &str) -> Result<()> {
    resource_with::<T, R>(to, name, |table, resource| Ok(table.delete(resource).map(drop)?))
}

pub fn resource_with<T: WasiView, R: 'static>(
    to: &mut LinkerInstance<'_, T>,
    name: &str,
    destroy: fn(&mut ResourceTable, Resource<R>) -> Result<()>,
) -> Result<()> {
    to.resource(name, ResourceType::host::<R>(), move |mut store, rep| {
        destroy(store.data_mut().ctx().table, Resource::new_own(rep))
    })
}

/// Defines a resource whose destructor may wait.
pub fn waiting_resource<T: WasiView, R: 'static, const ASYNC: bool>(
    to: &mut LinkerInstance<'_, T>,
    name: &str,
    destroy: fn(Call<'_>, Resource<R>) -> Pending<'_, ()>,
) -> Result<()> {
    let ty = ResourceType::host::<R>();
    if ASYNC {
        to.resource_async(name, ty, move |mut store, rep| {
            Box::new(async move {
                let call = Call::begin(&mut store, true)?;
                destroy(call, Resource::new_own(rep)).await
            })
        })
    } else {
        to.resource(name, ty, move |mut store, rep| {
            finish(destroy(Call::begin(&mut store, false)?, Resource::new_own(rep)))
        })
    }
}

/// Defines functions in `$to`, where `T` and `ASYNC` are in scope. Each row is a name, and the call of its body without
/// the first argument, which is the [`Call`].
macro_rules! functions {
    ($to:expr; $($name:literal => $($path:ident)::+ $(<$type:ty>)? ($($parameter:ident),*) $(.$await:tt)?;)*) => {{
        use $crate::wasi::host::link::{Function, Reply};
        let to = &mut $to;
        $({
            // An item within a generic function is not generic.
            #[inline(never)]
            fn body() -> impl Function {
                $crate::wasi::host::link::functions!(@body $($path)::+ $(::<$type>)?, ($($parameter),*) $($await)?)
            }
            body().define::<T, ASYNC>(to, $name)?;
        })*
    }};
    (@body $body:expr, ($($parameter:ident),*)) => {
        $crate::wasi::host::link::Immediate(|mut call, ($($parameter,)*)| {
            $body(&mut call, $($parameter),*).into_results(call.table)
        })
    };
    (@body $body:expr, ($($parameter:ident),*) await) => {
        $crate::wasi::host::link::Waiting(|mut call, ($($parameter,)*)| {
            Box::pin(async move {
                call.waiter.settle().await.map_err($crate::wasi::failure::Failure::into_error)?;
                $body(&mut call, $($parameter),*).await.into_results(call.table)
            })
        })
    };
}

pub(in crate::wasi) use functions;

/// Defines a WIT `enum` from its cases and their names.
macro_rules! enumeration {
    ($name:ident { $($case:ident $text:literal,)* }) => {
        #[derive(Clone, Copy, PartialEq, Eq, $crate::component::ComponentType, $crate::component::Lift, $crate::component::Lower)]
        #[component(enum)]
        pub enum $name {
            $(#[component(name = $text)] $case,)*
        }
    };
}

pub(in crate::wasi) use enumeration;
