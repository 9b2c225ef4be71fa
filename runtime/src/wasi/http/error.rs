//! The errors of requests and bodies as the host has them, and what a guest is told of each.

use super::p2::bindings::http::types::{DnsErrorPayload, ErrorCode, FieldSizePayload, TlsAlertReceivedPayload};
use super::{WasiHttpHooks, default_hooks};
use std::convert::Infallible;
use std::{fmt, io};
use tokio_rustls::rustls::pki_types::InvalidDnsNameError;

/// A result whose error is that of HTTP.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a message could not be sent or received. The first four keep their cause, which a
/// [hook](WasiHttpHooks::p2_error_from_hyper) puts in the guest's terms. The rest are those of [`ErrorCode`].
#[derive(Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are those of the WIT")]
pub enum Error {
    Hyper(hyper::Error),
    Connect(io::Error),
    Tls(io::Error),
    InvalidDnsNameError(InvalidDnsNameError),
    DnsTimeout,
    DnsError { rcode: Option<String>, info_code: Option<u16> },
    DestinationNotFound,
    DestinationUnavailable,
    DestinationIpProhibited,
    DestinationIpUnroutable,
    ConnectionRefused,
    ConnectionTerminated,
    ConnectionTimeout,
    ConnectionReadTimeout,
    ConnectionWriteTimeout,
    ConnectionLimitReached,
    TlsProtocolError,
    TlsCertificateError,
    TlsAlertReceived { alert_id: Option<u8>, alert_message: Option<String> },
    HttpRequestDenied,
    HttpRequestLengthRequired,
    HttpRequestBodySize(Option<u64>),
    HttpRequestMethodInvalid,
    HttpRequestUriInvalid,
    HttpRequestUriTooLong,
    HttpRequestHeaderSectionSize(Option<u32>),
    HttpRequestHeaderSize { field_name: Option<String>, field_size: Option<u32> },
    HttpRequestTrailerSectionSize(Option<u32>),
    HttpRequestTrailerSize { field_name: Option<String>, field_size: Option<u32> },
    HttpResponseIncomplete,
    HttpResponseHeaderSectionSize(Option<u32>),
    HttpResponseHeaderSize { field_name: Option<String>, field_size: Option<u32> },
    HttpResponseBodySize(Option<u64>),
    HttpResponseTrailerSectionSize(Option<u32>),
    HttpResponseTrailerSize { field_name: Option<String>, field_size: Option<u32> },
    HttpResponseTransferCoding(Option<String>),
    HttpResponseContentCoding(Option<String>),
    HttpResponseTimeout,
    HttpUpgradeFailed,
    HttpProtocolError,
    LoopDetected,
    ConfigurationError,
    InternalError(Option<String>),
}

/// Converts the cases that both types have, in both directions.
macro_rules! same_cases {
    (plain { $($plain:ident),* } values { $($value:ident),* } records { $($case:ident: $record:ident { $($field:ident),* }),* }) => {
        impl Error {
            pub(super) fn code(&self, hooks: &mut dyn WasiHttpHooks) -> ErrorCode {
                match self {
                    Self::Hyper(error) => hooks.p2_error_from_hyper(error),
                    Self::Connect(error) => hooks.p2_error_from_connect(error),
                    Self::Tls(error) => hooks.p2_error_from_tls(error),
                    Self::InvalidDnsNameError(error) => hooks.p2_error_from_dns(error),
                    Self::HttpRequestHeaderSize { field_name, field_size } => {
                        let payload = FieldSizePayload { field_name: field_name.clone(), field_size: *field_size };
                        ErrorCode::HttpRequestHeaderSize(Some(payload))
                    }
                    $(Self::$plain => ErrorCode::$plain,)*
                    $(Self::$value(value) => ErrorCode::$value(value.clone()),)*
                    $(Self::$case { $($field),* } => ErrorCode::$case($record { $($field: $field.clone()),* }),)*
                }
            }
        }

        impl From<ErrorCode> for Error {
            fn from(code: ErrorCode) -> Self {
                match code {
                    ErrorCode::HttpRequestHeaderSize(payload) => {
                        let FieldSizePayload { field_name, field_size } = payload.unwrap_or_default();
                        Self::HttpRequestHeaderSize { field_name, field_size }
                    }
                    $(ErrorCode::$plain => Self::$plain,)*
                    $(ErrorCode::$value(value) => Self::$value(value),)*
                    $(ErrorCode::$case($record { $($field),* }) => Self::$case { $($field),* },)*
                }
            }
        }
    };
}

same_cases! {
    plain {
        DnsTimeout, DestinationNotFound, DestinationUnavailable, DestinationIpProhibited, DestinationIpUnroutable,
        ConnectionRefused, ConnectionTerminated, ConnectionTimeout, ConnectionReadTimeout, ConnectionWriteTimeout,
        ConnectionLimitReached, TlsProtocolError, TlsCertificateError, HttpRequestDenied, HttpRequestLengthRequired,
        HttpRequestMethodInvalid, HttpRequestUriInvalid, HttpRequestUriTooLong, HttpResponseIncomplete,
        HttpResponseTimeout, HttpUpgradeFailed, HttpProtocolError, LoopDetected, ConfigurationError
    }
    values {
        HttpRequestBodySize, HttpRequestHeaderSectionSize, HttpRequestTrailerSectionSize,
        HttpResponseHeaderSectionSize, HttpResponseBodySize, HttpResponseTrailerSectionSize,
        HttpResponseTransferCoding, HttpResponseContentCoding, InternalError
    }
    records {
        DnsError: DnsErrorPayload { rcode, info_code },
        TlsAlertReceived: TlsAlertReceivedPayload { alert_id, alert_message },
        HttpRequestTrailerSize: FieldSizePayload { field_name, field_size },
        HttpResponseHeaderSize: FieldSizePayload { field_name, field_size },
        HttpResponseTrailerSize: FieldSizePayload { field_name, field_size }
    }
}

impl From<Error> for ErrorCode {
    fn from(error: Error) -> Self {
        error.code(default_hooks())
    }
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        Self::Hyper(error)
    }
}

impl From<InvalidDnsNameError> for Error {
    fn from(error: InvalidDnsNameError) -> Self {
        Self::InvalidDnsNameError(error)
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hyper(error) => error.fmt(f),
            Self::Connect(error) => write!(f, "cannot connect: {error}"),
            Self::Tls(error) => write!(f, "TLS failed: {error}"),
            Self::InvalidDnsNameError(error) => error.fmt(f),
            _ => self.code(default_hooks()).fmt(f),
        }
    }
}

impl std::error::Error for Error {}
