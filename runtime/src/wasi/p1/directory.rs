//! Listing directories and changing their entries. cap-std keeps every path beneath its directory.

use super::Call;
use crate::wasi::abi::{self, FileType, LookupFlags, Rights};
use crate::wasi::descriptor::{Directory, DirectoryEntry, Resource};
use crate::wasi::failure::Outcome;
use cap_std::fs::MetadataExt;
use rustix::io::Errno;

impl Call<'_> {
    /// A cookie is an index into the listing. A full buffer, even with its last entry cut, means that there is more.
    pub(super) fn fd_readdir(&mut self, fd: u32, buffer: u32, capacity: u32, cookie: u64, result: u32) -> Outcome {
        let Resource::Directory(directory) = &mut self.wasi.descriptors.get_mut(fd, Rights::FD_READDIR)?.resource
        else {
            return Err(Errno::BADF.into());
        };
        if cookie == 0 || directory.listing.is_empty() {
            directory.listing = list(directory)?;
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
        Ok(directory.handle.create_dir(self.memory.read_path(path, length)?)?)
    }

    pub(super) fn path_remove_directory(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_REMOVE_DIRECTORY)?;
        let path = self.memory.read_path(path, length)?;
        // cap-std reads `name/` as `name/.`, which cannot be removed.
        let name = path.trim_end_matches('/');
        Ok(directory.handle.remove_dir(if name.is_empty() { path } else { name })?)
    }

    pub(super) fn path_unlink_file(&mut self, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_UNLINK_FILE)?;
        Ok(directory.handle.remove_file(self.memory.read_path(path, length)?)?)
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
        let (path, new_path) = (self.memory.read_path(path, length)?, self.memory.read_path(new_path, new_length)?);
        // A final slash on either name demands a directory, but cap-std heeds only the source's.
        let slash = if new_path.ends_with('/') && !path.is_empty() { "/" } else { "" };
        Ok(from.handle.rename([path, slash].concat(), &to.handle, new_path)?)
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
        let lookup: LookupFlags = abi::flags(lookup)?;
        // The source must be writable too: else the new name would be a way to write to a read-only file.
        let from = self.wasi.descriptors.writable_directory(fd, Rights::PATH_LINK_SOURCE)?;
        let to = self.wasi.descriptors.writable_directory(new_fd, Rights::PATH_LINK_TARGET)?;
        let (path, new_path) = (self.memory.read_path(path, length)?, self.memory.read_path(new_path, new_length)?);
        if lookup.contains(LookupFlags::SYMLINK_FOLLOW) {
            return Err(Errno::INVAL.into());
        }
        Ok(from.handle.hard_link(path, &to.handle, new_path)?)
    }

    pub(super) fn path_symlink(&mut self, target: u32, target_length: u32, fd: u32, path: u32, length: u32) -> Outcome {
        let directory = self.wasi.descriptors.writable_directory(fd, Rights::PATH_SYMLINK)?;
        let (target, path) = (self.memory.read_path(target, target_length)?, self.memory.read_path(path, length)?);
        Ok(directory.handle.symlink(target, path)?)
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
        let target = directory.handle.read_link(self.memory.read_path(path, length)?)?;
        let target = target.to_str().ok_or(Errno::ILSEQ)?.as_bytes();
        let fits = target.len().min(capacity as usize);
        self.memory.write_bytes(buffer, &target[..fits])?;
        self.memory.write_size(result, fits)
    }
}

fn list(directory: &Directory) -> Outcome<Vec<DirectoryEntry>> {
    let handle = directory.reopen()?;
    // `..` cannot be reached through this descriptor, so it does not give its own inode away.
    let inode = handle.metadata()?.ino();
    let dot = |name: &str| DirectoryEntry { name: name.to_owned(), inode, file_type: FileType::Directory };
    let mut listing = vec![dot("."), dot("..")];
    for entry in rustix::fs::Dir::new(handle)? {
        let entry = entry?;
        let name = entry.file_name().to_str().map_err(|_| Errno::ILSEQ)?;
        let file_type = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            // Some file systems keep no types in their directories.
            rustix::fs::FileType::Unknown => {
                directory.handle.symlink_metadata(name).map_or(FileType::Unknown, |metadata| (&metadata).into())
            }
            known => known.into(),
        };
        listing.push(DirectoryEntry { name: name.to_owned(), inode: entry.ino(), file_type });
    }
    Ok(listing)
}
