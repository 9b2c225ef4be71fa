//! The world `wasi:cli/command` as a host calls it. The names here are for async calls, and those in [`sync`] block.

use crate::wasi::host::command::command;

/// The unstable functions that a linker is to have.
#[derive(Clone, Debug, Default)]
pub struct LinkOptions {
    pub(super) network_error_code: bool,
}

impl LinkOptions {
    /// Whether to define `network-error-code` in `wasi:sockets/network`.
    pub fn network_error_code(&mut self, enabled: bool) -> &mut Self {
        self.network_error_code = enabled;
        self
    }
}

command! { "0.2", instantiate_async, async, await;
    pub async fn call_run(&self, store: impl crate::AsContextMut) -> Result<Result<(), ()>> {
        Ok(self.0.call_async(store, ()).await?.0)
    }
}

/// The same for blocking calls.
pub mod sync {
    pub use super::LinkOptions;

    super::command! { "0.2", instantiate;
        pub fn call_run(&self, store: impl crate::AsContextMut) -> Result<Result<(), ()>> {
            Ok(self.0.call(store, ())?.0)
        }
    }
}
