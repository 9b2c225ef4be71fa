//! Opening a file or a directory beneath a directory, as `openat` does.

use super::abi::{FdFlags, FileStat, FileType, OpenFlags, Rights};
use super::directory::{Directory, LastLink, Place};
use super::failure::Outcome;
use super::file::{self, File};
use super::forbidden;
use super::resource::Resource;
use super::sys::{self, Errno};
use super::times::NewTime;
use super::waiter::Waiter;
use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};
use std::fs;
use std::path::Path;

#[derive(Clone, Copy)]
pub(super) struct OpenRequest {
    pub last: LastLink,
    pub how: OpenFlags,
    /// `FD_READ`, `FD_WRITE` or both.
    pub access: Rights,
    pub flags: FdFlags,
}

impl OpenRequest {
    pub fn open(&self, parent: &Directory, path: &Path, waiter: &Waiter) -> Outcome<Resource> {
        let wants_directory = self.how.contains(OpenFlags::DIRECTORY);
        if wants_directory && self.how.intersects(OpenFlags::CREATE | OpenFlags::EXCLUSIVE | OpenFlags::TRUNCATE) {
            return Err(Errno::INVAL.into());
        }
        let last = if self.is_exclusive() { LastLink::Itself } else { self.last.of(path) };
        parent.at(path, last, |place| {
            if self.access.contains(Rights::FD_WRITE) || self.how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) {
                place.perms.allow_change()?;
            }
            let (fd, stat) = self.open_checked(&place, waiter)?;
            let truncates = self.how.contains(OpenFlags::TRUNCATE);
            match stat.file_type {
                FileType::Directory if truncates => return Err(Errno::ISDIR.into()),
                FileType::Directory => {
                    let directory = Directory::new(Dir::from_std_file(fd), place.perms, parent.root.clone());
                    return Ok(Resource::Directory(directory.into()));
                }
                _ if wants_directory => return Err(Errno::NOTDIR.into()),
                FileType::RegularFile if truncates && self.access.contains(Rights::FD_WRITE) => {
                    truncate(&fd, &stat, waiter)?
                }
                // A file can be truncated by an open for reading, but not through its descriptor.
                FileType::RegularFile if truncates => {
                    let for_writing = Self { access: Rights::FD_WRITE, how: OpenFlags::empty(), ..*self };
                    let (fd, stat) = for_writing.open_checked(&place, waiter)?;
                    truncate(&fd, &stat, waiter)?;
                }
                _ => {}
            }
            Ok(Resource::File(File::opened(fd, stat.file_type, self.access, place.perms, self.flags).into()))
        })
    }

    pub fn is_exclusive(&self) -> bool {
        self.how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE)
    }

    /// Opens without truncating, since the file may turn out to be a forbidden one.
    fn open_checked(&self, place: &Place<'_>, waiter: &Waiter) -> Outcome<(fs::File, FileStat)> {
        let fd = sys::files::open(place, self, self.options(), waiter)?;
        let stat = sys::files::stat(&fd)?;
        forbidden::check_opened(&fd, &stat)?;
        Ok((fd, stat))
    }

    fn options(&self) -> OpenOptions {
        let mut options = OpenOptions::new();
        options
            .read(self.access.contains(Rights::FD_READ))
            .write(self.access.contains(Rights::FD_WRITE))
            .follow(FollowSymlinks::follow(self.last == LastLink::Target))
            .sync(self.flags.contains(FdFlags::SYNC))
            .dsync(self.flags.contains(FdFlags::DSYNC))
            .rsync(self.flags.contains(FdFlags::RSYNC))
            // A named pipe that is opened in vain must not wait for its other end.
            .nonblock(self.flags.contains(FdFlags::NONBLOCK) || self.how.contains(OpenFlags::DIRECTORY));
        options
    }
}

fn truncate(fd: &fs::File, stat: &FileStat, waiter: &Waiter) -> Outcome {
    // An empty file, as a new one is, only needs its time set. Truncating it would make ext4 flush it on closing.
    if stat.size == 0 && sys::files::set_times(fd, [NewTime::Unchanged, NewTime::Now]).is_ok() {
        return Ok(());
    }
    file::resize(fd, 0, waiter)
}
