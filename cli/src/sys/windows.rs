//! Windows, which has no limits on address space or file size, and no cache.

use io_lifetimes::AsFilelike;
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::windows::io::AsRawHandle;
use std::sync::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

pub use std::os::windows::io::AsHandle as Stream;

/// Here `SO_REUSEADDR` would let a server take a port that is in use.
pub const NEEDS_ADDRESS_REUSE: bool = false;

/// `STATUS_CONTROL_C_EXIT`, with which Windows ends a process for an event of its console.
const INTERRUPTED: i32 = 0xc000_013a_u32.cast_signed();

pub fn address_space_limit() -> Option<u64> {
    None
}

/// A process cannot replace itself.
pub fn restart_with(_: &str, _: &str) {}

/// Reads the first bytes of a file that has just been opened, and leaves it where it stood.
pub fn peek(mut file: &File, start: &mut [u8]) -> io::Result<()> {
    let read = file.read_exact(start);
    file.rewind().and(read)
}

pub fn is_cache_entry(_: &Metadata) -> bool {
    false
}

/// No path names it.
pub fn is_stderr(_: &Metadata) -> bool {
    false
}

/// Nothing tells whether a write would have to wait.
pub fn is_full(_: impl Stream) -> bool {
    false
}

/// A console takes UTF-16, which the standard streams make. Anything else bypasses their locks.
pub fn write_all(stream: impl Stream, bytes: &[u8]) -> io::Result<()> {
    let handle = stream.as_handle();
    let write = |out: &mut dyn Write| out.write_all(bytes).and_then(|()| out.flush());
    match handle.is_terminal().then(|| handle.as_raw_handle()) {
        Some(console) if console == io::stderr().as_raw_handle() => write(&mut io::stderr()),
        Some(console) if console == io::stdout().as_raw_handle() => write(&mut io::stdout()),
        _ => write(&mut &*handle.as_filelike_view::<File>()),
    }
}

pub fn survive_file_size_limit() {}

#[derive(Clone, Copy)]
pub struct Signal;

impl Signal {
    /// The exit status that stands for it.
    pub fn status(self) -> i32 {
        INTERRUPTED
    }

    pub fn raise(self) {
        std::process::exit(INTERRUPTED)
    }
}

/// Ctrl-C, Ctrl-Break and the closing of the console. They act as usual once nothing listens.
pub struct Signals(Mutex<Option<(Runtime, CtrlC, CtrlBreak, CtrlClose)>>);

impl Signals {
    pub fn catch() -> Self {
        let listen = || -> io::Result<_> {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let (interrupt, pause, close) = runtime.block_on(async { (ctrl_c(), ctrl_break(), ctrl_close()) });
            Ok((runtime, interrupt?, pause?, close?))
        };
        Self(Mutex::new(listen().ok()))
    }

    pub fn wait(&self) -> Option<Signal> {
        let mut listeners = self.0.lock().ok()?;
        let (runtime, interrupt, pause, close) = listeners.as_mut()?;
        let next = async {
            tokio::select! {
                event = interrupt.recv() => event,
                event = pause.recv() => event,
                event = close.recv() => event,
            }
        };
        runtime.block_on(next).map(|()| Signal)
    }

    /// Does nothing while a thread waits for them.
    pub fn release(&self) {
        if let Some((runtime, ..)) = self.0.try_lock().ok().and_then(|mut listeners| listeners.take()) {
            runtime.shutdown_background();
        }
    }
}
