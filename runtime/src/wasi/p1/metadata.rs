//! Reading and changing the attributes of files, by descriptor and by path.

use super::Call;
use crate::wasi::abi::{self, FileStat, LookupFlags, Rights, TimeFlags};
use crate::wasi::descriptor::Resource;
use crate::wasi::failure::Outcome;
use cap_fs_ext::{DirExt, SystemTimeSpec};
use cap_std::time::{Duration, SystemClock};
use rustix::fs::{Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;
use std::path::PathBuf;

impl Call<'_> {
    pub(super) fn fd_filestat_get(&mut self, fd: u32, result: u32) -> Outcome {
        let stat = match self.wasi.descriptors.resource(fd, Rights::FD_FILESTAT_GET)? {
            Resource::Input(input) => FileStat { file_type: input.file_type(), ..FileStat::default() },
            Resource::Output(output) => FileStat { file_type: output.file_type(), ..FileStat::default() },
            Resource::File(file) => FileStat::from(&file.handle.metadata()?),
            Resource::Directory(directory) => FileStat::from(&directory.handle.dir_metadata()?),
        };
        self.memory.write_words(result, stat.words())
    }

    pub(super) fn path_filestat_get(&mut self, fd: u32, lookup: u32, path: u32, length: u32, result: u32) -> Outcome {
        let lookup = abi::flags(lookup)?;
        let directory = &self.wasi.descriptors.directory(fd, Rights::PATH_FILESTAT_GET)?.handle;
        let path = self.memory.read_path(path, length)?;
        let metadata =
            if follows(lookup, path) { directory.metadata(path)? } else { directory.symlink_metadata(path)? };
        self.memory.write_words(result, FileStat::from(&metadata).words())
    }

    pub(super) fn fd_filestat_set_size(&mut self, fd: u32, size: u64) -> Outcome {
        let file = self.wasi.descriptors.file(fd, Rights::FD_FILESTAT_SET_SIZE)?;
        file.perms.allow_change()?;
        Ok(file.handle.set_len(size)?)
    }

    pub(super) fn fd_filestat_set_times(&mut self, fd: u32, accessed: u64, modified: u64, flags: u32) -> Outcome {
        let [accessed, modified] = NewTime::decode(accessed, modified, flags)?;
        let times = Timestamps { last_access: accessed.into(), last_modification: modified.into() };
        match self.wasi.descriptors.resource(fd, Rights::FD_FILESTAT_SET_TIMES)? {
            Resource::File(file) => {
                file.perms.allow_change()?;
                Ok(rustix::fs::futimens(&file.handle, &times)?)
            }
            Resource::Directory(directory) => {
                directory.perms.allow_change()?;
                Ok(rustix::fs::futimens(directory.reopen()?, &times)?)
            }
            _ => Err(Errno::BADF.into()),
        }
    }

    #[expect(clippy::too_many_arguments, reason = "the signature is WASI's")]
    pub(super) fn path_filestat_set_times(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        length: u32,
        accessed: u64,
        modified: u64,
        flags: u32,
    ) -> Outcome {
        let lookup = abi::flags(lookup)?;
        let [accessed, modified] = NewTime::decode(accessed, modified, flags)?;
        let directory = &self.wasi.descriptors.writable_directory(fd, Rights::PATH_FILESTAT_SET_TIMES)?.handle;
        let path = self.memory.read_path(path, length)?;
        // cap-std's own way to follow a link opens the file, which blocks on a named pipe.
        let path = if follows(lookup, path) { directory.canonicalize(path)? } else { PathBuf::from(path) };
        Ok(directory.set_symlink_times(path, accessed.into(), modified.into())?)
    }
}

/// Whether a link at the end of `path` stands for its target. As in POSIX, a final slash says so too.
fn follows(lookup: LookupFlags, path: &str) -> bool {
    lookup.contains(LookupFlags::SYMLINK_FOLLOW) || path.ends_with('/') || path.ends_with("/.")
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
