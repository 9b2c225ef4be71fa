//! Names, links and listings.

use crate::wasi::abi::FileStat;
use crate::wasi::directory::DirectoryEntry;
use crate::wasi::failure::{Failure, Outcome};
use crate::wasi::sys::Errno;
use crate::wasi::times::NewTime;
use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, ReadDir};
use std::fs::File;
use std::path::{Component, Path, PathBuf};

pub fn path_from_bytes(bytes: Vec<u8>) -> Outcome<PathBuf> {
    Ok(String::from_utf8(bytes).map_err(|_| Errno::ILSEQ)?.into())
}

/// Refuses a path that Windows would not take for plain names, and that might so lead past cap-std's checks. A colon
/// names a drive or a hidden stream, and a final dot or space is dropped.
pub fn check_path(path: &Path) -> Outcome {
    path.components().try_for_each(|component| match component {
        Component::Prefix(_) => Err(Failure::Escape),
        Component::Normal(name) => match name.as_encoded_bytes() {
            [.., b'.' | b' '] => Err(Errno::INVAL.into()),
            name if name.contains(&b':') => Err(Errno::INVAL.into()),
            _ => Ok(()),
        },
        _ => Ok(()),
    })
}

/// No directory holds all drives.
pub fn is_root(_: &Dir) -> bool {
    false
}

pub fn reopen(directory: &Dir) -> Outcome<File> {
    Ok(directory.try_clone()?.into_std_file())
}

pub fn set_times(directory: &Dir, [accessed, modified]: [NewTime; 2]) -> Outcome {
    Ok(directory.set_times(".", accessed.for_path()?, modified.for_path()?)?)
}

/// A link must say whether it leads to a directory, and its text must have backslashes.
pub fn symlink(directory: &Dir, target: &Path, path: &Path) -> Outcome {
    check_path(target)?;
    let target = with_separator(target, "\\")?;
    let reached = path.parent().unwrap_or(path).join(&target);
    match directory.metadata(reached).is_ok_and(|metadata| metadata.is_dir()) {
        true => Ok(directory.symlink_dir(target, path)?),
        false => Ok(directory.symlink_file(target, path)?),
    }
}

pub fn read_link(directory: &Dir, path: &Path) -> Outcome<PathBuf> {
    with_separator(&directory.read_link_contents(path)?, "/")
}

fn with_separator(path: &Path, separator: &str) -> Outcome<PathBuf> {
    Ok(path.to_str().ok_or(Errno::ILSEQ)?.replace(['/', '\\'], separator).into())
}

/// The entries of a directory, without `.` and `..`.
pub struct Entries(ReadDir);

impl Entries {
    pub fn open(directory: &Dir) -> Outcome<Self> {
        Ok(Self(directory.entries()?))
    }

    /// Those that are left. `directory` is the one that was opened.
    pub fn rest(&mut self, directory: &Dir) -> impl Iterator<Item = Outcome<DirectoryEntry>> {
        self.0.by_ref().map(|entry| {
            let entry = entry?;
            let name = entry.file_name();
            // Only an open file tells its number, and not every file can be opened.
            let inode = directory.symlink_metadata(&name).map_or(0, |metadata| FileStat::from(&metadata).inode);
            Ok(DirectoryEntry { name, inode, file_type: entry.file_type()?.into() })
        })
    }
}
