//! The addresses and error codes of `wasi:sockets/network`, and the system's counterparts to them.

use crate::component::{ComponentType, Lift, Lower, ResourceTable, ResourceTableError};
use crate::wasi::failure::Failure;
use crate::wasi::host::link::{Reply, enumeration};
use crate::wasi::sys::{self, Errno};
use crate::{Error, Result};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

enumeration! {
    ErrorCode {
        Unknown "unknown",
        AccessDenied "access-denied",
        NotSupported "not-supported",
        InvalidArgument "invalid-argument",
        OutOfMemory "out-of-memory",
        Timeout "timeout",
        ConcurrencyConflict "concurrency-conflict",
        NotInProgress "not-in-progress",
        WouldBlock "would-block",
        InvalidState "invalid-state",
        NewSocketLimit "new-socket-limit",
        AddressNotBindable "address-not-bindable",
        AddressInUse "address-in-use",
        RemoteUnreachable "remote-unreachable",
        ConnectionRefused "connection-refused",
        ConnectionReset "connection-reset",
        ConnectionAborted "connection-aborted",
        DatagramTooLarge "datagram-too-large",
        NameUnresolvable "name-unresolvable",
        TemporaryResolverFailure "temporary-resolver-failure",
        PermanentResolverFailure "permanent-resolver-failure",
    }
}

impl From<rustix::io::Errno> for ErrorCode {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::of(sys::sockets::errno(errno))
    }
}

impl ErrorCode {
    fn of(errno: Errno) -> Self {
        match errno {
            Errno::ACCESS | Errno::PERM => Self::AccessDenied,
            Errno::OPNOTSUPP | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT | Errno::NOPROTOOPT => Self::NotSupported,
            Errno::INVAL => Self::InvalidArgument,
            Errno::NOMEM | Errno::NOBUFS => Self::OutOfMemory,
            Errno::TIMEDOUT => Self::Timeout,
            Errno::ALREADY => Self::ConcurrencyConflict,
            Errno::AGAIN | Errno::INTR => Self::WouldBlock,
            Errno::ISCONN | Errno::NOTCONN | Errno::DESTADDRREQ => Self::InvalidState,
            Errno::MFILE | Errno::NFILE => Self::NewSocketLimit,
            Errno::ADDRNOTAVAIL => Self::AddressNotBindable,
            Errno::ADDRINUSE => Self::AddressInUse,
            Errno::HOSTUNREACH | Errno::HOSTDOWN | Errno::NETUNREACH | Errno::NETDOWN => Self::RemoteUnreachable,
            _ if sys::sockets::is_off_the_network(errno) => Self::RemoteUnreachable,
            Errno::CONNREFUSED => Self::ConnectionRefused,
            Errno::CONNRESET => Self::ConnectionReset,
            Errno::CONNABORTED | Errno::PIPE => Self::ConnectionAborted,
            Errno::MSGSIZE => Self::DatagramTooLarge,
            _ => Self::Unknown,
        }
    }
}

pub type SocketResult<T = ()> = Result<T, SocketError>;

pub enum SocketError {
    Code(ErrorCode),
    /// Ends the guest.
    Fatal(Error),
}

impl From<ErrorCode> for SocketError {
    fn from(code: ErrorCode) -> Self {
        Self::Code(code)
    }
}

impl From<rustix::io::Errno> for SocketError {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Code(errno.into())
    }
}

impl From<ResourceTableError> for SocketError {
    fn from(error: ResourceTableError) -> Self {
        Self::Fatal(error.into())
    }
}

impl From<Failure> for SocketError {
    fn from(failure: Failure) -> Self {
        if let Failure::Errno(errno) = failure {
            ErrorCode::of(errno).into()
        } else {
            Self::Fatal(failure.into_error())
        }
    }
}

impl<T: Lower + 'static> Reply for SocketResult<T> {
    type Results = (Result<T, ErrorCode>,);

    fn into_results(self, _: &mut ResourceTable) -> Result<Self::Results> {
        match self {
            Ok(value) => Ok((Ok(value),)),
            Err(SocketError::Code(code)) => Ok((Err(code),)),
            Err(SocketError::Fatal(error)) => Err(error),
        }
    }
}

enumeration! { Family { Ipv4 "ipv4", Ipv6 "ipv6", } }

enumeration! { ShutdownType { Receive "receive", Send "send", Both "both", } }

type Octets = (u8, u8, u8, u8);
type Segments = (u16, u16, u16, u16, u16, u16, u16, u16);

#[derive(ComponentType, Lower)]
#[component(variant)]
pub enum IpAddress {
    #[component(name = "ipv4")]
    V4(Octets),
    #[component(name = "ipv6")]
    V6(Segments),
}

impl From<IpAddr> for IpAddress {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::V4(address.octets().into()),
            IpAddr::V6(address) => Self::V6(address.segments().into()),
        }
    }
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(variant)]
pub enum Address {
    #[component(name = "ipv4")]
    V4(AddressV4),
    #[component(name = "ipv6")]
    V6(AddressV6),
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(record)]
pub struct AddressV4 {
    port: u16,
    address: Octets,
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(record)]
pub struct AddressV6 {
    port: u16,
    #[component(name = "flow-info")]
    flow_info: u32,
    address: Segments,
    #[component(name = "scope-id")]
    scope_id: u32,
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let port = address.port();
        match address {
            SocketAddr::V4(v4) => Self::V4(AddressV4 { port, address: v4.ip().octets().into() }),
            SocketAddr::V6(v6) => {
                let address = v6.ip().segments().into();
                Self::V6(AddressV6 { port, flow_info: v6.flowinfo(), address, scope_id: v6.scope_id() })
            }
        }
    }
}

impl From<Address> for SocketAddr {
    fn from(address: Address) -> Self {
        match address {
            Address::V4(AddressV4 { port, address }) => (Ipv4Addr::from(<[u8; 4]>::from(address)), port).into(),
            Address::V6(AddressV6 { port, flow_info, address, scope_id }) => {
                SocketAddrV6::new(Ipv6Addr::from(<[u16; 8]>::from(address)), port, flow_info, scope_id).into()
            }
        }
    }
}
