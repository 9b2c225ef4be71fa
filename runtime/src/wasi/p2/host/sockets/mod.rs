//! `wasi:sockets`: the list of its functions.
//!
//! Every socket is non-blocking, and is used in place. A guest's grants are those of its context, so the resource
//! `network` holds nothing.

mod connection;
mod lookup;
mod tcp;
mod udp;

use super::link::{self, Call, functions};
use super::poll::subscribe_to;
use crate::Result;
use crate::component::{Linker, Resource};
use crate::wasi::WasiView;
use crate::wasi::host::sockets::lookup::Lookup;
use crate::wasi::host::sockets::{options, socket, types};
use crate::wasi::p2::IoError;
use crate::wasi::p2::bindings::LinkOptions;
use rustix::io::Errno;
use tcp::TcpSocket;
use types::ErrorCode;
use udp::{Incoming, Outgoing, UdpSocket};

struct Network;

pub(super) fn define<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>, options: &LinkOptions) -> Result<()> {
    let mut interface = linker.instance("wasi:sockets/network@0.2.12")?;
    link::resource::<T, Network>(&mut interface, "network")?;
    if options.network_error_code {
        functions! { interface; "network-error-code" => error_code(error); }
    }
    functions! { linker.instance("wasi:sockets/instance-network@0.2.12")?; "instance-network" => network(); }

    let mut interface = linker.instance("wasi:sockets/ip-name-lookup@0.2.12")?;
    link::resource::<T, Lookup>(&mut interface, "resolve-address-stream")?;
    functions! { interface;
        "resolve-addresses" => lookup::start(network, name);
        "[method]resolve-address-stream.resolve-next-address" => lookup::next(this);
        "[method]resolve-address-stream.subscribe" => subscribe_to<Lookup>(this);
    }
    define_tcp::<T, ASYNC>(linker)?;
    define_udp::<T, ASYNC>(linker)
}

fn define_tcp<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:sockets/tcp-create-socket@0.2.12")?; "create-tcp-socket" => tcp::create(family); }
    let mut interface = linker.instance("wasi:sockets/tcp@0.2.12")?;
    link::resource::<T, TcpSocket>(&mut interface, "tcp-socket")?;
    functions! { interface;
        "[method]tcp-socket.start-bind" => tcp::start_bind(this, network, address).await;
        "[method]tcp-socket.finish-bind" => tcp::finish_bind(this);
        "[method]tcp-socket.start-connect" => tcp::start_connect(this, network, address).await;
        "[method]tcp-socket.finish-connect" => tcp::finish_connect(this);
        "[method]tcp-socket.start-listen" => tcp::start_listen(this).await;
        "[method]tcp-socket.finish-listen" => tcp::finish_listen(this);
        "[method]tcp-socket.accept" => tcp::accept(this).await;
        "[method]tcp-socket.local-address" => tcp::local_address(this);
        "[method]tcp-socket.remote-address" => tcp::remote_address(this);
        "[method]tcp-socket.is-listening" => tcp::is_listening(this);
        "[method]tcp-socket.set-listen-backlog-size" => tcp::set_backlog(this, size);
        "[method]tcp-socket.shutdown" => tcp::shutdown(this, how);
        "[method]tcp-socket.subscribe" => subscribe_to<TcpSocket>(this);
        "[method]tcp-socket.address-family" => options::family<TcpSocket>(this);
        "[method]tcp-socket.keep-alive-enabled" => options::keep_alive<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-enabled" => options::set_keep_alive<TcpSocket>(this, value);
        "[method]tcp-socket.keep-alive-idle-time" => options::keep_alive_idle_time<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-idle-time" => options::set_keep_alive_idle_time<TcpSocket>(this, value);
        "[method]tcp-socket.keep-alive-interval" => options::keep_alive_interval<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-interval" => options::set_keep_alive_interval<TcpSocket>(this, value);
        "[method]tcp-socket.keep-alive-count" => options::keep_alive_count<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-count" => options::set_keep_alive_count<TcpSocket>(this, value);
        "[method]tcp-socket.hop-limit" => options::hop_limit<TcpSocket>(this);
        "[method]tcp-socket.set-hop-limit" => options::set_hop_limit<TcpSocket>(this, value);
        "[method]tcp-socket.receive-buffer-size" => options::receive_buffer<TcpSocket>(this);
        "[method]tcp-socket.set-receive-buffer-size" => options::set_receive_buffer<TcpSocket>(this, value);
        "[method]tcp-socket.send-buffer-size" => options::send_buffer<TcpSocket>(this);
        "[method]tcp-socket.set-send-buffer-size" => options::set_send_buffer<TcpSocket>(this, value);
    }
    Ok(())
}

fn define_udp<T: WasiView, const ASYNC: bool>(linker: &mut Linker<T>) -> Result<()> {
    functions! { linker.instance("wasi:sockets/udp-create-socket@0.2.12")?; "create-udp-socket" => udp::create(family); }
    let mut interface = linker.instance("wasi:sockets/udp@0.2.12")?;
    link::resource::<T, UdpSocket>(&mut interface, "udp-socket")?;
    link::resource::<T, Incoming>(&mut interface, "incoming-datagram-stream")?;
    link::resource::<T, Outgoing>(&mut interface, "outgoing-datagram-stream")?;
    functions! { interface;
        "[method]udp-socket.start-bind" => udp::start_bind(this, network, address).await;
        "[method]udp-socket.finish-bind" => udp::finish_bind(this);
        "[method]udp-socket.stream" => udp::stream(this, remote).await;
        "[method]udp-socket.local-address" => udp::local_address(this);
        "[method]udp-socket.remote-address" => udp::remote_address(this);
        "[method]udp-socket.subscribe" => subscribe_to<UdpSocket>(this);
        "[method]udp-socket.address-family" => options::family<UdpSocket>(this);
        "[method]udp-socket.unicast-hop-limit" => options::hop_limit<UdpSocket>(this);
        "[method]udp-socket.set-unicast-hop-limit" => options::set_hop_limit<UdpSocket>(this, value);
        "[method]udp-socket.receive-buffer-size" => options::receive_buffer<UdpSocket>(this);
        "[method]udp-socket.set-receive-buffer-size" => options::set_receive_buffer<UdpSocket>(this, value);
        "[method]udp-socket.send-buffer-size" => options::send_buffer<UdpSocket>(this);
        "[method]udp-socket.set-send-buffer-size" => options::set_send_buffer<UdpSocket>(this, value);
        "[method]incoming-datagram-stream.receive" => udp::receive(this, most).await;
        "[method]incoming-datagram-stream.subscribe" => subscribe_to<Incoming>(this);
        "[method]outgoing-datagram-stream.check-send" => udp::check_send(this);
        "[method]outgoing-datagram-stream.send" => udp::send(this, datagrams).await;
        "[method]outgoing-datagram-stream.subscribe" => subscribe_to<Outgoing>(this);
    }
    Ok(())
}

fn network(call: &mut Call<'_>) -> Result<Resource<Network>> {
    Ok(call.table.push(Network)?)
}

fn error_code(call: &mut Call<'_>, error: Resource<IoError>) -> Result<Option<ErrorCode>> {
    Ok(call.table.get(&error)?.downcast_ref().and_then(Errno::from_io_error).map(ErrorCode::from))
}
