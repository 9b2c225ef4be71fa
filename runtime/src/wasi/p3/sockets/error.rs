//! The `error-code` of `wasi:sockets/types`, made from those that the code shared with WASI 0.2 gives.

use crate::Result;
use crate::component::{ComponentType, Lower};
use crate::wasi::host::sockets::types::{ErrorCode as Shared, SocketError, SocketResult};
use crate::wasi::p3::link::Reply;
use crate::wasi::sys;
use rustix::io::Errno;

#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum ErrorCode {
    #[component(name = "access-denied")]
    AccessDenied,
    #[component(name = "not-supported")]
    NotSupported,
    #[component(name = "invalid-argument")]
    InvalidArgument,
    #[component(name = "out-of-memory")]
    OutOfMemory,
    #[component(name = "timeout")]
    Timeout,
    #[component(name = "invalid-state")]
    InvalidState,
    #[component(name = "address-not-bindable")]
    AddressNotBindable,
    #[component(name = "address-in-use")]
    AddressInUse,
    #[component(name = "remote-unreachable")]
    RemoteUnreachable,
    #[component(name = "connection-refused")]
    ConnectionRefused,
    #[component(name = "connection-broken")]
    ConnectionBroken,
    #[component(name = "connection-reset")]
    ConnectionReset,
    #[component(name = "connection-aborted")]
    ConnectionAborted,
    #[component(name = "datagram-too-large")]
    DatagramTooLarge,
    #[component(name = "other")]
    Other(Option<String>),
}

impl From<Shared> for ErrorCode {
    fn from(code: Shared) -> Self {
        match code {
            Shared::AccessDenied => Self::AccessDenied,
            Shared::NotSupported => Self::NotSupported,
            Shared::InvalidArgument => Self::InvalidArgument,
            Shared::OutOfMemory => Self::OutOfMemory,
            Shared::Timeout => Self::Timeout,
            Shared::InvalidState | Shared::ConcurrencyConflict => Self::InvalidState,
            Shared::AddressNotBindable => Self::AddressNotBindable,
            Shared::AddressInUse => Self::AddressInUse,
            Shared::RemoteUnreachable => Self::RemoteUnreachable,
            Shared::ConnectionRefused => Self::ConnectionRefused,
            Shared::ConnectionReset => Self::ConnectionReset,
            Shared::ConnectionAborted => Self::ConnectionAborted,
            Shared::DatagramTooLarge => Self::DatagramTooLarge,
            Shared::NewSocketLimit => Self::Other(Some("the host has too many open files".into())),
            _ => Self::Other(None),
        }
    }
}

impl From<Errno> for ErrorCode {
    fn from(errno: Errno) -> Self {
        if sys::sockets::errno(errno) == sys::Errno::PIPE { Self::ConnectionBroken } else { Shared::from(errno).into() }
    }
}

impl<T: Lower + 'static> Reply for SocketResult<T> {
    type Results = (Result<T, ErrorCode>,);

    fn into_results(self) -> Result<Self::Results> {
        reply(self)
    }
}

/// Parts the errors that the guest is told of from those that end it.
pub(super) fn reply<T>(result: SocketResult<T>) -> Result<(Result<T, ErrorCode>,)> {
    match result {
        Ok(value) => Ok((Ok(value),)),
        Err(SocketError::Code(code)) => Ok((Err(code.into()),)),
        Err(SocketError::Fatal(error)) => Err(error),
    }
}
