//! Files on Windows. It has no mark that would hide a cache's entries from guests, so a cache stays empty.

use crate::sys::files::{FileIdentity, ListedFile};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::windows::fs::FileExt;
use std::path::Path;

pub(crate) struct PrivateDir;

impl PrivateDir {
    pub fn open(path: &Path) -> io::Result<Self> {
        fs::read_dir(path).map(|_| Self)
    }

    pub fn open_or_create(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path).map(|()| Self)
    }

    pub fn open_file(&self, _: &str, _: bool) -> io::Result<File> {
        Err(ErrorKind::NotFound.into())
    }

    pub fn create_file(&self, _: &str) -> io::Result<File> {
        Err(io::Error::new(ErrorKind::Unsupported, "Wager keeps no cache on Windows"))
    }

    pub fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        Err(ErrorKind::NotFound.into())
    }

    /// It is no error if the file is gone already.
    pub fn remove(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    pub fn list(&self, _: impl Fn(&str) -> bool) -> io::Result<Vec<ListedFile>> {
        Ok(Vec::new())
    }
}

/// Only the cache writes so.
pub(crate) fn write_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)
}

/// Has a position of its own, since any read on another thread moves the file's cursor.
pub(crate) struct FileReader<'a>(&'a File, u64);

pub(crate) fn reader_at(file: &File, offset: u64) -> io::Result<FileReader<'_>> {
    Ok(FileReader(file, offset))
}

impl Read for FileReader<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.seek_read(bytes, self.1).inspect(|&count| self.1 += count as u64)
    }
}

impl Seek for FileReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.1.checked_add_signed(distance),
            SeekFrom::End(distance) => self.0.metadata()?.len().checked_add_signed(distance),
        };
        self.1 = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.1)
    }
}

/// Puts the file's cursor back afterwards, for a caller that has the file to itself.
pub(crate) fn read_exact_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let cursor = file.stream_position()?;
    let outcome = FileReader(file, offset).read_exact(bytes);
    file.seek(SeekFrom::Start(cursor)).and(outcome)
}

/// Only the cache asks.
pub(in crate::sys) fn identify(_: &File) -> Option<FileIdentity> {
    None
}

pub(in crate::sys) fn open_for_appending(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(path)
}
