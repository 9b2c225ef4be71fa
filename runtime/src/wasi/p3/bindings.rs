//! The world `wasi:cli/command` as a host calls it.

/// The unstable functions that a linker is to have. There are none to choose from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LinkOptions {}

crate::wasi::host::command::command! { "0.3", instantiate_async, async, await;
    pub async fn call_run(&self, accessor: impl crate::component::AsAccessor) -> Result<Result<(), ()>> {
        Ok(self.0.call_concurrent(accessor, ()).await?.0)
    }
}
