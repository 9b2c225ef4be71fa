//! Accepts connections until the server is told to stop, and then waits for those that it has.

use super::Options;
use super::client::Client;
use super::handler::Handler;
use super::log::Logs;
use crate::sys;
use anyhow::Context;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use wager::Result;

/// The connections that the system holds until they are accepted.
const BACKLOG: u32 = 1024;

/// What a connection buffers in each direction, unless its headers may be larger.
const BUFFER_BYTES: usize = 256 << 10;

/// How long to wait for a descriptor to be freed.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub struct Listener {
    socket: TcpListener,
    options: &'static Options,
    handler: &'static Handler,
    logs: Logs,
    http: http1::Builder,
    /// A permit for each connection that may still be opened.
    connections: Arc<Semaphore>,
    stop: watch::Sender<bool>,
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let open = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(sys::NEEDS_ADDRESS_REUSE)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    open().with_context(|| format!("cannot listen on {address}"))
}

impl Listener {
    pub async fn bind(
        options: &'static Options,
        handler: &'static Handler,
        logs: Logs,
        stop: watch::Sender<bool>,
    ) -> Result<Self> {
        let socket = listen(options.addr)?;
        if let Some(switch) = options.shutdown_addr.map(listen).transpose()? {
            logs.say(&format!("Listening for shutdown on tcp://{}/", switch.local_addr()?));
            let stop = stop.clone();
            tokio::spawn(async move {
                accept(&switch, logs).await;
                stop.send_replace(true);
            });
        }
        logs.say(&format!("Serving HTTP on http://{}/", socket.local_addr()?));

        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(options.client_timeout);
        http.max_header_size(options.max_header_size).max_buf_size(BUFFER_BYTES.max(options.max_header_size));
        let connections = Arc::new(Semaphore::new(options.max_concurrent_connections as usize));
        Ok(Self { socket, options, handler, logs, http, connections, stop })
    }

    pub async fn serve(self) {
        let mut stop = self.stop.subscribe();
        tokio::select! {
            _ = stop.wait_for(|stop| *stop) => {}
            () = self.accept_all() => {}
        }
        drop(self.socket);
        self.logs.say("Finishing the requests in flight; another signal ends them");
        _ = self.connections.acquire_many(self.options.max_concurrent_connections).await;
        self.handler.finish().await;
    }

    async fn accept_all(&self) {
        while let Ok(permit) = self.connections.clone().acquire_owned().await {
            self.start(accept(&self.socket, self.logs).await, permit);
        }
    }

    fn start(&self, socket: TcpStream, permit: OwnedSemaphorePermit) {
        let handler = self.handler;
        let service = service_fn(move |request| async move { Ok::<_, Infallible>(handler.respond(request).await) });
        let client = TokioIo::new(Client::new(socket, self.options.client_timeout));
        let connection = self.http.serve_connection(client, service);
        let mut stop = self.stop.subscribe();
        tokio::spawn(async move {
            let _permit = permit;
            let mut connection = pin!(connection);
            // A client's own faults are not logged: anyone could fill the log with them.
            tokio::select! {
                biased;
                _ = connection.as_mut() => return,
                _ = stop.wait_for(|stop| *stop) => {}
            }
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        });
    }
}

/// No failure of this ends the server: it concerns one client, or a shortage that passes.
async fn accept(listener: &TcpListener, logs: Logs) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => return socket,
            Err(error) if matches!(error.kind(), io::ErrorKind::ConnectionAborted | io::ErrorKind::ConnectionReset) => {
            }
            Err(error) => {
                logs.say(&format!("warning: cannot accept a connection: {error}"));
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
