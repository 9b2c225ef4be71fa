//! The options of sockets. Zero is refused, and any other value is brought into the range that the system takes.

use super::socket::Socket;
use super::types::{ErrorCode, Family, SocketResult};
use crate::Result;
use crate::component::Resource;
use crate::wasi::host::link::Call;
use crate::wasi::sys::sockets::BUFFER_FACTOR;
use rustix::io::Errno;
use rustix::net::sockopt;
use std::time::Duration;

/// Linux's limits on keep-alive.
const MOST_SECONDS: u64 = 32_767;
const MOST_PROBES: u64 = 127;

fn socket<'a, S: AsRef<Socket> + 'static>(call: &'a Call<'_>, this: &Resource<S>) -> SocketResult<&'a Socket> {
    Ok(call.table.get(this)?.as_ref())
}

fn positive(value: impl Into<u64>, most: u64) -> SocketResult<u64> {
    match value.into() {
        0 => Err(ErrorCode::InvalidArgument.into()),
        value => Ok(value.min(most)),
    }
}

fn whole_seconds(nanoseconds: u64) -> SocketResult<Duration> {
    positive(nanoseconds.div_ceil(1_000_000_000), MOST_SECONDS).map(Duration::from_secs)
}

fn buffer_size(bytes: u64) -> SocketResult<usize> {
    positive(bytes, i32::MAX as u64).map(|bytes| bytes as usize)
}

/// Where Linux takes the largest size that it allows, macOS refuses and keeps the old one.
fn resized(outcome: Result<(), Errno>) -> SocketResult {
    if outcome == Err(Errno::NOBUFS) { Ok(()) } else { Ok(outcome?) }
}

pub fn family<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> Result<Family> {
    Ok(call.table.get(&this)?.as_ref().family)
}

pub fn keep_alive<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> SocketResult<bool> {
    Ok(sockopt::socket_keepalive(socket(call, &this)?)?)
}

pub fn set_keep_alive<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>, value: bool) -> SocketResult {
    Ok(sockopt::set_socket_keepalive(socket(call, &this)?, value)?)
}

pub fn keep_alive_idle_time<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> SocketResult<u64> {
    Ok(sockopt::tcp_keepidle(socket(call, &this)?)?.as_nanos() as u64)
}

pub fn set_keep_alive_idle_time<S: AsRef<Socket> + 'static>(
    call: &mut Call<'_>,
    this: Resource<S>,
    value: u64,
) -> SocketResult {
    Ok(sockopt::set_tcp_keepidle(socket(call, &this)?, whole_seconds(value)?)?)
}

pub fn keep_alive_interval<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> SocketResult<u64> {
    Ok(sockopt::tcp_keepintvl(socket(call, &this)?)?.as_nanos() as u64)
}

pub fn set_keep_alive_interval<S: AsRef<Socket> + 'static>(
    call: &mut Call<'_>,
    this: Resource<S>,
    value: u64,
) -> SocketResult {
    Ok(sockopt::set_tcp_keepintvl(socket(call, &this)?, whole_seconds(value)?)?)
}

pub fn keep_alive_count<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> SocketResult<u32> {
    Ok(sockopt::tcp_keepcnt(socket(call, &this)?)?)
}

pub fn set_keep_alive_count<S: AsRef<Socket> + 'static>(
    call: &mut Call<'_>,
    this: Resource<S>,
    value: u32,
) -> SocketResult {
    Ok(sockopt::set_tcp_keepcnt(socket(call, &this)?, positive(value, MOST_PROBES)? as u32)?)
}

pub fn hop_limit<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> SocketResult<u8> {
    let socket = socket(call, &this)?;
    Ok(match socket.family {
        Family::Ipv4 => sockopt::ip_ttl(socket)? as u8,
        Family::Ipv6 => sockopt::ipv6_unicast_hops(socket)?,
    })
}

pub fn set_hop_limit<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>, value: u8) -> SocketResult {
    positive(value, u8::MAX.into())?;
    let socket = socket(call, &this)?;
    Ok(match socket.family {
        Family::Ipv4 => sockopt::set_ip_ttl(socket, value.into()),
        Family::Ipv6 => sockopt::set_ipv6_unicast_hops(socket, Some(value)),
    }?)
}

pub fn receive_buffer<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> SocketResult<u64> {
    Ok(sockopt::socket_recv_buffer_size(socket(call, &this)?)? as u64 / BUFFER_FACTOR)
}

pub fn set_receive_buffer<S: AsRef<Socket> + 'static>(
    call: &mut Call<'_>,
    this: Resource<S>,
    value: u64,
) -> SocketResult {
    resized(sockopt::set_socket_recv_buffer_size(socket(call, &this)?, buffer_size(value)?))
}

pub fn send_buffer<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>) -> SocketResult<u64> {
    Ok(sockopt::socket_send_buffer_size(socket(call, &this)?)? as u64 / BUFFER_FACTOR)
}

pub fn set_send_buffer<S: AsRef<Socket> + 'static>(call: &mut Call<'_>, this: Resource<S>, value: u64) -> SocketResult {
    resized(sockopt::set_socket_send_buffer_size(socket(call, &this)?, buffer_size(value)?))
}
