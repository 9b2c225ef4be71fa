//! An open file of the host's, be it a regular file, a pipe, a terminal, a socket or a device.
//!
//! An inherited standard stream is one too, and acts as what it is. But it shares its flags with the host and with
//! other processes, whose writes would fail if it became non-blocking. So a guest's choice in that holds for the guest
//! alone.

use super::abi::{FdFlags, FileStat, FileType, Rights};
use super::failure::{Failure, Outcome};
use super::filesystem::FsPerms;
use super::waiter::{PIECE_BYTES, Waiter};
use super::{forbidden, lock};
use crate::without_write_signals;
use rustix::event::PollFlags;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{FallocateFlags, OFlags, Stat};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{SendAncillaryBuffer, SendFlags, SocketType};
use rustix::pipe::PIPE_BUF;
use std::io::{IoSlice, IoSliceMut, IsTerminal};
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Debug)]
enum Handle {
    Opened(OwnedFd),
    Shared {
        fd: SharedFd,
        /// What the guest has asked for, if it has.
        non_blocking: Mutex<Option<bool>>,
    },
}

/// A descriptor that the host has too.
#[derive(Debug)]
pub(super) enum SharedFd {
    Standard(BorrowedFd<'static>),
    File(Arc<std::fs::File>),
}

impl AsFd for SharedFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Standard(fd) => *fd,
            Self::File(file) => file.as_fd(),
        }
    }
}

#[derive(Debug)]
pub(super) struct File {
    handle: Handle,
    pub file_type: FileType,
    /// `FD_READ`, `FD_WRITE` or both.
    pub access: Rights,
    /// Those of the directory that it was opened from.
    pub perms: FsPerms,
    /// The flags that hosts fix when they open a file.
    synchronization: FdFlags,
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &self.handle {
            Handle::Opened(fd) => fd.as_fd(),
            Handle::Shared { fd, .. } => fd.as_fd(),
        }
    }
}

impl File {
    pub fn opened(fd: OwnedFd, stat: &Stat, access: Rights, perms: FsPerms, flags: FdFlags) -> Self {
        let synchronization = flags - FdFlags::APPEND - FdFlags::NONBLOCK;
        Self { handle: Handle::Opened(fd), file_type: stat.into(), access, perms, synchronization }
    }

