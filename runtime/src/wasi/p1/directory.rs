//! The functions that list directories and change their entries.

use super::Call;
use crate::wasi::abi::Rights;
use crate::wasi::descriptor::Resource;
use crate::wasi::directory::LastLink;
use crate::wasi::failure::Outcome;
use rustix::io::Errno;
use std::os::unix::ffi::OsStrExt;

impl Call<'_> {
    /// A cookie is an index into the listing. A full buffer, even with its last entry cut, means that there is more.
    pub(super) fn fd_readdir(&mut self, fd: u32, buffer: u32, capacity: u32, cookie: u64, result: u32) -> Outcome {
        let Resource::Directory(directory) = &mut self.wasi.descriptors.get_mut(fd, Rights::FD_READDIR)?.resource
        else {
            return Err(Errno::BADF.into());
        };
        if cookie == 0 || directory.listing.is_empty() {
            directory.listing = directory.list(&self.waiter)?;
        }
        let mut page = Vec::new();
        for (index, entry) in directory.listing.iter().enumerate().skip(cookie.try_into().unwrap_or(usize::MAX)) {
            if page.len() >= capacity as usize {
                break;
            }
            let length_and_type = entry.name.len() as u64 | (entry.file_type as u64) << 32;
            page.extend([index as u64 + 1, entry.inode, length_and_type].map(u64::to_le_bytes).as_flattened());
            page.extend(entry.name.as_bytes());
        }
        page.truncate(capacity as usize);
        self.memory.write_bytes(buffer, &page)?;
        self.memory.write_size(result, page.len())
    }

    pub(super) fn path_create_directory(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_CREATE_DIRECTORY)?;
        directory.create_directory(&self.memory.read_path(path, length)?)
    }

    pub(super) fn path_remove_directory(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_REMOVE_DIRECTORY)?;
        directory.remove_directory(&self.memory.read_path(path, length)?)
    }

    pub(super) fn path_unlink_file(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_UNLINK_FILE)?;
        directory.remove_file(&self.memory.read_path(path, length)?)
    }

    pub(super) fn path_rename(
        &mut self,
        fd: u32,
        path: u32,
        length: u32,
        new_fd: u32,
        new_path: u32,
        new_length: u32,
    ) -> Outcome {
        let from = self.wasi.descriptors.writable_directory(fd, Rights::PATH_RENAME_SOURCE)?;
        let to = self.wasi.descriptors.writable_directory(new_fd, Rights::PATH_RENAME_TARGET)?;
        from.rename(&self.memory.read_path(path, length)?, to, &self.memory.read_path(new_path, new_length)?)
    }

    #[expect(clippy::too_many_arguments, reason = "the signature is WASI's")]
    pub(super) fn path_link(
        &mut self,
        fd: u32,
        lookup: u32,
        path: u32,
        length: u32,
        new_fd: u32,
        new_path: u32,
        new_length: u32,
    ) -> Outcome {
        let last = super::last_link(lookup)?;
        let from = self.wasi.descriptors.writable_directory(fd, Rights::PATH_LINK_SOURCE)?;
        let to = self.wasi.descriptors.writable_directory(new_fd, Rights::PATH_LINK_TARGET)?;
        let path = self.memory.read_path(path, length)?;
        let new_path = self.memory.read_path(new_path, new_length)?;
        if last == LastLink::Target {
            return Err(Errno::INVAL.into());
        }
        from.link(&path, to, &new_path)
    }

    pub(super) fn path_symlink(&mut self, target: u32, target_length: u32, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_SYMLINK)?;
        directory.symlink(&self.memory.read_path(target, target_length)?, &self.memory.read_path(path, length)?)
    }

    /// As in POSIX, a target that does not fit is cut short without an error.
    pub(super) fn path_readlink(
        &mut self,
        fd: u32,
        path: u32,
        length: u32,
        buffer: u32,
        capacity: u32,
        result: u32,
    ) -> Outcome {
        let directory = self.wasi.descriptors.directory(fd, Rights::PATH_READLINK)?;
        let target = directory.read_link(&self.memory.read_path(path, length)?)?;
        let target = target.as_os_str().as_bytes();
        let fits = target.len().min(capacity as usize);
        self.memory.write_bytes(buffer, &target[..fits])?;
        self.memory.write_size(result, fits)
    }
}
