//! Where a host changes what `wasi:http` does.

use super::p2::bindings::http::types::{DnsErrorPayload, ErrorCode};
use super::p2::{DEFAULT_OUTGOING_BODY_BUFFER_CHUNKS, DEFAULT_OUTGOING_BODY_CHUNK_SIZE};
use super::{Error, RequestOptions, Result, WasiBody, default_send_request};
use http::header::{self, HeaderName};
use http::uri::Scheme;
use http::{Request, Response, request};
use http_body_util::BodyExt;
use std::io;
use std::sync::Arc;
use tokio_rustls::rustls::pki_types::InvalidDnsNameError;

/// The fields that a guest can neither set nor see, since they concern the connection and not the message.
pub const DEFAULT_FORBIDDEN_HEADERS: [HeaderName; 9] = [
    header::CONNECTION,
    header::HOST,
    HeaderName::from_static("http2-settings"),
    HeaderName::from_static("keep-alive"),
    header::PROXY_AUTHENTICATE,
    header::PROXY_AUTHORIZATION,
    HeaderName::from_static("proxy-connection"),
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

/// Tells whether a field is forbidden.
pub type ForbiddenHeaderFilter = Arc<dyn Fn(&HeaderName) -> bool + Send + Sync>;

pub(super) type Work = Box<dyn Future<Output = Result<()>> + Send>;

/// A host's own behaviour. Every method has a default.
pub trait WasiHttpHooks: Send {
    /// Whether the guest may neither set nor see a field. By default it asks
    /// [`forbidden_header_filter`](Self::forbidden_header_filter).
    fn is_forbidden_header(&mut self, name: &HeaderName) -> bool {
        self.forbidden_header_filter()(name)
    }

    /// The same as a function. By default it forbids [`DEFAULT_FORBIDDEN_HEADERS`].
    fn forbidden_header_filter(&mut self) -> ForbiddenHeaderFilter {
        static FORBIDDEN: [HeaderName; 9] = DEFAULT_FORBIDDEN_HEADERS;
        Arc::new(|name| FORBIDDEN.contains(name))
    }

    /// Whether an outgoing request may have this scheme.
    fn is_supported_scheme(&mut self, scheme: &Scheme) -> bool {
        *scheme == Scheme::HTTP || *scheme == Scheme::HTTPS
    }

    /// The scheme of an outgoing request that names none; with `None` such a request fails.
    fn default_scheme(&mut self) -> Option<Scheme> {
        Some(Scheme::HTTPS)
    }

    /// Whether an outgoing request gets a `Host` header from its authority.
    fn set_host_header(&mut self) -> bool {
        true
    }

    /// Is told of each outgoing request that no grant of the [context](super::WasiHttpCtx) allows.
    fn request_denied(&mut self, _request: &request::Parts) {}

    /// Sends a request that a grant has allowed. The future gives the response, and the work that feeds its body.
    /// Both run on Wager's own tokio runtime, until the guest drops what it has of the response.
    ///
    /// `_outcome` is what a guest of 0.3 reports of its handling of the response. In 0.2 it succeeds at once.
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _outcome: Work,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Work)>> + Send> {
        Box::new(async move {
            let (response, work) = default_send_request(request, options).await?;
            Ok((response.map(BodyExt::boxed_unsync), Box::new(work) as Work))
        })
    }

    /// An outgoing body buffers this many times the [chunk size](Self::p2_outgoing_body_chunk_size) before the guest
    /// must wait.
    fn p2_outgoing_body_buffer_chunks(&mut self) -> usize {
        DEFAULT_OUTGOING_BODY_BUFFER_CHUNKS
    }

    /// The most bytes in one write to an outgoing body.
    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        DEFAULT_OUTGOING_BODY_CHUNK_SIZE
    }

    /// What an outgoing body of 0.3 buffers before the guest must wait.
    fn p3_outgoing_body_chunk_size(&mut self) -> usize {
        super::p3::DEFAULT_OUTGOING_BODY_CHUNK_SIZE
    }

    /// What the guest is told of an [`Error::Hyper`]. This and the next three serve 0.3 too, which has the same codes.
    fn p2_error_from_hyper(&mut self, error: &hyper::Error) -> ErrorCode {
        let cause = std::error::Error::source(error);
        if let Some(error) = cause.and_then(|cause| cause.downcast_ref::<Error>()) {
            error.code(default_hooks())
        } else if error.is_timeout() {
            ErrorCode::HttpResponseTimeout
        } else if error.is_parse_too_large() {
            ErrorCode::HttpResponseHeaderSectionSize(None)
        } else {
            ErrorCode::HttpProtocolError
        }
    }

    /// What the guest is told of an [`Error::Connect`].
    fn p2_error_from_connect(&mut self, error: &io::Error) -> ErrorCode {
        match error.kind() {
            io::ErrorKind::TimedOut => ErrorCode::ConnectionTimeout,
            io::ErrorKind::HostUnreachable | io::ErrorKind::NetworkUnreachable => ErrorCode::DestinationIpUnroutable,
            _ => ErrorCode::ConnectionRefused,
        }
    }

    /// What the guest is told of an [`Error::Tls`].
    fn p2_error_from_tls(&mut self, error: &io::Error) -> ErrorCode {
        if super::tls::is_about_certificate(error) {
            ErrorCode::TlsCertificateError
        } else {
            ErrorCode::TlsProtocolError
        }
    }

    /// What the guest is told of an [`Error::InvalidDnsNameError`].
    fn p2_error_from_dns(&mut self, error: &InvalidDnsNameError) -> ErrorCode {
        ErrorCode::DnsError(DnsErrorPayload { rcode: Some(error.to_string()), info_code: None })
    }
}

struct DefaultHooks;

impl WasiHttpHooks for DefaultHooks {}

/// The hooks of a host that changes nothing.
pub fn default_hooks() -> &'static mut dyn WasiHttpHooks {
    // It has no size, so this allocates nothing.
    Box::leak(Box::new(DefaultHooks))
}

impl Default for &mut dyn WasiHttpHooks {
    fn default() -> Self {
        default_hooks()
    }
}
