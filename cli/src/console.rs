//! The command's own writes to terminals and pipes, which a reader that has stalled must not hold beyond the timeout.
//!
//! Nothing cuts a blocked write short, so where there may be a deadline another thread writes, and is left behind.

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::AsFd;
use rustix::io::Errno;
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

pub fn write(stream: impl AsFd + Send + Sync + 'static, bytes: Vec<u8>, patience: Duration) -> io::Result<()> {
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
pub fn write_lines(stream: impl AsFd, mut text: &[u8]) -> io::Result<()> {
    while !text.is_empty() {
        let piece = &text[..text.len().min(PIECE_BYTES)];
        let len = piece.iter().rposition(|&byte| byte == b'\n').map_or(piece.len(), |last| last + 1);
        write_all(&stream, &text[..len])?;
        text = &text[len..];
    }
    Ok(())
}

/// Whether a write would have to wait.
pub fn is_full(stream: impl AsFd) -> bool {
    rustix::event::poll(&mut [PollFd::new(&stream, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
}

/// Bypasses the locks of the standard streams, which a stalled thread may hold.
fn write_all(stream: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&stream, bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            // Another process may have made the stream non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = rustix::event::poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None)
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
