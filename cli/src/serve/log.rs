//! The server's standard output and error. A thread writes each, so a reader that has stalled holds up no worker.
//!
//! A log takes only whole lines, each with its writer's prefix, so no text of a guest or a client can pass for another's.

use crate::sys::Stream;
use crate::{console, report};
use std::pin::pin;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, thread};
use tokio::sync::Notify;

/// With this much waiting to be written, a guest that prints must wait.
const BUSY_BYTES: usize = 256 << 10;

/// With this much, lines are dropped and counted.
const FULL_BYTES: usize = 4 << 20;

/// The most of one message of the server's. It may quote a guest.
const MESSAGE_BYTES: usize = 16 << 10;

/// How long the end of the process waits for a reader.
const FLUSH_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Queue {
    text: String,
    dropped_lines: usize,
    is_writing: bool,
}

#[derive(Default)]
pub struct Log {
    queue: Mutex<Queue>,
    changed: Condvar,
    emptied: Notify,
}

impl Log {
    fn start(stream: impl Stream + Send + 'static) -> io::Result<&'static Self> {
        let log: &Self = Box::leak(Box::default());
        thread::Builder::new().name("wager-log".into()).spawn(move || log.write_to(stream))?;
        Ok(log)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_to(&self, stream: impl Stream) {
        loop {
            let mut queue = self.queue();
            queue.is_writing = false;
            self.changed.notify_all();
            queue =
                self.changed.wait_while(queue, |queue| queue.text.is_empty()).unwrap_or_else(PoisonError::into_inner);
            let Queue { mut text, dropped_lines, .. } =
                mem::replace(&mut *queue, Queue { is_writing: true, ..Queue::default() });
            drop(queue);
            self.emptied.notify_waiters();
            if dropped_lines > 0 {
                text += &format!("warning: {dropped_lines} lines were dropped, since nothing read them\n");
            }
            // The server goes on without a reader.
            _ = console::write_lines(&stream, text.as_bytes());
        }
    }

    /// Adds each line of `text`.
    pub fn add(&self, prefix: &str, text: &str) {
        let text = report::printable(&text.replace("\r\n", "\n"));
        let mut queue = self.queue();
        for line in text.lines() {
            if queue.text.len() < FULL_BYTES {
                queue.text.extend([prefix, line, "\n"]);
            } else {
                queue.dropped_lines += 1;
            }
        }
        self.changed.notify_all();
    }

    pub fn has_room(&self) -> bool {
        self.queue().text.len() < BUSY_BYTES
    }

    pub async fn room(&self) {
        loop {
            let emptied = pin!(self.emptied.notified());
            if self.has_room() {
                return;
            }
            emptied.await;
        }
    }

    fn flush(&self) {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.text.is_empty();
        drop(self.changed.wait_timeout_while(self.queue(), FLUSH_TIME, is_busy));
    }
}

#[derive(Clone, Copy)]
pub struct Logs {
    pub stdout: &'static Log,
    pub stderr: &'static Log,
}

impl Logs {
    pub fn start() -> io::Result<Self> {
        Ok(Self { stdout: Log::start(io::stdout())?, stderr: Log::start(io::stderr())? })
    }

    /// What concerns no one request.
    pub fn say(self, text: &str) {
        self.stderr.add("", text);
    }

    /// `kind` is `error` or `warning`.
    pub fn about_request(self, kind: &str, id: u64, text: &str) {
        self.stderr.add(&format!("{kind} [{id}] :: "), &text[..text.floor_char_boundary(MESSAGE_BYTES)]);
    }

    pub fn flush(self) {
        self.stdout.flush();
        self.stderr.flush();
    }
}
