//! Opening a file, and its attributes.

use crate::wasi::abi::{FileStat, FileType, OpenFlags, Rights, timestamp};
use crate::wasi::directory::Place;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::open::OpenRequest;
use crate::wasi::sys::{Errno, Result};
use crate::wasi::times::NewTime;
use crate::wasi::waiter::Waiter;
use cap_fs_ext::{MetadataExt, OpenOptionsMaybeDirExt, SystemTimeSpec};
use cap_std::fs::{Metadata, OpenOptions, OpenOptionsExt};
use cap_std::time::SystemClock;
use std::fs::{File, FileTimes};
use std::os::windows::io::AsHandle;
use std::time::SystemTime;
use winx::file::{AccessMode, Flags, ShareMode};

pub use crate::wasi::sys::growth::allocate;

/// Adds creating to `options`, and opens a file or a directory.
pub fn open(place: &Place<'_>, request: &OpenRequest, mut options: OpenOptions, _: &Waiter) -> Outcome<File> {
    let (writes, creates) = (request.access.contains(Rights::FD_WRITE), request.how.contains(OpenFlags::CREATE));
    // What may be a directory is opened so that it cannot be renamed or removed, which must not hold for a file.
    if place.directory.metadata(place.path).is_ok_and(|metadata| metadata.is_dir()) {
        if writes || creates {
            return Err(if request.is_exclusive() { Errno::EXIST } else { Errno::ISDIR }.into());
        }
        options.maybe_dir(true);
    }
    if creates && !writes {
        // cap-std creates a file only for writing, but this decides what the handle can do.
        options.write(true).access_mode(AccessMode::GENERIC_READ.bits());
    }
    options.create(creates).create_new(request.is_exclusive());
    match place.directory.open_with(place.path, &options).map_err(Failure::from) {
        // How cap-std reports a loop of links.
        Err(Failure::Errno(Errno::MLINK)) => Err(Errno::LOOP.into()),
        opened => Ok(opened?.into_std()),
    }
}

/// Windows has no procfs.
pub fn exposes_a_process(_: &File, _: &FileStat) -> Result<bool> {
    Ok(false)
}

pub fn leads_to_open_files(_: &cap_std::fs::Dir) -> std::io::Result<bool> {
    Ok(false)
}

pub fn stat(file: &File) -> Outcome<FileStat> {
    let kind = winx::winapi_util::file::typ(file)?;
    if kind.is_disk() {
        return Ok(FileStat::from(&Metadata::from_file(file)?));
    }
    let file_type = if kind.is_char() { FileType::CharacterDevice } else { FileType::Unknown };
    Ok(FileStat { file_type, links: 1, ..FileStat::default() })
}

/// It must come from an open file, as that of a directory's entry does not.
impl From<&Metadata> for FileStat {
    fn from(metadata: &Metadata) -> Self {
        let [accessed, modified] = [metadata.accessed(), metadata.modified()].map(|time| {
            let time = time.ok().and_then(|time| time.duration_since(SystemClock::UNIX_EPOCH).ok()).unwrap_or_default();
            timestamp(time.as_secs() as i64, time.subsec_nanos().into())
        });
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            file_type: metadata.file_type().into(),
            mode: 0,
            links: metadata.nlink(),
            size: metadata.len(),
            blocks: metadata.len() / 512,
            accessed,
            modified,
            changed: modified,
        }
    }
}

impl From<cap_std::fs::FileType> for FileType {
    fn from(host: cap_std::fs::FileType) -> Self {
        match host {
            _ if host.is_symlink() => Self::SymbolicLink,
            _ if host.is_dir() => Self::Directory,
            _ if host.is_file() => Self::RegularFile,
            _ => Self::Unknown,
        }
    }
}

/// Those of the last access and of the last change to the contents.
pub fn set_times(file: &File, times: [NewTime; 2]) -> Outcome {
    let mut new = FileTimes::new();
    for (time, set) in times.into_iter().zip([FileTimes::set_accessed, FileTimes::set_modified]) {
        new = match time.for_path()? {
            None => new,
            Some(SystemTimeSpec::SymbolicNow) => set(new, SystemTime::now()),
            Some(SystemTimeSpec::Absolute(time)) => set(new, time.into_std()),
        };
    }
    // A handle for reading lacks the right.
    let access = AccessMode::FILE_WRITE_ATTRIBUTES;
    Ok(winx::file::reopen_file(file.as_handle(), access, ShareMode::all(), Flags::empty())?.set_times(new)?)
}

pub fn set_size(file: &File, size: u64) -> Outcome {
    i64::try_from(size).map_err(|_| Errno::INVAL)?;
    Ok(file.set_len(size)?)
}

/// Windows flushes only through a handle that can write, which that of a directory cannot.
pub fn can_sync(file: &File) -> bool {
    let writing = AccessMode::FILE_WRITE_DATA | AccessMode::FILE_APPEND_DATA;
    winx::file::query_access_information(file.as_handle()).is_ok_and(|access| access.intersects(writing))
}
