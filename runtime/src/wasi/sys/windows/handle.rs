//! An open file of any kind, with the flags and the transfers of POSIX.

use super::inbox::Inbox;
use super::stream::Stream;
use super::wait::LONGEST_POLL;
use crate::wasi::abi::{FdFlags, FileType, Rights};
use crate::wasi::failure::Outcome;
use crate::wasi::lock;
use crate::wasi::sys::{Errno, Fd, HasFd, Result};
use io_lifetimes::AsFilelike;
use io_lifetimes::views::FilelikeView;
use rustix::net::{RecvFlags, Shutdown};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::windows::fs::FileExt;
use std::os::windows::io::AsHandle;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;
use winx::file::AccessMode;

/// The offset at which a write appends, in one step.
const END_OF_FILE: u64 = u64::MAX;

#[derive(Debug)]
pub struct Handle {
    inbox: Arc<Inbox>,
    is_disk: bool,
    /// `APPEND` and `NONBLOCK`, which a handle does not have. It is held while the position is used.
    flags: Mutex<FdFlags>,
    /// For a console, the bytes of a character that has been written in part.
    console: Option<Mutex<Vec<u8>>>,
}

impl HasFd for Handle {
    fn fd(&self) -> Fd<'_> {
        if self.is_disk { Fd::Disk } else { Fd::Stream(&self.inbox) }
    }
}

impl Handle {
    fn new(inbox: Arc<Inbox>, flags: FdFlags) -> Self {
        let is_disk = winx::winapi_util::file::typ(&inbox.stream).is_ok_and(|kind| kind.is_disk());
        // The terminals of MSYS are pipes, which take text too.
        let console = (!is_disk && inbox.stream.as_handle().is_terminal()).then(Mutex::default);
        Self { inbox, is_disk, flags: Mutex::new(flags & (FdFlags::APPEND | FdFlags::NONBLOCK)), console }
    }

    /// A file that was opened with these flags.
    pub fn opened(file: File, flags: FdFlags) -> Self {
        Self::new(Inbox::new(Stream::File(file.into())), flags)
    }

    pub fn shared(file: Arc<File>) -> Self {
        Self::new(Inbox::new(Stream::File(file)), FdFlags::empty())
    }

    /// What was read for one guest and not taken is there for the next.
    pub fn stdin() -> Self {
        static INBOX: LazyLock<Arc<Inbox>> = LazyLock::new(|| Inbox::new(Stream::Stdin(io::stdin())));
        Self::new(INBOX.clone(), FdFlags::empty())
    }

    pub fn stdout() -> Self {
        Self::new(Inbox::new(Stream::Stdout(io::stdout())), FdFlags::empty())
    }

    pub fn stderr() -> Self {
        Self::new(Inbox::new(Stream::Stderr(io::stderr())), FdFlags::empty())
    }

