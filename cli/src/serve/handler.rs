//! One request, from its head to its response.
//!
//! A guest of 0.2 runs within its connection's task until it has answered, so hyper drops it if the client goes away. Most
//! have returned by then, and their whole response is one write. One that goes on gets a task of its own. Guests of 0.3
//! are [reused](super::reuse).

use super::guests::{Answer, Guests, Host, Pre};
use super::headers::Headers;
use super::log::Logs;
use super::reuse::Pool;
use super::slices::Ticker;
use super::streamed::{self, Ending};
use crate::report;
use anyhow::{Context, anyhow, ensure};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use wager::wasi::http::WasiBody;
use wager::wasi::http::p2::bindings::ProxyPre;
use wager::{Error, Result, Trap};

const UNFINISHED: &str = "the handler did not finish its body";

pub struct Handler {
    pub guests: Guests,
    pool: Pool,
    headers: Headers,
    logs: Logs,
    /// A permit for each request that may still start.
    requests: &'static Semaphore,
    max_requests: u32,
    pub timeout: Duration,
    ticker: Ticker,
    next_id: AtomicU64,
}

/// Names a request in the log.
#[derive(Clone)]
pub struct Label {
    pub id: u64,
    pub method: Method,
    uri: Uri,
}

impl Handler {
    pub fn start(
        guests: Guests,
        headers: Headers,
        logs: Logs,
        max_requests: u32,
        timeout: Duration,
    ) -> Result<&'static Self> {
        let requests: &Semaphore = Box::leak(Box::new(Semaphore::new(max_requests as usize)));
        let is_idle = move || requests.available_permits() == max_requests as usize;
        let ticker = Ticker::start(guests.engine().clone(), is_idle).context("cannot start the timer")?;
        let next_id = AtomicU64::new(0);
        Ok(Box::leak(Box::new(Self {
            guests,
            pool: Pool::default(),
            headers,
            logs,
            requests,
            max_requests,
            timeout,
            ticker,
            next_id,
        })))
    }

    /// Waits until every guest has ended.
    pub async fn finish(&self) {
        _ = self.requests.acquire_many(self.max_requests).await;
    }

    pub async fn respond(&'static self, mut request: Request<Incoming>) -> Response<WasiBody> {
        if self.headers.apply(request.headers_mut()).is_err() || !settle_host(&mut request) {
            return plain(StatusCode::BAD_REQUEST);
        }
        let id = self.next_id.fetch_add(1, Relaxed);
        let label = Label { id, method: request.method().clone(), uri: request.uri().clone() };
        let Some(permit) = self.admit().await else {
            self.report(&label, anyhow!("no guest was free in time; --max-concurrent-requests allows more"));
            return plain(StatusCode::SERVICE_UNAVAILABLE);
        };
        let response = match &self.guests.pre {
            Pre::P2(pre) => {
                self.ask_guest(pre, &label, request, permit).await.map_err(|error| self.report(&label, error)).ok()
            }
            Pre::P3(pre) => self.pool.ask(self, pre, label, request, permit).await,
        };
        response.unwrap_or_else(|| plain(StatusCode::INTERNAL_SERVER_ERROR))
    }

    async fn admit(&self) -> Option<SemaphorePermit<'static>> {
        let permit = match self.requests.try_acquire() {
            Ok(permit) => permit,
            Err(_) => tokio::time::timeout(self.timeout, self.requests.acquire()).await.ok()?.ok()?,
        };
        self.ticker.wake();
        Some(permit)
    }

    async fn ask_guest(
        &'static self,
        pre: &'static ProxyPre<Host>,
        label: &Label,
        request: Request<Incoming>,
        permit: SemaphorePermit<'static>,
    ) -> Result<Response<WasiBody>> {
        let id = label.id;
        let (sender, mut receiver) = oneshot::channel();
        let mut guest = Box::pin(async move {
            let _permit = permit;
            self.guests.run(pre, id, request, sender).await
        });
        // The answer can only come during a poll of the guest, so the channel needs no waker.
        let (has_ended, answer) = poll_fn(|context| match (guest.as_mut().poll(context), receiver.try_recv().ok()) {
            (Poll::Pending, None) => Poll::Pending,
            (Poll::Pending, answer) => Poll::Ready(Ok((false, answer))),
            (Poll::Ready(outcome), answer) => Poll::Ready(outcome.map(|()| (true, answer))),
        })
        .await?;
        let response = check(answer)?;
        let is_body_sent = has_body(&label.method, response.status());
        if has_ended {
            return if is_body_sent { check_body(response).await } else { Ok(response) };
        }

        let owned_label = label.clone();
        let (tell_fault, fault) = oneshot::channel();
        let task = tokio::spawn(async move {
            // A trap breaks the body too, and tells more.
            if let Err(error) = guest.await {
                self.report(&owned_label, error);
            } else if let Ok(fault) = fault.await {
                self.log(&owned_label, &format!("{UNFINISHED}: {fault}"));
            }
        });
        // After the body's end, the guest may work on.
        let on_end = move |ending| match ending {
            Ending::Whole => {}
            Ending::Failed(fault) => _ = tell_fault.send(fault),
            Ending::Abandoned => task.abort(),
        };
        Ok(if is_body_sent { streamed::watch(response, on_end) } else { response })
    }

    pub fn report(&self, label: &Label, error: Error) {
        self.log(label, &self.describe(error));
    }

    pub fn describe(&self, mut error: Error) -> String {
        if error.downcast_ref() == Some(&Trap::Interrupt) {
            error = error
                .context(format!("it took more than the --timeout of {}", humantime::format_duration(self.timeout)));
        }
        report::describe(&error)
    }

    pub fn log(&self, label: &Label, fault: &str) {
        // The query is left out, since it often has a secret.
        let text = format!("{} {}: {fault}", label.method, label.uri.path());
        self.logs.about_request("error", label.id, &text);
    }
}

/// Tells whether the request names one host, as HTTP/1.1 requires. An older one that names none gets an empty one.
fn settle_host(request: &mut Request<Incoming>) -> bool {
    let mut hosts = request.headers().get_all(HOST).iter();
    match (hosts.next(), hosts.next()) {
        (Some(host), None) => host.to_str().is_ok(),
        (None, _) if request.version() < Version::HTTP_11 => {
            request.headers_mut().try_insert(HOST, HeaderValue::from_static("")).is_ok()
        }
        _ => false,
    }
}

pub fn check(answer: Option<Answer>) -> Result<Response<WasiBody>> {
    let response = answer.context("the handler returned without a response")?.context("the handler gave an error")?;
    ensure!(!response.status().is_informational(), "{} cannot be a final status", response.status().as_u16());
    Ok(response)
}

pub fn has_body(method: &Method, status: StatusCode) -> bool {
    method != Method::HEAD && !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

/// The guest has ended and nothing has been sent, so a body that is not whole can still become a 500.
async fn check_body(response: Response<WasiBody>) -> Result<Response<WasiBody>> {
    if response.body().size_hint().exact().is_some() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = body.collect().await.context(UNFINISHED)?;
    Ok(Response::from_parts(head, body.map_err(Into::into).boxed_unsync()))
}

fn plain(status: StatusCode) -> Response<WasiBody> {
    let mut response = Response::new(Full::from(format!("{status}\n")).map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
