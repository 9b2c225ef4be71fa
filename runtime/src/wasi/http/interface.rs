//! How a plain Rust function becomes a function of `wasi:http`. An error is a trap.

use super::{WasiHttpCtxView as View, WasiHttpView};
use crate::Result;
use crate::component::{ComponentNamedList, Lift, LinkerInstance, Lower, Resource, ResourceType};

/// An interface that is being defined. Its functions are plain ones, which are compiled once for all hosts.
pub(super) struct Interface<'a, T: 'static>(pub LinkerInstance<'a, T>);

impl<T: WasiHttpView + 'static> Interface<'_, T> {
    /// Defines a resource whose destructor takes it out of the table.
    pub fn resource<R: 'static>(&mut self, name: &str) -> Result<()> {
        self.0.resource(name, ResourceType::host::<R>(), |mut store, rep| {
            store.data_mut().http().table.delete(Resource::<R>::new_own(rep))?;
            Ok(())
        })
    }

    /// Defines a function that has a result.
    pub fn func<P, R>(&mut self, name: &str, func: fn(View<'_>, P) -> Result<R>) -> Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: Lower + 'static,
    {
        self.0.func_wrap(name, move |mut store, params| Ok((func(store.data_mut().http(), params)?,)))
    }
}
