//! A standard stream or a file, as the standard library reads and writes it. That turns a console's UTF-16 into UTF-8.

use io_lifetimes::AsFilelike;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::sync::Arc;

#[derive(Debug)]
pub enum Stream {
    File(Arc<File>),
    Stdin(io::Stdin),
    Stdout(io::Stdout),
    Stderr(io::Stderr),
}

impl AsHandle for Stream {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        match self {
            Self::File(file) => file.as_handle(),
            Self::Stdin(stream) => stream.as_handle(),
            Self::Stdout(stream) => stream.as_handle(),
            Self::Stderr(stream) => stream.as_handle(),
        }
    }
}

impl Stream {
    pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Stdin(stream) => stream.lock().read(buffer),
            _ => (&*self.as_filelike_view::<File>()).read(buffer),
        }
    }

    /// Writes to a console, which takes only whole characters. Leaves in `bytes` one that has only begun.
    pub fn write_text(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let has_begun = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let whole = bytes.len() - if has_begun { last.len() } else { 0 };
        let text = String::from_utf8_lossy(bytes.drain(..whole).as_slice()).into_owned();
        let write = |out: &mut dyn Write| out.write_all(text.as_bytes()).and_then(|()| out.flush());
        match self {
            Self::Stdout(stream) => write(&mut stream.lock()),
            Self::Stderr(stream) => write(&mut stream.lock()),
            _ => write(&mut &*self.as_filelike_view::<File>()),
        }
    }
}
