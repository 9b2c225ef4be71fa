//! The functions of `wasi:http` that a guest imports. Only `send` waits. An error is a trap.

mod client;
mod messages;
mod options;

use super::bindings::http::types::HeaderError;
use crate::Result;
use crate::component::Linker;
use crate::wasi::http::interface::Interface;
use crate::wasi::http::{WasiHttpView, field_functions};

pub(super) fn define<T: WasiHttpView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    let types = &mut Interface(linker.instance("wasi:http/types@0.3.0")?);
    field_functions::define::<T, HeaderError>(types)?;
    types.func("[method]fields.copy-all", field_functions::entries)?;
    types.func("[method]fields.get-and-delete", field_functions::get_and_delete::<HeaderError>)?;
    options::define(types)?;
    messages::define_request(types)?;
    messages::define_response(types)?;
    let mut client = linker.instance("wasi:http/client@0.3.0")?;
    client.func_wrap_concurrent("send", |accessor, (request,)| {
        Box::pin(async { Ok((client::send(accessor, request).await?,)) })
    })
}