    pub fn file(&self) -> FilelikeView<'_, File> {
        self.inbox.stream.as_filelike_view()
    }

    /// A socket that is a standard stream acts as a pipe.
    pub fn exact_type(&self, file_type: FileType) -> FileType {
        file_type
    }

    /// The access and the synchronization that the host has opened it with. Where that is unknown, a transfer tells.
    pub fn mode(&self) -> Outcome<(Rights, FdFlags)> {
        let mut access = Rights::FD_READ | Rights::FD_WRITE;
        if self.is_disk {
            let host = winx::file::query_access_information(self.inbox.stream.as_handle())?;
            access.set(Rights::FD_READ, host.contains(AccessMode::FILE_READ_DATA));
            access.set(Rights::FD_WRITE, host.intersects(AccessMode::FILE_WRITE_DATA | AccessMode::FILE_APPEND_DATA));
        }
        Ok((access, FdFlags::empty()))
    }

    pub fn flags(&self) -> Result<FdFlags> {
        Ok(*lock(&self.flags))
    }

    pub fn set_flags(&self, appends: bool, non_blocking: Option<bool>) -> Result {
        let mut flags = lock(&self.flags);
        flags.set(FdFlags::APPEND, appends);
        if let Some(non_blocking) = non_blocking {
            flags.set(FdFlags::NONBLOCK, non_blocking);
        }
        Ok(())
    }

    pub fn seek(&self, target: SeekFrom) -> Outcome<u64> {
        Ok(self.on_disk(|mut file, _| file.seek(target))?)
    }

    /// How many bytes a read would give at once.
    pub fn unread(&self) -> Result<u64> {
        if self.is_disk { Err(Errno::NOTTY) } else { Ok(self.inbox.wait(Duration::ZERO).unwrap_or(0) as u64) }
    }

    pub fn read(&self, buffers: &mut [IoSliceMut<'_>]) -> Result<usize> {
        if self.is_disk {
            return self.on_disk(|mut file, _| in_turn(buffers, |buffer, _| file.read(buffer)));
        }
        if buffers.iter().all(|buffer| buffer.is_empty()) {
            return Ok(0);
        }
        match self.flags()?.contains(FdFlags::NONBLOCK) {
            true => self.inbox.read(buffers, Duration::ZERO).unwrap_or(Err(Errno::AGAIN)),
            false => self.inbox.read(buffers, LONGEST_POLL).unwrap_or(Err(Errno::INTR)),
        }
    }

    pub fn read_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> Result<usize> {
        self.at(offset, |file| in_turn(buffers, |buffer, done| file.seek_read(buffer, offset + done)))
    }

    pub fn write(&self, buffers: &[IoSlice<'_>]) -> Result<usize> {
        if let Some(console) = &self.console {
            let mut bytes = lock(console);
            let count = in_turn(&mut buffers.to_vec(), |buffer, _| bytes.write(buffer))?;
            self.inbox.stream.write_text(&mut bytes)?;
            return Ok(count);
        }
        let write = |mut file: &File, appends| {
            in_turn(&mut buffers.to_vec(), |buffer, _| match appends {
                true => file.seek_write(buffer, END_OF_FILE),
                false => file.write(buffer),
            })
        };
        match self.is_disk {
            true => self.on_disk(|file, flags| write(file, flags.contains(FdFlags::APPEND))),
            false => Ok(write(&self.file(), false)?),
        }
    }

    pub fn write_at(&self, buffers: &[IoSlice<'_>], offset: u64) -> Result<usize> {
        self.at(offset, |file| in_turn(&mut buffers.to_vec(), |buffer, done| file.seek_write(buffer, offset + done)))
    }

    /// Writes at the end of a regular file, however it was opened.
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    pub fn append(&self, buffers: &[IoSlice<'_>]) -> Result<usize> {
        self.on_disk(|file, _| in_turn(&mut buffers.to_vec(), |buffer, _| file.seek_write(buffer, END_OF_FILE)))
    }

    pub fn receive(&self, _: &mut [IoSliceMut<'_>], _: RecvFlags) -> Result<(usize, bool)> {
        Err(Errno::NOTSOCK)
    }

    pub fn send_without_waiting(&self, _: &[IoSlice<'_>]) -> Result<usize> {
        Err(Errno::NOTSOCK)
    }

    pub fn shut_down(&self, _: Shutdown) -> Result {
        Err(Errno::NOTSOCK)
    }

    fn on_disk<T>(&self, action: impl FnOnce(&File, FdFlags) -> io::Result<T>) -> Result<T> {
        let flags = lock(&self.flags);
        if self.is_disk { Ok(action(&self.file(), *flags)?) } else { Err(Errno::SPIPE) }
    }

    /// A transfer at an offset moves the position, so this puts it back.
    fn at(&self, offset: u64, transfer: impl FnOnce(&File) -> io::Result<usize>) -> Result<usize> {
        // Negative offsets have meanings of their own.
        i64::try_from(offset).map_err(|_| Errno::INVAL)?;
        self.on_disk(|mut file, _| {
            let position = file.stream_position()?;
            let count = transfer(file);
            file.seek(SeekFrom::Start(position)).and(count)
        })
    }
}

/// Does for several buffers what Windows does only for one. `transfer` is told how many bytes have come before.
fn in_turn<B: std::ops::Deref<Target = [u8]>>(
    buffers: &mut [B],
    mut transfer: impl FnMut(&mut B, u64) -> io::Result<usize>,
) -> io::Result<usize> {
    let mut done = 0;
    for buffer in buffers {
        let count = match transfer(buffer, done as u64) {
            Err(_) if done > 0 => break,
            count => count?,
        };
        done += count;
        if count < buffer.len() {
            break;
        }
    }
    Ok(done)
}
