//! The functions that list directories and change their entries.

use super::Call;
use crate::wasi::abi::Rights;
use crate::wasi::directory::LastLink;
use crate::wasi::failure::Outcome;
use crate::wasi::lock;
use crate::wasi::sys::Errno;

impl Call<'_> {
    /// A cookie is an index into the listing. A full buffer, even with its last entry cut, means that there is more.
    pub(super) async fn fd_readdir(
        &mut self,
        fd: u32,
        buffer: u32,
        capacity: u32,
        cookie: u64,
        result: u32,
    ) -> Outcome {
        let directory = self.wasi.descriptors.directory(fd, Rights::FD_READDIR)?;
        let mut listing = lock(&directory.listing).clone();
        if cookie == 0 || listing.is_empty() {
            let listed = directory.clone();
            listing = self.waiter.run(move |waiter| listed.list(waiter)).await?.into();
            *lock(&directory.listing) = listing.clone();
        }
        let mut page = Vec::new();
        for (index, entry) in listing.iter().enumerate().skip(cookie.try_into().unwrap_or(usize::MAX)) {
            if page.len() >= capacity as usize {
                break;
            }
            let length_and_type = entry.name.len() as u64 | (entry.file_type as u64) << 32;
            page.extend([index as u64 + 1, entry.inode, length_and_type].map(u64::to_le_bytes).as_flattened());
            page.extend(entry.name.as_encoded_bytes());
        }
        page.truncate(capacity as usize);
        self.memory.write_bytes(buffer, &page)?;
        self.memory.write_size(result, page.len())
    }

    pub(super) async fn path_create_directory(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_CREATE_DIRECTORY)?;
        let path = self.memory.read_path(path, length)?;
        self.waiter.run(move |_| directory.create_directory(&path)).await
    }

    pub(super) async fn path_remove_directory(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_REMOVE_DIRECTORY)?;
        let path = self.memory.read_path(path, length)?;
        self.waiter.run(move |_| directory.remove_directory(&path)).await
    }

    pub(super) async fn path_unlink_file(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_UNLINK_FILE)?;
        let path = self.memory.read_path(path, length)?;
        self.waiter.run(move |_| directory.remove_file(&path)).await
    }

    pub(super) async fn path_rename(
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
        let path = self.memory.read_path(path, length)?;
        let new_path = self.memory.read_path(new_path, new_length)?;
        self.waiter.run(move |_| from.rename(&path, &to, &new_path)).await
    }

    #[expect(clippy::too_many_arguments, reason = "the signature is WASI's")]
    pub(super) async fn path_link(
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
        self.waiter.run(move |_| from.link(&path, &to, &new_path)).await
    }

    pub(super) async fn path_symlink(
        &mut self,
        target: u32,
        target_length: u32,
        fd: u32,
        path: u32,
        length: u32,
    ) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_SYMLINK)?;
        let target = self.memory.read_path(target, target_length)?;
        let path = self.memory.read_path(path, length)?;
        self.waiter.run(move |_| directory.symlink(&target, &path)).await
    }

    /// As in POSIX, a target that does not fit is cut short without an error.
    pub(super) async fn path_readlink(
        &mut self,
        fd: u32,
        path: u32,
        length: u32,
        buffer: u32,
        capacity: u32,
        result: u32,
    ) -> Outcome {
        let directory = self.wasi.descriptors.directory(fd, Rights::PATH_READLINK)?;
        let path = self.memory.read_path(path, length)?;
        let target = self.waiter.run(move |_| directory.read_link(&path)).await?;
        let target = target.as_os_str().as_encoded_bytes();
        let fits = target.len().min(capacity as usize);
        self.memory.write_bytes(buffer, &target[..fits])?;
        self.memory.write_size(result, fits)
    }
}
