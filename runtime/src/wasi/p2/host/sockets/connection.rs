//! The two streams of a TCP connection.
//!
//! A write must take all that it was permitted, which the system may not. A task then sends the rest, since the guest
//! may wait for an answer before it touches the output again.

use super::socket::Socket;
use crate::wasi::background::{Task, Watch};
use crate::wasi::lock;
use crate::wasi::p2::condition::{Condition, pollable};
use crate::wasi::p2::host::io::{LONGEST_READ, admit};
use crate::wasi::p2::{
    DynInputStream, DynOutputStream, InputStream, OutputStream, Pollable, StreamError, StreamResult,
};
use crate::wasi::sys::{self, HasFd};
use async_trait::async_trait;
use bytes::{Buf, Bytes};
use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{RecvFlags, Shutdown};
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Notify;

/// The bytes that a guest may write at once, and so the most that the host holds for a connection.
const WRITE_PERMIT: usize = 64 << 10;
/// How long the rest of a write is still offered to the peer after the guest has dropped its stream.
const LINGER: Duration = Duration::from_secs(30);

pub(super) struct Connection {
    socket: Arc<Socket>,
    state: Mutex<State>,
    has_sent: Notify,
}

#[derive(Default)]
struct State {
    is_input_closed: bool,
    is_output_closed: bool,
    /// A task has the rest of a write.
    is_sending: bool,
    /// Why it gave up.
    unreported: Option<io::Error>,
}

impl Connection {
    pub fn new(socket: Arc<Socket>) -> Arc<Self> {
        Arc::new(Self { socket, state: Mutex::default(), has_sent: Notify::new() })
    }

    pub fn input(self: &Arc<Self>) -> DynInputStream {
        Box::new(Input(self.clone()))
    }

    pub fn output(self: &Arc<Self>) -> DynOutputStream {
        Box::new(Output { connection: self.clone(), task: None })
    }

    pub fn stop_receiving(&self) {
        lock(&self.state).is_input_closed = true;
        // It fails only if the connection has ended already.
        _ = sys::sockets::stop_receiving(&self.socket);
    }

    /// The end of the output comes after all that was written.
    pub fn stop_sending(&self) {
        let mut state = lock(&self.state);
        state.is_output_closed = true;
        if !state.is_sending {
            _ = rustix::net::shutdown(&self.socket, Shutdown::Write);
        }
    }

    /// Leaves in `bytes` what the system has no room for.
    fn send(&self, bytes: &mut Bytes) -> io::Result<()> {
        match self.socket.send(bytes) {
            Ok(count) => bytes.advance(count),
            Err(Errno::AGAIN) => {}
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }

    async fn send_all(&self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            let watch = Watch::new(&[(self.socket.fd(), PollFlags::OUT)])?;
            poll_fn(|context| watch.poll(context)).await?;
            self.send(&mut bytes)?;
        }
        Ok(())
    }

    async fn send_rest(self: Arc<Self>, bytes: Bytes) {
        let outcome = self.send_all(bytes).await;
        let mut state = lock(&self.state);
        state.is_sending = false;
        state.unreported = outcome.err();
        if state.is_output_closed {
            _ = rustix::net::shutdown(&self.socket, Shutdown::Write);
        }
        self.has_sent.notify_waiters();
    }
}

impl State {
    fn fail_output(&mut self, error: io::Error) -> StreamError {
        self.is_output_closed = true;
        match error.kind() {
            io::ErrorKind::BrokenPipe => StreamError::Closed,
            _ => StreamError::LastOperationFailed(error.into()),
        }
    }

    fn room(&mut self) -> StreamResult<usize> {
        match self.unreported.take() {
            Some(error) => Err(self.fail_output(error)),
            None if self.is_output_closed => Err(StreamError::Closed),
            None => Ok(if self.is_sending { 0 } else { WRITE_PERMIT }),
        }
    }
}

struct Input(Arc<Connection>);

pollable!(Input, |this| match lock(&this.0.state).is_input_closed {
    true => Condition::Always,
    false => Condition::Events(this.0.socket.clone(), PollFlags::IN),
});

impl InputStream for Input {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let mut state = lock(&self.0.state);
        if state.is_input_closed {
            return Err(StreamError::Closed);
        }
        if size == 0 {
            return Ok(Bytes::new());
        }
        let mut bytes = Vec::with_capacity(size.min(LONGEST_READ));
        let error = match rustix::net::recv(&self.0.socket, spare_capacity(&mut bytes), RecvFlags::empty()) {
            Ok((0, _)) => StreamError::Closed,
            Ok(_) | Err(Errno::AGAIN) => return Ok(bytes.into()),
            Err(errno) => StreamError::LastOperationFailed(io::Error::from(errno).into()),
        };
        state.is_input_closed = true;
        Err(error)
    }
}

struct Output {
    connection: Arc<Connection>,
    task: Option<Task<()>>,
}

impl Output {
    fn is_busy(&self) -> bool {
        let state = lock(&self.connection.state);
        state.is_sending && !state.is_output_closed
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {
        let has_sent = self.connection.has_sent.notified();
        if self.is_busy() {
            has_sent.await;
        }
    }

    fn condition(&self) -> Option<Condition> {
        (!self.is_busy()).then_some(Condition::Always)
    }
}

impl OutputStream for Output {
    fn write(&mut self, mut bytes: Bytes) -> StreamResult<()> {
        let mut state = lock(&self.connection.state);
        if admit(bytes.len() as u64, state.room()?)? == 0 {
            return Ok(());
        }
        self.connection.send(&mut bytes).map_err(|error| state.fail_output(error))?;
        if !bytes.is_empty() {
            let task = Task::spawn(self.connection.clone().send_rest(bytes));
            self.task = Some(task.map_err(|error| state.fail_output(error))?);
            state.is_sending = true;
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        lock(&self.connection.state).room()
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(task) = self.task.take().filter(|_| lock(&self.connection.state).is_sending) {
            task.linger(LINGER);
        }
    }
}
