//! What runs in an instance's event loop: it starts the calls, and keeps the store's timeout.
//!
//! That timeout is the earliest of the requests', so it also ends a guest that spins. Without a request, it is the one
//! for an idle instance.

use super::ledger::{Ledger, Stage};
use super::lock;
use crate::serve::guests::Host;
use crate::serve::handler::{Handler, check};
use hyper::body::Incoming;
use hyper::{Request, Response};
use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use wager::component::Accessor;
use wager::wasi::http::p3::bindings::{Service, ServicePre};
use wager::wasi::http::{WasiBody, WasiHttpView, p3};
use wager::{AsContextMut, Result};

type Call<'a> = Pin<Box<dyn Future<Output = ()> + Send + 'a>>;

/// Ends when the instance has had its last request, or has failed.
pub async fn run(
    handler: &'static Handler,
    pre: &'static ServicePre<Host>,
    id: u64,
    ledger: Arc<Mutex<Ledger>>,
) -> Result<()> {
    let mut store = handler.guests.new_store(id)?;
    let service = pre.instantiate_async(&mut store).await?;
    store
        .run_concurrent(async move |accessor| {
            let mut calls = Calls { handler, service, accessor, ledger: &ledger, running: Vec::new() };
            poll_fn(|context| calls.poll(context)).await
        })
        .await?
}

struct Calls<'a> {
    handler: &'static Handler,
    service: Service,
    accessor: &'a Accessor<Host>,
    ledger: &'a Mutex<Ledger>,
    running: Vec<Call<'a>>,
}

impl Calls<'_> {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.admit(context)?;
        self.running.retain_mut(|call| call.as_mut().poll(context).is_pending());

        let options = self.handler.guests.options;
        let mut ledger = lock(self.ledger);
        if ledger.jobs.is_empty() && self.accessor.poll_no_interesting_tasks(context).is_ready() {
            ledger.lingering = None;
        }
        let left = |deadline: Option<Instant>| {
            deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()))
        };
        let timeout = match ledger.jobs.first().or(ledger.lingering.as_ref()) {
            Some(oldest) => left(oldest.deadline),
            None if ledger.is_spent(options) || options.idle_instance_timeout.is_zero() => return Poll::Ready(Ok(())),
            None => options.idle_instance_timeout,
        };
        self.accessor.with(|mut store| store.as_context_mut().set_timeout(timeout))?;
        Poll::Pending
    }

    /// Starts the request that waits, if the guest can take it now. Only the newest can be waiting.
    fn admit(&mut self, context: &mut Context<'_>) -> Result<()> {
        let Self { handler, service, accessor, ledger: shared, .. } = *self;
        let ledger = &mut *lock(shared);
        ledger.event_loop.get_or_insert_with(|| context.waker().clone());
        let waiting = ledger.jobs.last_mut().filter(|job| matches!(job.stage, Stage::Waiting(_)));
        if waiting.is_some() || ledger.is_busy {
            let handle = *service.wasi_http_handler().func_handle().func();
            ledger.is_busy = accessor.poll_ready_for_concurrent_call(handle, context).is_pending();
        }
        let Some(job) = waiting.filter(|_| !ledger.is_busy) else { return Ok(()) };
        let Stage::Waiting(request) = mem::replace(&mut job.stage, Stage::Running) else { return Ok(()) };
        let id = job.label.id;
        ledger.started += 1;
        self.running.push(Box::pin(async move {
            let answer = call(service, accessor, *request).await;
            if let Some(job) = lock(shared).find(id).filter(|job| matches!(job.stage, Stage::Running)) {
                job.stage = Stage::Answered(answer.map(Box::new));
            }
        }));
        accessor.with(|mut store| handler.guests.renew(store.as_context_mut()))
    }
}

async fn call(service: Service, accessor: &Accessor<Host>, request: Request<Incoming>) -> Result<Response<WasiBody>> {
    let (request, _) = accessor.with(|mut store| p3::Request::from_http(store.data_mut().http().hooks, request));
    let answer = match service.handle(accessor, request).await? {
        Ok(response) => Ok(accessor.with(|store| response.into_http(store, async { Ok(()) }))?),
        Err(code) => Err(code),
    };
    check(Some(answer))
}
