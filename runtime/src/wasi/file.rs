//! An open file of the host's, be it a regular file, a pipe, a terminal, a socket or a device.
//!
//! An inherited standard stream is one too, and acts as what it is. But it shares its flags with the host and with
//! other processes, whose writes would fail if it became non-blocking. So a guest's choice in that holds for the guest
//! alone.

use super::abi::{FdFlags, FileStat, FileType, Rights};
use super::failure::{Failure, Outcome};
use super::filesystem::FsPerms;
use super::sys::{self, Errno, Fd, Handle, HasFd, PIPE_BUF, retry_on_intr};
use super::times::NewTime;
use super::waiter::{PIECE_BYTES, Waiter};
use super::{forbidden, lock};
use crate::without_write_signals;
use rustix::event::PollFlags;
use std::fs;
use std::io::{IoSlice, IoSliceMut, IsTerminal};
use std::sync::Mutex;
use std::time::Duration;

#[derive(Debug)]
enum Owner {
    Guest,
    Host {
        /// What the guest has asked for, if it has.
        non_blocking: Mutex<Option<bool>>,
    },
}

#[derive(Debug)]
pub(super) struct File {
    pub handle: Handle,
    owner: Owner,
    pub file_type: FileType,
    /// `FD_READ`, `FD_WRITE` or both.
    pub access: Rights,
    /// Those of the directory that it was opened from.
    pub perms: FsPerms,
    /// The flags that hosts fix when they open a file.
    synchronization: FdFlags,
}

impl HasFd for File {
    fn fd(&self) -> Fd<'_> {
        self.handle.fd()
    }
}

impl File {
    pub fn opened(file: fs::File, file_type: FileType, access: Rights, perms: FsPerms, flags: FdFlags) -> Self {
        let synchronization = flags - FdFlags::APPEND - FdFlags::NONBLOCK;
        Self { handle: Handle::opened(file, flags), owner: Owner::Guest, file_type, access, perms, synchronization }
    }

    /// A descriptor of the host's, with no more access than `granted`.
    pub fn shared(handle: Handle, granted: Rights) -> Outcome<Self> {
        let stat = sys::files::stat(&handle.file())?;
        forbidden::refuse_cache_entry(&stat)?;
        let file_type = handle.exact_type(stat.file_type);
        let (possible, synchronization) = handle.mode()?;
        let access = granted & possible;
        let perms = if access.contains(Rights::FD_WRITE) { FsPerms::ReadWrite } else { FsPerms::ReadOnly };
        let owner = Owner::Host { non_blocking: Mutex::default() };
        Ok(Self { handle, owner, file_type, access, perms, synchronization })
    }

    pub fn stat(&self) -> Outcome<FileStat> {
        Ok(FileStat { file_type: self.file_type, ..sys::files::stat(&self.handle.file())? })
    }

    pub fn set_times(&self, times: [NewTime; 2]) -> Outcome {
        self.perms.allow_change()?;
        sys::files::set_times(&self.handle.file(), times)
    }

    pub fn is_terminal(&self) -> bool {
        self.handle.file().is_terminal()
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
        match &self.owner {
            Owner::Host { non_blocking } => *lock(non_blocking),
            Owner::Guest => None,
        }
    }

    /// The same for one transfer. A worker never waits for another process, since its call can do that without a thread.
    fn non_blocking_for(&self, waiter: &Waiter) -> Option<bool> {
        let never_blocks = || match self.owner {
            Owner::Guest => self.handle.flags().is_ok_and(|flags| flags.contains(FdFlags::NONBLOCK)),
            Owner::Host { .. } => false,
        };
        if waiter.is_worker() && !never_blocks() { Some(true) } else { self.chosen_non_blocking() }
    }

    pub fn flags(&self) -> Outcome<FdFlags> {
        let mut flags = self.synchronization | self.handle.flags()?;
        if let Some(non_blocking) = self.chosen_non_blocking() {
            flags.set(FdFlags::NONBLOCK, non_blocking);
        }
        Ok(flags)
    }

    pub fn set_flags(&self, flags: FdFlags) -> Outcome {
        if !(self.synchronization | FdFlags::APPEND | FdFlags::NONBLOCK).contains(flags) {
            return Err(Errno::INVAL.into());
        }
        let mut for_host = Some(flags.contains(FdFlags::NONBLOCK));
        if let Owner::Host { non_blocking } = &self.owner {
            *lock(non_blocking) = for_host.take();
        }
        Ok(self.handle.set_flags(flags.contains(FdFlags::APPEND), for_host)?)
    }

    pub fn require(&self, access: Rights) -> Outcome<&Self> {
        if self.access.contains(access) { Ok(self) } else { Err(Errno::BADF.into()) }
    }

