//! Names, links and listings.

use super::files;
use crate::wasi::abi::{FileStat, FileType};
use crate::wasi::directory::DirectoryEntry;
use crate::wasi::failure::Outcome;
use crate::wasi::times::NewTime;
use cap_fs_ext::MetadataExt;
use cap_std::fs::Dir;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// As for a native program, a path is any bytes.
pub fn path_from_bytes(bytes: Vec<u8>) -> Outcome<PathBuf> {
    Ok(OsString::from_vec(bytes).into())
}

/// Refuses a path that the system would not take for plain names. Here there is none.
pub fn check_path(_: &Path) -> Outcome {
    Ok(())
}

/// Whether it is the host's `/`.
pub fn is_root(directory: &Dir) -> bool {
    let (Ok(granted), Ok(root)) = (directory.dir_metadata(), std::fs::metadata("/")) else { return false };
    granted.dev() == root.dev() && granted.ino() == root.ino()
}

/// A handle that can be listed and synced. `directory` may be good only for resolving paths.
pub fn reopen(directory: &Dir) -> Outcome<File> {
    Ok(directory.open(".")?.into_std())
}

pub fn set_times(directory: &Dir, times: [NewTime; 2]) -> Outcome {
    files::set_times(&reopen(directory)?, times)
}

pub fn symlink(directory: &Dir, target: &Path, path: &Path) -> Outcome {
    Ok(directory.symlink_contents(target, path)?)
}

pub fn read_link(directory: &Dir, path: &Path) -> Outcome<PathBuf> {
    Ok(directory.read_link_contents(path)?)
}

/// The entries of a directory, without `.` and `..`.
pub struct Entries(rustix::fs::Dir);

impl Entries {
    pub fn open(directory: &Dir) -> Outcome<Self> {
        Ok(Self(rustix::fs::Dir::new(reopen(directory)?)?))
    }

    /// Those that are left. `directory` is the one that was opened.
    pub fn rest(&mut self, directory: &Dir) -> impl Iterator<Item = Outcome<DirectoryEntry>> {
        let describe = |entry: rustix::fs::DirEntry| {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let file_type = match entry.file_type() {
                _ if name == "." || name == ".." => return None,
                // Some file systems keep no types in their directories.
                rustix::fs::FileType::Unknown => directory
                    .symlink_metadata(name)
                    .map_or(FileType::Unknown, |metadata| FileStat::from(&metadata).file_type),
                known => known.into(),
            };
            Some(DirectoryEntry { name: name.to_owned(), inode: entry.ino(), file_type })
        };
        self.0.by_ref().filter_map(move |entry| entry.map(describe).map_err(Into::into).transpose())
    }
}
