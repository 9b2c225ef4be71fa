//! The resource `descriptor`, and its methods that take no path.

use super::types::{Advice, DescriptorFlags, DescriptorStat, DescriptorType, MetadataHash, NewTimestamp};
use crate::Result;
use crate::component::Resource;
use crate::wasi::abi::{FdFlags, FileStat, Rights};
use crate::wasi::directory::Directory;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::file::File;
use crate::wasi::filesystem::FsPerms;
use crate::wasi::p2::host::file_streams::{self, FileInput, FileOutput, Position};
use crate::wasi::p2::host::io::LONGEST_TRANSFER;
use crate::wasi::p2::host::link::Call;
use crate::wasi::p2::{DynInputStream, DynOutputStream};
use crate::wasi::waiter::Waiter;
use bytes::Bytes;
use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::Timestamps;
use rustix::io::Errno;
use std::sync::Arc;

#[derive(Clone)]
pub(super) enum Descriptor {
    File(Arc<File>),
    Directory(Arc<Directory>),
}

pub(super) type This = Resource<Descriptor>;

/// The flags that choose how a file is synchronized, in both forms.
pub(super) const SYNCHRONIZATION: [(DescriptorFlags, FdFlags); 3] = [
    (DescriptorFlags::FILE_INTEGRITY_SYNC, FdFlags::SYNC),
    (DescriptorFlags::DATA_INTEGRITY_SYNC, FdFlags::DSYNC),
    (DescriptorFlags::REQUESTED_WRITE_SYNC, FdFlags::RSYNC),
];

impl Descriptor {
    pub fn directory(&self) -> Outcome<Arc<Directory>> {
        match self {
            Self::Directory(directory) => Ok(directory.clone()),
            Self::File(_) => Err(Errno::NOTDIR.into()),
        }
    }

    fn file(&self) -> Outcome<Arc<File>> {
        match self {
            Self::File(file) => Ok(file.clone()),
            Self::Directory(_) => Err(Errno::BADF.into()),
        }
    }

    fn writable_file(&self) -> Outcome<Arc<File>> {
        let file = self.file()?;
        file.perms.allow_change()?;
        file.require(Rights::FD_WRITE)?;
        Ok(file)
    }

    fn perms(&self) -> FsPerms {
        match self {
            Self::File(file) => file.perms,
            Self::Directory(directory) => directory.perms,
        }
    }

    /// A directory's own handle may be good only for resolving paths.
    fn with_fd(&self, action: impl FnOnce(BorrowedFd<'_>) -> Outcome) -> Outcome {
        match self {
            Self::File(file) => action(file.as_fd()),
            Self::Directory(directory) => action(directory.reopen()?.as_fd()),
        }
    }

    fn stat(&self) -> Outcome<FileStat> {
        match self {
            Self::File(file) => file.stat(),
            Self::Directory(directory) => Ok(FileStat::from(&directory.handle.dir_metadata()?)),
        }
    }
}

/// A guest has no other way to read or write a pipe or a terminal than at an offset.
fn at(file: &File, offset: u64) -> Position {
    if file.can_seek() { Position::At(offset) } else { Position::Current }
}

pub(super) fn read_via_stream(call: &mut Call<'_>, this: This, offset: u64) -> Outcome<Resource<DynInputStream>> {
    let file = call.table.get(&this)?.file().map_err(|_| Errno::ISDIR)?;
    let position = at(file.require(Rights::FD_READ)?, offset);
    Ok(call.table.push(Box::new(FileInput::new(file, position)) as DynInputStream)?)
}

pub(super) fn write_via_stream(call: &mut Call<'_>, this: This, offset: u64) -> Outcome<Resource<DynOutputStream>> {
    let file = call.table.get(&this)?.writable_file()?;
    let position = at(&file, offset);
    Ok(call.table.push(Box::new(FileOutput::new(file, position)) as DynOutputStream)?)
}

pub(super) fn append_via_stream(call: &mut Call<'_>, this: This) -> Outcome<Resource<DynOutputStream>> {
    let file = call.table.get(&this)?.writable_file()?;
    let position = if file.file_type.is_storage() { Position::End } else { Position::Current };
    Ok(call.table.push(Box::new(FileOutput::new(file, position)) as DynOutputStream)?)
}

/// Advice changes no result, and not every host takes it: it is checked and no more.
pub(super) fn advise(call: &mut Call<'_>, this: This, offset: u64, length: u64, _: Advice) -> Outcome {
    call.table.get(&this)?.file()?;
    Ok(i64::try_from(offset.max(length)).map(drop).map_err(|_| Errno::INVAL)?)
}

pub(super) async fn sync(call: &mut Call<'_>, this: This) -> Outcome {
    flush(call, this, |fd| rustix::fs::fsync(fd)).await
}

pub(super) async fn sync_data(call: &mut Call<'_>, this: This) -> Outcome {
    flush(call, this, |fd| rustix::fs::fdatasync(fd)).await
}

async fn flush(call: &mut Call<'_>, this: This, sync: fn(BorrowedFd<'_>) -> rustix::io::Result<()>) -> Outcome {
    let descriptor = call.table.get(&this)?.clone();
    call.waiter.run(move |waiter: &Waiter| descriptor.with_fd(|fd| waiter.sync(fd, sync))).await
}