    /// A descriptor of the host's, with no more access than `granted`.
    pub fn shared(shared: SharedFd, granted: Rights) -> Outcome<Self> {
        let fd = shared.as_fd();
        let stat = rustix::fs::fstat(fd)?;
        forbidden::refuse_cache_entry(stat.st_mode)?;
        let mut file_type = FileType::from(&stat);
        if file_type == FileType::StreamSocket && rustix::net::sockopt::socket_type(fd) == Ok(SocketType::DGRAM) {
            file_type = FileType::DatagramSocket;
        }
        let host = rustix::fs::fcntl_getfl(fd)?;
        let mut access = granted;
        match host & OFlags::RWMODE {
            OFlags::RDONLY => access.remove(Rights::FD_WRITE),
            OFlags::WRONLY => access.remove(Rights::FD_READ),
            _ => {}
        }
        // `O_SYNC` includes the bit of `O_DSYNC`, for which rustix has no name.
        let synchronization = match host.bits() as i32 & libc::O_SYNC {
            0 => FdFlags::empty(),
            libc::O_SYNC => FdFlags::SYNC,
            _ => FdFlags::DSYNC,
        };
        let perms = if access.contains(Rights::FD_WRITE) { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        let handle = Handle::Shared { fd: shared, non_blocking: Mutex::default() };
        Ok(Self { handle, file_type, access, perms, synchronization })
    }

    pub fn stat(&self) -> Outcome<FileStat> {
        Ok(FileStat { file_type: self.file_type, ..FileStat::from(&rustix::fs::fstat(self)?) })
    }

    pub fn is_terminal(&self) -> bool {
        self.as_fd().is_terminal()
    }

    /// Guests take a character device that cannot seek for a terminal.
    pub fn can_seek(&self) -> bool {
        match self.file_type {
            FileType::CharacterDevice => !self.is_terminal(),
            file_type => file_type.is_storage(),
        }
    }

    /// Whether the guest has chosen to block or not, regardless of the host's descriptor.
    fn chosen_non_blocking(&self) -> Option<bool> {
        match &self.handle {
            Handle::Shared { non_blocking, .. } => *lock(non_blocking),
            Handle::Opened(_) => None,
        }
    }

    /// The same for one transfer. A worker never waits for another process, since its call can do that without a thread.
    fn non_blocking_for(&self, waiter: &Waiter) -> Option<bool> {
        let never_blocks = || match &self.handle {
            Handle::Opened(fd) => rustix::fs::fcntl_getfl(fd).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK)),
            Handle::Shared { .. } => false,
        };
        if waiter.is_worker() && !never_blocks() { Some(true) } else { self.chosen_non_blocking() }
    }

    pub fn flags(&self) -> Outcome<FdFlags> {
        let host = rustix::fs::fcntl_getfl(self)?;
        let mut flags = self.synchronization;
        flags.set(FdFlags::APPEND, host.contains(OFlags::APPEND));
        flags.set(FdFlags::NONBLOCK, self.chosen_non_blocking().unwrap_or(host.contains(OFlags::NONBLOCK)));
        Ok(flags)
    }

    pub fn set_flags(&self, flags: FdFlags) -> Outcome {
        if !(self.synchronization | FdFlags::APPEND | FdFlags::NONBLOCK).contains(flags) {
            return Err(Errno::INVAL.into());
        }
        let mut host = rustix::fs::fcntl_getfl(self)?;
        host.set(OFlags::APPEND, flags.contains(FdFlags::APPEND));
        match &self.handle {
            Handle::Opened(_) => host.set(OFlags::NONBLOCK, flags.contains(FdFlags::NONBLOCK)),
            Handle::Shared { non_blocking, .. } => *lock(non_blocking) = Some(flags.contains(FdFlags::NONBLOCK)),
        }
        Ok(rustix::fs::fcntl_setfl(self, host)?)
    }

    pub fn require(&self, access: Rights) -> Outcome<&Self> {
        if self.access.contains(access) { Ok(self) } else { Err(Errno::BADF.into()) }
    }

    /// Makes a system call that waits for `events` if the descriptor blocks.
    pub fn transfer<T>(
        &self,
        events: PollFlags,
        waiter: &Waiter,
        mut call: impl FnMut() -> rustix::io::Result<T>,
    ) -> Outcome<T> {
        if self.file_type.is_storage() {
            return Ok(retry_on_intr(call)?);
        }
        let chosen = self.non_blocking_for(waiter);
        if chosen == Some(true) && !waiter.wait_for(self.as_fd(), events, Duration::ZERO)? {
            return Err(Errno::AGAIN.into());
        }
        loop {
            match waiter.block(|| Ok(call()?)) {
                Err(Failure::Errno(Errno::AGAIN)) if chosen == Some(false) => {
                    waiter.wait_for(self.as_fd(), events, Duration::MAX)?
                }
                outcome => return outcome,
            };
        }
    }

    /// The same at an offset. What could keep a guest waiting refuses that at once, but for an odd device.
    fn transfer_at(&self, waiter: &Waiter, mut call: impl FnMut() -> rustix::io::Result<usize>) -> Outcome<usize> {
        if self.file_type.is_storage() { Ok(retry_on_intr(call)?) } else { waiter.block(|| Ok(call()?)) }
    }

    pub fn read(&self, buffers: &mut [IoSliceMut<'_>], waiter: &Waiter) -> Outcome<usize> {
        if waiter.is_worker() && buffers.iter().all(|buffer| buffer.is_empty()) {
            return Ok(0);
        }
        self.transfer(PollFlags::IN, waiter, || rustix::io::readv(self, buffers))
    }

    pub fn read_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64, waiter: &Waiter) -> Outcome<usize> {
        self.transfer_at(waiter, || rustix::io::preadv(self, buffers, offset))
    }

    /// Writes all that the file takes. An error after the first byte gives a short count, and comes again next time.
    pub fn write(&self, mut buffers: &mut [IoSlice<'_>], waiter: &Waiter) -> Outcome<usize> {
        let mut done = 0;
        while !buffers.is_empty() {
            match self.transfer(PollFlags::OUT, waiter, || without_write_signals(|| self.write_once(buffers, waiter))) {
                Ok(0) => break,
                Ok(count) => {
                    done += count;
                    IoSlice::advance_slices(&mut buffers, count);
                }
                Err(Failure::Errno(_)) if done > 0 => break,
                Err(failure) => return Err(failure),
            }
        }
        Ok(done)
    }

    fn write_once(&self, buffers: &[IoSlice<'_>], waiter: &Waiter) -> rustix::io::Result<usize> {
        if self.file_type.is_storage() || self.non_blocking_for(waiter) != Some(true) {
            return rustix::io::writev(self, buffers);
        }
        if self.file_type.is_socket() {
            return rustix::net::sendmsg(self, buffers, &mut SendAncillaryBuffer::default(), SendFlags::DONTWAIT);
        }
        // A pipe that polls as writable takes this much without blocking.
        let piece: Vec<u8> = buffers.iter().flat_map(|buffer| buffer.iter().copied()).take(PIPE_BUF).collect();
        rustix::io::write(self, &piece)
    }

    pub fn write_at(&self, buffers: &[IoSlice<'_>], offset: u64, waiter: &Waiter) -> Outcome<usize> {
        self.transfer_at(waiter, || without_write_signals(|| rustix::io::pwritev(self, buffers, offset)))
    }

    /// Writes at the end of a regular file, however it was opened.
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    pub fn append(&self, buffers: &[IoSlice<'_>]) -> Outcome<usize> {
        let append = || rustix::io::pwritev2(self, buffers, 0, rustix::io::ReadWriteFlags::APPEND);
        Ok(without_write_signals(|| retry_on_intr(append))?)
    }

    pub fn set_size(&self, size: u64, waiter: &Waiter) -> Outcome {
        self.perms.allow_change()?;
        resize(self.require(Rights::FD_WRITE).map_err(|_| Errno::INVAL)?.as_fd(), size, waiter)
    }

    pub fn allocate(&self, offset: u64, length: u64, waiter: &Waiter) -> Outcome {
        self.perms.allow_change()?;
        let allocate = |offset, length| -> Outcome {
            let call = || rustix::fs::fallocate(self, FallocateFlags::empty(), offset, length);
            Ok(without_write_signals(|| retry_on_intr(call))?)
        };
        let piece = PIECE_BYTES as u64;
        let end = offset.saturating_add(length);
        if !waiter.is_interruptible() || length <= piece || i64::try_from(end).is_err() {
            return allocate(offset, length);
        }
        // The last byte goes first, so that a size that is out of reach fails before any space is taken.
        let old_size = self.stat()?.size;
        allocate(end - 1, 1)?;
        let outcome = (offset..end).step_by(PIECE_BYTES).try_for_each(|start| {
            waiter.check()?;
            allocate(start, piece.min(end - start))
        });
        if matches!(outcome, Err(Failure::Errno(_))) && old_size < end {
            self.set_size(old_size, waiter)?;
        }
        outcome
    }
}

/// Freeing gigabytes takes long too, so an interruptible guest shrinks a large file in steps.
pub(super) fn resize(fd: BorrowedFd<'_>, size: u64, waiter: &Waiter) -> Outcome {
    /// The 512-byte blocks that one step frees, if they are spread evenly.
    const STEP_BLOCKS: u64 = 1 << 16;
    let truncate = |size| without_write_signals(|| retry_on_intr(|| rustix::fs::ftruncate(fd, size)));
    if waiter.is_interruptible() {
        let stat = rustix::fs::fstat(fd)?;
        let excess = (stat.st_size as u64).saturating_sub(size);
        let steps = (stat.st_blocks as u64 / STEP_BLOCKS).min(excess / PIECE_BYTES as u64);
        for left in (1..steps).rev() {
            truncate(size + excess / steps * left)?;
            waiter.check()?;
        }
    }
    Ok(truncate(size)?)
}
