//! What the cache needs of the file system: files that no other user and no guest can change, and a way to know a file
//! again.
//!
//! A guest runs as the user, and may be granted any directory, so neither a path nor an owner sets an entry apart. The
//! sticky bit does: it means nothing on a regular file, it follows the file through links and renames, and no WASI call
//! can set it. The cache uses only files that have it, and WASI opens none of them.

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::process::{Resource, geteuid, getrlimit};
use serde::{Deserialize, Serialize};
use std::fs::{DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

/// More than the two seconds to which the coarsest file systems round their times.
const SETTLING_TIME: Duration = Duration::from_secs(3);

/// Whether a file with this `st_mode` is marked as an entry of [the cache](crate::Config::cache_dir).
///
/// Entries hold machine code. [`wasi`](crate::wasi) refuses to open one, and so must a host function of yours that opens
/// files for a guest. Ask the open file for its mode, not the path.
pub fn is_cache_entry(mode: u32) -> bool {
    let bits = Mode::from_raw_mode(mode);
    let is_executable = bits.intersects(Mode::XUSR | Mode::XGRP | Mode::XOTH);
    FileType::from_raw_mode(mode).is_file() && bits.contains(Mode::SVTX) && !is_executable
}

/// Stands for a file's contents. Every write sets the change time, and no call can set it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileIdentity {
    device: u64,
    inode: u64,
    len: u64,
    modified: (i64, i64),
    changed: (i64, i64),
    /// Where the part starts that is meant.
    start: u64,
}

impl FileIdentity {
    /// Nothing for a file that changed so lately that another write could be given the same time.
    pub fn of(file: &File) -> Option<Self> {
        let settled = SystemTime::UNIX_EPOCH.elapsed().ok()?.checked_sub(SETTLING_TIME)?;
        let file = file.metadata().ok()?;
        let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        let identity = Self { device: file.dev(), inode: file.ino(), len: file.len(), modified, changed, start: 0 };
        (changed < (settled.as_secs() as i64, settled.subsec_nanos().into())).then_some(identity)
    }

    pub fn at(self, start: u64) -> Self {
        Self { start, ..self }
    }
}

/// All access goes through the descriptor that was checked, so it does not matter who controls the path to it.
pub(crate) struct PrivateDir(File);

pub(crate) struct ListedFile {
    pub name: String,
    pub bytes: u64,
    /// Seconds and nanoseconds since the epoch.
    pub modified: (i64, u64),
    pub is_marked: bool,
}

impl PrivateDir {
    pub fn open(path: &Path) -> io::Result<Self> {
        let directory = File::from(fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?);
        ensure_private(&directory.metadata()?)?;
        Ok(Self(directory))
    }

    pub fn open_or_create(path: &Path) -> io::Result<Self> {
        match Self::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                DirBuilder::new().recursive(true).mode(0o700).create(path)?;
                Self::open(path)
            }
            outcome => outcome,
        }
    }

    /// Opens a file that [`Self::create_file`] made, and that is still as private as the directory.
    pub fn open_file(&self, name: &str, for_writing: bool) -> io::Result<File> {
        // Opening a FIFO would block. On a regular file the flag does nothing.
        let access = if for_writing { OFlags::RDWR } else { OFlags::RDONLY };
        let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(fs::openat(&self.0, name, flags, Mode::empty())?);
        let metadata = file.metadata()?;
        ensure_private(&metadata)?;
        if is_cache_entry(metadata.mode()) { Ok(file) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    pub fn create_file(&self, name: &str) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = File::from(fs::openat(&self.0, name, flags, Mode::RUSR | Mode::WUSR | Mode::SVTX)?);
        if !is_cache_entry(file.metadata()?.mode()) {
            self.remove(name)?;
            return Err(io::Error::other(
                "its file system does not keep the sticky bit, which hides entries from guests",
            ));
        }
        Ok(file)
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fs::renameat(&self.0, from, &self.0, to)?)
    }

    /// It is no error if the file is gone already.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        match fs::unlinkat(&self.0, name, AtFlags::empty()) {
            Err(rustix::io::Errno::NOENT) => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Leaves out directories.
    pub fn list(&self, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<ListedFile>> {
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name().to_str().ok().filter(|name| is_wanted(name))?;
            let stat = fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            (!FileType::from_raw_mode(stat.st_mode).is_dir()).then(|| ListedFile {
                name: name.into(),
                bytes: stat.st_size as u64,
                modified: (stat.st_mtime, stat.st_mtime_nsec),
                is_marked: is_cache_entry(stat.st_mode),
            })
        };
        Ok(fs::Dir::read_from(&self.0)?.map_while(Result::ok).filter_map(describe).collect())
    }
}

/// With an access control list, the group's bits are the most that any entry of the list grants.
fn ensure_private(metadata: &Metadata) -> io::Result<()> {
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "other users can write to it"));
    }
    Ok(())
}

/// Fails where a plain write would raise a signal: beyond the process's limit on the size of files.
pub(crate) fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| offset + bytes.len() as u64 > limit) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    file.write_all_at(bytes, offset)
}

/// Leaves the file's cursor alone, so threads can share the file.
pub(crate) fn read_at(file: &File, offset: u64, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}