pub(super) fn get_flags(call: &mut Call<'_>, this: This) -> Outcome<DescriptorFlags> {
    let file = match call.table.get(&this)? {
        Descriptor::File(file) => file,
        Descriptor::Directory(directory) if directory.perms.write_not_permitted() => return Ok(DescriptorFlags::READ),
        Descriptor::Directory(_) => return Ok(DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY),
    };
    let opened_with = file.flags()?;
    let access = [(DescriptorFlags::READ, Rights::FD_READ), (DescriptorFlags::WRITE, Rights::FD_WRITE)];
    let access = access.map(|(flag, right)| (flag, file.access.contains(right)));
    let synchronization = SYNCHRONIZATION.map(|(flag, core)| (flag, opened_with.contains(core)));
    let set = access.into_iter().chain(synchronization).filter(|(_, is_set)| *is_set);
    Ok(set.fold(DescriptorFlags::empty(), |flags, (flag, _)| flags | flag))
}

pub(super) fn get_type(call: &mut Call<'_>, this: This) -> Outcome<DescriptorType> {
    Ok(match call.table.get(&this)? {
        Descriptor::File(file) => file.file_type.into(),
        Descriptor::Directory(_) => DescriptorType::Directory,
    })
}

pub(super) async fn set_size(call: &mut Call<'_>, this: This, size: u64) -> Outcome {
    let file = call.table.get(&this)?.file()?;
    call.waiter.run(move |waiter| file.set_size(size, waiter)).await
}

pub(super) async fn set_times(
    call: &mut Call<'_>,
    this: This,
    accessed: NewTimestamp,
    modified: NewTimestamp,
) -> Outcome {
    let descriptor = call.table.get(&this)?.clone();
    descriptor.perms().allow_change()?;
    let times = Timestamps { last_access: accessed.for_descriptor()?, last_modification: modified.for_descriptor()? };
    call.waiter.run(move |_| descriptor.with_fd(|fd| Ok(rustix::fs::futimens(fd, &times)?))).await
}

/// Gives the bytes, and whether the file has ended.
pub(super) async fn read(call: &mut Call<'_>, this: This, length: u64, offset: u64) -> Outcome<(Vec<u8>, bool)> {
    let file = call.table.get(&this)?.file()?;
    let bytes = file_streams::read(&file, Position::At(offset), length, true, &call.waiter).await?;
    let has_ended = bytes.as_ref().is_some_and(Vec::is_empty);
    Ok((bytes.unwrap_or_default(), has_ended))
}

pub(super) async fn write(call: &mut Call<'_>, this: This, bytes: Vec<u8>, offset: u64) -> Outcome<u64> {
    let file = call.table.get(&this)?.writable_file()?;
    let bytes = Bytes::from(bytes);
    let mut done = 0;
    while done < bytes.len() {
        call.waiter.check()?;
        let piece = bytes.slice(done..bytes.len().min(done + LONGEST_TRANSFER));
        match file_streams::write(&file, Position::At(offset.saturating_add(done as u64)), piece, &call.waiter).await {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(Failure::Errno(_)) if done > 0 => break,
            Err(failure) => return Err(failure),
        }
    }
    Ok(done as u64)
}

async fn status(call: &mut Call<'_>, this: This) -> Outcome<FileStat> {
    let descriptor = call.table.get(&this)?.clone();
    call.waiter.run(move |_| descriptor.stat()).await
}

pub(super) async fn stat(call: &mut Call<'_>, this: This) -> Outcome<DescriptorStat> {
    status(call, this).await.map(Into::into)
}

pub(super) async fn metadata_hash(call: &mut Call<'_>, this: This) -> Outcome<MetadataHash> {
    status(call, this).await.map(Into::into)
}

pub(super) async fn is_same_object(call: &mut Call<'_>, this: This, other: This) -> Result<bool> {
    let this = status(call, this).await.map_err(Failure::into_error)?;
    let other = status(call, other).await.map_err(Failure::into_error)?;
    Ok(this.device == other.device && this.inode == other.inode)
}
