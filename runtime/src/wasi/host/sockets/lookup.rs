//! Looking up names with the system's resolver, which blocks a worker thread.

use super::types::{ErrorCode, SocketResult};
use crate::wasi::WasiCtx;
use crate::wasi::background::Task;
use crate::wasi::failure::Failure;
use crate::wasi::sockets::NetworkRefusal;
use std::collections::VecDeque;
use std::net::{IpAddr, ToSocketAddrs};
use std::pin::Pin;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// The workers that one guest's lookups may hold, since all guests share them. More lookups wait their turn.
const MOST_AT_ONCE: usize = 8;
/// The limits of DNS.
const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

type Answer = Result<VecDeque<IpAddr>, ErrorCode>;

/// One guest's lookups in progress.
#[derive(Debug)]
pub struct Lookups(Arc<Semaphore>);

impl Default for Lookups {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_AT_ONCE)))
    }
}

pub enum Lookup {
    Waiting(Pin<Box<dyn Future<Output = Answer> + Send>>),
    Done(Answer),
}

/// An address in text needs no resolver, and so no grant.
pub fn begin(ctx: &WasiCtx, name: String) -> SocketResult<Lookup> {
    if let Some(address) = literal(&name) {
        return Ok(Lookup::Done(Ok([address.to_canonical()].into())));
    }
    if !is_host_name(&name) {
        return Err(ErrorCode::InvalidArgument.into());
    }
    if !ctx.sockets.name_lookup {
        ctx.sockets.report(NetworkRefusal::NameLookup(name));
        return Err(ErrorCode::PermanentResolverFailure.into());
    }
    let task = Task::spawn(resolve_in_turn(name, ctx.p2.lookups.0.clone())).map_err(Failure::from)?;
    let answer = async { task.finish().await.ok().flatten().unwrap_or(Err(ErrorCode::TemporaryResolverFailure)) };
    Ok(Lookup::Waiting(Box::pin(answer)))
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
