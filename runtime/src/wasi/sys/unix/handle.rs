//! An open file of any kind. Each transfer is one system call.

use crate::wasi::abi::{FdFlags, FileType, Rights};
use crate::wasi::failure::Outcome;
use crate::wasi::sys::{Fd, HasFd, Result};
use io_lifetimes::AsFilelike;
use io_lifetimes::views::FilelikeView;
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::OFlags;
use rustix::net::{RecvAncillaryBuffer, RecvFlags, ReturnFlags, SendAncillaryBuffer, SendFlags, Shutdown, SocketType};
use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Seek, SeekFrom};
use std::sync::Arc;

#[derive(Debug)]
pub enum Handle {
    Opened(File),
    Shared(Arc<File>),
    Standard(BorrowedFd<'static>),
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Opened(file) => file.as_fd(),
            Self::Shared(file) => file.as_fd(),
            Self::Standard(fd) => *fd,
        }
    }
}

impl HasFd for Handle {
    fn fd(&self) -> Fd<'_> {
        self.as_fd()
    }
}

impl Handle {
    /// A file that was opened with these flags.
    pub fn opened(file: File, _: FdFlags) -> Self {
        Self::Opened(file)
    }

    pub fn shared(file: Arc<File>) -> Self {
        Self::Shared(file)
    }

    pub fn stdin() -> Self {
        Self::Standard(rustix::stdio::stdin())
    }

    pub fn stdout() -> Self {
        Self::Standard(rustix::stdio::stdout())
    }

    pub fn stderr() -> Self {
        Self::Standard(rustix::stdio::stderr())
    }

    pub fn file(&self) -> FilelikeView<'_, File> {
        self.as_filelike_view()
    }

    /// Refines what `fstat` has said, which is the same for all sockets.
    pub fn exact_type(&self, file_type: FileType) -> FileType {
        let is_datagram = file_type.is_socket() && rustix::net::sockopt::socket_type(self) == Ok(SocketType::DGRAM);
        if is_datagram { FileType::DatagramSocket } else { file_type }
    }

    /// The access and the synchronization that the host has opened it with.
    pub fn mode(&self) -> Outcome<(Rights, FdFlags)> {
        let host = rustix::fs::fcntl_getfl(self)?;
        let access = match host & OFlags::RWMODE {
            OFlags::RDONLY => Rights::FD_READ,
            OFlags::WRONLY => Rights::FD_WRITE,
            _ => Rights::FD_READ | Rights::FD_WRITE,
        };
        // On Linux `O_SYNC` includes the bit of `O_DSYNC`, for which rustix has no name.
        let synchronization = match host.bits() as i32 & (libc::O_SYNC | libc::O_DSYNC) {
            0 => FdFlags::empty(),
            libc::O_DSYNC => FdFlags::DSYNC,
            _ => FdFlags::SYNC,
        };
        Ok((access, synchronization))
    }

    /// `APPEND` and `NONBLOCK`.
    pub fn flags(&self) -> Result<FdFlags> {
        let host = rustix::fs::fcntl_getfl(self)?;
        let mut flags = FdFlags::empty();
        flags.set(FdFlags::APPEND, host.contains(OFlags::APPEND));
        flags.set(FdFlags::NONBLOCK, host.contains(OFlags::NONBLOCK));
        Ok(flags)
    }

    pub fn set_flags(&self, appends: bool, non_blocking: Option<bool>) -> Result {
        let mut host = rustix::fs::fcntl_getfl(self)?;
        host.set(OFlags::APPEND, appends);
        if let Some(non_blocking) = non_blocking {
            host.set(OFlags::NONBLOCK, non_blocking);
        }
        rustix::fs::fcntl_setfl(self, host)
    }

    pub fn seek(&self, target: SeekFrom) -> Outcome<u64> {
        Ok((&*self.file()).seek(target)?)
    }

    /// How many bytes a read would give at once.
    pub fn unread(&self) -> Result<u64> {
        rustix::io::ioctl_fionread(self)
    }

    pub fn read(&self, buffers: &mut [IoSliceMut<'_>]) -> Result<usize> {
        rustix::io::readv(self, buffers)
    }

    pub fn read_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64) -> Result<usize> {
        rustix::io::preadv(self, buffers, offset)
    }

    pub fn write(&self, buffers: &[IoSlice<'_>]) -> Result<usize> {
        rustix::io::writev(self, buffers)
    }

    pub fn write_at(&self, buffers: &[IoSlice<'_>], offset: u64) -> Result<usize> {
        rustix::io::pwritev(self, buffers, offset)
    }

    /// Writes at the end of a regular file, however it was opened.
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    pub fn append(&self, buffers: &[IoSlice<'_>]) -> Result<usize> {
        let outcome = super::kernel::append(self.as_fd(), buffers);
        if outcome != Err(rustix::io::Errno::NOSYS) {
            return outcome;
        }
        // On macOS and under QEMU, the descriptor appends for a moment. Only one guest has it, and that guest's
        // transfers take turns.
        let flags = rustix::fs::fcntl_getfl(self.as_fd())?;
        rustix::fs::fcntl_setfl(self.as_fd(), flags | OFlags::APPEND)?;
        let written = rustix::io::writev(self.as_fd(), buffers);
        rustix::fs::fcntl_setfl(self.as_fd(), flags).and(written)
    }

    /// Also tells whether a datagram did not fit.
    pub fn receive(&self, buffers: &mut [IoSliceMut<'_>], flags: RecvFlags) -> Result<(usize, bool)> {
        let message = rustix::net::recvmsg(self, buffers, &mut RecvAncillaryBuffer::default(), flags)?;
        Ok((message.bytes, message.flags.contains(ReturnFlags::TRUNC)))
    }

    pub fn send_without_waiting(&self, buffers: &[IoSlice<'_>]) -> Result<usize> {
        rustix::net::sendmsg(self, buffers, &mut SendAncillaryBuffer::default(), SendFlags::DONTWAIT)
    }

    pub fn shut_down(&self, how: Shutdown) -> Result {
        rustix::net::shutdown(self, how)
    }
}
