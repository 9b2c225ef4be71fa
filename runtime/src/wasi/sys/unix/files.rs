//! Opening a file, and its attributes.

use super::fifo;
use crate::wasi::abi::{FdFlags, FileStat, FileType, OpenFlags, timestamp};
use crate::wasi::directory::Place;
use crate::wasi::failure::Outcome;
use crate::wasi::open::OpenRequest;
use crate::wasi::sys::Result;
use crate::wasi::times::NewTime;
use crate::wasi::waiter::Waiter;
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::{Mode, OFlags, RawMode, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use std::fs::File;

pub use super::kernel::allocate;

/// Adds creating and appending to `options`, and opens a file or a directory.
pub fn open(place: &Place<'_>, request: &OpenRequest, mut options: OpenOptions, waiter: &Waiter) -> Outcome<File> {
    // cap-std's own options for these would tie them to write access.
    let mut custom = OFlags::NOCTTY;
    custom.set(OFlags::CREATE, request.how.contains(OpenFlags::CREATE));
    custom.set(OFlags::EXCL, request.is_exclusive());
    custom.set(OFlags::APPEND, request.flags.contains(FdFlags::APPEND));
    options.custom_flags(custom.bits() as i32);
    if waiter.must_not_block() && fifo::would_wait(place, request) {
        return fifo::open(place, request, options, waiter);
    }
    waiter.block(|| Ok(place.directory.open_with(place.path, &options)?.into_std()))
}

/// What procfs keeps for the owner is a process's memory, its environment and the like.
pub fn exposes_a_process(file: &File, stat: &FileStat) -> Result<bool> {
    let is_private =
        stat.file_type == FileType::RegularFile && !Mode::from_raw_mode(stat.mode as RawMode).contains(Mode::ROTH);
    Ok(is_private && super::kernel::is_procfs(&rustix::fs::fstatfs(file)?))
}

/// Whether the host's open files can be reached from this directory.
pub fn leads_to_open_files(directory: &Dir) -> std::io::Result<bool> {
    is_among(directory, super::kernel::WAYS_TO_OPEN_FILES)
}

fn is_among(directory: &Dir, paths: &[&str]) -> std::io::Result<bool> {
    for other in paths.iter().filter_map(|&path| rustix::fs::stat(path).ok()) {
        let own = rustix::fs::fstat(directory)?;
        if (own.st_dev, own.st_ino) == (other.st_dev, other.st_ino) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn stat(file: &File) -> Outcome<FileStat> {
    let stat = rustix::fs::fstat(file)?;
    // The fields' types vary with the host.
    Ok(FileStat {
        device: stat.st_dev as _,
        inode: stat.st_ino as _,
        file_type: rustix::fs::FileType::from_raw_mode(stat.st_mode).into(),
        mode: stat.st_mode as _,
        links: stat.st_nlink as _,
        size: stat.st_size as _,
        blocks: stat.st_blocks as _,
        accessed: timestamp(stat.st_atime as _, stat.st_atime_nsec as _),
        modified: timestamp(stat.st_mtime as _, stat.st_mtime_nsec as _),
        changed: timestamp(stat.st_ctime as _, stat.st_ctime_nsec as _),
    })
}

impl From<&Metadata> for FileStat {
    fn from(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            file_type: rustix::fs::FileType::from_raw_mode(metadata.mode() as RawMode).into(),
            mode: metadata.mode(),
            links: metadata.nlink(),
            size: metadata.size(),
            blocks: metadata.blocks(),
            accessed: timestamp(metadata.atime(), metadata.atime_nsec()),
            modified: timestamp(metadata.mtime(), metadata.mtime_nsec()),
            changed: timestamp(metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

impl From<rustix::fs::FileType> for FileType {
    fn from(host: rustix::fs::FileType) -> Self {
        use rustix::fs::FileType as Host;
        match host {
            Host::BlockDevice => Self::BlockDevice,
            Host::CharacterDevice => Self::CharacterDevice,
            Host::Directory => Self::Directory,
            Host::RegularFile => Self::RegularFile,
            Host::Socket => Self::StreamSocket,
            Host::Symlink => Self::SymbolicLink,
            Host::Fifo | Host::Unknown => Self::Unknown,
        }
    }
}

/// Those of the last access and of the last change to the contents.
pub fn set_times(file: &File, times: [NewTime; 2]) -> Outcome {
    let [last_access, last_modification] = times.map(|time| match time {
        NewTime::Unchanged => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        NewTime::Now => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
        NewTime::SinceEpoch(time) => time,
    });
    Ok(rustix::fs::futimens(file, &Timestamps { last_access, last_modification })?)
}

pub fn set_size(file: &File, size: u64) -> Outcome {
    Ok(super::retry_on_intr(|| rustix::fs::ftruncate(file, size))?)
}

/// Any descriptor can be asked to flush.
pub fn can_sync(_: &File) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_known_by_any_of_its_paths() {
        let is_listed = |path| {
            let directory = Dir::open_ambient_dir(path, cap_std::ambient_authority()).unwrap();
            is_among(&directory, &["/missing", "/", "/dev"]).unwrap()
        };
        assert_eq!(["/", "/usr/..", "/usr/../dev", "/usr"].map(is_listed), [true, true, true, false]);
    }
}