    /// Makes a system call that waits for `events` if the descriptor blocks.
    pub fn transfer<T>(
        &self,
        events: PollFlags,
        waiter: &Waiter,
        mut call: impl FnMut() -> sys::Result<T>,
    ) -> Outcome<T> {
        if self.file_type.is_storage() {
            return Ok(retry_on_intr(call)?);
        }
        let chosen = self.non_blocking_for(waiter);
        if chosen == Some(true) && !waiter.wait_for(self.fd(), events, Duration::ZERO)? {
            return Err(Errno::AGAIN.into());
        }
        let polls_first = waiter.must_not_block() && chosen != Some(true) && !self.flags()?.contains(FdFlags::NONBLOCK);
        if polls_first {
            waiter.wait_for(self.fd(), events, Duration::MAX)?;
        }
        loop {
            match waiter.block(|| Ok(call()?)) {
                Err(Failure::Errno(Errno::AGAIN)) if chosen == Some(false) || polls_first => {
                    waiter.wait_for(self.fd(), events, Duration::MAX)?
                }
                outcome => return outcome,
            };
        }
    }

    /// The same at an offset. What could keep a guest waiting refuses that at once, but for an odd device.
    fn transfer_at(&self, waiter: &Waiter, mut call: impl FnMut() -> sys::Result<usize>) -> Outcome<usize> {
        if self.file_type.is_storage() { Ok(retry_on_intr(call)?) } else { waiter.block(|| Ok(call()?)) }
    }

    pub fn read(&self, buffers: &mut [IoSliceMut<'_>], waiter: &Waiter) -> Outcome<usize> {
        if (waiter.is_worker() || waiter.must_not_block()) && buffers.iter().all(|buffer| buffer.is_empty()) {
            return Ok(0);
        }
        self.transfer(PollFlags::IN, waiter, || self.handle.read(buffers))
    }

    /// Reads until the buffers are full or the input ends. An error after the first byte gives a short count.
    pub fn read_all(&self, mut buffers: &mut [IoSliceMut<'_>], waiter: &Waiter) -> Outcome<usize> {
        let mut done = 0;
        loop {
            match self.read(buffers, waiter) {
                Ok(0) => return Ok(done),
                Ok(count) => {
                    done += count;
                    IoSliceMut::advance_slices(&mut buffers, count);
                }
                Err(Failure::Errno(_)) if done > 0 => return Ok(done),
                Err(failure) => return Err(failure),
            }
        }
    }

    pub fn read_at(&self, buffers: &mut [IoSliceMut<'_>], offset: u64, waiter: &Waiter) -> Outcome<usize> {
        self.transfer_at(waiter, || self.handle.read_at(buffers, offset))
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

    fn write_once(&self, buffers: &[IoSlice<'_>], waiter: &Waiter) -> sys::Result<usize> {
        if self.file_type.is_storage() || (!waiter.must_not_block() && self.non_blocking_for(waiter) != Some(true)) {
            return self.handle.write(buffers);
        }
        if self.file_type.is_socket() {
            return self.handle.send_without_waiting(buffers);
        }
        // A pipe that polls as writable takes this much without blocking.
        let piece: Vec<u8> = buffers.iter().flat_map(|buffer| buffer.iter().copied()).take(PIPE_BUF).collect();
        self.handle.write(&[IoSlice::new(&piece)])
    }

    pub fn write_at(&self, buffers: &[IoSlice<'_>], offset: u64, waiter: &Waiter) -> Outcome<usize> {
        self.transfer_at(waiter, || without_write_signals(|| self.handle.write_at(buffers, offset)))
    }

    /// Writes at the end of a regular file, however it was opened.
    #[cfg(all(feature = "component-model", feature = "wasi-async"))]
    pub fn append(&self, buffers: &[IoSlice<'_>]) -> Outcome<usize> {
        Ok(without_write_signals(|| retry_on_intr(|| self.handle.append(buffers)))?)
    }

    pub fn set_size(&self, size: u64, waiter: &Waiter) -> Outcome {
        self.perms.allow_change()?;
        resize(&self.require(Rights::FD_WRITE).map_err(|_| Errno::INVAL)?.handle.file(), size, waiter)
    }

    pub fn allocate(&self, offset: u64, length: u64, waiter: &Waiter) -> Outcome {
        self.perms.allow_change()?;
        let allocate =
            |offset, length| without_write_signals(|| sys::files::allocate(&self.handle.file(), offset, length));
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
pub(super) fn resize(file: &fs::File, size: u64, waiter: &Waiter) -> Outcome {
    /// The 512-byte blocks that one step frees, if they are spread evenly.
    const STEP_BLOCKS: u64 = 1 << 16;
    let truncate = |size| without_write_signals(|| sys::files::set_size(file, size));
    if waiter.is_interruptible() {
        let stat = sys::files::stat(file)?;
        let excess = stat.size.saturating_sub(size);
        let steps = (stat.blocks / STEP_BLOCKS).min(excess / PIECE_BYTES as u64);
        for left in (1..steps).rev() {
            truncate(size + excess / steps * left)?;
            waiter.check()?;
        }
    }
    truncate(size)
}
