//! A guest's standard output or error, which goes to the server's log a line at a time.

use super::log::Log;
use hyper::body::Bytes;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use tokio::io::AsyncWrite;
use wager::wasi::async_trait;
use wager::wasi::cli::{IsTerminal, StdoutStream};
use wager::wasi::p2::{OutputStream, Pollable, StreamResult};

/// A longer line is broken.
const LINE_BYTES: usize = 64 << 10;

/// What a guest may write at a time.
const WRITE_BYTES: usize = 16 << 10;

struct Lines {
    log: &'static Log,
    /// The stream's name and the request's number, for the prefix.
    source: Option<(&'static str, u64)>,
    unfinished: Vec<u8>,
}

impl Lines {
    fn add(&mut self, bytes: &[u8]) {
        let start = self.unfinished.len();
        self.unfinished.extend_from_slice(bytes);
        if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            self.emit(start + last + 1);
        }
        if self.unfinished.len() >= LINE_BYTES {
            // What is not valid at the end may be the start of a character.
            let cut = self.unfinished.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            self.emit(self.unfinished.len() - cut);
        }
    }

    fn emit(&mut self, count: usize) {
        let prefix = self.source.map(|(name, id)| format!("{name} [{id}] :: ")).unwrap_or_default();
        self.log.add(&prefix, &String::from_utf8_lossy(&self.unfinished[..count]));
        self.unfinished.drain(..count);
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        if !self.unfinished.is_empty() {
            self.emit(self.unfinished.len());
        }
    }
}

#[derive(Clone)]
pub struct Output {
    log: &'static Log,
    lines: Arc<Mutex<Lines>>,
}

impl Output {
    pub fn new(log: &'static Log, source: Option<(&'static str, u64)>) -> Self {
        Self { log, lines: Arc::new(Mutex::new(Lines { log, source, unfinished: Vec::new() })) }
    }

    fn add(&self, bytes: &[u8]) {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner).add(bytes);
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {
        self.log.room().await
    }
}

#[async_trait]
impl OutputStream for Output {
    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(if self.log.has_room() { WRITE_BYTES } else { 0 })
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        bytes.chunks(WRITE_BYTES).for_each(|piece| self.add(piece));
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    /// Other guests share the room, and may take it between a wait and a look.
    async fn write_ready(&mut self) -> StreamResult<usize> {
        self.log.room().await;
        Ok(WRITE_BYTES)
    }
}

impl AsyncWrite for Output {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let count = bytes.len().min(WRITE_BYTES);
        self.add(&bytes[..count]);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
