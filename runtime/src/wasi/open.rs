//! Opening a file or a directory beneath a directory, as `openat` does.

use super::abi::{FdFlags, FileType, OpenFlags, Rights};
use super::directory::{Directory, LastLink, Place};
use super::failure::Outcome;
use super::file::{self, File};
use super::forbidden;
use super::resource::Resource;
use super::waiter::Waiter;
use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{OFlags, Stat, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT};
use rustix::io::Errno;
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
            match FileType::from(&stat) {
                FileType::Directory if truncates => return Err(Errno::ISDIR.into()),
                FileType::Directory => {
                    let directory = Directory::new(Dir::from(fd), place.perms, parent.root.clone());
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
            Ok(Resource::File(File::opened(fd, &stat, self.access, place.perms, self.flags).into()))
        })
    }

    fn is_exclusive(&self) -> bool {
        self.how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE)
    }

    /// Opens without truncating, since the file may turn out to be a forbidden one.
    fn open_checked(&self, place: &Place<'_>, waiter: &Waiter) -> Outcome<(OwnedFd, Stat)> {
        let options = self.options();
        let fd = OwnedFd::from(waiter.block(|| Ok(place.directory.open_with(place.path, &options)?))?.into_std());
        let stat = rustix::fs::fstat(&fd)?;
        forbidden::check_opened(fd.as_fd(), &stat)?;
        Ok((fd, stat))
    }

    fn options(&self) -> OpenOptions {
        // cap-std's own options for these would tie them to write access.
        let mut custom = OFlags::NOCTTY;
        custom.set(OFlags::CREATE, self.how.contains(OpenFlags::CREATE));
        custom.set(OFlags::EXCL, self.is_exclusive());
        custom.set(OFlags::APPEND, self.flags.contains(FdFlags::APPEND));
        let mut options = OpenOptions::new();
        options
            .read(self.access.contains(Rights::FD_READ))
            .write(self.access.contains(Rights::FD_WRITE))
            .follow(FollowSymlinks::follow(self.last == LastLink::Target))
            .sync(self.flags.contains(FdFlags::SYNC))
            .dsync(self.flags.contains(FdFlags::DSYNC))
            .rsync(self.flags.contains(FdFlags::RSYNC))
            // A named pipe that is opened in vain must not wait for its other end.
            .nonblock(self.flags.contains(FdFlags::NONBLOCK) || self.how.contains(OpenFlags::DIRECTORY))
            .custom_flags(custom.bits() as i32);
        options
    }
}

fn truncate(fd: &OwnedFd, stat: &Stat, waiter: &Waiter) -> Outcome {
    // An empty file, as a new one is, only needs its time set. Truncating it would make ext4 flush it on closing.
    let time = |tv_nsec| Timespec { tv_sec: 0, tv_nsec };
    let modified_now = Timestamps { last_access: time(UTIME_OMIT), last_modification: time(UTIME_NOW) };
    if stat.st_size == 0 && rustix::fs::futimens(fd, &modified_now).is_ok() {
        return Ok(());
    }
    file::resize(fd.as_fd(), 0, waiter)
}
