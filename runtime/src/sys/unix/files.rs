//! Files and directories on Unix.

use crate::sys::files::{FileIdentity, ListedFile, is_cache_entry};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::process::{Resource, geteuid, getrlimit};
use std::fs::{DirBuilder, File, Metadata};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// All access goes through the descriptor that was checked, so it does not matter who controls the path to it.
pub(crate) struct PrivateDir(File);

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
        // macOS drops the bit from a new file. So no one may open this one until it has been set again.
        let file = File::from(fs::openat(&self.0, name, flags, Mode::SVTX)?);
        _ = fs::fchmod(&file, Mode::RUSR | Mode::WUSR | Mode::SVTX);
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
                modified: (stat.st_mtime as _, stat.st_mtime_nsec as _),
                is_marked: is_cache_entry(stat.st_mode as _),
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
pub(crate) fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// The file itself, from which the standard library can copy within the kernel.
pub(crate) type FileReader<'a> = &'a File;

/// A file can have only one at a time.
pub(crate) fn reader_at(mut file: &File, offset: u64) -> io::Result<FileReader<'_>> {
    file.seek(SeekFrom::Start(offset)).map(|_| file)
}

pub(in crate::sys) fn identify(file: &File) -> Option<FileIdentity> {
    let file = file.metadata().ok()?;
    let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
    Some(FileIdentity { device: file.dev(), inode: file.ino(), len: file.len(), modified, changed, start: 0 })
}

/// Opens or makes a file in a directory that other users can write to, and so follows no link.
pub(in crate::sys) fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).custom_flags(libc::O_NOFOLLOW).open(path)
}
