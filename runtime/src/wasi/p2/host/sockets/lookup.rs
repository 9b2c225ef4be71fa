//! `wasi:sockets/ip-name-lookup`.

use super::Network;
use super::types::{ErrorCode, IpAddress, SocketResult};
use crate::component::Resource;
use crate::wasi::host::link::Call;
use crate::wasi::host::sockets::lookup::{Lookup, begin};
use crate::wasi::p2::Pollable;
use crate::wasi::p2::condition::Condition;
use async_trait::async_trait;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker, ready};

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

pub(super) fn start(call: &mut Call<'_>, _: Resource<Network>, name: String) -> SocketResult<Resource<Lookup>> {
    let lookup = begin(call.ctx, name)?;
    Ok(call.table.push(lookup)?)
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
