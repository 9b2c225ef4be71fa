//! `wasi:sockets/ip-name-lookup`.

use crate::Result;
use crate::component::{ComponentType, Lower};
use crate::wasi::host::link::Reach;
use crate::wasi::host::sockets::lookup::{self, Lookup};
use crate::wasi::host::sockets::types::{ErrorCode as Shared, IpAddress, SocketError};
use crate::wasi::p3::link::Task;

#[derive(ComponentType, Lower)]
#[component(variant)]
pub(super) enum ErrorCode {
    #[component(name = "access-denied")]
    AccessDenied,
    #[component(name = "invalid-argument")]
    InvalidArgument,
    #[component(name = "name-unresolvable")]
    NameUnresolvable,
    #[component(name = "temporary-resolver-failure")]
    TemporaryResolverFailure,
    #[component(name = "permanent-resolver-failure")]
    PermanentResolverFailure,
    #[component(name = "other")]
    Other(Option<String>),
}

impl From<Shared> for ErrorCode {
    fn from(code: Shared) -> Self {
        match code {
            Shared::AccessDenied => Self::AccessDenied,
            Shared::InvalidArgument => Self::InvalidArgument,
            Shared::NameUnresolvable => Self::NameUnresolvable,
            Shared::TemporaryResolverFailure => Self::TemporaryResolverFailure,
            Shared::PermanentResolverFailure => Self::PermanentResolverFailure,
            _ => Self::Other(None),
        }
    }
}

pub(super) async fn resolve(task: &mut Task<'_>, name: String) -> Result<Result<Vec<IpAddress>, ErrorCode>> {
    let answer = match task.with(|view| lookup::begin(view.ctx, name)) {
        Ok(Lookup::Waiting(answer)) => answer.await,
        Ok(Lookup::Done(answer)) => answer,
        Err(SocketError::Code(code)) => Err(code),
        Err(SocketError::Fatal(error)) => return Err(error),
    };
    Ok(match answer {
        Ok(addresses) if addresses.is_empty() => Err(ErrorCode::NameUnresolvable),
        Ok(addresses) => Ok(addresses.into_iter().map(IpAddress::from).collect()),
        Err(code) => Err(code.into()),
    })
}
