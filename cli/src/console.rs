//! The command's own writes to terminals and pipes, which a reader that has stalled must not hold beyond the timeout.
//!
//! Nothing cuts a blocked write short, so where there may be a deadline another thread writes, and is left behind.

use crate::sys::{Stream, is_full, write_all};
use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// How long a standard stream may take nothing after the deadline. A timeout is to end the process within 50 ms.
pub const STREAM_PATIENCE: Duration = Duration::from_millis(15);

/// Progress is seen in pieces of this size, which a pipe takes whole.
const PIECE_BYTES: usize = 4096;

#[derive(Clone, Copy)]
enum Deadline {
    Never,
    /// One may be set while a write is under way.
    Possible,
    At(Instant),
}

fn deadline() -> MutexGuard<'static, Deadline> {
    static DEADLINE: Mutex<Deadline> = Mutex::new(Deadline::Never);
    DEADLINE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn expect_deadline() {
    *deadline() = Deadline::Possible;
}

/// From `instant` on, writes that make no progress fail with `TimedOut`.
pub fn set_deadline(instant: Instant) {
    let mut deadline = deadline();
    if !matches!(*deadline, Deadline::At(earlier) if earlier < instant) {
        *deadline = Deadline::At(instant);
    }
}

pub fn print(text: String) -> io::Result<()> {
    write(io::stdout(), text.into(), STREAM_PATIENCE)
}

/// With stderr gone, the status and the files are all that is left to say it.
pub fn print_to_stderr(text: String) {
    _ = write(io::stderr(), text.into(), STREAM_PATIENCE);
}

pub fn write(stream: impl Stream + Send + Sync + 'static, bytes: Vec<u8>, patience: Duration) -> io::Result<()> {
    if matches!(*deadline(), Deadline::Never) {
        return write_all(&stream, &bytes);
    }
    let job = Arc::new((stream, bytes));
    let (stream, bytes) = &*job;
    let (progress, pieces) = mpsc::channel();
    let shared = job.clone();
    let writer = thread::Builder::new().spawn(move || {
        let (stream, bytes) = &*shared;
        bytes.chunks(PIECE_BYTES).all(|piece| progress.send(write_all(stream, piece)).is_ok())
    });
    if writer.is_err() {
        return write_all(stream, bytes);
    }
    loop {
        match pieces.recv_timeout(patience) {
            Ok(written) => written?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Err(RecvTimeoutError::Timeout) => {
                let is_late = matches!(*deadline(), Deadline::At(instant) if instant <= Instant::now());
                // On a busy machine the writer may simply not have had its turn.
                if is_late && is_full(stream) {
                    return Err(io::ErrorKind::TimedOut.into());
                }
            }
        }
    }
}

/// Ends each write at a line's end, so that another writer to the same pipe comes only between lines.
pub fn write_lines(stream: impl Stream, mut text: &[u8]) -> io::Result<()> {
    while !text.is_empty() {
        let piece = &text[..text.len().min(PIECE_BYTES)];
        let len = piece.iter().rposition(|&byte| byte == b'\n').map_or(piece.len(), |last| last + 1);
        write_all(&stream, &text[..len])?;
        text = &text[len..];
    }
    Ok(())
}
