//! `path_open`: from the guest's flags and rights to a descriptor.

use super::Call;
use super::descriptors::apply_flags;
use crate::wasi::abi::{self, FdFlags, FileType, LookupFlags, OpenFlags, Rights};
use crate::wasi::blocking::Waiter;
use crate::wasi::descriptor::{Descriptor, Directory, File, Resource, RightsPair};
use crate::wasi::failure::{Failure, Outcome};
use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, FileTypeExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use rustix::io::Errno;
use std::time::Duration;

/// How often a named pipe is tried for a reader. No system call waits for one with a timeout.
const READER_RETRY: Duration = Duration::from_millis(5);

impl Call<'_> {
    #[expect(clippy::too_many_arguments, reason = "the signature is WASI's")]
    pub(super) fn path_open(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        length: u32,
        how: u32,
        base: u64,
        inheriting: u64,
        flags: u32,
        result: u32,
    ) -> Outcome {
        let (base, inheriting): (Rights, Rights) = (abi::flags(base)?, abi::flags(inheriting)?);
        let request =
            Request { lookup: abi::flags(lookup)?, how: abi::flags(how)?, rights: base, flags: abi::flags(flags)? };
        let path = self.memory.read_path(path, length)?;
        let parent = self.wasi.descriptors.get(fd, request.needs())?;
        let given_up = parent.given_up.inheriting;
        let resource = match &parent.resource {
            Resource::Directory(_) if given_up.intersects(base | inheriting) => return Err(Failure::NotCapable),
            Resource::Directory(directory) => request.open(directory, path, self.waiter)?,
            Resource::File(_) => return Err(Errno::NOTDIR.into()),
            _ => return Err(Errno::BADF.into()),
        };
        let given_up = RightsPair { base: given_up, inheriting: given_up };
        let opened = self.wasi.descriptors.insert(Descriptor { resource, given_up });
        self.memory.write_u32s(result, [opened])
    }
}

struct Request {
    lookup: LookupFlags,
    how: OpenFlags,
    rights: Rights,
    flags: FdFlags,
}

impl Request {
    /// The rights that the parent directory must have.
    fn needs(&self) -> Rights {
        let mut needs = Rights::PATH_OPEN;
        needs.set(Rights::PATH_CREATE_FILE, self.how.contains(OpenFlags::CREATE));
        needs.set(Rights::PATH_FILESTAT_SET_SIZE, self.how.contains(OpenFlags::TRUNCATE));
        needs
    }

    /// Creating and truncating count as writing, and a file that is not asked for writing is read.
    fn access(&self) -> Rights {
        let mut access = self.rights & (Rights::FD_READ | Rights::FD_WRITE);
        if access.is_empty() {
            access = Rights::FD_READ;
        }
        if self.how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) {
            access |= Rights::FD_WRITE;
        }
        access
    }

    fn options(&self) -> OpenOptions {
        let mut options = OpenOptions::new();
        options
            .read(self.access().contains(Rights::FD_READ))
            .write(self.access().contains(Rights::FD_WRITE))
            .create(self.how.contains(OpenFlags::CREATE))
            .create_new(self.how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE))
            .truncate(self.how.contains(OpenFlags::TRUNCATE))
            .follow(FollowSymlinks::follow(self.lookup.contains(LookupFlags::SYMLINK_FOLLOW)))
            .sync(self.flags.contains(FdFlags::SYNC))
            .dsync(self.flags.contains(FdFlags::DSYNC))
            .rsync(self.flags.contains(FdFlags::RSYNC))
            .nonblock(self.flags.contains(FdFlags::NONBLOCK))
            .custom_flags(OFlags::NOCTTY.bits() as i32);
        options
    }

    fn open(&self, parent: &Directory, path: &str, waiter: &mut Waiter) -> Outcome<Resource> {
        let wants_directory = self.how.contains(OpenFlags::DIRECTORY);
        if wants_directory && self.how.intersects(OpenFlags::CREATE | OpenFlags::EXCLUSIVE | OpenFlags::TRUNCATE) {
            return Err(Errno::INVAL.into());
        }
        if self.access().contains(Rights::FD_WRITE) {
            parent.perms.allow_change()?;
        }
        // A named pipe that is opened in vain, or by an interruptible guest, must not wait for its other end.
        let must_not_wait = (wants_directory || waiter.is_interruptible()) && !self.flags.contains(FdFlags::NONBLOCK);
        let handle = match must_not_wait {
            true => open_without_blocking(&parent.handle, path, self.options(), waiter)?,
            false => parent.handle.open_with(path, &self.options())?,
        };
        match FileType::from(&handle.metadata()?) {
            FileType::Directory => {
                Ok(Resource::Directory(Directory::new(Dir::from_std_file(handle.into_std()), parent.perms, None)))
            }
            _ if wants_directory => Err(Errno::NOTDIR.into()),
            file_type => {
                let file = File { handle, file_type, flags: self.flags, access: self.access(), perms: parent.perms };
                // Appending is set afterwards, because cap-std refuses it together with truncation.
                if must_not_wait || self.flags.contains(FdFlags::APPEND) {
                    apply_flags(&file)?;
                }
                Ok(Resource::File(file))
            }
        }
    }
}

/// The reader of a named pipe returns at once, and waits in its first read instead.
fn open_without_blocking(
    parent: &Dir,
    path: &str,
    mut options: OpenOptions,
    waiter: &mut Waiter,
) -> Outcome<cap_std::fs::File> {
    options.nonblock(true);
    loop {
        match parent.open_with(path, &options).map_err(Failure::from) {
            Err(Failure::Errno(Errno::NXIO)) if parent.metadata(path)?.file_type().is_fifo() => {
                waiter.poll(&mut [], READER_RETRY)?;
            }
            opened => return opened,
        }
    }
}
