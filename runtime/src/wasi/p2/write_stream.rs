//! An output stream over a writer of tokio's. What the writer does not take at once, a task passes on.

use super::shared_io::SharedIo;
use super::{OutputStream, Pollable, StreamError, StreamResult};
use crate::wasi::background::Task;
use crate::wasi::lock;
use async_trait::async_trait;
use bytes::{Buf, Bytes, BytesMut};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};
use tokio::io::AsyncWrite;

/// Any `AsyncWrite` as an [`OutputStream`].
pub struct AsyncWriteStream {
    writer: SharedIo<Writer>,
    /// It ends with the last handle, so that a stalled writer is not kept for ever.
    task: Arc<Mutex<Option<Task<()>>>>,
}

struct Writer {
    /// Nothing once it has failed.
    sink: Option<Pin<Box<dyn AsyncWrite + Send>>>,
    budget: usize,
    unwritten: BytesMut,
    is_flushing: bool,
    has_task: bool,
    unreported: Option<io::Error>,
}

impl Writer {
    /// Ready once nothing is left to do.
    fn pass_on(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if let Err(error) = ready!(self.write_and_flush(context)) {
            self.unreported = Some(error);
            self.sink = None;
        }
        Poll::Ready(())
    }

    fn write_and_flush(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(sink) = &mut self.sink else { return Poll::Ready(Ok(())) };
        while !self.unwritten.is_empty() {
            match ready!(sink.as_mut().poll_write(context, &self.unwritten))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.unwritten.advance(count.min(self.unwritten.len())),
            }
        }
        if self.is_flushing {
            ready!(sink.as_mut().poll_flush(context))?;
            self.is_flushing = false;
        }
        Poll::Ready(Ok(()))
    }

    fn wait_for_room(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let is_idle = self.pass_on(context).is_ready();
        if is_idle || (!self.is_flushing && self.unwritten.len() < self.budget) {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }

    fn room(&mut self, context: &mut Context<'_>) -> Poll<StreamResult<usize>> {
        self.wait_for_room(context).map(|()| self.check().map(|()| self.budget - self.unwritten.len()))
    }

    fn check(&mut self) -> StreamResult<()> {
        match self.unreported.take() {
            Some(error) => Err(StreamError::LastOperationFailed(error.into())),
            None if self.sink.is_none() => Err(StreamError::Closed),
            None => Ok(()),
        }
    }
}

impl AsyncWriteStream {
    /// Up to `write_budget` bytes may be on their way to `writer`. The stream closes after the writer's first error.
    pub fn new<T: AsyncWrite + Send + 'static>(write_budget: usize, writer: T) -> Self {
        let writer = Writer {
            sink: Some(Box::pin(writer)),
            budget: write_budget.max(1),
            unwritten: BytesMut::new(),
            is_flushing: false,
            has_task: false,
            unreported: None,
        };
        Self { writer: SharedIo::new(writer), task: Arc::default() }
    }

    /// The same stream again.
    pub(in crate::wasi) fn handle(&self) -> Self {
        Self { writer: self.writer.handle(), task: self.task.clone() }
    }

    /// Gives the writer more to do, and sees to it that this gets done.
    fn add_work(&self, add: impl FnOnce(&mut Writer) -> StreamResult<()>) -> StreamResult<()> {
        let mut task = lock(&self.task);
        let needs_task = self.writer.step(|writer, context| {
            writer.check().and_then(|()| add(writer))?;
            Poll::Ready(StreamResult::Ok(
                writer.pass_on(context).is_pending() && !mem::replace(&mut writer.has_task, true),
            ))
        })?;
        if needs_task == Poll::Ready(true) {
            let mut writer = self.writer.handle();
            let finish = |writer: &mut Writer, context: &mut Context<'_>| {
                writer.pass_on(context).map(|()| writer.has_task = false)
            };
            let started = Task::spawn(poll_fn(move |context| writer.poll(context, finish)));
            *task = Some(started.map_err(|error| StreamError::LastOperationFailed(error.into()))?);
        }
        Ok(())
    }
}

#[async_trait]
impl Pollable for AsyncWriteStream {
    async fn ready(&mut self) {
        poll_fn(|task| self.writer.poll(task, Writer::wait_for_room)).await
    }
}

#[async_trait]
impl OutputStream for AsyncWriteStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.add_work(|writer| {
            // Another handle may have used the room that this one was told of, so only the whole budget is enforced.
            if bytes.len() > writer.budget {
                return Err(StreamError::trap("more was written than the stream had room for"));
            }
            writer.unwritten.extend_from_slice(&bytes);
            Ok(())
        })
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.add_work(|writer| {
            writer.is_flushing = true;
            Ok(())
        })
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        match self.writer.step(Writer::room) {
            Poll::Ready(room) => room,
            Poll::Pending => Ok(0),
        }
    }

    async fn write_ready(&mut self) -> StreamResult<usize> {
        poll_fn(|task| self.writer.poll(task, Writer::room)).await
    }

    async fn cancel(&mut self) {
        _ = self.writer.step(|writer, _| {
            writer.sink = None;
            Poll::Ready(())
        });
    }
}

impl AsyncWrite for AsyncWriteStream {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = ready!(self.writer.poll(task, Writer::room)).map_err(StreamError::into_io)?.min(bytes.len());
        let written = OutputStream::write(&mut *self, Bytes::copy_from_slice(&bytes[..count]));
        Poll::Ready(written.map(|()| count).map_err(StreamError::into_io))
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.writer.poll(task, |writer, context| {
            writer.is_flushing = true;
            writer.pass_on(context).map(|()| writer.check().map_err(StreamError::into_io))
        })
    }

    /// Other handles may go on writing, so this only flushes.
    fn poll_shutdown(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(task)
    }
}

impl fmt::Debug for AsyncWriteStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncWriteStream").finish_non_exhaustive()
    }
}
