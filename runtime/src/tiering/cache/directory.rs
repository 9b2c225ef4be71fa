//! The cache as a whole: the names of its files, and its size limit. Files of other names are never touched.

use super::key::Key;
use crate::sys::PrivateDir;
use std::fs::File;
use std::io;
use std::path::Path;

/// Bounds the time that it takes to list the directory, which the first run of each module pays.
const MAX_FILES: u64 = 1000;

const EXTENSION: &str = ".wager";

pub(super) fn file_name(key: Key) -> String {
    format!("{key}{EXTENSION}")
}

/// An entry, or a file that was to become one.
fn is_ours(name: &str) -> bool {
    let is_key = |key: &str| key.len() == 2 * blake3::OUT_LEN && key.bytes().all(|digit| digit.is_ascii_hexdigit());
    name.ends_with(EXTENSION) && name.split('.').next().is_some_and(is_key)
}

/// Puts a file that `write` has filled in the entry's place, in one step.
pub(super) fn replace(dir: &PrivateDir, key: Key, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let unique = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    let draft = format!("{key}.{unique:x}{EXTENSION}");
    let outcome = write(&dir.create_file(&draft)?).and_then(|()| dir.rename(&draft, &file_name(key)));
    outcome.inspect_err(|_| _ = dir.remove(&draft))
}

/// Removes the least recently used files until the rest fit. The draft of a process that was killed goes the same way.
pub(super) fn trim(dir: &PrivateDir, limit: u64, most_files: u64) -> io::Result<()> {
    let (mut files, unusable): (Vec<_>, Vec<_>) = dir.list(is_ours)?.into_iter().partition(|file| file.is_marked);
    // No run will use these, and nothing keeps a guest from reading them.
    unusable.iter().try_for_each(|file| dir.remove(&file.name))?;
    files.sort_unstable_by_key(|file| std::cmp::Reverse(file.modified));
    let mut total = 0u64;
    for (position, file) in files.iter().enumerate() {
        total = total.saturating_add(file.bytes);
        if total > limit || position as u64 >= most_files.min(MAX_FILES) {
            dir.remove(&file.name)?;
        }
    }
    Ok(())
}

pub(crate) fn clear(path: &Path) -> io::Result<()> {
    match PrivateDir::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(dir) => dir.list(is_ours)?.iter().try_for_each(|file| dir.remove(&file.name)),
    }
}
