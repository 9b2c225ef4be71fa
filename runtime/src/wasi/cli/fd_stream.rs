//! A descriptor as a reader or writer of tokio's, for a host that wraps one of Wager's streams in its own.

use crate::wasi::background::Watch;
use crate::wasi::sys::{self, Errno, Handle, HasFd, PIPE_BUF, PollFd, retry_on_intr};
use crate::without_write_signals;
use rustix::event::PollFlags;
use std::io::{self, IoSlice, IoSliceMut};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Other processes may share the descriptor, so it is not made non-blocking. It is used only once it is ready.
pub(super) struct FdStream {
    handle: Handle,
    watch: Option<Watch>,
}

impl FdStream {
    pub fn new(handle: Handle) -> Self {
        Self { handle, watch: None }
    }

    fn when_ready(
        &mut self,
        context: &mut Context<'_>,
        events: PollFlags,
        mut transfer: impl FnMut(&Handle) -> sys::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let fd = self.handle.fd();
        loop {
            if let Some(watch) = &self.watch {
                ready!(watch.poll(context))?;
                self.watch = None;
            }
            let mut fds = [PollFd::from_borrowed_fd(fd, events)];
            if retry_on_intr(|| sys::poll(&mut fds, Duration::ZERO))? > 0 {
                match retry_on_intr(|| transfer(&self.handle)) {
                    Err(Errno::AGAIN) => {}
                    outcome => return Poll::Ready(Ok(outcome?)),
                }
            }
            self.watch = Some(Watch::new(&[(fd, events)])?);
        }
    }
}

impl AsyncRead for FdStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.when_ready(context, PollFlags::IN, |handle| {
            handle.read(&mut [IoSliceMut::new(buffer.initialize_unfilled())])
        })
        .map_ok(|count| buffer.advance(count))
    }
}

impl AsyncWrite for FdStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        // A pipe that polls as writable takes this much without blocking.
        let piece = IoSlice::new(&bytes[..bytes.len().min(PIPE_BUF)]);
        self.when_ready(context, PollFlags::OUT, |handle| without_write_signals(|| handle.write(&[piece])))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
