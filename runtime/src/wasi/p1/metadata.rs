//! Reading and changing the attributes of files, by descriptor and by path.

use super::{Call, Snapshot, last_link};
use crate::wasi::abi::{self, FileStat, Rights, TimeFlags};
use crate::wasi::failure::Outcome;
use crate::wasi::resource::Resource;
use crate::wasi::sys::Errno;
use crate::wasi::times::NewTime;
use crate::wasi::waiter::Waiter;
use rustix::event::Timespec;

impl Call<'_> {
    pub(super) async fn fd_filestat_get(&mut self, fd: u32, result: u32) -> Outcome {
        let resource = self.wasi.descriptors.resource(fd, Rights::FD_FILESTAT_GET)?;
        let stat = match resource {
            Resource::File(file) => self.waiter.run(move |_| file.stat()).await?,
            Resource::Directory(directory) => self.waiter.run(move |_| directory.own_stat()).await?,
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
        let FileStat { device, inode, file_type, links, size, accessed, modified, changed, .. } = stat;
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
        let times = new_times(accessed, modified, flags)?;
        let resource = self.wasi.descriptors.resource(fd, Rights::FD_FILESTAT_SET_TIMES)?;
        let job = move |_: &Waiter| match resource {
            Resource::File(file) => file.set_times(times),
            Resource::Directory(directory) => directory.set_own_times(times),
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
        let times = new_times(accessed, modified, flags)?;
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_FILESTAT_SET_TIMES)?;
        let path = self.memory.read_path(path, length)?;
        self.waiter.run(move |_| directory.set_times(&path, last, times)).await
    }
}

fn new_times(accessed: u64, modified: u64, flags: u32) -> Outcome<[NewTime; 2]> {
    const SECOND: u64 = 1_000_000_000;
    let flags: TimeFlags = abi::flags(flags)?;
    let one = |time: u64, given, now| match (flags.contains(given), flags.contains(now)) {
        (false, false) => Ok(NewTime::Unchanged),
        (false, true) => Ok(NewTime::Now),
        (true, false) => {
            Ok(NewTime::SinceEpoch(Timespec { tv_sec: (time / SECOND) as _, tv_nsec: (time % SECOND) as _ }))
        }
        (true, true) => Err(Errno::INVAL),
    };
    Ok([
        one(accessed, TimeFlags::ACCESSED, TimeFlags::ACCESSED_NOW)?,
        one(modified, TimeFlags::MODIFIED, TimeFlags::MODIFIED_NOW)?,
    ])
}
