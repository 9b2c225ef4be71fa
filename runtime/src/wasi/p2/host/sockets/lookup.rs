//! `wasi:sockets/ip-name-lookup`, on the system's resolver, which blocks a worker thread.

use super::Network;
use super::types::{ErrorCode, IpAddress, SocketResult};
use crate::component::Resource;
use crate::wasi::background::Task;
use crate::wasi::failure::Failure;
use crate::wasi::p2::Pollable;
use crate::wasi::p2::condition::Condition;
use crate::wasi::p2::host::link::Call;
use crate::wasi::sockets::NetworkRefusal;
use async_trait::async_trait;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::net::{IpAddr, ToSocketAddrs};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use tokio::sync::Semaphore;

/// The workers that one guest's lookups may hold, since all guests share them. More lookups wait their turn.
const MOST_AT_ONCE: usize = 8;
/// The limits of DNS.
const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

type Answer = Result<VecDeque<IpAddr>, ErrorCode>;

/// One guest's lookups in progress.
#[derive(Debug)]
pub(in crate::wasi) struct Lookups(Arc<Semaphore>);

impl Default for Lookups {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_AT_ONCE)))
    }
}

pub(super) enum Lookup {
    Waiting(Pin<Box<dyn Future<Output = Answer> + Send>>),
    Done(Answer),
}

impl Lookup {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Self::Waiting(answer) = self {
            *self = Self::Done(ready!(answer.as_mut().poll(context)));
        }
        Poll::Ready(())
    }
}

#[async_trait]
impl Pollable for Lookup {
    async fn ready(&mut self) {
        poll_fn(|context| self.poll(context)).await
    }

    fn condition(&self) -> Option<Condition> {
        matches!(self, Self::Done(_)).then_some(Condition::Always)
    }
}

/// An address in text needs no resolver, and so no grant.
pub(super) fn start(call: &mut Call<'_>, _: Resource<Network>, name: String) -> SocketResult<Resource<Lookup>> {
    if let Some(address) = literal(&name) {
        return Ok(call.table.push(Lookup::Done(Ok([address.to_canonical()].into())))?);
    }
    if !is_host_name(&name) {
        return Err(ErrorCode::InvalidArgument.into());
    }
    if !call.ctx.sockets.name_lookup {
        call.ctx.sockets.report(NetworkRefusal::NameLookup(name));
        return Err(ErrorCode::PermanentResolverFailure.into());
    }
    let task = Task::spawn(resolve_in_turn(name, call.ctx.p2.lookups.0.clone())).map_err(Failure::from)?;
    let answer = async { task.finish().await.ok().flatten().unwrap_or(Err(ErrorCode::TemporaryResolverFailure)) };
    Ok(call.table.push(Lookup::Waiting(Box::pin(answer)))?)
}

pub(super) fn next(call: &mut Call<'_>, this: Resource<Lookup>) -> SocketResult<Option<IpAddress>> {
    let lookup = call.table.get_mut(&this)?;
    _ = lookup.poll(&mut Context::from_waker(Waker::noop()));
    match lookup {
        Lookup::Waiting(_) => Err(ErrorCode::WouldBlock.into()),
        Lookup::Done(Ok(addresses)) => Ok(addresses.pop_front().map(IpAddress::from)),
        Lookup::Done(Err(code)) => Err((*code).into()),
    }
}

fn literal(name: &str) -> Option<IpAddr> {
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(bracketed) => bracketed.parse().ok().map(IpAddr::V6),
        None => name.parse().ok(),
    }
}

fn is_host_name(name: &str) -> bool {
    let name = name.strip_suffix('.').unwrap_or(name);
    let is_label = |label: &str| {
        (1..=LONGEST_LABEL).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    name.len() <= LONGEST_NAME && name.split('.').all(is_label)
}

/// Nothing if no worker could be had. The resolver cannot be stopped, so the job keeps its turn until it ends.
async fn resolve_in_turn(name: String, turns: Arc<Semaphore>) -> Option<Answer> {
    let turn = turns.acquire_owned().await.ok()?;
    let job = Task::spawn_blocking(move || {
        let _turn = turn;
        resolve(&name)
    });
    job.ok()?.finish().await.ok()
}

fn resolve(name: &str) -> Answer {
    let mut addresses = VecDeque::new();
    for found in (name, 0).to_socket_addrs().map_err(|_| ErrorCode::NameUnresolvable)? {
        let address = found.ip().to_canonical();
        if !addresses.contains(&address) {
            addresses.push_back(address);
        }
    }
    Ok(addresses)
}
