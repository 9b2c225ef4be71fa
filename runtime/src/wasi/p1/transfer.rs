//! Moving bytes between the guest's memory and its files and streams.

use super::{Call, Snapshot};
use crate::wasi::abi::Rights;
use crate::wasi::failure::Outcome;
use crate::wasi::file::File;
use crate::wasi::resource::Resource;
use crate::wasi::sys::Errno;
use crate::wasi::transfer::{DirectReader, DirectWriter, Reader, Writer};
use crate::wasi::waiter::{Flush, Waiter};
use std::fs;
use std::io::SeekFrom;
use std::sync::Arc;

#[derive(Clone, Copy)]
enum Whence {
    Start,
    Current,
    End,
}

impl Call<'_> {
    pub(super) async fn fd_read(&mut self, fd: u32, vectors: u32, count: u32, result: u32) -> Outcome {
        let buffers = self.memory.buffers(vectors, count, &self.waiter)?;
        let reader = Reader::of(self.wasi.descriptors.resource(fd, Rights::FD_READ)?)?;
        let read = self.memory.fill(buffers, &reader, &self.waiter).await?;
        self.memory.write_size(result, read)
    }

    pub(super) async fn fd_write(&mut self, fd: u32, vectors: u32, count: u32, result: u32) -> Outcome {
        let buffers = self.memory.buffers(vectors, count, &self.waiter)?;
        let writer = Writer::of(self.wasi.descriptors.resource(fd, Rights::FD_WRITE)?)?;
        let written = self.memory.drain(buffers, &writer, &self.waiter).await?;
        self.memory.write_size(result, written)
    }

    pub(super) async fn fd_pread(&mut self, fd: u32, vectors: u32, count: u32, offset: u64, result: u32) -> Outcome {
        let file = positioned(self.wasi.descriptors.resource(fd, Rights::FD_READ | Rights::FD_SEEK)?, Rights::FD_READ)?;
        let buffers = self.memory.buffers(vectors, count, &self.waiter)?;
        let reader = Reader::Direct(DirectReader::FileAt(file, offset));
        let read = self.memory.fill(buffers, &reader, &self.waiter).await?;
        self.memory.write_size(result, read)
    }

    pub(super) async fn fd_pwrite(&mut self, fd: u32, vectors: u32, count: u32, offset: u64, result: u32) -> Outcome {
        let resource = self.wasi.descriptors.resource(fd, Rights::FD_WRITE | Rights::FD_SEEK)?;
        let writer = Writer::Direct(DirectWriter::FileAt(positioned(resource, Rights::FD_WRITE)?, offset));
        let buffers = self.memory.buffers(vectors, count, &self.waiter)?;
        let written = self.memory.drain(buffers, &writer, &self.waiter).await?;
        self.memory.write_size(result, written)
    }

    pub(super) async fn fd_seek(&mut self, fd: u32, offset: i64, whence: u32, result: u32) -> Outcome {
        let numbering = match self.snapshot {
            Snapshot::Unstable => [Whence::Current, Whence::End, Whence::Start],
            Snapshot::Preview1 => [Whence::Start, Whence::Current, Whence::End],
        };
        let target = match numbering.get(whence as usize).ok_or(Errno::INVAL)? {
            Whence::Start => SeekFrom::Start(offset as u64),
            Whence::Current if offset == 0 => return self.fd_tell(fd, result).await,
            Whence::Current => SeekFrom::Current(offset),
            Whence::End => SeekFrom::End(offset),
        };
        let file = seekable(self.wasi.descriptors.resource(fd, Rights::FD_SEEK)?)?;
        self.memory.write_words(result, [file.handle.seek(target)?])
    }

    pub(super) async fn fd_tell(&mut self, fd: u32, result: u32) -> Outcome {
        // The right to seek implies the right to tell.
        let descriptors = &self.wasi.descriptors;
        let resource =
            descriptors.resource(fd, Rights::FD_TELL).or_else(|_| descriptors.resource(fd, Rights::FD_SEEK))?;
        self.memory.write_words(result, [seekable(resource)?.handle.seek(SeekFrom::Current(0))?])
    }

    pub(super) async fn fd_sync(&mut self, fd: u32) -> Outcome {
        self.sync(fd, Rights::FD_SYNC, fs::File::sync_all).await
    }

    pub(super) async fn fd_datasync(&mut self, fd: u32) -> Outcome {
        self.sync(fd, Rights::FD_DATASYNC, fs::File::sync_data).await
    }

    async fn sync(&self, fd: u32, needs: Rights, sync: Flush) -> Outcome {
        let resource = self.wasi.descriptors.resource(fd, needs)?;
        let job = move |waiter: &Waiter| match resource {
            Resource::File(file) => waiter.sync(&file.handle.file(), sync),
            Resource::Directory(directory) => directory.sync(sync, waiter),
            _ => Err(Errno::BADF.into()),
        };
        self.waiter.run(job).await
    }

    /// Advice changes no result, and not every host takes it: it is checked and no more.
    pub(super) fn fd_advise(&mut self, fd: u32, offset: u64, length: u64, advice: u32) -> Outcome {
        const KINDS_OF_ADVICE: u32 = 6;
        if advice >= KINDS_OF_ADVICE || i64::try_from(offset.max(length)).is_err() {
            return Err(Errno::INVAL.into());
        }
        self.wasi.descriptors.file(fd, Rights::FD_ADVISE).map(drop)
    }

    pub(super) async fn fd_allocate(&mut self, fd: u32, offset: u64, length: u64) -> Outcome {
        let file = self.wasi.descriptors.file(fd, Rights::FD_ALLOCATE)?;
        self.waiter.run(move |waiter| file.allocate(offset, length, waiter)).await
    }
}

/// The file for a transfer at an offset.
fn positioned(resource: Resource, direction: Rights) -> Outcome<Arc<File>> {
    match resource {
        Resource::Input(_) if direction == Rights::FD_WRITE => Err(Errno::BADF.into()),
        Resource::Output(_) if direction == Rights::FD_READ => Err(Errno::BADF.into()),
        _ => {
            let file = seekable(resource)?;
            file.require(direction)?;
            Ok(file)
        }
    }
}

/// Streams act as pipes. Of a file, the system has the say.
fn seekable(resource: Resource) -> Outcome<Arc<File>> {
    match resource {
        Resource::File(file) => Ok(file),
        Resource::Input(_) | Resource::Output(_) => Err(Errno::SPIPE.into()),
        _ => Err(Errno::BADF.into()),
    }
}
