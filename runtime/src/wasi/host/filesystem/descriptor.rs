//! The resource `descriptor`, and its methods that take no path.

use super::types::{Advice, DescriptorFlags, MetadataHash, NewTimestamp, Time};
use crate::Result;
use crate::component::Resource;
use crate::wasi::abi::{FdFlags, FileStat, FileType, Rights};
use crate::wasi::directory::Directory;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::file::File;
use crate::wasi::filesystem::FsPerms;
use crate::wasi::host::link::Reach;
use crate::wasi::sys::Errno;
use crate::wasi::times::NewTime;
use crate::wasi::waiter::{Flush, Waiter};
use std::fs;
use std::sync::Arc;

#[derive(Clone)]
pub enum Descriptor {
    File(Arc<File>),
    /// With whether it was opened to be changed. Only the grant decides whether it can be.
    Directory(Arc<Directory>, bool),
}

pub type This = Resource<Descriptor>;

/// The flags that choose how a file is synchronized, in both forms.
pub const SYNCHRONIZATION: [(DescriptorFlags, FdFlags); 3] = [
    (DescriptorFlags::FILE_INTEGRITY_SYNC, FdFlags::SYNC),
    (DescriptorFlags::DATA_INTEGRITY_SYNC, FdFlags::DSYNC),
    (DescriptorFlags::REQUESTED_WRITE_SYNC, FdFlags::RSYNC),
];

impl Descriptor {
    pub fn directory(&self) -> Outcome<Arc<Directory>> {
        match self {
            Self::Directory(directory, _) => Ok(directory.clone()),
            Self::File(_) => Err(Errno::NOTDIR.into()),
        }
    }

    pub fn file(&self) -> Outcome<Arc<File>> {
        match self {
            Self::File(file) => Ok(file.clone()),
            Self::Directory(_, _) => Err(Errno::BADF.into()),
        }
    }

    pub fn readable_file(&self) -> Outcome<Arc<File>> {
        let file = self.file().map_err(|_| Errno::ISDIR)?;
        file.require(Rights::FD_READ)?;
        Ok(file)
    }

    pub fn writable_file(&self) -> Outcome<Arc<File>> {
        let file = self.file()?;
        file.perms.allow_change()?;
        file.require(Rights::FD_WRITE)?;
        Ok(file)
    }

    fn perms(&self) -> FsPerms {
        match self {
            Self::File(file) => file.perms,
            Self::Directory(directory, _) => directory.perms,
        }
    }

    fn sync(&self, sync: Flush, waiter: &Waiter) -> Outcome {
        match self {
            Self::File(file) => waiter.sync(&file.handle.file(), sync),
            Self::Directory(directory, _) => directory.sync(sync, waiter),
        }
    }

    fn set_times(&self, times: [NewTime; 2]) -> Outcome {
        match self {
            Self::File(file) => file.set_times(times),
            Self::Directory(directory, _) => directory.set_own_times(times),
        }
    }

    fn stat(&self) -> Outcome<FileStat> {
        match self {
            Self::File(file) => file.stat(),
            Self::Directory(directory, _) => directory.own_stat(),
        }
    }
}

pub fn find(call: &mut impl Reach, this: &This) -> Outcome<Descriptor> {
    Ok(call.with(|view| view.table.get(this).cloned())?)
}

/// Advice changes no result, and not every host takes it: it is checked and no more.
pub fn advise(call: &mut impl Reach, this: This, offset: u64, length: u64, _: Advice) -> Outcome {
    find(call, &this)?.file()?;
    Ok(i64::try_from(offset.max(length)).map(drop).map_err(|_| Errno::INVAL)?)
}

pub async fn sync(call: &mut impl Reach, this: This) -> Outcome {
    flush(call, this, fs::File::sync_all).await
}

pub async fn sync_data(call: &mut impl Reach, this: This) -> Outcome {
    flush(call, this, fs::File::sync_data).await
}

async fn flush(call: &mut impl Reach, this: This, sync: Flush) -> Outcome {
    let descriptor = find(call, &this)?;
    call.waiter().run(move |waiter: &Waiter| descriptor.sync(sync, waiter)).await
}

pub fn get_flags(call: &mut impl Reach, this: This) -> Outcome<DescriptorFlags> {
    let file = match find(call, &this)? {
        Descriptor::File(file) => file,
        Descriptor::Directory(directory, _) if directory.perms.write_not_permitted() => {
            return Ok(DescriptorFlags::READ);
        }
        Descriptor::Directory(_, _) => return Ok(DescriptorFlags::READ | DescriptorFlags::MUTATE_DIRECTORY),
    };
    let opened_with = file.flags()?;
    let access = [(DescriptorFlags::READ, Rights::FD_READ), (DescriptorFlags::WRITE, Rights::FD_WRITE)];
    let access = access.map(|(flag, right)| (flag, file.access.contains(right)));
    let synchronization = SYNCHRONIZATION.map(|(flag, core)| (flag, opened_with.contains(core)));
    let set = access.into_iter().chain(synchronization).filter(|(_, is_set)| *is_set);
    Ok(set.fold(DescriptorFlags::empty(), |flags, (flag, _)| flags | flag))
}

pub fn get_type<T: From<FileType>>(call: &mut impl Reach, this: This) -> Outcome<T> {
    Ok(match find(call, &this)? {
        Descriptor::File(file) => file.file_type.into(),
        Descriptor::Directory(_, _) => FileType::Directory.into(),
    })
}

pub async fn set_size(call: &mut impl Reach, this: This, size: u64) -> Outcome {
    let file = find(call, &this)?.file()?;
    call.waiter().run(move |waiter| file.set_size(size, waiter)).await
}

pub async fn set_times<T: Time>(
    call: &mut impl Reach,
    this: This,
    accessed: NewTimestamp<T>,
    modified: NewTimestamp<T>,
) -> Outcome {
    let descriptor = find(call, &this)?;
    descriptor.perms().allow_change()?;
    let times = [accessed.decode()?, modified.decode()?];
    call.waiter().run(move |_| descriptor.set_times(times)).await
}

async fn status(call: &mut impl Reach, this: This) -> Outcome<FileStat> {
    let descriptor = find(call, &this)?;
    call.waiter().run(move |_| descriptor.stat()).await
}

pub async fn stat<S: From<FileStat>>(call: &mut impl Reach, this: This) -> Outcome<S> {
    status(call, this).await.map(Into::into)
}

pub async fn metadata_hash(call: &mut impl Reach, this: This) -> Outcome<MetadataHash> {
    status(call, this).await.map(Into::into)
}

pub async fn is_same_object(call: &mut impl Reach, this: This, other: This) -> Result<bool> {
    let this = status(call, this).await.map_err(Failure::into_error)?;
    let other = status(call, other).await.map_err(Failure::into_error)?;
    Ok(this.device == other.device && this.inode == other.inode)
}
