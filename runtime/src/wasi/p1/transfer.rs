//! Moving bytes between the guest's memory and its files and streams.

use super::Call;
use crate::wasi::abi::Rights;
use crate::wasi::descriptor::{Descriptor, File, Resource};
use crate::wasi::failure::Outcome;
use rustix::fd::AsFd;
use rustix::fs::{FallocateFlags, SeekFrom};
use rustix::io::{Errno, retry_on_intr};

impl Call<'_> {
    pub(super) fn fd_read(&mut self, fd: u32, vectors: u32, count: u32, result: u32) -> Outcome {
        let mut buffers = self.memory.destinations(vectors, count)?;
        let read = match self.wasi.descriptors.resource(fd, Rights::FD_READ)? {
            Resource::Input(input) => input.read(&mut buffers, self.waiter)?,
            Resource::File(file) if file.access.contains(Rights::FD_READ) => match file.may_block() {
                true => self.waiter.read(file.handle.as_fd(), &mut buffers)?,
                false => retry_on_intr(|| rustix::io::readv(&file.handle, &mut buffers))?,
            },
            _ => return Err(Errno::BADF.into()),
        };
        drop(buffers);
        self.memory.write_size(result, read)
    }

    pub(super) fn fd_write(&mut self, fd: u32, vectors: u32, count: u32, result: u32) -> Outcome {
        let mut buffers = self.memory.sources(vectors, count)?;
        let written = match self.wasi.descriptors.resource(fd, Rights::FD_WRITE)? {
            Resource::Output(output) => output.write(&mut buffers, self.waiter)?,
            Resource::File(file) if file.access.contains(Rights::FD_WRITE) => match file.may_block() {
                true => self.waiter.write(file.handle.as_fd(), &mut buffers)?,
                false => retry_on_intr(|| rustix::io::writev(&file.handle, &buffers))?,
            },
            _ => return Err(Errno::BADF.into()),
        };
        drop(buffers);
        self.memory.write_size(result, written)
    }

    pub(super) fn fd_pread(&mut self, fd: u32, vectors: u32, count: u32, offset: u64, result: u32) -> Outcome {
        let file = positioned(self.wasi.descriptors.get(fd, Rights::FD_READ | Rights::FD_SEEK)?, Rights::FD_READ)?;
        let read = rustix::io::preadv(&file.handle, &mut self.memory.destinations(vectors, count)?, offset)?;
        self.memory.write_size(result, read)
    }

    pub(super) fn fd_pwrite(&mut self, fd: u32, vectors: u32, count: u32, offset: u64, result: u32) -> Outcome {
        let file = positioned(self.wasi.descriptors.get(fd, Rights::FD_WRITE | Rights::FD_SEEK)?, Rights::FD_WRITE)?;
        let written = rustix::io::pwritev(&file.handle, &self.memory.sources(vectors, count)?, offset)?;
        self.memory.write_size(result, written)
    }

    pub(super) fn fd_seek(&mut self, fd: u32, offset: i64, whence: u32, result: u32) -> Outcome {
        let (target, needs) = match whence {
            0 => (SeekFrom::Start(offset as u64), Rights::FD_SEEK),
            1 if offset == 0 => return self.fd_tell(fd, result),
            1 => (SeekFrom::Current(offset), Rights::FD_SEEK),
            2 => (SeekFrom::End(offset), Rights::FD_SEEK),
            _ => return Err(Errno::INVAL.into()),
        };
        let file = seekable(self.wasi.descriptors.resource(fd, needs)?)?;
        self.memory.write_words(result, [rustix::fs::seek(&file.handle, target)?])
    }

    pub(super) fn fd_tell(&mut self, fd: u32, result: u32) -> Outcome {
        // The right to seek implies the right to tell.
        let descriptors = &self.wasi.descriptors;
        let resource =
            descriptors.resource(fd, Rights::FD_TELL).or_else(|_| descriptors.resource(fd, Rights::FD_SEEK))?;
        self.memory.write_words(result, [rustix::fs::tell(&seekable(resource)?.handle)?])
    }

    pub(super) fn fd_sync(&mut self, fd: u32) -> Outcome {
        self.sync(fd, Rights::FD_SYNC, cap_std::fs::File::sync_all)
    }

    pub(super) fn fd_datasync(&mut self, fd: u32) -> Outcome {
        self.sync(fd, Rights::FD_DATASYNC, cap_std::fs::File::sync_data)
    }

    fn sync(&self, fd: u32, needs: Rights, sync: fn(&cap_std::fs::File) -> std::io::Result<()>) -> Outcome {
        match self.wasi.descriptors.resource(fd, needs)? {
            Resource::File(file) => Ok(sync(&file.handle)?),
            Resource::Directory(directory) => Ok(sync(&directory.reopen()?)?),
            _ => Err(Errno::BADF.into()),
        }
    }

    /// Advice changes no result, and not every host takes it: it is checked and no more.
    pub(super) fn fd_advise(&mut self, fd: u32, offset: u64, length: u64, advice: u32) -> Outcome {
        const KINDS_OF_ADVICE: u32 = 6;
        if advice >= KINDS_OF_ADVICE || i64::try_from(offset.max(length)).is_err() {
            return Err(Errno::INVAL.into());
        }
        self.wasi.descriptors.file(fd, Rights::FD_ADVISE).map(drop)
    }

    pub(super) fn fd_allocate(&mut self, fd: u32, offset: u64, length: u64) -> Outcome {
        let file = self.wasi.descriptors.file(fd, Rights::FD_ALLOCATE)?;
        file.perms.allow_change()?;
        Ok(retry_on_intr(|| rustix::fs::fallocate(&file.handle, FallocateFlags::empty(), offset, length))?)
    }
}

/// The file for a transfer at an offset. The wrong `direction` is the first thing to complain of.
fn positioned(descriptor: &Descriptor, direction: Rights) -> Outcome<&File> {
    if descriptor.rights().base.contains(direction) { seekable(&descriptor.resource) } else { Err(Errno::BADF.into()) }
}

/// Standard streams never seek, even if the host's are files.
fn seekable(resource: &Resource) -> Outcome<&File> {
    match resource {
        Resource::File(file) => Ok(file),
        Resource::Input(_) | Resource::Output(_) => Err(Errno::SPIPE.into()),
        Resource::Directory(_) => Err(Errno::BADF.into()),
    }
}
