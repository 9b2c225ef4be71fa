//! `wasi:sockets`: the list of its functions.
//!
//! The sockets, their options, the grants and the lookups are those of WASI 0.2. Only the states and the waits differ.

mod connection;
mod error;
mod listener;
mod lookup;
mod tcp;
mod udp;
mod wait;

use super::link::{ASYNC, concurrent};
use crate::Result;
use crate::component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower};
use crate::wasi::WasiView;
use crate::wasi::host::link::{self, Call, Function, Immediate, Pending, functions};
use crate::wasi::host::sockets::options;
use error::reply;
use tcp::TcpSocket;
use udp::UdpSocket;

/// Like `functions!`, for bodies whose errors become the `error-code` of 0.3. Only the host's check is awaited.
macro_rules! fallible {
    ($to:ident; $($name:literal => $($path:ident)::+ $(<$type:ty>)? ($($parameter:ident),*) $(.$await:tt)?;)*) => {
        $(fallible!(@define $to, $name, $($path)::+ $(::<$type>)?, ($($parameter),*) $($await)?);)*
    };
    (@define $to:ident, $name:literal, $body:expr, ($($parameter:ident),*)) => {
        Immediate(|mut call, ($($parameter,)*)| reply($body(&mut call, $($parameter),*)))
            .define::<T, ASYNC>(&mut $to, $name)?
    };
    (@define $to:ident, $name:literal, $body:expr, ($($parameter:ident),*) await) => {
        define_checked(&mut $to, $name, |mut call, ($($parameter,)*)| {
            Box::pin(async move { reply($body(&mut call, $($parameter),*).await) })
        })?
    };
}

pub(super) fn add_to_linker<T: WasiView + 'static>(linker: &mut Linker<T>) -> Result<()> {
    concurrent! { linker.instance("wasi:sockets/ip-name-lookup@0.3.0")?;
        "resolve-addresses" => lookup::resolve(name).await;
    }
    define_tcp(linker)?;
    define_udp(linker)
}

fn define_tcp<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    let mut types = linker.instance("wasi:sockets/types@0.3.0")?;
    link::resource::<T, TcpSocket>(&mut types, "tcp-socket")?;
    concurrent! { types; "[method]tcp-socket.connect" => tcp::connect(this, address).await; }
    types.func_wrap_waiting("[method]tcp-socket.listen", |store, (this,)| {
        Box::new(async move { reply(tcp::listen(store, this).await) })
    })?;
    types.func_wrap("[method]tcp-socket.send", |store, (this, data)| Ok((tcp::send(store, this, data)?,)))?;
    types.func_wrap("[method]tcp-socket.receive", |store, (this,)| Ok((tcp::receive(store, this)?,)))?;
    functions! { types;
        "[method]tcp-socket.get-is-listening" => tcp::is_listening(this);
        "[method]tcp-socket.get-address-family" => options::family<TcpSocket>(this);
    }
    fallible! { types;
        "[static]tcp-socket.create" => tcp::create(family);
        "[method]tcp-socket.bind" => tcp::bind(this, address).await;
        "[method]tcp-socket.get-local-address" => tcp::local_address(this);
        "[method]tcp-socket.get-remote-address" => tcp::remote_address(this);
        "[method]tcp-socket.set-listen-backlog-size" => tcp::set_backlog(this, size);
        "[method]tcp-socket.get-keep-alive-enabled" => options::keep_alive<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-enabled" => options::set_keep_alive<TcpSocket>(this, value);
        "[method]tcp-socket.get-keep-alive-idle-time" => options::keep_alive_idle_time<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-idle-time" => options::set_keep_alive_idle_time<TcpSocket>(this, value);
        "[method]tcp-socket.get-keep-alive-interval" => options::keep_alive_interval<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-interval" => options::set_keep_alive_interval<TcpSocket>(this, value);
        "[method]tcp-socket.get-keep-alive-count" => options::keep_alive_count<TcpSocket>(this);
        "[method]tcp-socket.set-keep-alive-count" => options::set_keep_alive_count<TcpSocket>(this, value);
        "[method]tcp-socket.get-hop-limit" => options::hop_limit<TcpSocket>(this);
        "[method]tcp-socket.set-hop-limit" => options::set_hop_limit<TcpSocket>(this, value);
        "[method]tcp-socket.get-receive-buffer-size" => options::receive_buffer<TcpSocket>(this);
        "[method]tcp-socket.set-receive-buffer-size" => options::set_receive_buffer<TcpSocket>(this, value);
        "[method]tcp-socket.get-send-buffer-size" => options::send_buffer<TcpSocket>(this);
        "[method]tcp-socket.set-send-buffer-size" => options::set_send_buffer<TcpSocket>(this, value);
    }
    Ok(())
}

fn define_udp<T: WasiView>(linker: &mut Linker<T>) -> Result<()> {
    let mut types = linker.instance("wasi:sockets/types@0.3.0")?;
    link::resource::<T, UdpSocket>(&mut types, "udp-socket")?;
    concurrent! { types;
        "[method]udp-socket.send" => udp::send(this, data, receiver).await;
        "[method]udp-socket.receive" => udp::receive(this).await;
    }
    functions! { types; "[method]udp-socket.get-address-family" => options::family<UdpSocket>(this); }
    fallible! { types;
        "[static]udp-socket.create" => udp::create(family);
        "[method]udp-socket.bind" => udp::bind(this, address).await;
        "[method]udp-socket.connect" => udp::connect(this, address).await;
        "[method]udp-socket.disconnect" => udp::disconnect(this);
        "[method]udp-socket.get-local-address" => udp::local_address(this);
        "[method]udp-socket.get-remote-address" => udp::remote_address(this);
        "[method]udp-socket.get-unicast-hop-limit" => options::hop_limit<UdpSocket>(this);
        "[method]udp-socket.set-unicast-hop-limit" => options::set_hop_limit<UdpSocket>(this, value);
        "[method]udp-socket.get-receive-buffer-size" => options::receive_buffer<UdpSocket>(this);
        "[method]udp-socket.set-receive-buffer-size" => options::set_receive_buffer<UdpSocket>(this, value);
        "[method]udp-socket.get-send-buffer-size" => options::send_buffer<UdpSocket>(this);
        "[method]udp-socket.set-send-buffer-size" => options::set_send_buffer<UdpSocket>(this, value);
    }
    Ok(())
}

/// Defines a function that is not `async` for the guest, and yet may have to wait for the host's check.
fn define_checked<T: WasiView, P: ComponentNamedList + Lift + 'static, R: ComponentNamedList + Lower + 'static>(
    to: &mut LinkerInstance<'_, T>,
    name: &str,
    body: fn(Call<'_>, P) -> Pending<'_, R>,
) -> Result<()> {
    to.func_wrap_waiting(name, move |mut store, params| {
        Box::new(async move {
            let call = Call::begin(&mut store, true)?;
            body(call, params).await
        })
    })
}
