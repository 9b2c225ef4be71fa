//! The functions of `wasi:http` that a guest imports. None of them waits. An error is a trap.

mod bodies;
mod incoming;
mod options;
mod outgoing;
mod send;

pub use send::HostFutureIncomingResponse;

use super::bindings::http::types::HeaderError;
use crate::Result;
use crate::component::Linker;
use crate::wasi::http::interface::Interface;
use crate::wasi::http::{WasiHttpCtxView as View, WasiHttpView, field_functions};

pub(super) fn define<T: WasiHttpView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    let types = &mut Interface(linker.instance("wasi:http/types@0.2.12")?);
    field_functions::define::<T, HeaderError>(types)?;
    types.func("[method]fields.entries", field_functions::entries)?;
    incoming::define(types)?;
    outgoing::define(types)?;
    options::define(types)?;
    bodies::define(types)?;
    send::define(types)?;
    Interface(linker.instance("wasi:http/outgoing-handler@0.2.12")?).func("handle", send::handle)
}
