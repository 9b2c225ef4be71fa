//! The functions of `wasi:http` that a guest imports. None of them waits. An error is a trap.

mod bodies;
mod fields;
mod incoming;
mod options;
mod outgoing;
mod send;

pub use send::HostFutureIncomingResponse;

use crate::Result;
use crate::component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower, Resource, ResourceType};
use crate::wasi::http::{WasiHttpCtxView as View, WasiHttpView};

/// An interface that is being defined. Its functions are plain ones, which are compiled once for all hosts.
struct Interface<'a, T: 'static>(LinkerInstance<'a, T>);

impl<T: WasiHttpView + 'static> Interface<'_, T> {
    /// Defines a resource whose destructor takes it out of the table.
    fn resource<R: 'static>(&mut self, name: &str) -> Result<()> {
        self.0.resource(name, ResourceType::host::<R>(), |mut store, rep| {
            store.data_mut().http().table.delete(Resource::<R>::new_own(rep))?;
            Ok(())
        })
    }

    /// Defines a function that has a result.
    fn func<P, R>(&mut self, name: &str, func: fn(View<'_>, P) -> Result<R>) -> Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: Lower + 'static,
    {
        self.0.func_wrap(name, move |mut store, params| Ok((func(store.data_mut().http(), params)?,)))
    }
}

pub(super) fn define<T: WasiHttpView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    let types = &mut Interface(linker.instance("wasi:http/types@0.2.12")?);
    fields::define(types)?;
    incoming::define(types)?;
    outgoing::define(types)?;
    options::define(types)?;
    bodies::define(types)?;
    send::define(types)?;
    Interface(linker.instance("wasi:http/outgoing-handler@0.2.12")?).func("handle", send::handle)
}
