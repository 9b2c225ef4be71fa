//! Sends a request over a connection of its own, in HTTP/1.1. It follows no redirect, so a grant covers all that it reaches.

use super::limits::{DEFAULT_TIMEOUT, MAX_RESPONSE_FIELDS, READ_BUFFER_BYTES};
use super::origin::Origin;
use super::{Error, Result, tls};
use bytes::Bytes;
use http::uri::{PathAndQuery, Scheme};
use http::{Request, Response, Uri};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, Sleep, sleep, timeout};

/// The timeouts that a guest has set on a request. Each of the others is ten minutes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestOptions {
    /// For the name lookup, the connection and the TLS handshake together.
    pub connect_timeout: Option<Duration>,
    /// From then until the head of the response.
    pub first_byte_timeout: Option<Duration>,
    /// For each wait for more of its body.
    pub between_bytes_timeout: Option<Duration>,
}

type Timeout = fn(&mut RequestOptions) -> &mut Option<Duration>;

impl RequestOptions {
    /// With the names that the WIT gives them.
    pub(super) const TIMEOUTS: [(&str, Timeout); 3] = [
        ("connect-timeout", |options| &mut options.connect_timeout),
        ("first-byte-timeout", |options| &mut options.first_byte_timeout),
        ("between-bytes-timeout", |options| &mut options.between_bytes_timeout),
    ];
}

/// Sends a request as [`WasiHttpHooks::send_request`](super::WasiHttpHooks::send_request) does by default. It gives the
/// response, and the work that must be polled while the body is read. It needs a tokio runtime, and checks no grant.
pub async fn default_send_request<B: Body<Data = Bytes, Error = Error> + Send + 'static>(
    mut request: Request<B>,
    options: Option<RequestOptions>,
) -> Result<(Response<impl Body<Data = Bytes, Error = Error> + Send>, impl Future<Output = Result<()>> + Send)> {
    let options = options.unwrap_or_default();
    let limit = |chosen: Option<Duration>| chosen.unwrap_or(DEFAULT_TIMEOUT);
    let connecting = timeout(limit(options.connect_timeout), connect(request.uri()));
    let stream = connecting.await.map_err(|_| Error::ConnectionTimeout)??;
    let (mut sender, connection) = http1::Builder::new()
        .max_buf_size(READ_BUFFER_BYTES)
        .max_header_size(READ_BUFFER_BYTES)
        .max_headers(MAX_RESPONSE_FIELDS)
        .handshake(TokioIo::new(stream))
        .await?;

    // Only a proxy is sent the scheme and the authority.
    *request.uri_mut() = request.uri().path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")).into();
    let mut response = pin!(sender.send_request(request));
    let mut connection = Some(Box::pin(connection));
    let exchange = poll_fn(|context| {
        if let Some(Poll::Ready(outcome)) = connection.as_mut().map(|it| it.as_mut().poll(context)) {
            connection = None;
            // A response that came before the failure still counts.
            if let Err(error) = outcome {
                let Poll::Ready(Ok(response)) = response.as_mut().poll(context) else { return Poll::Ready(Err(error)) };
                return Poll::Ready(Ok(response));
            }
        }
        response.as_mut().poll(context)
    });
    let response =
        timeout(limit(options.first_byte_timeout), exchange).await.map_err(|_| Error::ConnectionReadTimeout)??;

    let work = async move {
        if let Some(connection) = connection {
            connection.await?;
        }
        Ok(())
    };
    let patience = limit(options.between_bytes_timeout);
    Ok((response.map(|body| TimedBody { body, patience, timer: Box::pin(sleep(patience)), is_waiting: false }), work))
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

async fn connect(uri: &Uri) -> Result<Box<dyn Stream>> {
    let origin = Origin::of(uri).ok_or(Error::HttpRequestUriInvalid)?;
    if !origin.is_secure && uri.scheme() != Some(&Scheme::HTTP) {
        return Err(Error::HttpProtocolError);
    }
    let found = lookup_host((origin.bare_host(), origin.port)).await;
    let addresses: Vec<SocketAddr> =
        found.map_err(|error| Error::DnsError { rcode: Some(error.to_string()), info_code: None })?.collect();
    let stream = TcpStream::connect(&addresses[..]).await.map_err(Error::Connect)?;
    stream.set_nodelay(true).map_err(Error::Connect)?;
    Ok(if origin.is_secure { Box::new(tls::connect(origin.bare_host(), stream).await?) } else { Box::new(stream) })
}

/// A body that fails if its reader waits too long for a frame.
struct TimedBody {
    body: Incoming,
    patience: Duration,
    /// Made with the response, since the reader's thread may have no runtime.
    timer: Pin<Box<Sleep>>,
    is_waiting: bool,
}

impl Body for TimedBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.is_waiting = false;
            return Poll::Ready(frame.map(|frame| Ok(frame?)));
        }
        if !self.is_waiting {
            self.is_waiting = true;
            let Some(deadline) = Instant::now().checked_add(self.patience) else { return Poll::Pending };
            self.timer.as_mut().reset(deadline);
        }
        ready!(self.timer.as_mut().poll(context));
        Poll::Ready(Some(Err(Error::ConnectionReadTimeout)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
