//! Reading and changing the attributes of files, by descriptor and by path.

use super::{Call, Snapshot, last_link};
use crate::wasi::abi::{self, FileStat, Rights, TimeFlags};
use crate::wasi::failure::Outcome;
use crate::wasi::resource::Resource;
use crate::wasi::waiter::Waiter;
use cap_fs_ext::SystemTimeSpec;
use cap_std::time::{Duration, SystemClock};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;

impl Call<'_> {
    pub(super) async fn fd_filestat_get(&mut self, fd: u32, result: u32) -> Outcome {
        let resource = self.wasi.descriptors.resource(fd, Rights::FD_FILESTAT_GET)?;
        let stat = match resource {
            Resource::File(file) => self.waiter.run(move |_| file.stat()).await?,
            Resource::Directory(directory) => {
                self.waiter.run(move |_| Ok(FileStat::from(&directory.handle.dir_metadata()?))).await?
            }
            stream => FileStat { file_type: stream.file_type(), ..FileStat::default() },
        };
        self.write_stat(result, stat)
    }

    pub(super) async fn path_filestat_get(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        length: u32,
        result: u32,
    ) -> Outcome {
        let last = last_link(lookup)?;
        let directory = self.wasi.descriptors.directory(fd, Rights::PATH_FILESTAT_GET)?;
        let path = self.memory.read_path(path, length)?;
        let stat = self.waiter.run(move |_| directory.stat(&path, last)).await?;
        self.write_stat(result, stat)
    }

    fn write_stat(&mut self, address: u32, stat: FileStat) -> Outcome {
        let FileStat { device, inode, file_type, links, size, accessed, modified, changed } = stat;
        let file_type = file_type as u64;
        match self.snapshot {
            Snapshot::Preview1 => {
                self.memory.write_words(address, [device, inode, file_type, links, size, accessed, modified, changed])
            }
            Snapshot::Unstable => {
                let type_and_links = file_type | links.min(u32::MAX.into()) << 32;
                self.memory.write_words(address, [device, inode, type_and_links, size, accessed, modified, changed])
            }
        }
    }

    pub(super) async fn fd_filestat_set_size(&mut self, fd: u32, size: u64) -> Outcome {
        let file = self.wasi.descriptors.file(fd, Rights::FD_FILESTAT_SET_SIZE)?;
        self.waiter.run(move |waiter| file.set_size(size, waiter)).await
    }

    pub(super) async fn fd_filestat_set_times(&mut self, fd: u32, accessed: u64, modified: u64, flags: u32) -> Outcome {
        let [accessed, modified] = NewTime::decode(accessed, modified, flags)?;
        let times = Timestamps { last_access: accessed.into(), last_modification: modified.into() };
        let resource = self.wasi.descriptors.resource(fd, Rights::FD_FILESTAT_SET_TIMES)?;
        let job = move |_: &Waiter| match resource {
            Resource::File(file) => {
                file.perms.allow_change()?;
                Ok(rustix::fs::futimens(file, &times)?)
            }
            Resource::Directory(directory) => {
                directory.perms.allow_change()?;
                Ok(rustix::fs::futimens(directory.reopen()?, &times)?)
            }
            _ => Err(Errno::BADF.into()),
        };
        self.waiter.run(job).await
    }

    #[expect(clippy::too_many_arguments, reason = "the signature is WASI's")]
    pub(super) async fn path_filestat_set_times(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        length: u32,
        accessed: u64,
        modified: u64,
        flags: u32,
    ) -> Outcome {
        let last = last_link(lookup)?;
        let times = NewTime::decode(accessed, modified, flags)?;
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_FILESTAT_SET_TIMES)?;
        let path = self.memory.read_path(path, length)?;
        self.waiter.run(move |_| directory.set_times(&path, last, || times.map(Into::into))).await
    }
}

#[derive(Clone, Copy)]
enum NewTime {
    Unchanged,
    Now,
    SinceEpoch(Duration),
}

impl NewTime {
    fn decode(accessed: u64, modified: u64, flags: u32) -> Outcome<[Self; 2]> {
        let flags: TimeFlags = abi::flags(flags)?;
        let one = |time, given, now| match (flags.contains(given), flags.contains(now)) {
            (false, false) => Ok(Self::Unchanged),
            (false, true) => Ok(Self::Now),
            (true, false) => Ok(Self::SinceEpoch(Duration::from_nanos(time))),
            (true, true) => Err(Errno::INVAL),
        };
        Ok([
            one(accessed, TimeFlags::ACCESSED, TimeFlags::ACCESSED_NOW)?,
            one(modified, TimeFlags::MODIFIED, TimeFlags::MODIFIED_NOW)?,
        ])
    }
}

impl From<NewTime> for Timespec {
    fn from(time: NewTime) -> Self {
        match time {
            NewTime::Unchanged => Self { tv_sec: 0, tv_nsec: UTIME_OMIT },
            NewTime::Now => Self { tv_sec: 0, tv_nsec: UTIME_NOW },
            NewTime::SinceEpoch(time) => Self { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() },
        }
    }
}

impl From<NewTime> for Option<SystemTimeSpec> {
    fn from(time: NewTime) -> Self {
        match time {
            NewTime::Unchanged => None,
            NewTime::Now => Some(SystemTimeSpec::SymbolicNow),
            NewTime::SinceEpoch(time) => Some(SystemTimeSpec::Absolute(SystemClock::UNIX_EPOCH + time)),
        }
    }
}
